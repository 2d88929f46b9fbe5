import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from sk_dive import DiverseEnsembleClassifier, DiverseEnsembleRegressor
from sk_dive.aggregation import BayesianAverage, LocalLoss, WeightedVote
from sk_dive.aggregation._registry import AGGREGATORS
from sk_dive.inspection import prune
from tests.inspection.cases import ensembles, kind, labels, line, moons, pool, slopes

X, y = line(80), labels("cd" * 40)
LEFT = X[:, 0] < 40


def member(left, right):
    """Give the true class one probability on the left, and another on the right."""
    truth = np.where(LEFT, left, right)
    return np.where(y == "dog", truth, 1 - truth)


@pytest.mark.parametrize("aggregator", ["average", "local_loss"])
def test_a_complement_is_kept_rather_than_a_copy_of_the_best(aggregator):
    best, complement = member(0.99, 0.3), member(0.25, 0.99)
    model = pool([best, best, complement], y, aggregator)
    pruned = prune(model, X, y, 2)
    assert pruned.kept_members_.tolist() == [0, 2]
    assert pruned.score(X, y) == 1


def test_a_router_keeps_the_specialists_and_an_average_keeps_the_generalists():
    tables = [member(0.8, 0.8), member(0.99, 0.01), member(0.01, 0.99)]
    tables.append(member(0.7, 0.7))
    routed, averaged = pool(tables, y, "local_loss"), pool(tables, y)
    # The best single member is a generalist, so this takes an exchange.
    assert prune(routed, X, y, 1).kept_members_.tolist() == [0]
    assert prune(routed, X, y, 2).kept_members_.tolist() == [1, 2]
    assert prune(averaged, X, y, 2).kept_members_.tolist() == [0, 3]


@pytest.mark.parametrize(("size", "kept"), [(1, 1), (3, 2), (4, 2)])
def test_half_of_the_members_are_kept_by_default(size, kept):
    assert len(prune(pool([member(0.9, 0.6)] * size, y), X, y).estimators_) == kept


def test_sample_weights_decide_which_member_is_kept():
    model = pool([member(0.9, 0.1), member(0.1, 0.9)], y)
    for weight, kept in (1 + LEFT, 0), (2 - LEFT, 1):
        assert prune(model, X, y, 1, sample_weight=weight).kept_members_ == [kept]


@pytest.mark.parametrize("name", ["auto", *AGGREGATORS])
def test_every_aggregator_is_fitted_to_the_members_that_are_left(name):
    aggregator = AGGREGATORS[name]() if name in ("gate", "loss_predict") else name
    if not isinstance(aggregator, str):
        aggregator.set_params(max_iter=5)
    good, bad = member(0.9, 0.9), member(0.2, 0.2)
    model = pool([bad, good, bad, good], y, aggregator)
    pruned = prune(model, X, y, 2)
    assert pruned.aggregator_.n_members_ == 2
    assert type(pruned.aggregator_) is type(model.aggregator_)
    assert pruned.score(X, y) == 1


@pytest.mark.parametrize("make", [WeightedVote, BayesianAverage])
def test_numbers_given_for_each_member_follow_their_members(make):
    good, bad = member(0.9, 0.9), member(0.2, 0.2)
    pruned = prune(pool([bad, good, good], y, make([4, 1, 3])), X, y, 2)
    np.testing.assert_allclose(pruned.member_weights(X[:1]), [[0.25, 0.75]])


@pytest.mark.parametrize("model", ensembles(), ids=kind)
@pytest.mark.filterwarnings("ignore:These seem to be")
def test_a_pruned_ensemble_is_whole_and_the_original_is_untouched(model):
    X, y = moons()
    before = pickle.dumps(model.fit(X, y))
    pruned = pickle.loads(pickle.dumps(prune(model, X, y, 3)))
    assert pickle.dumps(model) == before
    kept = pruned.kept_members_
    np.testing.assert_equal(pruned.member_proba(X), model.member_proba(X)[:, kept])
    if hasattr(model, "assignment_"):
        np.testing.assert_equal(pruned.assignment_, model.assignment_[:, kept])
    assert clone(pruned).aggregator == model.aggregator
    kinds = [kind(member) for member in pruned.estimators_]
    assert [kind(member) for member in pruned.fit(X, y).estimators_] == kinds
    assert not hasattr(pruned, "kept_members_")


def test_stacked_nets_answer_as_before_once_pruned():
    X, y = moons()
    model = DiverseEnsembleClassifier(
        n_estimators=3, n_stages=2, steps_per_cycle=3, random_state=0
    )
    pruned = prune(model.fit(X, y), X, y, 2)
    expected = model.member_proba(X)[:, pruned.kept_members_]
    np.testing.assert_allclose(pruned.member_proba(X), expected)


@pytest.mark.parametrize("size", [0, 3, 1.5])
def test_a_size_out_of_range_is_named(size):
    model = pool([member(0.9, 0.1), member(0.1, 0.9)], y)
    with pytest.raises(ValueError, match=f"n_estimators={size}.*<= 2"):
        prune(model, X, y, size)


def test_a_regressor_keeps_the_members_whose_errors_cancel():
    y = X[:, 0]
    pruned = prune(slopes([1.2, 1.3, 0.5, 1.5], y), X, y, 2)
    assert pruned.kept_members_.tolist() == [2, 3]
    np.testing.assert_allclose(pruned.predict(X), y, atol=1e-4)


def test_a_routed_regressor_keeps_the_expert_of_each_side():
    y = np.where(LEFT, 1, -1) * X[:, 0]
    pruned = prune(slopes([0, 1, 0.1, -1], y, "local_loss"), X, y, 2)
    assert pruned.kept_members_.tolist() == [1, 3]


@pytest.mark.parametrize(("aggregator", "kept"), [("auto", True), (LocalLoss(), False)])
def test_auto_keeps_the_mean_with_the_specialist_that_is_left(aggregator, kept):
    target = X[:, 0] ** 2
    model = DiverseEnsembleRegressor(
        DecisionTreeRegressor(max_depth=1),
        4,
        init="kmeans",
        n_stages=1,
        aggregator=aggregator,
        random_state=0,
    )
    pruned = prune(model.fit(X, target), X, target, 1)
    assert (pruned.predict(X).mean() == pytest.approx(target.mean(), rel=0.01)) == kept


def test_a_pipeline_is_pruned_into_a_pipeline_of_its_own():
    X, y = moons(60)
    model = make_pipeline(StandardScaler(), ensembles()[0]).fit(X * 9, y)
    pruned, scaled = prune(model, X * 9, y, 2), model[0].transform(X * 9)
    expected = prune(model[-1], scaled, y, 2).predict_proba(scaled)
    np.testing.assert_allclose(pruned.predict_proba(X * 9), expected)
    before = model.predict_proba(X)
    pruned.fit(X, y)
    np.testing.assert_equal(model.predict_proba(X), before)
