import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse

from sk_dive import (
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    RandInitEnsembleClassifier,
)
from sk_dive._data.task import Classification
from sk_dive._data.training_set import TrainingSet
from sk_dive._members.members import Members, Setup
from sk_dive._members.trainer import Span
from sk_dive.classic import MixtureOfExpertsClassifier
from sk_dive.nets import DefaultNetClassifier, DefaultNetRegressor
from sk_dive.preprocessing import TableEncoder
from sk_dive.preprocessing._ramps import fit_ramps

N = 600
rng = np.random.default_rng(0)
SHOP, NOISE = rng.integers(60, size=N), rng.normal(size=N)
FRAME = pd.DataFrame(
    {
        "shop": [f"shop{number}" for number in SHOP],
        "size": np.where(rng.random(N) < 0.2, np.nan, NOISE),
        "town": rng.choice(["north", "south", None], N),
        "day": pd.date_range("2020", periods=N),
    }
)
y = SHOP % 2
NET = DefaultNetClassifier(max_epochs=5, module__hidden_layer_sizes=(32,))
FEW = {"n_estimators": 3, "n_stages": 2, "random_state": 0}


@pytest.mark.parametrize(
    "model",
    [
        DefaultNetClassifier(max_epochs=5),
        DefaultNetRegressor(max_epochs=10),
        DiverseEnsembleClassifier(**FEW),
        DiverseEnsembleClassifier(NET, engine="separate", **FEW),
        DiverseEnsembleRegressor(**FEW),
        MixtureOfExpertsClassifier(NET, 3, random_state=0),
    ],
)
def test_a_raw_frame_is_learnt(model):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model.fit(FRAME[:500], y[:500])
    assert model.score(FRAME[500:], y[500:]) > 0.85


@pytest.mark.parametrize("engine", ["stacked", "separate"])
@pytest.mark.parametrize("warm", [False, True])
def test_nets_never_train_on_means_of_their_own_group(engine, warm):
    # The label is a coin for each person, and "name" is all that tells people apart.
    person = np.arange(N) // 6
    coin = np.random.default_rng(1).integers(2, size=N)[person]
    X = pd.DataFrame({"name": [f"p{min(p, 90)}" for p in person], "noise": NOISE})
    task, setup = Classification(np.arange(2)), Setup(engine=engine)

    def trained(group, start=None):
        data = TrainingSet(X, coin, np.ones(N), task, group=group)
        with Members([NET], data, 0, setup, start) as members:
            members.fit(np.ones((N, 1)), Span(), 0)
            answers = members.outputs(np.arange(N))[:, 0].argmax(axis=1)
            return members.export(), np.mean(answers == coin)

    start, without_groups = trained(None)
    assert without_groups > 0.9
    assert trained(person, start if warm else None)[1] < 0.7


def test_the_final_nets_share_the_weighted_means_of_all_samples():
    weight = np.arange(N) % 3 + 1
    model = DiverseEnsembleClassifier(NET, **FEW).fit(FRAME[:400], y[:400])
    model.set_params(warm_start=True).fit(FRAME, 1 - y, weight)
    nets = pickle.loads(pickle.dumps(model)).estimators_
    assert model.engine_ == "stacked"
    assert len({id(net.encoder_) for net in nets}) == 1
    # The scaling stays that of the first fit, so only the order can be compared.
    means = nets[0].encoder_.transform(FRAME)[:, 0]
    expected = TableEncoder().fit(FRAME, 1 - y, weight).transform(FRAME)[:, 0]
    assert (np.diff(means[np.argsort(expected)]) > -1e-9).all()
    assert np.corrcoef(means, expected)[0, 1] > 0.99


def test_answers_depend_on_neither_the_batch_nor_the_way_of_asking():
    X = np.random.default_rng(0).normal(size=(1300, 3))
    X[::7, 1] = np.nan
    model = RandInitEnsembleClassifier(NET, **FEW).fit(X, X[:, 0] > 0)
    assert model.estimators_[0].module_.layers[0].numbers.tolist() == [0, 1, 3]
    together = model.member_proba(X[:50])
    assert_allclose(model.member_proba(X[7:8]), together[7:8], atol=1e-12)
    alone = model.estimators_[1].predict_proba(sparse.csr_array(X[:50]))
    assert_allclose(alone, together[:, 1], atol=1e-12)


def test_ramps_run_between_quantiles_and_a_common_value_takes_few():
    even = np.arange(1600.0)
    Z = np.column_stack([even, even % 2, np.maximum(even - 1400, 0)])
    column, start, end, mean = fit_ramps(Z, np.array([0, 2]), np.ones(1600), 4)
    assert_allclose(start[column == 0], [0, 399, 799, 1199])
    assert_allclose(end[column == 0], [399, 799, 1199, 1599])
    assert_allclose(mean[column == 0], [7 / 8, 5 / 8, 3 / 8, 1 / 8], atol=1e-3)
    assert 1 not in column
    assert (column == 2).sum() >= 3  # Plain quartiles would give one.


def test_a_cell_that_cannot_be_read_names_its_column():
    with pytest.raises(TypeError, match="Column 'town'"):
        DiverseEnsembleClassifier().fit(FRAME.assign(town=[{}] * N), y)
