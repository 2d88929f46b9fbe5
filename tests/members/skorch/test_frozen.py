"""A frozen backbone is held once, and behaves as in one net."""

import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from skorch import NeuralNetClassifier
from skorch.callbacks import Freezer, Unfreezer
from torch import nn

from sk_dive import DiverseEnsembleClassifier, RandInitEnsembleClassifier, export
from tests.members.skorch import zoo
from tests.members.skorch.zoo import backboned, make_net

X, y = zoo.blobs(90)
X = X.astype(np.float32)
WIDTH = 400
BACKBONE_BYTES = 4 * WIDTH**2


def fit(net, kind=RandInitEnsembleClassifier, **params):
    return kind(net, 5, reset_weights=False, random_state=0, **params).fit(X, y)


def n_copies(nets):
    return len({net.module_[0][2].weight.data_ptr() for net in nets})


@pytest.fixture(scope="module")
def model():
    net = make_net(backboned(WIDTH), lr=0.005)
    return fit(
        net, DiverseEnsembleClassifier, embedding="last_layer", aggregator="local_loss"
    )


def test_it_is_held_once_in_memory_and_apart_from_the_users_own(model):
    for own in model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert n_copies([*own.estimators_, own.embedding_._encoder.net]) == 1
        users = own.estimator.module[0][2].weight
        members = own.estimators_[0].module_[0][2].weight
        assert users.equal(members)
        assert users.data_ptr() != members.data_ptr()
        assert_array_equal(own.predict_proba(X), model.predict_proba(X))


def test_the_stored_templates_hold_no_copy_of_their_own(model):
    for own in model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        [template], member = own._entries, own.estimators_[0]
        assert template.module[0][2].weight.is_set_to(member.module_[0][2].weight)


def test_a_warm_start_notices_that_the_users_backbone_has_changed():
    model = fit(make_net(backboned()), warm_start=True, aggregator="average").fit(X, y)
    model.estimator.module[0][2].weight += 1
    with pytest.raises(ValueError, match="goes on from the fitted members"):
        model.fit(X, y)


def test_it_is_held_once_in_a_pickle():
    saved = pickle.dumps(fit(make_net(backboned(WIDTH)), embedding="last_layer"))
    assert BACKBONE_BYTES < len(saved) < 1.9 * BACKBONE_BYTES


def test_it_is_held_once_in_an_export():
    model = fit(make_net(backboned(WIDTH), lr=0.005), aggregator="average")
    assert BACKBONE_BYTES < export.to_onnx(model, X[:5]).ByteSize() < 2 * BACKBONE_BYTES


@pytest.mark.parametrize("engine", ["separate", "stacked"])
def test_its_batch_norm_follows_the_samples_as_in_one_net(engine):
    net = make_net(backboned(), batch_size=-1, train_split=None, verbose=0)
    members = fit(net, engine=engine, aggregator="average").estimators_
    alone = net.fit(X, y).module_[0][1]
    assert alone.running_mean.any()
    assert n_copies(members) == 1
    for member in members:
        assert_allclose(member.module_[0][1].running_mean, alone.running_mean, 1e-4)


def test_members_that_unfreeze_it_train_their_own():
    def from_epoch_3(net):
        if len(net.history) < 3:
            return lambda weight: None
        return lambda weight: weight.requires_grad_(True)

    module = backboned()
    members = fit(make_net(module, callbacks=[Unfreezer("*", schedule=from_epoch_3)]))
    weights = [net.module_[0][2].weight for net in members.estimators_]
    assert len({w.sum().item() for w in [*weights, module[0][2].weight]}) == 6


def test_what_a_callback_freezes_is_shared_too():
    net = make_net(backboned().requires_grad_(), callbacks=[Freezer("0.*")])
    assert n_copies(fit(net).estimators_) == 1


class RandomFeatures(nn.Sequential):
    def __init__(self):
        first = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8))
        super().__init__(first.requires_grad_(False), nn.Linear(8, 3))


def test_frozen_weights_that_differ_stay_apart():
    model = fit(make_net(RandomFeatures))
    loaded = pickle.loads(pickle.dumps(model))
    assert n_copies(model.estimators_) == n_copies(loaded.estimators_) == 5
    assert_array_equal(loaded.member_proba(X), model.member_proba(X))


def test_new_starting_weights_leave_its_statistics():
    module = backboned()
    module[0][1] = nn.BatchNorm1d(8, affine=False)
    module[0][1].running_mean += 1
    [net] = zoo.start(make_net(module), m=1, reset_weights=True)
    assert net.module_[0][1].running_mean.equal(torch.ones(8))


@pytest.mark.parametrize("freezer", [Freezer("0.*"), ["named", Freezer("0.*")]])
def test_a_backbone_that_a_callback_freezes_is_not_redrawn(freezer):
    module = nn.Sequential(nn.Linear(4, 5), nn.Linear(5, 3))
    net = NeuralNetClassifier(
        module, criterion=nn.CrossEntropyLoss, max_epochs=1, callbacks=[freezer]
    )
    model = RandInitEnsembleClassifier(net, 2, reset_weights=True, random_state=0)
    first, second = (
        m.module_ for m in model.fit(*load_iris(return_X_y=True)).estimators_
    )
    assert torch.equal(first[0].weight, module[0].weight)
    assert (first[1].weight - second[1].weight).abs().max() > 0.1
