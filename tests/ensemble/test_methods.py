import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleRegressor,
    RandInitEnsembleClassifier,
)
from sk_dive.aggregation import LocalLoss
from tests.members.zoo import SpySGD, SpyTree, python, sgd, small, small_net

AGGREGATORS = [
    "auto",
    "average",
    "random",
    "confidence",
    "dcs_knn",
    "local_loss",
    "vote",
]


@pytest.mark.parametrize("aggregator", AGGREGATORS)
def test_predict_is_the_argmax_and_each_sample_is_answered_alone(table, aggregator):
    X, y = table[0], table[1] % 2
    model = small(aggregator=aggregator).fit(X, y)
    proba = model.predict_proba(X)
    assert_array_equal(model.predict(X), proba.argmax(axis=1))
    assert_allclose(np.exp(model.predict_log_proba(X)), proba)
    agree = np.ptp(model.member_proba(X).argmax(axis=2), axis=1) == 0
    for rows in np.flatnonzero(agree)[:4], np.flatnonzero(~agree)[:4], np.arange(4):
        alone = [model.predict_proba(X[[row]])[0] for row in rows]
        assert_allclose(model.predict_proba(X[rows]), alone, atol=1e-12)
        assert_allclose(proba[rows], alone, atol=1e-12)


def test_the_answer_is_the_members_answers_mixed_by_their_weights(table):
    X, y = table
    model = small(aggregator=LocalLoss(2)).fit(X, y)
    weights = model.member_weights(X)
    mixed = np.einsum("nm,nmc->nc", weights, model.member_proba(X))
    assert_allclose(model.predict_proba(X), mixed, atol=1e-12)
    assert ((weights > 0).sum(axis=1) == 2).all()


def test_rounding_never_takes_a_probability_above_one(table):
    model = small(DecisionTreeClassifier(), BaggingEnsembleClassifier, n_estimators=9)
    assert model.fit(*table).predict_proba(table[0]).max() == 1
    assert (
        model.with_aggregator(LocalLoss(9), *table).predict_proba(table[0]).max() == 1
    )


def test_chunks_do_not_change_the_answer(table, monkeypatch):
    model = small().fit(*table)
    whole = model.predict_proba(table[0])
    monkeypatch.setattr("sk_dive._data.rows.CHUNK_CELLS", 2000)
    assert_allclose(model.predict_proba(table[0]), whole, atol=1e-12)


def test_stacking_has_no_member_weights(table):
    model = small(aggregator="stacking")
    assert not hasattr(model, "member_weights")
    assert not hasattr(model.fit(*table), "member_weights")


def test_three_of_ten_members_are_asked_about_three_tenths_of_the_pairs(table, spy):
    X, y = table
    model = small(SpyTree(), BaggingEnsembleClassifier, n_estimators=10)
    model.set_params(aggregator=LocalLoss(top_k=3)).fit(X, y)
    spy.reset()
    model.predict(X)
    assert spy.CALLS["asked"] == 0.3 * 240 * 10


def test_a_member_whose_samples_did_not_change_is_neither_refitted_nor_measured(
    table, spy
):
    def calls(n_stages):
        spy.reset()
        everything = {"estimators_per_sample": 4, "capacity": 4, "cycles_per_stage": 3}
        small(
            SpyTree(),
            n_stages=n_stages,
            aggregator="average",
            init="kmeans",
            **everything,
        ).fit(*table)
        return dict(spy.CALLS)

    assert calls(1) == calls(5)
    assert spy.CALLS["fit"] <= 2 * 4


def test_history_has_one_entry_a_cycle(table):
    model = small(sgd(), n_stages=3, cycles_per_stage=2, steps_per_cycle=4).fit(*table)
    history = model.history_
    names = "stage k p intra inter objective accepted steps rows_trained"
    assert {*names.split(), "loss_time", "assign_time", "train_time"} <= history.keys()
    assert {len(column) for column in history.values()} == {6}
    assert history["stage"] == [0, 0, 1, 1, 2, 2]
    assert history["steps"] == [4] * 6
    assert model.assignment_.shape == (240, 4)
    assert model.assignment_.dtype == bool


def test_verbose_shows_a_bar_and_the_default_is_silent(table, capsys):
    small().fit(*table)
    assert capsys.readouterr() == ("", "")
    small(verbose=1).fit(*table)
    assert "stage 1" in capsys.readouterr().err


def test_with_aggregator_keeps_the_members_and_shares_nothing(table):
    X, y = table
    model = small(sgd(), aggregator=LocalLoss(3), warm_start=True).fit(X, y)
    proba = model.predict_proba(X)
    other = model.with_aggregator(LocalLoss(1), X, y)
    assert_array_equal(other.member_proba(X), model.member_proba(X))
    assert (other.member_weights(X).max(axis=1) == 1).all()
    other.fit(X, (y + 1) % 3).set_params(estimator__alpha=9)
    assert_array_equal(model.predict_proba(X), proba)
    assert model.estimator.alpha != 9


def test_with_aggregator_fits_an_embedding_if_there_was_none(table):
    X, y = table
    model = small(kind=BaggingEnsembleClassifier).fit(X, y)
    assert model.with_aggregator("local_loss", X, y).score(X, y) > model.score(X, y)
    assert model.embed(X).shape == (240, 0)


def test_warm_start_goes_on_from_copies_of_the_members(table):
    model = small(SpySGD(max_iter=4), RandInitEnsembleClassifier, warm_start=True)
    first = model.fit(*table).estimators_[0]
    seen = len(first.seen_)
    assert len(model.fit(*table).estimators_[0].seen_) == 2 * seen
    assert len(first.seen_) == seen


@pytest.mark.parametrize("name", ["classes_", "n_features_in_", "n_estimators"])
def test_warm_start_refuses_another_problem(table, name):
    X, y = table
    model = small(sgd(), warm_start=True).fit(X, y)
    model.n_estimators += name == "n_estimators"
    with pytest.raises(ValueError, match=f"{name} changed"):
        model.fit(X[:, int(name == "n_features_in_") :], y + (name == "classes_"))


def test_columns_in_another_order_are_refused(table):
    frame = pd.DataFrame(table[0], columns=list("abcde"))
    model = small().fit(frame, table[1])
    for method in model.predict, model.member_proba, model.member_weights, model.embed:
        with pytest.raises(ValueError, match="same order as they were in fit"):
            method(frame[list("bacde")])


@pytest.mark.parametrize(
    "labels", [["b", "a"], [True, False], np.int8([-1, 7]), [1.0, 2.0]]
)
@pytest.mark.parametrize("make", [LogisticRegression, sgd, small_net])
def test_labels_come_back_with_their_type(iris, make, labels):
    X, y = iris[0][:100] - 3, np.array(labels)[iris[1][:100]]
    predicted = small(make()).fit(X, y).predict(X)
    assert predicted.dtype == y.dtype
    assert (predicted == y).mean() > 0.95


def test_a_class_of_two_samples_has_its_column(iris):
    rows = np.r_[:45, 100:145, 50:52]
    X, y = iris[0][rows], iris[1][rows]
    model = small(DecisionTreeClassifier()).fit(X, y)
    assert model.member_proba(X).shape == (92, 4, 3)
    assert model.predict_proba(X)[[0, 90, 91, 45]].argmax(axis=1).tolist() == [
        0,
        1,
        1,
        2,
    ]


@pytest.mark.parametrize("shape", [(-1,), (-1, 1), (-1, 2)])
def test_a_regressor_answers_in_the_shape_of_its_targets(table, shape):
    X = table[0]
    y = X[:, : max(shape[-1], 1)].reshape(shape) * 3
    model = small(Ridge(1e-6), DiverseEnsembleRegressor).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-3)
    assert model.member_predictions(X).shape == (240, 4, *shape[1:])


def test_our_bagging_is_as_accurate_as_scikit_learns():
    X, y = load_digits(return_X_y=True)

    def accuracy(kind):
        models = [kind(DecisionTreeClassifier(), random_state=s) for s in range(4)]
        return np.mean([m.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) for m in models])

    assert accuracy(BaggingEnsembleClassifier) > accuracy(BaggingClassifier) - 0.01


@pytest.mark.parametrize(("size", "draws"), [(1.0, 240), (0.25, 60), (30, 30)])
def test_bagging_draws_max_samples_with_replacement(table, size, draws):
    model = small(SpyTree(), BaggingEnsembleClassifier, max_samples=size).fit(*table)
    for member, held in zip(model.estimators_, model.assignment_.T, strict=True):
        weight = np.ones(held.sum()) if member.weight_ is None else member.weight_
        assert weight.sum() == draws
        assert set(member.X_[:, 0]) == set(table[0][held, 0])


@pytest.mark.parametrize("make", [DecisionTreeClassifier, small_net])
def test_threads_predict_at_once_on_a_freshly_loaded_model(table, make):
    model = small(make(), aggregator="local_loss").fit(*table)
    parts = np.array_split(table[0], 24)
    loaded = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(loaded.predict_proba, parts))
    assert_allclose(np.vstack(answers), model.predict_proba(table[0]), atol=1e-12)


def test_a_fit_leaves_the_global_generator_alone(table):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    small([sgd(), DecisionTreeClassifier()], random_state=None).fit(*table)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_torch_and_numba_are_imported_only_when_needed():
    done = python("""
import sys, sk_dive
assert not {"torch", "numba"} & sys.modules.keys()
from sklearn.datasets import load_iris
from tests.members.zoo import small
X, y = load_iris(return_X_y=True)
small().fit(X, y).predict(X)
assert "torch" not in sys.modules
""")
    assert done.returncode == 0, done.stderr
