"""Small data, small nets and quick instances of every classic estimator."""

import numpy as np
import torch
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from skorch import NeuralNetClassifier
from torch import nn

from sk_dive import classic
from sk_dive.nets import DefaultNetClassifier


def blobs(n=300, n_classes=3, seed=0, **params):
    params = {"n_features": 6, "n_informative": 4, "n_redundant": 0} | params
    return make_classification(n, n_classes=n_classes, random_state=seed, **params)


def small_net(**params):
    quick = {"module__hidden_layer_sizes": (16,), "max_epochs": 3, "lr": 0.1}
    return DefaultNetClassifier(**quick | params)


class Module(nn.Module):
    """A user's module, with BatchNorm and one dropout layer that is used twice."""

    def __init__(self, n_in=6, n_out=3, p=0.3):
        super().__init__()
        self.first, self.norm = nn.Linear(n_in, 16), nn.BatchNorm1d(16)
        self.second, self.last = nn.Linear(16, 16), nn.Linear(16, n_out)
        self.drop = nn.Dropout(p)

    def forward(self, X):
        X = self.drop(self.norm(self.first(X)).relu())
        return self.last(self.drop(self.second(X).relu()))


def users_net(**params):
    settings = {"criterion": nn.CrossEntropyLoss, "optimizer": torch.optim.Adam}
    settings |= {"lr": 0.03, "max_epochs": 8, "batch_size": 32}
    return NeuralNetClassifier(Module, **settings | params)


def quick_estimators():
    tree = DecisionTreeClassifier(max_depth=3)
    return [
        classic.BoostingClassifier(n_estimators=3),
        classic.BoostingClassifier(tree, 2, mode="resample"),
        classic.CascadeClassifier(
            [LogisticRegression(), tree], delegate=True, append_proba=True, n_folds=2
        ),
        classic.ConsensusClustering(n_estimators=3),
        classic.DecisionDAGClassifier(RandomForestClassifier(2)),
        classic.DistilledClassifier(tree, tree),
        classic.DropoutEnsembleClassifier(small_net(module__dropout=0.1), 3),
        classic.MixtureOfExpertsClassifier(small_net(max_epochs=2), 3),
        classic.ResidualBoostingClassifier(n_estimators=2, learning_rate=0.5),
        classic.ResidualBoostingRegressor(n_estimators=2, learning_rate=0.7),
        classic.WeightAveragingClassifier(n_estimators=2),
    ]


def answer(model, X):
    if hasattr(model, "labels_"):
        return np.asarray(model.labels_)
    return getattr(model, "predict_proba", model.predict)(X)
