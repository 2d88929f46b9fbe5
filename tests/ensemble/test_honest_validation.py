"""Awkward folds, targets and scorers give neither wrong answers nor wrong promises."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import accuracy_score, log_loss, make_scorer
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    RandInitEnsembleClassifier,
)
from sk_dive.preprocessing import TableEncoder
from tests.members.zoo import sgd


def noisy(n, noise=1.5):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(n, 8))
    return X, (X[:, 0] + noise * rng.normal(size=n) > 0).astype(int)


def test_a_new_aggregator_is_not_chosen_on_samples_that_the_members_memorised():
    X, y = noisy(300)
    model = DiverseEnsembleClassifier(DecisionTreeClassifier(), random_state=0)
    again = model.fit(X, y).with_aggregator("auto", X, y)
    assert again.aggregator_.temperature == model.aggregator_.temperature
    assert not again.validation_score_ > model.validation_score_


@pytest.mark.slow
def test_a_warm_fit_on_the_same_samples_does_not_overfit_nets_that_had_stopped():
    X, y = noisy(2300)
    model = DiverseEnsembleClassifier(n_estimators=3, warm_start=True, random_state=0)
    first = log_loss(y[300:], model.fit(X[:300], y[:300]).predict_proba(X[300:]))
    with pytest.warns(UserWarning, match="Nothing was validated"):
        model.fit(X[:300], y[:300])
    assert log_loss(y[300:], model.predict_proba(X[300:])) < 1.05 * first


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", [BaggingEnsembleClassifier, RandInitEnsembleClassifier]
)
def test_the_baselines_default_nets_beat_a_coin_on_a_noisy_table(kind):
    X, y = noisy(2400)
    model = kind(n_estimators=3, random_state=0).fit(X[:400], y[:400])
    assert log_loss(y[400:], model.predict_proba(X[400:])) < np.log(2)


def test_batches_after_a_fit_are_collected_until_they_cannot_undo_it():
    X, y = noisy(500)
    model = DiverseEnsembleClassifier(sgd(), 3, random_state=0).fit(X[:200], y[:200])
    before = model.predict_proba(X)
    with pytest.warns(UserWarning, match="until the batches hold 200"):
        model.partial_fit(X[200:220], y[200:220])
    assert np.array_equal(model.predict_proba(X), before)
    model.partial_fit(X[220:400], y[220:400])
    assert not np.array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("router", ["gate", "loss_predict", "local_loss"])
def test_a_router_given_by_name_is_calibrated(router):
    X, y = make_classification(2400, 6, n_informative=4, flip_y=0.15, random_state=1)
    tree = DecisionTreeClassifier(max_depth=6)
    ours, bagging = (
        log_loss(y[400:], model.fit(X[:400], y[:400]).predict_proba(X[400:]))
        for model in (
            DiverseEnsembleClassifier(tree, aggregator=router, random_state=0),
            BaggingClassifier(tree, random_state=0),
        )
    )
    assert ours < 1.1 * bagging


def test_an_event_that_starts_after_the_first_time_split_is_still_predicted():
    X, y = noisy(1400, noise=0.4)
    y[:110] = 0
    cv = TimeSeriesSplit(3)
    model = DiverseEnsembleClassifier(LogisticRegression(), 3, cv=cv, random_state=0)
    alone = LogisticRegression().fit(X[:400], y[:400]).score(X[400:], y[400:])
    assert model.fit(X[:400], y[:400]).score(X[400:], y[400:]) > alone - 0.05


def test_a_trend_that_no_fold_can_follow_gives_a_low_validation_score():
    X = np.c_[np.arange(600), noisy(600)[0][:, 0]]
    tree, cv = DecisionTreeRegressor(max_depth=5), TimeSeriesSplit(4)
    model = DiverseEnsembleRegressor(tree, 3, cv=cv, random_state=0)
    assert model.fit(X, 0.2 * X[:, 0] + X[:, 1]).validation_score_ < 0


def test_a_very_rare_event_keeps_its_rate():
    X, _ = noisy(8000)
    y = np.isin(np.arange(8000), np.argsort(X[:, 0] + X[::-1, 0])[:9])
    model = DiverseEnsembleClassifier(LogisticRegression(), 3, random_state=0).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.15)


@pytest.mark.parametrize(
    ("member", "scoring", "least"),
    [
        (PoissonRegressor(), "neg_mean_poisson_deviance", 0),
        (Ridge(), "neg_mean_gamma_deviance", 6),
    ],
)
def test_a_scorer_that_needs_positive_answers_works(member, scoring, least):
    X, _ = noisy(300)
    y = least + np.random.default_rng(0).poisson(np.exp(0.5 * X[:, 0]))
    model = DiverseEnsembleRegressor(member, 3, scoring=scoring, random_state=0)
    assert np.isfinite(model.fit(X, y).validation_score_)


def test_a_scorer_that_lists_the_labels_works_though_x_val_lacks_one(iris):
    X, y = iris
    scorer = make_scorer(
        log_loss,
        response_method="predict_proba",
        greater_is_better=False,
        labels=[0, 1, 2],
    )
    model = DiverseEnsembleClassifier(DecisionTreeClassifier(), 3, scoring=scorer)
    model.fit(X[::2], y[::2], X_val=X[1:100:2], y_val=y[1:100:2])
    assert np.isfinite(model.validation_score_)


@pytest.mark.parametrize(
    ("name", "wanted"), [("groups", True), ("cost", True), ("sample_weight", False)]
)
def test_a_scorer_gets_just_the_metadata_that_it_requests(name, wanted):
    X, y = noisy(120)
    got = set()

    def metric(y, labels, groups=None, cost=None, sample_weight=None):
        got.add(any(own is not None for own in (groups, cost, sample_weight)))
        return accuracy_score(y, labels)

    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(metric).set_score_request(**{name: wanted})
        member = LogisticRegression().set_fit_request(sample_weight=True)
        model = DiverseEnsembleClassifier(member, 3, scoring=scorer, random_state=0)
        model.fit(X, y, **{name: 1 + np.arange(120) // 4})
    assert got == {wanted}


@pytest.mark.parametrize(
    "params", [{}, {"early_stopping": True}, {"validation_fraction": 0.2}], ids=str
)
def test_no_fold_hides_a_level_of_a_table_with_few_distinct_rows(params):
    rng = np.random.default_rng(1)
    codes = rng.integers(5, size=1500)
    X, means = pd.DataFrame({"site": pd.Categorical(codes)}), (codes * 3 % 5) * 2.0
    member = make_pipeline(TableEncoder(), Ridge())
    model = DiverseEnsembleRegressor(member, 3, random_state=0, **params)
    model.fit(X, means + rng.normal(0, 0.3, 1500))
    assert np.abs(model.predict(X) - means).max() < 0.5
    assert model.validation_score_ > 0.9
