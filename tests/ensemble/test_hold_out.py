"""How "auto" makes its choices on samples that the members have not seen."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_blobs, make_moons
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
)
from sk_dive._data.training_set import training_set
from sk_dive._ensemble import hold_out, rehearsal, scheduled
from sk_dive._geometry import embedding
from tests.members.zoo import sgd

X, y = make_moons(200, noise=0.25, random_state=0)


def fit(member=None, kind=DiverseEnsembleClassifier, **params):
    params = {"embedding": "passthrough", "n_stages": 2, "random_state": 0} | params
    return kind(member or GaussianNB(), 4, **params).fit(X, y)


@pytest.fixture
def learned(monkeypatch):
    """Record the number of samples from which each metric is learned."""
    sizes, learn = [], embedding.learn_metric
    monkeypatch.setattr(
        embedding, "learn_metric", lambda Z, *a: sizes.append(len(Z)) or learn(Z, *a)
    )
    return sizes


class Recorder(ClassifierMixin, BaseEstimator):
    """Notes in ``seen`` the first feature of the samples of every fit."""

    seen = None

    def fit(self, X, y):
        self.seen.append(set(X[:, 0]))
        self.model_ = GaussianNB().fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)

    def predict(self, X):
        return self.model_.predict(X)


def test_auto_judges_on_samples_that_no_member_has_seen_and_then_teaches_them(
    monkeypatch,
):
    monkeypatch.setattr(Recorder, "seen", [])
    choose, leaks, judged = hold_out.choose_aggregator, [], set()

    def spy(fold):
        judged.update(fold.Z[fold.hidden, 0])
        leaks.append(judged & set().union(*Recorder.seen))
        return choose(fold)

    monkeypatch.setattr(hold_out, "choose_aggregator", spy)
    fit(Recorder(), background=0.1)
    assert leaks == [set()] * 3  # two starts, and the final choice
    assert len(judged) == 40
    assert judged <= set().union(*Recorder.seen)


@pytest.mark.parametrize(
    ("kind", "n_starts"),
    [(DiverseEnsembleClassifier, 2), (BaggingEnsembleClassifier, 1)],
)
def test_a_small_table_is_judged_in_turn_by_members_that_have_not_seen_it(
    monkeypatch, kind, n_starts
):
    monkeypatch.setattr(Recorder, "seen", [])
    gather, judged = rehearsal.evidence, []

    def spy(team, Z, hidden):
        assert set().union(*Recorder.seen).isdisjoint(Z[hidden, 0])
        assert Recorder.seen
        Recorder.seen.clear()
        judged.extend(Z[hidden, 0])
        return gather(team, Z, hidden)

    monkeypatch.setattr(rehearsal, "evidence", spy)
    fit(Recorder(), kind, aggregator="auto")
    turns = np.unique(judged, return_counts=True)[1]
    assert turns.tolist() == [n_starts] * (200 - 2 * 5)


def test_each_fold_has_its_own_metric_and_the_fit_hides_nothing(learned):
    ensemble = fit(embedding="auto")
    assert learned == [136, 137, 137, 200]
    assert ensemble.history_["rows_trained"][0] >= 2 * 200


@pytest.mark.parametrize(
    "params",
    [
        {"member": sgd()},
        {"init": None},
        {"estimators_per_sample": 1},
        {"background": 0},
        {"aggregator": "local_loss"},
    ],
)
def test_other_members_and_settings_hide_one_share(learned, params):
    fit(embedding="auto", **params)
    assert learned == [160, 200]


@pytest.mark.parametrize(("n_hidden", "sizes"), [(40, [160, 200]), (10, [190])])
def test_a_large_tables_metric_is_learned_again_if_it_missed_a_tenth(
    monkeypatch, learned, n_hidden, sizes
):
    monkeypatch.setattr(hold_out, "_SMALL_TABLE", 199)
    monkeypatch.setattr(hold_out, "_MOST", n_hidden)
    ensemble = fit(embedding="auto")
    assert learned == sizes
    assert ensemble.aggregator_.kneighbors(ensemble.embed(X))[0][:, 0].max() < 1e-9


@pytest.mark.parametrize(("curved", "start"), [(True, "cells"), (False, "bootstrap")])
def test_lines_mostly_specialise_only_if_the_boundary_is_no_line(curved, start):
    starts = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(300, 2 if curved else 10))
        y = X[:, 0] * X[:, 1] > 0 if curved else X.sum(axis=1) > rng.logistic(size=300)
        ensemble = DiverseEnsembleClassifier(LogisticRegression(), 5, n_stages=1)
        starts.append(ensemble.set_params(random_state=seed).fit(X, y).init_)
    assert starts.count(start) >= 2


def test_folds_keep_rare_classes_in_sight_and_equal_rows_together():
    rows = np.r_[np.arange(100), np.arange(40), 100 + np.arange(5)]
    labels = np.r_[np.zeros(100), np.ones(40), np.full(5, 2)]
    owner = DiverseEnsembleClassifier()
    data = training_set(owner, X[rows], labels, None, labels=True)
    folds = np.array(hold_out.hold_out_in_turn(data, 0))
    assert folds.sum(axis=0).max() == 1
    assert folds.sum(axis=1).min() > 30
    assert folds[:, data.y == 2].sum() == 2
    for hidden in folds:
        assert set(data.X[hidden, 0]).isdisjoint(data.X[~hidden, 0])


@pytest.mark.parametrize("small_table", [0, 1000])
def test_one_wild_hidden_sample_does_not_decide_a_regressors_start(
    monkeypatch, small_table
):
    X = np.random.default_rng(0).uniform(-3, 3, (500, 2))
    y = np.abs(X[:, 0])
    X[0], y[0] = (300, 0), 1.5
    monkeypatch.setattr(hold_out, "_SMALL_TABLE", small_table)
    monkeypatch.setattr(
        scheduled,
        "hold_out",
        lambda data, _: (np.arange(len(data)) % 5 == 0) | (data.X[:, 0] > 3),
    )
    ensemble = DiverseEnsembleRegressor(Ridge(), random_state=0).fit(X, y)
    assert ensemble.init_ == "cells"


@pytest.mark.parametrize(("size", "n_small"), [(5, 9), (2, 20)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_small_classes_are_not_given_up_for_one_large_class(size, n_small):
    X, y = make_blobs([size] * n_small + [40], 6, cluster_std=0.5, random_state=0)
    ensemble = DiverseEnsembleClassifier(LogisticRegression(), n_stages=1)
    small = y < n_small
    assert ensemble.set_params(random_state=0).fit(X, y).score(X[small], y[small]) > 0.8


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_one_share_holds_small_classes_too_or_else_nothing():
    def hidden_labels(size):
        labels = np.r_[np.arange(100) // size + 1, np.zeros(100, int)]
        data = training_set(object(), X, labels, None, labels=True)
        return data.y[hold_out.hold_out(data, 0)]

    assert np.mean(hidden_labels(5) > 0) > 0.25
    assert len(hidden_labels(1)) == 0
