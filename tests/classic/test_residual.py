import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn.datasets import make_circles, make_friedman1, make_regression
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeRegressor

from sk_dive.classic import ResidualBoostingClassifier, ResidualBoostingRegressor
from sk_dive.nets import DefaultNetRegressor
from tests.classic.cases import blobs

X, y = make_friedman1(400, 6, noise=1.0, random_state=0)


@pytest.mark.parametrize("unit", [1.0, 1e6])
def test_trees_with_squared_error_agree_with_gradient_boosting(unit):
    weight = np.random.default_rng(0).uniform(0.5, 2, 300)
    # Large leaves leave no ties between splits for the seeds to break.
    tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=10)
    ours = ResidualBoostingRegressor(tree, 20, random_state=0)
    theirs = GradientBoostingRegressor(n_estimators=20, min_samples_leaf=10)
    for model in ours, theirs.set_params(random_state=0):
        model.fit(X[:300], y[:300] * unit, weight)
    assert_allclose(ours.predict(X), theirs.predict(X))


def test_the_line_search_undoes_a_ridge_penalty():
    x = X[:, 3:4]
    boosted = ResidualBoostingRegressor(Ridge(alpha=300), 1, learning_rate=1).fit(x, y)
    assert boosted.estimator_weights_[0, 0] > 5
    assert_allclose(boosted.predict(x), LinearRegression().fit(x, y).predict(x))


def test_the_line_search_minimises_the_log_loss():
    X, y = blobs(200, 2)
    boosted = ResidualBoostingClassifier(Ridge(), 1, learning_rate=0.5).fit(X, y)
    prior, move = (
        np.log(y.mean() / (1 - y.mean())),
        boosted.estimators_[0][0].predict(X),
    )
    best = minimize_scalar(lambda step: log_loss(y, expit(prior + step * move))).x
    assert_allclose(
        boosted.predict_proba(X)[:, 1], expit(prior + best / 2 * move), 1e-5
    )


def test_boosted_ridge_converges_to_multinomial_logistic_regression():
    X, y = blobs(200)
    boosted = ResidualBoostingClassifier(Ridge(), 30, learning_rate=1).fit(X, y)
    exact = LogisticRegression(C=1e9, tol=1e-8).fit(X, y)
    assert_allclose(boosted.predict_proba(X), exact.predict_proba(X), atol=0.01)


def test_nets_work_as_members_of_both():
    net = DefaultNetRegressor(module__hidden_layer_sizes=(8,), max_epochs=3, lr=0.1)
    params = {"learning_rate": 1, "random_state": 0}
    one, many = (ResidualBoostingRegressor(net, n, **params).fit(X, y) for n in (1, 8))
    assert many.score(X, y) > max(0.8, one.score(X, y) + 0.03)
    rings = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    assert ResidualBoostingClassifier(net, 4, **params).fit(*rings).score(*rings) > 0.95


def test_absolute_error_ignores_outliers():
    X, clean = make_regression(200, 3, random_state=0)
    y = np.where(np.arange(200) < 10, 1e5, clean)
    params = {"n_estimators": 15, "learning_rate": 1}
    robust = ResidualBoostingRegressor(Ridge(), loss="absolute_error", **params)
    assert robust.fit(X, y).score(X, clean) > 0.99
    assert ResidualBoostingRegressor(Ridge(), **params).fit(X, y).score(X, clean) < 0


def test_each_stage_sees_its_own_rows_and_columns():
    boosted = ResidualBoostingRegressor(
        n_estimators=6, subsample=0.25, max_features=0.5, random_state=0
    ).fit(X, y)
    by_hand = np.full(400, y.mean())
    for [tree], [step], columns in zip(
        boosted.estimators_,
        boosted.estimator_weights_,
        boosted.estimators_features_,
        strict=True,
    ):
        assert (tree.tree_.n_node_samples[0], tree.n_features_in_) == (100, 3)
        by_hand += step * tree.predict(X[:, columns])
    assert_allclose(boosted.predict(X), by_hand)
    assert len({tuple(columns) for columns in boosted.estimators_features_}) > 1


@pytest.mark.parametrize(
    ("kind", "data"),
    [(ResidualBoostingRegressor, (X, y)), (ResidualBoostingClassifier, blobs())],
)
def test_early_stopping_keeps_the_stages_up_to_the_best(kind, data):
    boosted = kind(learning_rate=1, n_iter_no_change=3, tol=0, random_state=0)
    scores = boosted.fit(*data).validation_scores_
    assert len(boosted.estimators_) == scores.argmax() + 1 == len(scores) - 3


def test_a_constant_target_is_predicted():
    boosted = ResidualBoostingRegressor(n_estimators=2).fit(X, np.full(400, 3.0))
    assert_allclose(boosted.predict(X), 3)
