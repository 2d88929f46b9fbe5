"""Forests and boosted models, scikit-learn's and others', as members."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)

from sk_dive import BaggingEnsembleClassifier, DiverseEnsembleClassifier
from tests.members.test_subsets import NAMES, SUBSETS, fitted_on
from tests.members.zoo import small


def xgboost():
    return pytest.importorskip("xgboost").XGBClassifier(n_estimators=5, n_jobs=1)


def lightgbm():
    kind = pytest.importorskip("lightgbm").LGBMClassifier
    return kind(n_estimators=5, min_child_samples=3, verbose=-1, n_jobs=1)


MEMBERS = {
    "forest": lambda: RandomForestClassifier(5),
    "boosted stumps": lambda: AdaBoostClassifier(n_estimators=5),
    "gradient boosting": lambda: GradientBoostingClassifier(n_estimators=3),
    "histograms": lambda: HistGradientBoostingClassifier(
        max_iter=5, min_samples_leaf=3
    ),
    "xgboost": xgboost,
    "lightgbm": lightgbm,
}


@pytest.mark.parametrize("kind", [DiverseEnsembleClassifier, BaggingEnsembleClassifier])
@pytest.mark.parametrize("name", MEMBERS)
def test_they_classify_as_members_with_string_labels(iris, name, kind):
    X, y, member = iris[0], NAMES[iris[1]], MEMBERS[name]()
    model = small(member, kind, n_estimators=3).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) >= 0.88
    assert {type(m) for m in model.estimators_} - {DummyClassifier} == {type(member)}


@pytest.mark.parametrize("subset", SUBSETS)
@pytest.mark.parametrize("make", [xgboost, lightgbm])
def test_boosters_take_any_subset(table, make, subset):
    _, proba, _ = fitted_on(make(), *table, SUBSETS[subset])
    assert_allclose(proba.sum(axis=1), np.ones(240))


@pytest.mark.parametrize("labels", [np.arange(3), np.arange(1, 4), NAMES])
def test_xgboost_remains_a_specialist_when_its_labels_have_a_gap(table, labels):
    X, y = table[0].round(1), table[1]
    _, proba, _ = fitted_on(xgboost(), X, labels[y], SUBSETS["a class missing"])
    assert (proba.argmax(axis=1) == y)[y != 1].mean() > 0.9
    assert (proba.argmax(axis=1) == 1).sum() <= 1


def test_max_features_gives_each_member_its_own_columns(table):
    X, y = table
    model = small(RandomForestClassifier(2), BaggingEnsembleClassifier, max_features=2)
    features = model.fit(X, y).estimators_features_
    assert len(set(map(tuple, features))) > 1
    answers = [
        member.predict_proba(X[:, own])
        for member, own in zip(model.estimators_, features, strict=True)
    ]
    assert_allclose(model.predict_proba(X), np.mean(answers, axis=0))
    halved = clone(model).set_params(max_features=0.5).fit(X, y)
    assert_array_equal(halved.estimators_features_, features)
