"""Intervals cover as they promise, and follow each sample's noise."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import (
    LinearRegression,
    PoissonRegressor,
    QuantileRegressor,
    Ridge,
    SGDRegressor,
)
from sklearn.neighbors import KNeighborsRegressor

from sk_dive import DiverseEnsembleRegressor, DynamicSelectionRegressor
from sk_dive.inspection import prune

rng = np.random.default_rng(0)
X, NOISE = rng.uniform(-2, 2, (8000, 3)), rng.normal(size=8000)
#: The noise depends on a column that says nothing of the mean.
SIGMA = np.exp(X[:, 1] / 2)
Y = 2 * X[:, 0] + SIGMA * NOISE
N = 1400


def ensemble(member=None, **params):
    member = member or LinearRegression()
    return DiverseEnsembleRegressor(member, 4, n_stages=1, random_state=0, **params)


def inside(intervals, y):
    return (intervals[:, 0] <= y) & (y <= intervals[:, 1])


@pytest.fixture(scope="module")
def fitted():
    return ensemble().fit(X[:N], Y[:N])


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_the_ends_are_the_true_quantiles(fitted, level):
    low, high = fitted.predict_interval(X[N:], level).T
    half = stats.norm.ppf((1 + level) / 2) * SIGMA[N:]
    assert np.median(abs(np.log((high - low) / (2 * half)))) < 0.12
    assert inside(np.c_[low, high], Y[N:]).mean() == pytest.approx(level, abs=0.03)


@pytest.mark.parametrize(
    "model",
    [
        ensemble(init="kmeans"),
        ensemble(cv=3, aggregator="average"),
        ensemble(validation_fraction=0.4),
        ensemble(QuantileRegressor(quantile=0.8, alpha=0)),
        ensemble(KNeighborsRegressor(1)),
        DynamicSelectionRegressor([Ridge(), KNeighborsRegressor(1)], random_state=0),
    ],
    ids=["specialists", "cv", "set_aside", "quantile", "memorising", "dynamic"],
)
def test_quiet_and_noisy_samples_are_both_covered(model):
    covered = inside(model.fit(X[:N], Y[:N]).predict_interval(X[N:]), Y[N:])
    for part in X[N:, 1] < -1, X[N:, 1] > 1:
        assert 0.83 < covered[part].mean() < 0.98


def test_no_interval_of_counts_just_misses_zero():
    counts = np.random.default_rng(1).negative_binomial(1, 1 / (1 + np.exp(X[:, 0])))
    model = ensemble(PoissonRegressor(alpha=0)).fit(X[:N], counts[:N])
    low = model.predict_interval(X[N:], 0.7)[:, 0]
    assert 0 < np.mean(low == 0) < 1
    assert low[low > 0].min() >= 0.5


def test_intervals_of_costs_are_lopsided_and_never_negative():
    mean = np.exp(X[:, 0] / 2)
    cost = mean * np.random.default_rng(1).exponential(size=len(X))
    model = ensemble(PoissonRegressor(alpha=0)).fit(X[:N], cost[:N])
    low, high = model.predict_interval(X[N:]).T
    assert low.min() >= 0
    assert np.median(high / mean[N:]) == pytest.approx(stats.expon.ppf(0.95), rel=0.1)
    assert np.mean(cost[N:] < low) == pytest.approx(0.05, abs=0.04)


@pytest.mark.parametrize(
    ("y", "limits"),
    [(np.clip(Y, -3, 5), (-3, 5)), (stats.norm.cdf(Y / 3), (0, 1))],
    ids=["capped", "share"],
)
def test_intervals_stay_within_the_natural_range(y, limits):
    intervals = ensemble().fit(X[:N], y[:N]).predict_interval(3 * X)
    assert (intervals.min(), intervals.max()) == limits


def test_a_trend_may_leave_the_range_of_the_training_targets(fitted):
    assert fitted.predict_interval([[50, 0, 0]]).min() > Y.max()


def test_weights_say_whose_errors_count():
    noisy = np.arange(N) % 2 == 1
    y = X[:N, 0] + NOISE[:N] * np.where(noisy, 5, 1)
    model = ensemble().fit(X[:N], y, sample_weight=np.where(noisy, 1e-3, 1.5))
    width = np.diff(model.predict_interval(X[N:])).mean()
    assert width == pytest.approx(2 * 1.645, rel=0.12)


def test_whole_weights_equal_repeats():
    weight = np.arange(200) % 3
    rows = np.repeat(np.arange(200), weight)
    weighted = ensemble().fit(X[:200], Y[:200], sample_weight=weight)
    repeated = ensemble().fit(X[rows], Y[rows])
    assert_allclose(weighted.predict_interval(X), repeated.predict_interval(X))


def test_with_groups_the_intervals_speak_of_new_groups():
    group = np.arange(4000) // 8
    features, y = X[group] + 0.01 * X[:4000], 3 * NOISE[group] + 0.1 * NOISE[4000:]
    model = ensemble(KNeighborsRegressor(3))
    new = features[N:], y[N:]
    naive = clone(model).fit(features[:N], y[:N]).predict_interval(new[0])
    model.fit(features[:N], y[:N], groups=group[:N])
    assert inside(naive, new[1]).mean() < 0.6
    assert inside(model.predict_interval(new[0]), new[1]).mean() > 0.82


def test_each_target_has_its_own_interval():
    y = np.c_[Y, 100 * NOISE]
    intervals = ensemble().fit(X[:N], y[:N]).predict_interval(X[N:])
    assert intervals.shape == (len(X) - N, 2, 2)
    assert_allclose(inside(intervals, y[N:]).mean(axis=0), 0.9, atol=0.03)


def test_a_target_without_noise_has_no_width():
    intervals = ensemble().fit(X[:100], np.full(100, 7.0)).predict_interval(X[:5])
    assert_allclose(intervals, 7)


@pytest.mark.parametrize("level", [0, 1, 90, "0.9", None, np.nan])
def test_a_level_outside_0_and_1_is_refused(fitted, level):
    with pytest.raises(ValueError, match=r"confidence_level=.* is not valid"):
        fitted.predict_interval(X, level)


def test_a_level_that_the_samples_cannot_support_is_refused():
    model = ensemble().fit(X[:60], Y[:60])
    assert model.predict_interval(X, 0.95).shape == (len(X), 2)
    with pytest.raises(
        ValueError, match="needs 199 validation samples, and the fit had 60"
    ):
        model.predict_interval(X, 0.99)


def test_a_model_that_was_not_validated_says_so(fitted):
    for model in (
        ensemble().fit(X[:20], Y[:20]),
        prune(fitted, X[:N], Y[:N], 2),
        fitted.with_aggregator("average", X[:N], Y[:N]),
    ):
        with pytest.raises(ValueError, match="nothing was validated"):
            model.predict_interval(X)


def test_a_new_aggregator_takes_its_intervals_from_new_samples(fitted):
    model = fitted.with_aggregator("auto", X[N : 2 * N], (Y + 9 * NOISE)[N : 2 * N])
    assert np.diff(model.predict_interval(X)).mean() > 25


def test_a_saved_model_keeps_its_intervals_and_none_of_the_answers(fitted):
    loaded = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(loaded.predict_interval(X), fitted.predict_interval(X))
    assert len(pickle.dumps(fitted._spreads)) < 4 * N


def test_a_warm_fit_with_a_hundred_new_rows_keeps_intervals():
    model = ensemble(SGDRegressor(max_iter=10, tol=None), warm_start=True)
    model.fit(X[:300], Y[:300]).fit(X[:400], Y[:400])
    assert inside(model.predict_interval(X[N:]), Y[N:]).mean() > 0.7
