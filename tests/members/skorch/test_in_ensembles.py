import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from skorch import NeuralNetClassifier, NeuralNetRegressor
from skorch.callbacks import Callback
from skorch.helper import SliceDataset, SliceDict
from torch.utils.data import TensorDataset

from sk_dive import (
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    RandInitEnsembleClassifier,
)
from tests.members.skorch import zoo
from tests.members.skorch.zoo import make_net, weights

X, y = zoo.blobs(90)
IMAGES = X.reshape(-1, 1, 2, 2)


def ensemble(net, kind=DiverseEnsembleClassifier, **params):
    return kind(net, 3, n_stages=3, random_state=0, **params)


@pytest.mark.parametrize(
    "labels", [np.array(["b", "c", "a"])[y], y + 1, y.astype(np.int32)]
)
def test_frames_and_labels_need_no_casting(labels):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = ensemble(make_net()).fit(frame, labels)
    assert model.predict(frame).dtype == labels.dtype
    assert model.score(frame, labels) > 0.9


@pytest.mark.parametrize(
    ("module", "samples"),
    [
        (zoo.CNN, IMAGES),
        (zoo.CNN, SliceDataset(TensorDataset(torch.tensor(IMAGES)))),
        (zoo.TwoInputs, SliceDict(left=X[:, :1], right=X[:, 1:])),
        (zoo.Tokens, np.column_stack([y, 3 + np.arange(90) % 7])),
    ],
)
def test_images_token_ids_and_skorchs_containers_are_learned(module, samples):
    net = make_net(module, optimizer=torch.optim.Adam, max_epochs=8)
    model = pickle.loads(pickle.dumps(ensemble(net).fit(samples, y)))
    assert model.score(samples, y) > 0.85


@pytest.mark.parametrize(
    ("samples", "way_out"),
    [({"X": X}, "SliceDict"), (TensorDataset(torch.tensor(X)), "SliceDataset")],
)
def test_a_dict_or_a_dataset_is_pointed_to_its_wrapper(samples, way_out):
    with pytest.raises((TypeError, ValueError), match=way_out):
        ensemble(make_net()).fit(samples, y)


@pytest.mark.parametrize("engine", ["stacked", "separate"])
def test_sample_weight_reaches_a_net_whose_module_takes_none(engine):
    same, labels = np.ones((2, 4)), np.array([0, 1])
    net = make_net(module__n_out=2, max_epochs=60, lr=0.1)
    model = ensemble(net, RandInitEnsembleClassifier, engine=engine)
    assert model.fit(same, labels, sample_weight=[9, 1]).engine_ == engine
    assert_allclose(model.predict_proba(same)[0], [0.9, 0.1], atol=0.1)


def test_both_engines_leave_the_same_ordinary_nets():
    stacked, separate = (
        ensemble(make_net(), RandInitEnsembleClassifier, engine=engine).fit(X, y)
        for engine in ("stacked", "separate")
    )
    net = stacked.estimators_[2]
    assert type(net) is NeuralNetClassifier
    assert_allclose(weights(net), weights(separate.estimators_[2]), atol=1e-5)
    alone = net.predict_proba(X.astype(np.float32))
    assert_allclose(stacked.member_proba(X)[:, 2], alone, atol=1e-6)


def test_nets_mix_with_other_members():
    members = [make_net(), make_net(zoo.CNN), LogisticRegression()]
    assert ensemble(members).fit(X, y).score(X, y) > 0.9


def test_a_users_regressor_is_a_member():
    net = make_net(kind=NeuralNetRegressor, criterion=torch.nn.MSELoss, lr=0.02)
    net.set_params(module__n_out=1, max_epochs=20)
    model = ensemble(net, DiverseEnsembleRegressor).fit(X, X[:, 0])
    assert model.score(X, X[:, 0]) > 0.9


def test_a_warm_start_leaves_the_earlier_nets_as_they_were():
    model = ensemble(make_net(), warm_start=True).fit(X, y)
    first = model.estimators_[0]
    before = weights(first)
    assert not np.array_equal(weights(model.fit(X, y).estimators_[0]), before)
    assert_array_equal(weights(first), before)


class CtrlC(Callback):
    def on_epoch_end(self, net, **kwargs):
        raise KeyboardInterrupt


def test_an_interrupted_fit_leaves_no_model():
    model = ensemble(make_net(callbacks=[CtrlC()]))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
