"""Members whose answers are written down, so that reports can be worked by hand."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_moons
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    DynamicSelectionClassifier,
    RandInitEnsembleClassifier,
)


class Table(ClassifierMixin, BaseEstimator):
    """Gives "dog" the probability ``dog[i]`` for the sample nearest to i."""

    def __init__(self, dog):
        self.dog = dog

    def fit(self, X=None, y=None):
        self.classes_ = np.array(["cat", "dog"])
        return self

    def predict_proba(self, X):
        dog = np.array(self.dog, dtype=float)[np.rint(np.asarray(X)[:, 0]).astype(int)]
        return np.column_stack([1 - dog, dog])

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def line(n):
    return np.arange(float(n))[:, None]


def labels(letters):
    return np.array([{"c": "cat", "d": "dog"}[letter] for letter in letters])


def pool(tables, y, aggregator="average"):
    members = [FrozenEstimator(Table(dog).fit()) for dog in tables]
    model = DynamicSelectionClassifier(
        members, aggregator=aggregator, embedding="passthrough", random_state=0
    )
    return model.fit(line(len(y)), y)


def moons(n=120):
    X, y = make_moons(n, noise=0.25, random_state=0)
    return X, np.array(["cat", "dog"])[y]


def ensembles(**params):
    """Give one small, unfitted ensemble of each kind, with four members."""
    tree = DecisionTreeClassifier(max_depth=2)
    named = [("tree", tree), ("bayes", GaussianNB())]
    params["random_state"] = 0
    return [
        DiverseEnsembleClassifier(named, 4, n_stages=2, **params),
        BaggingEnsembleClassifier(tree, 4, n_stages=1, max_features=1, **params),
        RandInitEnsembleClassifier(tree, 4, n_stages=1, **params),
        DynamicSelectionClassifier([*named, tree, GaussianNB()], cv=2, **params),
    ]


def kind(model):
    return type(model).__name__


def slopes(factors, y, aggregator="average"):
    """Return a fitted regressor whose member i predicts ``factors[i] * x``."""
    X = line(len(y))
    members = [FrozenEstimator(LinearRegression().fit(X, f * X[:, 0])) for f in factors]
    model = DiverseEnsembleRegressor(
        members,
        len(members),
        n_stages=1,
        init="bootstrap",
        aggregator=aggregator,
        embedding="passthrough",
        random_state=0,
    )
    return model.fit(X, y)
