"""Probabilities match the rates, as class_weight weighs them, and numbers the mean."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import (
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
    Ridge,
)
from sklearn.metrics import make_scorer, mean_pinball_loss, recall_score
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    DynamicSelectionClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive.aggregation import Average
from sk_dive.aggregation._calibration import fit_mean, fit_temperature
from tests.members.zoo import SpyTree, Unweighted, sgd, small

rng = np.random.default_rng(0)
LOGITS = 2 * rng.normal(size=20_000) - 1
LABELS = 1 * (rng.logistic(size=20_000) < LOGITS)
X, y = make_classification(
    4000, 6, weights=[0.9], flip_y=0.05, class_sep=0.7, random_state=1
)
TRAIN, TEST = (X[:1600], y[:1600]), (X[1600:], y[1600:])


def proba(logits):
    return expit(np.c_[-logits, logits])


@pytest.mark.parametrize(("overconfidence", "shift"), [(0.5, 0), (1, 1.5), (4, -2)])
def test_calibration_recovers_the_true_probabilities(overconfidence, shift):
    spoilt, weight = proba(overconfidence * LOGITS + shift), np.ones(len(LABELS))
    average = Average(**fit_temperature(spoilt, LABELS, weight, len(LABELS)))
    assert average.temperature == pytest.approx(overconfidence, rel=0.05)
    average.set_params(**fit_mean(spoilt, LABELS, weight, average))
    assert_allclose(average.combine(spoilt[:, None], None), proba(LOGITS), atol=0.02)


def test_validation_samples_of_other_rates_do_not_move_the_mean():
    balanced = np.r_[np.flatnonzero(TEST[1])[:80], np.flatnonzero(TEST[1] == 0)[:80]]
    model = DiverseEnsembleClassifier(
        LogisticRegression(), 4, n_stages=1, random_state=0
    )
    model.fit(*TRAIN, X_val=TEST[0][balanced], y_val=TEST[1][balanced])
    assert model.predict_proba(TEST[0])[:, 1].mean() == pytest.approx(
        TRAIN[1].mean(), abs=0.025
    )


def test_the_miss_on_an_unlike_group_is_not_applied_to_the_final_members():
    site = np.arange(600) // 150
    X, y = np.c_[LOGITS[:600], site], np.array([1, 2, 3, 30.0])[site]
    model = DiverseEnsembleRegressor(
        DecisionTreeRegressor(max_depth=5), 4, random_state=0
    )
    assert model.fit(X, y, groups=site).score(X, y) > 0.95


@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(3)], ids=repr)
def test_folds_that_miss_classes_do_not_spoil_the_final_members(iris, cv):
    model = DiverseEnsembleClassifier(
        GaussianNB(), 4, n_stages=1, cv=cv, random_state=0
    )
    assert model.fit(*iris).score(*iris) > 0.9


@pytest.mark.parametrize(
    "make",
    [
        lambda member: DiverseEnsembleClassifier(member, 4, random_state=0),
        lambda member: DynamicSelectionClassifier([member, member], random_state=0),
    ],
)
@pytest.mark.parametrize("class_weight", ["balanced", {1: 8}], ids=repr)
def test_a_members_own_class_weight_is_neither_undone_nor_doubled(make, class_weight):
    member = make_pipeline(
        StandardScaler(), LogisticRegression(class_weight=class_weight)
    )
    rare = make(member).fit(*TRAIN).predict_proba(TEST[0])[:, 1]
    assert np.mean([rare[TEST[1] == c].mean() for c in (0, 1)]) == pytest.approx(
        0.5, abs=0.06
    )


class Above(RegressorMixin, BaseEstimator):
    """Aims at the 90% quantile, and has no parameter that says so."""

    def fit(self, X, y):
        self.level_ = np.quantile(y, 0.9)
        return self

    def predict(self, X):
        return np.full(len(X), self.level_)


@pytest.mark.parametrize(
    ("member", "scoring"),
    [
        (QuantileRegressor(quantile=0.9, alpha=0), None),
        (
            GradientBoostingRegressor(
                loss="quantile", alpha=0.9, n_estimators=5, max_depth=1
            ),
            None,
        ),
        (Above(), make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)),
    ],
    ids=["quantile", "alpha", "scoring"],
)
def test_a_quantile_is_not_pulled_to_the_mean(member, scoring):
    noise = LOGITS[:4000]
    model = DiverseEnsembleRegressor(
        member, 3, n_stages=1, scoring=scoring, random_state=0
    )
    predicted = model.fit(X[:400, :2], noise[:400]).predict(X[400:, :2])
    assert np.mean(noise[400:] < predicted) == pytest.approx(0.9, abs=0.05)


def test_no_class_is_ever_ruled_out():
    model = DiverseEnsembleClassifier(
        DecisionTreeClassifier(), 3, n_stages=1, random_state=0
    )
    assert model.fit(*TRAIN).predict_proba(TEST[0]).min() > 1e-4


@pytest.mark.parametrize("params", [{}, {"init": "cells"}], ids=repr)
@pytest.mark.parametrize(
    "member", [LogisticRegression(), GaussianNB(priors=[0.5, 0.5])], ids=repr
)
def test_the_mean_probability_is_the_rate(member, params):
    model = DiverseEnsembleClassifier(member, n_stages=1, random_state=0, **params)
    mean = model.fit(*TRAIN).predict_proba(TEST[0])[:, 1].mean()
    assert mean == pytest.approx(TRAIN[1].mean(), abs=0.025)


@pytest.mark.parametrize(("params", "within"), [({}, 0.04), ({"init": "kmeans"}, 0.2)])
@pytest.mark.parametrize("seed", range(2))
def test_a_regressor_keeps_the_total_of_a_target_that_is_mostly_zero(
    seed, params, within
):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(6000, 3))
    claims = rng.poisson(np.exp(X[:, 0] / 2 - 1)) * rng.gamma(1, 100, 6000)
    member = PoissonRegressor(alpha=0)
    model = DiverseEnsembleRegressor(member, 5, n_stages=2, random_state=0, **params)
    ours, alone = (
        m.fit(X[:1000], claims[:1000]).predict(X[1000:]) for m in (model, member)
    )
    assert ours.sum() == pytest.approx(alone.sum(), rel=within)
    assert ours.min() >= 0


def test_a_target_of_both_signs_is_shifted_to_its_mean():
    targets = np.c_[np.exp(X[:900, 0]) - 3, X[:900, 1]]
    model = DiverseEnsembleRegressor(Ridge(), 4, init="kmeans", random_state=0)
    predicted = model.fit(X[:900], targets).predict(X[:900])
    assert model.aggregator_.scale == 1
    assert_allclose(
        predicted.mean(axis=0), targets.mean(axis=0), atol=0.1 * targets.std()
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda **p: DiverseEnsembleClassifier(LogisticRegression(), 4, **p),
        lambda **p: DiverseEnsembleClassifier(sgd(alpha=0.01), 4, **p),
        lambda **p: DiverseEnsembleClassifier(
            make_pipeline(StandardScaler(), LogisticRegression()), 4, **p
        ),
        lambda **p: BaggingEnsembleClassifier(LogisticRegression(), 4, **p),
        lambda **p: RandInitEnsembleClassifier(LogisticRegression(), 2, **p),
        lambda **p: DynamicSelectionClassifier(
            [LogisticRegression(), GaussianNB()], **p
        ),
    ],
)
def test_balanced_classes_count_alike(make):
    model = make(class_weight="balanced", random_state=0).fit(*TRAIN)
    rare = model.predict_proba(TEST[0])[:, 1]
    balanced_mean = np.mean([rare[TEST[1] == label].mean() for label in (0, 1)])
    assert balanced_mean == pytest.approx(0.5, abs=0.06)
    alone = LogisticRegression(class_weight="balanced").fit(*TRAIN)
    ours, theirs = (recall_score(TEST[1], m.predict(TEST[0])) for m in (model, alone))
    assert ours > theirs - 0.12


def test_class_weights_multiply_sample_weights_and_become_repeats_where_they_must():
    labels, weight = np.array(["no", "yes"])[y[:200]], 1 + np.arange(200) % 2
    model = small(
        [SpyTree(), Unweighted()], RandInitEnsembleClassifier, class_weight={"yes": 2.5}
    )
    tree, plain, *_ = model.fit(X[:200], labels, weight).estimators_
    expected = weight * np.where(y[:200], 2.5, 1)
    assert_allclose((X[:200, :1] == tree.X_[:, 0]) @ tree.weight_, expected)
    assert plain.prior_[1] == pytest.approx(
        expected @ y[:200] / expected.sum(), abs=0.005
    )


def test_a_class_of_weight_zero_keeps_its_column_and_is_never_predicted(table):
    model = small(class_weight={1: 0}).fit(*table)
    assert model.predict_proba(table[0]).shape == (240, 3)
    assert set(model.predict(table[0])) == {0, 2}


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("balance", "pass None, 'balanced', or a dict"),
        ({"dog": 2}, r"names \['dog'\], which are not among the classes"),
        ({0: -1}, r"class_weight\[0\]=-1 is not valid"),
        ({0: 0, 1: 0}, "leaves no sample any weight"),
    ],
)
def test_bad_class_weights_are_refused(class_weight, message):
    with pytest.raises(ValueError, match=message):
        small(class_weight=class_weight).fit(*TRAIN)


def test_a_scale_needs_one_number_a_class():
    with pytest.raises(ValueError, match="one for each of the 3 classes"):
        Average(scale=(1, 2)).combine(np.full((1, 1, 3), 1 / 3), None)
