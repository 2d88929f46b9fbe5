"""The same contract, for every aggregator inside real ensembles."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    DynamicSelectionClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive.aggregation import BaseAggregator
from sk_dive.aggregation._registry import AGGREGATORS
from tests.aggregation.cases import seeded

TREE = DecisionTreeClassifier(max_depth=3, max_features=2)


def noisy(form):
    X, y = make_classification(100, 5, flip_y=0.2, random_state=0)
    holes = np.random.default_rng(0).random(X.shape) < 0.15
    if form == "gaps":
        X[holes] = np.nan
    elif form == "sparse":
        X = sparse.csr_array(X * ~holes)
    return X, np.array(["no", "yes"])[y]


def check_answers(model, X):
    proba = model.predict_proba(X)
    assert proba.min() >= 0
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(model.predict(X), model.classes_[proba.argmax(axis=1)])
    for rows in [0], [99], [85, 3, 90]:
        assert_allclose(model.predict_proba(X[rows]), proba[rows], atol=1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), proba)
    assert hasattr(model, "member_weights") == model.aggregator_.has_member_weights
    return proba


@pytest.mark.parametrize("name", AGGREGATORS)
@pytest.mark.parametrize("form", ["gaps", "sparse"])
def test_every_aggregator_takes_what_the_members_take(name, form):
    X, y = noisy(form)
    aggregator = seeded(name, max_iter=10)
    model = DynamicSelectionClassifier(
        [TREE] * 4, aggregator=aggregator, cv=2, random_state=0
    )
    proba = check_answers(model.fit(X[:80], y[:80]), X)
    assert_array_equal(clone(model).fit(X[:80], y[:80]).predict_proba(X), proba)


@cache
def trained(kind):
    model = kind(TREE, 4, aggregator="local_loss", n_stages=2, random_state=0)
    return model.fit(*noisy("dense"))


@pytest.mark.parametrize("name", AGGREGATORS)
@pytest.mark.parametrize(
    "kind",
    [DiverseEnsembleClassifier, BaggingEnsembleClassifier, RandInitEnsembleClassifier],
)
def test_every_aggregator_serves_every_ensemble(name, kind):
    X, y = noisy("dense")
    check_answers(trained(kind).with_aggregator(seeded(name, max_iter=10), X, y), X)


def test_every_aggregator_for_numbers_serves_the_regressor():
    X, y = make_friedman1(150, random_state=0)
    model = DiverseEnsembleRegressor(
        Ridge(), 4, aggregator="average", n_stages=2, random_state=0
    ).fit(X[:100], y[:100])
    for name, kind in AGGREGATORS.items():
        if kind.supports_regression:
            other = model.with_aggregator(name, X[:100], y[:100])
            assert other.score(X[100:], y[100:]) > 0.3, name
        else:
            with pytest.raises(ValueError, match="needs class labels"):
                model.with_aggregator(name, X, y)


class OnlyOne(BaseAggregator):
    def __init__(self, top_k="last"):  # a built-in's parameter, with its own meaning
        self.top_k = top_k

    def select(self, Z):
        return np.tile([0, 0, 5], (len(Z), 1))


def test_a_users_aggregator_needs_only_select():
    X, y = noisy("dense")
    model = DynamicSelectionClassifier([TREE] * 3, aggregator=OnlyOne()).fit(X, y)
    assert_allclose(model.predict_proba(X), model.estimators_[2].predict_proba(X))
