"""Prediction shares the global generators with whatever other threads do."""

import random

import numpy as np
import pytest
import torch
from sklearn.frozen import FrozenEstimator
from skorch import NeuralNetClassifier
from torch.utils.data import default_collate

from sk_dive import DiverseEnsembleClassifier, DynamicSelectionClassifier
from sk_dive.classic import DropoutEnsembleClassifier
from tests.members.skorch.zoo import MLP, blobs, make_net

X, y = blobs()
X = X.astype(np.float32)


def draw():
    return random.random(), np.random.random(), torch.rand(()).item()  # noqa: NPY002


def seed():
    random.seed(1)
    np.random.seed(1)  # noqa: NPY002
    torch.manual_seed(1)


class Interrupted(MLP):
    """Stands in for another thread, which acts in the middle of a forward pass."""

    meanwhile = staticmethod(lambda: None)

    def forward(self, X):
        self.meanwhile()
        return super().forward(X)


class OwnPrediction(NeuralNetClassifier):
    def predict_proba(self, X):
        return super().predict_proba(X)


NETS = {
    "plain": {},
    "own predict_proba": {"kind": OwnPrediction},
    "own loader": {"iterator_valid__collate_fn": default_collate},
}


def diverse(net):
    return DiverseEnsembleClassifier(
        net, 2, n_stages=2, embedding="last_layer", aggregator="gate", random_state=0
    )


def dropout(net):
    return DropoutEnsembleClassifier(net, 2, random_state=0)


def frozen(net):
    return DynamicSelectionClassifier(
        [FrozenEstimator(net.fit(X, y))], aggregator="ola"
    )


@pytest.mark.parametrize("params", NETS.values(), ids=NETS)
@pytest.mark.parametrize(
    ("build", "methods"),
    [
        (diverse, ["predict", "predict_proba", "member_proba", "embed"]),
        (dropout, ["predict", "predict_proba", "member_proba", "predict_spread"]),
        (frozen, ["predict", "predict_proba", "member_proba"]),
    ],
)
def test_prediction_neither_seeds_nor_rewinds_nor_advances_the_global_generators(
    build, methods, params, monkeypatch
):
    net = make_net(Interrupted, module__dropout=0.2, max_epochs=1, verbose=0, **params)
    model, drawn = build(net).fit(X, y), []
    monkeypatch.setattr(Interrupted, "meanwhile", lambda _: drawn.append(draw()))
    for method in methods:
        drawn.clear()
        seed()
        getattr(model, method)(X)
        assert drawn, method
        drawn.append(draw())
        seed()
        assert drawn == [draw() for _ in drawn], method
