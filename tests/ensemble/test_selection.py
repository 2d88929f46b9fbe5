"""What "auto" chooses, and by which score."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_blobs, make_classification, make_moons
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.metrics import accuracy_score, brier_score_loss, get_scorer, log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from sk_dive import (
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    DynamicSelectionClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive._ensemble import train
from sk_dive._ensemble.scoring import standard_error
from sk_dive.aggregation import Average, LocalLoss
from tests.members.zoo import SpySGD, SpyTree, sgd, small, small_net

X, y = make_moons(400, noise=0.25, random_state=0)
VALIDATION = {"X_val": X[300:], "y_val": y[300:]}


def ensemble(member, m=5, **params):
    return DiverseEnsembleClassifier(
        member, m, **{"n_stages": 2, "random_state": 0} | params
    )


def chosen(model):
    [row] = pd.DataFrame(model.selection_).query("chosen").to_dict("records")
    return row


def noisy_line(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 10))
    return X, X[:, :3].sum(axis=1) > 2 * rng.logistic(size=n)


@pytest.mark.parametrize(
    ("member", "loss"), [(LinearSVC(), brier_score_loss), (GaussianNB(), log_loss)]
)
def test_members_without_probabilities_are_chosen_by_the_brier_score(member, loss):
    model = ensemble(member, aggregator="average").fit(X[:300], y[:300], **VALIDATION)
    expected = loss(y[300:], model.predict_proba(X[300:])[:, 1])
    # scikit-learn halves the Brier score of two classes.
    assert -chosen(model)["score"] == pytest.approx(
        expected * (1 if loss is log_loss else 2)
    )


def test_lines_specialise_and_are_routed_where_the_boundary_is_curved():
    model = ensemble(LogisticRegression()).fit(X, y)
    assert model.selection_["candidate"][0] == "generalists, Average"
    assert chosen(model)["candidate"].startswith("specialists")
    assert chosen(model)["validation_score"] == model.validation_score_
    assert (model.init_, type(model.aggregator_)) == ("cells", LocalLoss)
    assert model.history_["stage"][-1] == chosen(model)["stage"]


@pytest.mark.parametrize("seed", range(3))
def test_lines_stay_plain_generalists_where_the_boundary_is_a_line(seed):
    model = ensemble(LogisticRegression(), 10).fit(*noisy_line(600, seed))
    assert chosen(model)["candidate"] == "generalists, Average"
    assert model.init_ == "folds"
    assert len(model.selection_["score"]) < 6  # the search did not go on to the end


def test_the_simpler_candidate_wins_a_tie():
    model = ensemble(LogisticRegression(), scoring=lambda *_: 0.5).fit(X, y)
    assert len(model.selection_["chosen"]) > 2
    assert chosen(model)["candidate"] == "generalists, Average"


@pytest.mark.parametrize(
    "params", [{}, {"init": "cells"}, {"estimators_per_sample": 1}]
)
@pytest.mark.parametrize("n", [40, 300])
def test_specialists_are_never_averaged(params, n):
    model = ensemble(LogisticRegression(), **params).fit(*noisy_line(n))
    assert not any(
        "specialists" in c and "Average" in c for c in model.selection_["candidate"]
    )
    assert isinstance(model.aggregator_, LocalLoss if params else Average)
    again = model.with_aggregator("auto", *noisy_line(200, 1))
    assert not params or isinstance(again.aggregator_, LocalLoss)


@pytest.mark.parametrize(
    "params",
    [
        {"init": "kmeans"},
        {"estimators_per_sample": 2},
        {"capacity": 3},
        {"steps_per_cycle": 2},
    ],
    ids=repr,
)
def test_a_course_that_the_user_set_is_run_to_its_end(params):
    model = ensemble(sgd(), n_stages=3, **params).fit(*noisy_line(200))
    assert model.history_["stage"] == [0, 1, 2]
    assert model.selection_["candidate"] == ["specialists after stage 2, LocalLoss"]


def test_an_explicit_aggregator_is_left_as_it_is():
    given = LocalLoss(2, temperature=3.0, random_state=0)
    model = ensemble(LogisticRegression(), aggregator=given).fit(X, y)
    assert model.aggregator_.get_params() == given.get_params()


@pytest.mark.parametrize(
    "kind", [DiverseEnsembleClassifier, RandInitEnsembleClassifier]
)
def test_nets_stop_before_they_overfit(kind):
    X, y = noisy_line(3400)
    net = small_net(module__hidden_layer_sizes=(64,), max_epochs=60, batch_size=64)
    stopped = kind(net, 3, aggregator="auto", random_state=0).fit(X[:400], y[:400])
    unstopped = RandInitEnsembleClassifier(net, 3, random_state=0).fit(X[:400], y[:400])
    assert sum(stopped.history_["steps"]) <= sum(unstopped.history_["steps"]) / 4
    ours, theirs = (
        log_loss(y[400:], m.predict_proba(X[400:])) for m in (stopped, unstopped)
    )
    assert ours < np.log(2) < theirs


class Peaking(ClassifierMixin, BaseEstimator):
    """Learns for few rows or for many, as its seed has it, and then goes wrong."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        return self.partial_fit(X, y)

    def partial_fit(self, X, y, classes=None):
        self.classes_, self.rows_ = np.arange(2), getattr(self, "rows_", 0) + len(X)
        self.peak_ = [5000, 50_000][self.random_state % 2]
        return self

    def predict_proba(self, X):
        skill = self.rows_ / self.peak_ if self.rows_ <= self.peak_ else -1
        p = expit(X[:, :3].sum(axis=1) * skill / 2)
        return np.c_[1 - p, p]

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def test_each_generalist_is_kept_at_its_own_best():
    X, y = noisy_line(2000)
    members = ensemble(Peaking(), 10, n_stages=4).fit(X, y.astype(int)).estimators_
    early, late = ([m.rows_ for m in members if m.peak_ == p] for p in (5000, 50_000))
    assert 2 * max(early) <= min(late)


@pytest.mark.parametrize("n_stages", [1, 4])
@pytest.mark.parametrize("n", [300, 1600])
def test_stepwise_members_have_met_every_sample_that_they_hold(n_stages, n):
    X, y = make_moons(n, noise=0.25, random_state=0)
    model = ensemble(SpySGD("log_loss"), n_stages=n_stages).fit(X, y)
    assert model.assignment_.any(axis=1).all()
    for member, held in zip(model.estimators_, model.assignment_.T, strict=True):
        assert np.isin(X[held, 0], member.seen_[:, 0]).all()


def test_members_that_need_every_stage_meet_the_validation_samples_from_the_start():
    X, y = make_moons(1600, noise=0.25, random_state=0)
    fold = [(np.arange(1280), np.arange(1280, 1600))]
    model = RandInitEnsembleClassifier(SpySGD("log_loss"), 2, n_stages=4, cv=fold)
    seen = model.fit(X, y).estimators_[0].seen_[:, 0]
    assert np.isin(seen[: len(seen) // 2], X[1280:, 0]).mean() == pytest.approx(
        0.2, abs=0.03
    )


def test_early_stopping_restores_members_that_met_every_sample_that_they_hold():
    model = ensemble(SpySGD("log_loss"), n_stages=4, early_stopping=True)
    model.fit(X, y, X_val=X, y_val=1 - y)
    assert model.best_stage_ == 0
    assert {x for m in model.estimators_ for x in m.seen_[:, 0]} == set(X[:, 0])


@pytest.mark.parametrize(
    "scoring",
    [None, "roc_auc", "neg_log_loss", lambda m, X, y: m.score(X, y) + X[:, 0].mean()],
)
def test_the_validation_score_is_the_scorers_on_the_model_that_is_returned(scoring):
    model = ensemble(GaussianNB(), scoring=scoring).fit(X[:300], y[:300], **VALIDATION)
    expected = get_scorer(scoring or "accuracy")(model, X[300:], y[300:])
    assert model.validation_score_ == pytest.approx(expected)
    loss = log_loss(y[300:], model.predict_proba(X[300:]))
    assert chosen(model)["score"] == pytest.approx(expected if scoring else -loss)


def test_the_scorer_decides_the_choice():
    def perverse(model, X, y):
        return -accuracy_score(y, model.predict(X))

    assert ensemble(LogisticRegression(), scoring=perverse).fit(X, y).init_ == "folds"


def test_a_scorer_gets_repeated_rows_and_only_the_weights_that_the_user_gave():
    calls = []

    def scorer(model, X, y, **params):
        calls.append((len(X), sorted(params)))
        return 0.0

    model = small(scoring=scorer, class_weight={0: 2})
    repeated = {"X_val": X[np.r_[:20, :5]], "y_val": y[np.r_[:20, :5]]}
    model.fit(X, y, **repeated)
    assert calls[0] == (25, [])
    model.fit(X, y, **repeated, sample_weight_val=np.arange(25) + 1)
    assert calls[-1] == (25, ["sample_weight"])


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("auc", "scoring='auc' is not valid"),
        (accuracy_score, "wrap a metric in make_scorer"),
        (["accuracy"], "pass None, one scorer"),
        ("roc_auc", "failed on the validation samples.*multi_class"),
    ],
)
def test_a_scorer_that_cannot_work_is_refused_before_training(
    table, spy, scoring, message
):
    with pytest.raises(ValueError, match=message):
        small(SpyTree(), scoring=scoring).fit(*table)
    assert not spy.CALLS


def test_the_standard_error_is_that_of_a_mean():
    values = np.random.default_rng(0).normal(size=20)
    jackknife = (values.sum() - values) / 19
    assert standard_error(jackknife) == pytest.approx(values.std(ddof=1) / np.sqrt(20))


def test_the_progress_bar_shows_the_validation_score(capsys):
    model = ensemble(GaussianNB(), verbose=1).fit(X, y)
    assert f"validation_score={model.validation_score_:.3g}" in capsys.readouterr().err


class Column(ClassifierMixin, BaseEstimator):
    """Reads its logit from one column of X."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.arange(2)
        return self

    def predict_proba(self, X):
        return expit(X[:, [self.column]] * [-1, 1])

    def predict(self, X):
        return 1 * (X[:, self.column] > 0)


@pytest.mark.parametrize("errors_have_a_place", [True, False])
def test_fitted_members_are_routed_only_if_their_errors_have_a_place(
    errors_have_a_place,
):
    rng = np.random.default_rng(0)
    place, logit = rng.normal(size=(2, 1000, 1))
    labels = 1 * (3 * logit[:, 0] > rng.logistic(size=1000))
    noise = rng.normal(size=(1000, 2)) * 2
    X = (
        3 * logit * np.sign(place) * [1, -1]
        if errors_have_a_place
        else 3 * logit + noise
    )
    members = [FrozenEstimator(Column(i).fit(X, labels)) for i in range(2)]
    model = DynamicSelectionClassifier(members, embedding="passthrough", random_state=0)
    model.fit(np.c_[X, 100 * place], labels)
    assert isinstance(model.aggregator_, LocalLoss if errors_have_a_place else Average)


def test_one_wild_sample_does_not_decide_a_regressors_choice():
    X = np.random.default_rng(0).uniform(-3, 3, (500, 2))
    y = np.abs(X[:, 0])
    X[0], y[0] = (300, 0), 1.5
    assert DiverseEnsembleRegressor(Ridge(), random_state=0).fit(X, y).init_ == "cells"


@pytest.mark.parametrize(("size", "n_small"), [(5, 9), (2, 20)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_small_classes_are_not_given_up_for_one_large_class(size, n_small):
    X, y = make_blobs([size] * n_small + [40], 6, cluster_std=0.5, random_state=0)
    model = ensemble(LogisticRegression(), 10, n_stages=1).fit(X, y)
    assert model.score(X[y < n_small], y[y < n_small]) > 0.8


def test_warm_members_keep_the_validation_samples_that_they_never_saw():
    model = DiverseEnsembleClassifier(
        SGDClassifier(), 3, validation_fraction=0.2, warm_start=True
    )
    trained = model.fit(X, y).assignment_.any(axis=1)
    assert_array_equal(model.fit(X, y).assignment_.any(axis=1), trained)


def test_a_tree_that_memorises_is_not_overrated():
    X, y = make_classification(500, flip_y=0.6, random_state=0)
    assert ensemble(DecisionTreeClassifier()).fit(X, y).validation_score_ < 0.75


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr"])
def test_a_scorer_works_though_a_class_is_too_small_to_validate(scoring):
    labels = np.where(np.arange(400) == 0, 2, y)
    assert np.isfinite(small(scoring=scoring).fit(X, labels).validation_score_)


def test_a_score_that_is_undefined_or_of_other_samples_is_refused():
    with pytest.raises(ValueError, match=r"which hold the classes \[0\]"):
        small(scoring="roc_auc").fit(X, y, X_val=X[y == 0], y_val=y[y == 0])
    with pytest.raises(ValueError, match="only for the X that the scorer gets"):
        small(scoring=lambda m, X, y: m.score(X[::-1], y[::-1])).fit(X, y)


def test_specialists_that_won_in_one_fold_keep_its_regions_on_all_samples(monkeypatch):
    X, y = make_moons(4500, noise=0.2, random_state=0)
    sizes, cluster = [], train.cluster

    def spy(Z, *args):
        sizes.append(len(Z))
        return cluster(Z, *args)

    monkeypatch.setattr(train, "cluster", spy)
    model = DiverseEnsembleClassifier(LogisticRegression(), 4, random_state=0).fit(X, y)
    assert model.init_ == "cells"
    assert model.assignment_.any(axis=1).all()
    assert set(sizes) == {3600}
