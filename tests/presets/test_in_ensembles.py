"""The families as members: one encoder, honest scores, and their parameters."""

import pickle

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.base import clone

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    RandInitEnsembleClassifier,
    presets,
)
from sk_dive.preprocessing import TableEncoder
from tests.members.zoo import small_net

N = 600
rng = np.random.default_rng(0)
SHOP = rng.integers(100, size=N)
FRAME = pd.DataFrame({"shop": [f"s{i}" for i in SHOP], "size": rng.normal(size=N)})
y = SHOP % 2
FAMILIES = [
    ("boosting", presets.TableBoostingClassifier(max_iter=8, learning_rate=0.4)),
    ("forest", presets.TableForestClassifier(4)),
    ("linear", presets.TableLinearClassifier()),
]
ALL = [("nets", small_net(max_epochs=2)), *FAMILIES]


@pytest.fixture
def calls(monkeypatch):
    """List the names of the encoder's methods as they are called."""
    names = []

    def counted(name, method):
        return lambda *args: names.append(name) or method(*args)

    for name in "_fit", "_refit_transform", "transform":
        monkeypatch.setattr(TableEncoder, name, counted(name, vars(TableEncoder)[name]))
    return names


def test_the_frame_is_encoded_once_for_all_members(calls):
    model = RandInitEnsembleClassifier(ALL, 8, aggregator="average", random_state=0)
    loaded = pickle.loads(pickle.dumps(model.fit(FRAME, y)))
    assert [name for name in calls if name != "transform"] == ["_fit"]
    calls.clear()
    together = loaded.member_proba(FRAME)
    assert calls == ["transform"]
    for index, member in enumerate(loaded.estimators_):
        assert_allclose(member.predict_proba(FRAME), together[:, index], atol=1e-12)


def test_members_from_other_processes_share_one_encoder():
    model = RandInitEnsembleClassifier(FAMILIES, 3, aggregator="average", n_jobs=2)
    with parallel_config("multiprocessing"):
        members = model.fit(FRAME, y).estimators_
    assert len({id(member.encoder_) for member in members}) == 1


def test_members_with_other_settings_or_columns_have_encoders_of_their_own():
    blind = presets.TableLinearClassifier(
        encoder=TableEncoder(column_types={"shop": "drop"})
    )
    model = RandInitEnsembleClassifier([blind, FAMILIES[2]], 2, aggregator="average")
    right = model.fit(FRAME, y).member_proba(FRAME).argmax(axis=2) == y[:, None]
    assert right[:, 0].mean() < 0.6 < 0.9 < right[:, 1].mean()
    bag = BaggingEnsembleClassifier(FAMILIES, 6, max_features=1, random_state=0)
    assert {m.n_features_in_ for m in bag.fit(FRAME, y).estimators_} == {1}
    assert bag.score(FRAME, y) > 0.8


@pytest.mark.parametrize("grouped", [False, True])
def test_shared_target_means_do_not_flatter_the_validation(grouped):
    coins = np.random.default_rng(1).integers(2, size=N)
    labels, groups = (coins[SHOP], SHOP) if grouped else (coins, None)
    model = DiverseEnsembleClassifier(FAMILIES, n_stages=1, random_state=0)
    rows = pd.DataFrame(model.fit(FRAME, labels, groups=groups).selection_)
    assert rows["score"].max() < -0.66  # Guessing has a log loss of 0.693.


def test_parameters_reach_the_families_of_the_preset():
    model = DiverseEnsembleClassifier("tabular")
    assert model.get_params()["boosting__max_features"] == 0.35
    tuned = clone(model).set_params(
        nets="drop", forest="drop", boosting__max_iter=2, linear__alphas=[3.0]
    )
    tuned.set_params(n_estimators=2, aggregator="average", n_stages=1).fit(FRAME, y)
    boosting, linear = tuned.estimators_
    assert (boosting.n_iter_, linear.alpha_) == (2, 3.0)
    assert model.estimator == "tabular"


@pytest.mark.filterwarnings("ignore:Members 0 and 1 came out alike")
def test_boosting_is_left_out_of_a_list_when_the_classes_are_many():
    model = RandInitEnsembleClassifier(FAMILIES[:2], 2, n_stages=1, random_state=0)

    def kinds(labels):
        return [
            type(own).__name__[5:-10] for own in model.fit(FRAME, labels).estimators_
        ]

    assert kinds(SHOP % 9) == ["Forest", "Forest"]
    assert model.selection_["candidate"][-1] == "boosting"
    assert "9 classes" in model.selection_["note"][-1]
    assert kinds(y) == ["Boosting", "Forest"]
    model.set_params(forest="drop")
    assert kinds(SHOP % 9) == ["Boosting", "Boosting"]


def test_a_family_that_fails_shows_its_own_error():
    member = presets.TableBoostingClassifier(learning_rate=-1)
    with pytest.raises(ValueError, match="learning_rate"):
        DiverseEnsembleClassifier(member, 3).fit(FRAME, y)
