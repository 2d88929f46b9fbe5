"""``samples_per_estimator``: slow members on more samples than one could take."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import norm
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import BayesianRidge, LogisticRegression, SGDClassifier
from sklearn.model_selection import ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sk_dive import DiverseEnsembleClassifier, DiverseEnsembleRegressor
from sk_dive._ensemble.checkpoint import Checkpoint
from sk_dive._members.workers import Workers
from sk_dive.aggregation import BaseAggregator, LocalLoss
from sk_dive.aggregation._registry import AGGREGATORS
from sk_dive.inspection import compare, prune
from tests.members.zoo import small_net

BOUND = 150
ONE_FOLD = ShuffleSplit(1, test_size=0.2, random_state=0)
#: The number of rows in each call of a spy's fit, and in each of its predict_proba.
FITTED, ASKED = [], []


def chessboard(n, seed=0):
    X = np.random.default_rng(seed).uniform(-2, 2, (n, 2))
    return X, (np.sin(3 * X[:, 0]) * np.sin(3 * X[:, 1]) > 0).astype(int)


X, Y = chessboard(1600)
X_TEST, Y_TEST = chessboard(400, 1)


@pytest.fixture(autouse=True)
def _forget_calls():
    FITTED.clear()
    ASKED.clear()


class Tree(DecisionTreeClassifier):
    def fit(self, X, y, sample_weight=None):
        FITTED.append(len(y))
        return super().fit(X, y, sample_weight)

    def predict_proba(self, X):
        ASKED.append(len(X))
        return super().predict_proba(X)


class Neighbors(KNeighborsClassifier):
    def fit(self, X, y):
        FITTED.append(len(y))
        return super().fit(X, y)


class Steps(SGDClassifier):
    def partial_fit(self, X, y, classes=None):
        FITTED.append(len(y))
        return super().partial_fit(X, y, classes)


class NeedsBothSides(Tree):
    def fit(self, X, y, sample_weight=None):
        super().fit(X, y, sample_weight)
        if not X[:, 0].min() < 0 < X[:, 0].max():
            raise KeyError("one side only")
        return self


class NeedsMore(Tree):
    def fit(self, X, y, sample_weight=None):
        super().fit(X, y, sample_weight)
        raise KeyError("too few")


def bounded(member=None, n_estimators="auto", kind=DiverseEnsembleClassifier, **params):
    member = Tree(max_depth=4) if member is None else member
    quick = {
        "n_stages": 2,
        "cv": ONE_FOLD,
        "embedding": "passthrough",
        "random_state": 0,
    }
    return kind(
        member, n_estimators, **{"samples_per_estimator": BOUND} | quick | params
    )


@pytest.fixture(scope="module")
def fitted():
    return bounded().fit(X, Y)


def test_specialists_learn_what_one_member_cannot(fitted):
    assert Tree(max_depth=4).fit(X, Y).score(X_TEST, Y_TEST) < 0.8
    assert fitted.score(X_TEST, Y_TEST) > 0.92
    assert fitted.selection_["candidate"][0] == "generalists, Average"


def test_auto_gives_each_sample_about_three_members_and_at_least_one(fitted):
    held = fitted.assignment_
    assert fitted.n_estimators_ == len(fitted.estimators_) == 32
    assert sparse.issparse(held)
    assert held.shape == (1600, 32)
    assert held.sum(axis=0).max() <= BOUND
    assert held.sum(axis=1).min() >= 1
    assert 2.5 < held.sum(axis=1).mean() <= 3


@pytest.mark.parametrize(
    ("member", "params"),
    [
        (Tree(max_depth=3), {"background": 0.5, "init": "cells"}),
        (Tree(max_depth=3), {"init": None, "cycles_per_stage": 2}),
        (Tree(min_samples_leaf=2), {"init": "bootstrap", "capacity": 30}),
        (Tree(max_depth=3), {"early_stopping": True}),
        (Neighbors(), {"class_weight": {0: 1, 1: 7.5}}),
        (Steps(loss="log_loss", max_iter=8), {"background": 0.3}),
        (NeedsBothSides(max_depth=3), {"init": "kmeans"}),
        (Neighbors(), {"samples_per_estimator": 1700}),
    ],
)
def test_no_fit_of_a_member_exceeds_the_bound(member, params):
    rows = np.r_[:1600, np.arange(400).repeat(3)]
    model = bounded(member, **params).fit(X[rows], Y[rows])
    assert 0.8 < max(FITTED) / model.samples_per_estimator <= 1
    assert model.score(X_TEST, Y_TEST) > 0.6


def test_a_member_that_fails_at_the_bound_gets_other_samples_and_then_raises():
    with pytest.raises(RuntimeError, match=r"NeedsMore.*too few") as raised:
        bounded(NeedsMore()).fit(X, Y)
    assert isinstance(raised.value.__cause__, KeyError)
    assert len(FITTED) > 1
    assert max(FITTED) == BOUND


def test_a_member_is_shown_the_categories_of_other_regions():
    banded = np.c_[X, X[:, 0].round()][:600]
    encoder = make_column_transformer((OneHotEncoder(), [2]), remainder="passthrough")
    model = bounded(
        make_pipeline(encoder, Tree()), init="kmeans", cv="auto", n_stages=1
    )
    model.set_params(aggregator="local_loss").fit(banded, Y[:600])
    assert model.member_proba(banded).shape == (600, 12, 2)
    assert max(FITTED) <= BOUND


def test_too_few_members_are_refused_with_the_number_that_would_do():
    with pytest.raises(ValueError, match="n_estimators=11 or more"):
        bounded(n_estimators=10).fit(X, Y)
    model = bounded(n_estimators=11, init="kmeans").fit(X, Y)
    assert model.assignment_.sum(axis=1).min() == 1


def test_ten_generalists_are_kept_where_regions_add_nothing():
    y = (X[:, 0] + np.random.default_rng(0).normal(size=1600) > 0).astype(int)
    model = bounded(LogisticRegression()).fit(X, y)
    assert model.init_ == "subsets"
    assert model.assignment_.sum(axis=0).tolist() == [BOUND] * 10
    assert_allclose(model.member_weights(X[:1]), [[0.1] * 10])


def test_a_bound_that_does_not_bind_gives_the_ordinary_fit(table):
    plain = DiverseEnsembleClassifier(GaussianNB(), cv=ONE_FOLD, random_state=0)
    loose = clone(plain).set_params(n_estimators="auto", samples_per_estimator=10_000)
    assert_array_equal(
        loose.fit(*table).predict_proba(table[0]),
        plain.fit(*table).predict_proba(table[0]),
    )
    assert_array_equal(loose.assignment_, plain.assignment_, strict=True)


def test_the_answers_that_a_fit_needs_follow_the_rows_and_not_the_members():
    def n_answers(n):
        ASKED.clear()
        bounded(init="kmeans", n_stages=1).fit(*chessboard(n))
        return sum(ASKED)

    assert n_answers(2400) < 3.5 * n_answers(800)


def test_a_prediction_runs_only_a_few_candidates(fitted):
    fitted.predict(X_TEST)
    assert sum(ASKED) <= 2 * len(X_TEST)
    assert fitted.aggregator_.losses_.shape == (1600, 6)


def test_slow_members_are_fitted_once_in_the_fold_and_once_on_all():
    model = bounded(n_stages=30).fit(X, Y)
    assert len(FITTED) == 10 + 2 * model.n_estimators_


class Subclassed(LocalLoss):
    def select(self, Z):
        return np.tile(self.losses_.mean(axis=0), (len(Z), 1))


@pytest.mark.parametrize("name", AGGREGATORS)
def test_every_aggregator_works_and_its_public_steps_stay_dense(name):
    model = bounded(aggregator=name, init="kmeans", n_stages=1).fit(X[:600], Y[:600])
    aggregator, Z, outputs = (
        model.aggregator_,
        model.embed(X_TEST),
        model.member_proba(X_TEST),
    )
    Z = Z if aggregator.needs_embedding else Z[:, :0]
    weights = aggregator.select(Z)
    weights = np.ones((400, 12)) if weights is None else weights
    weights = aggregator.reweight(Z, outputs, weights / weights.sum(axis=1)[:, None])
    assert weights.shape == (400, 12)
    assert_allclose(
        model.predict_proba(X_TEST), aggregator.combine(outputs, weights), atol=1e-8
    )
    if hasattr(aggregator, "kneighbors"):
        assert aggregator.candidates_.shape == (600, 6)
        assert model.score(X_TEST, Y_TEST) > 0.85


def test_a_subclass_of_a_router_is_given_every_member():
    model = bounded(aggregator=Subclassed(), init="kmeans").fit(X, Y)
    assert model.member_weights(X_TEST).shape == (400, 32)


class WithOwnCandidates(BaseAggregator):
    candidates_ = ("a name of the user's own",)


def test_a_users_aggregator_may_have_candidates_of_its_own(iris):
    model = DiverseEnsembleClassifier(GaussianNB(), 3, aggregator=WithOwnCandidates())
    assert_allclose(model.fit(*iris).member_weights(iris[0]), 1 / 3)


def test_nets_keep_to_their_regions():
    model = bounded(small_net(max_epochs=60), init="kmeans").fit(X[:800], Y[:800])
    assert model.assignment_.sum(axis=0).max() <= BOUND
    assert model.score(X_TEST, Y_TEST) > 0.8


def test_workers_get_only_their_members_rows_and_give_the_same_model(
    fitted, monkeypatch
):
    sizes, send = [], Workers.map

    def spy(workers, function, tasks, **how):
        sizes.extend(len(workers.data) + len(job.data) for (job,) in tasks)
        return send(workers, function, tasks, **how)

    monkeypatch.setattr(Workers, "map", spy)
    model = bounded(DecisionTreeClassifier(max_depth=4), n_jobs=2).fit(X, Y)
    assert np.mean(sizes[-32:]) < 3 * BOUND
    assert_array_equal(model.predict_proba(X_TEST), fitted.predict_proba(X_TEST))


@pytest.mark.parametrize("watches", [False, True])
def test_the_workers_of_nets_get_only_their_rows(watches, monkeypatch):
    from skorch.callbacks import EarlyStopping

    sizes, send = [], Workers.map

    def spy(workers, function, tasks, **how):
        sizes.extend(len(workers.data) + len(own) for own, *_ in tasks)
        return send(workers, function, tasks, **how)

    monkeypatch.setattr(Workers, "map", spy)
    net = small_net(max_epochs=20, lr=0.05, callbacks=[EarlyStopping()] * watches)
    model = DiverseEnsembleClassifier(
        net, 18, samples_per_estimator=100, init="kmeans", engine="separate", n_stages=1
    )
    model.set_params(cv=ONE_FOLD, random_state=0).fit(X, X[:, 0] > X[:, 1])
    assert max(sizes) <= 1 + 100 * (1 + watches)
    assert model.score(X_TEST, X_TEST[:, 0] > X_TEST[:, 1]) > 0.9
    assert ("valid_loss" in model.estimators_[0].history[-1]) == watches


def test_a_fit_interrupted_after_every_step_ends_as_an_unbroken_one(
    fitted, tmp_path, monkeypatch
):
    save, model = Checkpoint.save, bounded(checkpoint_dir=tmp_path)

    def save_and_stop(*args):
        save(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_stop)
    for n_breaks in range(20):  # noqa: B007
        try:
            model.fit(X, Y)
            break
        except KeyboardInterrupt:
            pass
    assert n_breaks >= 3
    assert_array_equal(model.predict_proba(X_TEST), fitted.predict_proba(X_TEST))


def test_the_controls_of_a_comparison_keep_to_the_bound_too():
    table = compare(bounded(cv=2, n_stages=1), X[:400], Y[:400], cv=2)
    assert {"single", "bagging", "rand_init", "diverse"} <= set(table["method"])
    assert max(FITTED) == BOUND


def test_it_can_be_pruned(fitted):
    pruned = prune(fitted, X_TEST, Y_TEST, n_estimators=5)
    assert pruned.n_estimators_ == 5
    assert pruned.assignment_.shape == (1600, 5)
    assert pruned.member_weights(X_TEST).shape == (400, 5)


def test_it_survives_a_pickle(fitted):
    loaded = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(loaded.predict_proba(X_TEST), fitted.predict_proba(X_TEST))


def test_going_on_from_fitted_members_is_refused():
    assert not hasattr(bounded(Steps()), "partial_fit")
    with pytest.raises(ValueError, match="warm_start=False"):
        bounded(warm_start=True).fit(X, Y)


def waves(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-3, 3, (n, 2))
    return X, np.sin(2 * X).sum(axis=1) + 0.2 * rng.normal(size=n)


def test_intervals_from_gaussian_processes_cover_what_they_claim():
    process = GaussianProcessRegressor(RBF(0.8) + WhiteKernel(0.04), optimizer=None)
    model = bounded(process, kind=DiverseEnsembleRegressor).fit(*waves(1600, 0))
    X, y = waves(2000, 1)
    mean, std = model.predict(X, return_std=True)
    assert_array_equal(mean, model.predict(X))
    assert 0.86 < np.mean(np.abs(y - mean) < norm.ppf(0.95) * std) < 0.95


def test_the_deviation_is_that_of_the_mixture_of_those_asked():
    X, y = waves(300, 0)
    member = make_pipeline(StandardScaler(), BayesianRidge())
    model = DiverseEnsembleRegressor(member, aggregator=LocalLoss(), random_state=0)
    mean, std = model.fit(X, y).predict(X, return_std=True)
    means, stds = np.array(
        [m.predict(X, return_std=True) for m in model.estimators_]
    ).T.swapaxes(0, 1)
    second_moment = (model.member_weights(X) * (stds**2 + means**2)).sum(axis=1)
    assert_allclose(std**2, second_moment - mean**2)


def test_members_without_a_deviation_are_named():
    model = DiverseEnsembleRegressor(DecisionTreeRegressor(), 2, random_state=0)
    with pytest.raises(TypeError, match=r"member 0 \(DecisionTreeRegressor\)"):
        model.fit(*waves(40, 0)).predict(X, return_std=True)
