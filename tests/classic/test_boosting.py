import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_circles
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from sk_dive.classic import BoostingClassifier
from tests.classic.cases import blobs, small_net


@pytest.mark.parametrize(("n_classes", "rate"), [(2, 1.0), (4, 0.5)])
def test_reweighting_agrees_with_adaboost(n_classes, rate):
    X, y = blobs(400, n_classes)
    weight = np.random.default_rng(0).uniform(0.5, 2, 300)
    params = {"n_estimators": 15, "learning_rate": rate, "random_state": 0}
    ours = BoostingClassifier(mode="reweight", **params).fit(X[:300], y[:300], weight)
    theirs = AdaBoostClassifier(**params).fit(X[:300], y[:300], weight)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    assert_allclose(ours.predict_proba(X[300:]), theirs.predict_proba(X[300:]))


@pytest.mark.parametrize("weight", [None, 0.5])
def test_resampling_boosts_a_member_that_takes_no_weights(weight):
    X, y = make_circles(600, noise=0.05, factor=0.5, random_state=0)
    stump = make_pipeline(DecisionTreeClassifier(max_depth=1, random_state=0))
    boosted = BoostingClassifier(stump, 20, random_state=0).fit(
        X[:300], y[:300], weight
    )
    assert stump.fit(X[:300], y[:300]).score(X[300:], y[300:]) < 0.75
    assert boosted.score(X[300:], y[300:]) > 0.95


def test_half_of_the_next_draw_is_the_last_members_mistakes():
    X, y = blobs(1000, 2)
    knn = KNeighborsClassifier(15)
    first, second = BoostingClassifier(knn, 2, random_state=0).fit(X, y).estimators_
    assert first.score(X, y) > 0.8
    assert first.score(second._fit_X, second._y) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("mode", ["reweight", "resample"])
def test_boosted_nets_beat_their_first_member(mode):
    X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    net = small_net(module__hidden_layer_sizes=(2,), max_epochs=2)
    one, many = (
        BoostingClassifier(net, n, mode=mode, random_state=0).fit(X, y) for n in (1, 12)
    )
    assert 1 - many.score(X, y) < (1 - one.score(X, y)) / 2


def test_stops_at_a_member_no_better_than_chance():
    X, y = np.arange(10.0)[:, None], np.arange(10) < 7
    always = DummyClassifier(strategy="constant", constant=True)
    boosted = BoostingClassifier(always).fit(X, y)
    # Reweighting leaves the last member with an error of exactly one half.
    assert_allclose(boosted.estimator_errors_, [0.3])
    with pytest.warns(UserWarning, match="no better than chance"):
        boosted.fit(X, ~y)
    assert boosted.predict(X).all()


def test_stops_at_a_perfect_member():
    X, y = np.arange(10.0)[:, None], np.arange(10) < 7
    boosted = BoostingClassifier().fit(X, y)
    assert len(boosted.estimators_) == 1
    assert_array_equal(boosted.predict(X), y)


def test_early_stopping_keeps_the_members_up_to_the_best_validation_score():
    X, y = blobs(300)
    boosted = BoostingClassifier(
        n_iter_no_change=4, validation_fraction=0.2, random_state=0
    ).fit(X, y)
    scores = boosted.validation_scores_
    assert len(boosted.estimators_) == scores.argmax() + 1 == len(scores) - 4
    assert boosted.estimators_[0].tree_.n_node_samples[0] == 240
