"""What a PyTorch user tries first is refused with its cause, and the advice works."""

import numpy as np
import pytest
import torch
from skorch import NeuralNetRegressor
from skorch.helper import SliceDataset
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from sk_dive import DiverseEnsembleClassifier, DiverseEnsembleRegressor
from tests.members.skorch import zoo
from tests.members.skorch.zoo import make_net

X, y = zoo.blobs()
ONE_HOT = np.eye(3)[y]
SOFT = 0.85 * ONE_HOT + 0.05


def classifier(**params):
    return DiverseEnsembleClassifier(make_net(**params), 2, random_state=0)


def regressor(**params):
    net = make_net(kind=NeuralNetRegressor, max_epochs=30, lr=0.3, **params)
    return DiverseEnsembleRegressor(net, 2, random_state=0)


def test_a_loader_is_refused_for_its_dataset():
    loader = DataLoader(TensorDataset(torch.tensor(X), torch.tensor(y)))
    with pytest.raises(TypeError, match=r"DataLoader.*SliceDataset\(loader.dataset\)"):
        classifier().fit(loader, None)
    assert classifier().fit(SliceDataset(loader.dataset), y).score(X, y) > 0.8


def test_a_stream_is_refused_for_partial_fit():
    with pytest.raises(TypeError, match=r"IterableDataset.*partial_fit"):
        classifier().fit(type("Stream", (IterableDataset,), {"__iter__": iter})(), y)


@pytest.mark.parametrize(
    ("labels", "advice"),
    [
        (SOFT, "no soft labels"),
        (SOFT[:, 0], "no soft labels"),
        (ONE_HOT, "argmax"),
        (1 - ONE_HOT, "NeuralNetRegressor"),
    ],
)
def test_each_form_of_labels_gets_its_own_advice(labels, advice):
    with pytest.raises(ValueError, match=advice):
        classifier().fit(X, labels)


def test_soft_labels_work_as_weights_or_in_a_regressor():
    each = X.repeat(3, axis=0), np.tile(range(3), len(X)), SOFT.ravel()
    assert classifier(max_epochs=8).fit(*each).score(X, y) > 0.9
    assert np.abs(regressor().fit(X, SOFT).predict(X) - SOFT).mean() < 0.1


@pytest.mark.parametrize(
    ("criterion", "last"),
    [(nn.BCELoss, nn.Sigmoid), (nn.BCEWithLogitsLoss, nn.Identity)],
)
def test_several_labels_work_in_a_regressor(criterion, last):
    model = regressor(criterion=criterion, module__last=last)
    assert np.abs(model.fit(X, 1 - ONE_HOT).predict(X) - (1 - ONE_HOT)).mean() < 0.1


@pytest.mark.parametrize("criterion", [nn.BCELoss, nn.BCEWithLogitsLoss])
def test_a_binary_criterion_is_refused_for_three_classes(criterion):
    with pytest.raises(ValueError, match=r"is for two classes.*CrossEntropyLoss"):
        classifier(criterion=criterion, module__last=nn.Sigmoid).fit(X, y)
