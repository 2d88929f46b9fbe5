import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.linear_model import SGDRegressor
from sklearn.naive_bayes import GaussianNB

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    RandInitEnsembleClassifier,
)
from tests.members.zoo import SpySGD, SpyTree, sgd, small, small_net

NAMES = np.array(["a", "b", "c"])


def stream(model, X, y, n_batches, convert=np.asarray):
    for rows in np.array_split(np.arange(len(y)), n_batches):
        model.partial_fit(convert(X[rows]), y[rows], classes=np.unique(y))
    return model


def test_it_exists_only_when_all_members_learn_step_by_step():
    for members in None, sgd(), [sgd(), small_net()]:
        assert hasattr(DiverseEnsembleClassifier(members), "partial_fit")
    for members in (
        SpyTree(),
        GaussianNB(),
        [sgd(), SpyTree()],
        sgd(early_stopping=True),
    ):
        assert not hasattr(DiverseEnsembleClassifier(members), "partial_fit")


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"estimator": GaussianNB()}, "GaussianNB does not"),
        ({"samples_per_estimator": 50}, "samples_per_estimator"),
    ],
)
def test_its_absence_is_explained(table, params, cause):
    with pytest.raises(AttributeError) as error:
        DiverseEnsembleClassifier(**params).partial_fit(*table)
    assert cause in str(error.value.__cause__)


@pytest.mark.parametrize(
    "kind",
    [DiverseEnsembleClassifier, BaggingEnsembleClassifier, RandInitEnsembleClassifier],
)
@pytest.mark.parametrize("make", [sgd, small_net])
def test_batches_of_one_class_each_forget_none(make, kind):
    X, y = make_blobs([60] * 3, centers=4 * np.eye(3), shuffle=False, random_state=0)
    model = stream(small(make(), kind, steps_per_cycle=30), X, NAMES[y], 3)
    assert model.score(X, NAMES[y]) > 0.9  # a forgotten class costs a third
    assert model.assignment_.shape == (60, 4)


def test_a_regressor_learns_in_batches(table):
    X, y = table[0], table[0] @ np.arange(5)
    model = small(SGDRegressor(), DiverseEnsembleRegressor, steps_per_cycle=5)
    for rows in np.array_split(np.arange(240), 3):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X, y) > 0.99


def test_members_go_on_from_where_they_were(table):
    model = small(SpySGD(), RandInitEnsembleClassifier, steps_per_cycle=1)
    seen = stream(model, *table, 3).estimators_[0].seen_
    assert set(seen[:160, 0]) == set(table[0][:80, 0])
    assert len(seen) == 2 * (80 + 128 + 128)


def test_memory_is_bounded_and_holds_samples_from_the_whole_stream():
    X, y = make_blobs(1200, random_state=0)
    model = small(sgd(), replay_size=100, aggregator="local_loss", n_stages=1)
    sizes = [
        len(pickle.dumps(stream(model, X[i : i + 300], y[i : i + 300], 3)))
        for i in range(0, 1200, 300)
    ]
    assert max(sizes) < 1.05 * sizes[0]
    assert len(model.aggregator_samples_) == 200
    assert set(model.aggregator_samples_ // 300) == {0, 1, 2, 3}


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, sparse.csr_matrix])
def test_batches_in_any_container_give_the_same_model(table, convert):
    X, y = table
    plain = stream(small(small_net()), X, y, 2)
    other = stream(small(small_net()), X, y, 2, convert)
    assert_allclose(other.predict_proba(convert(X)), plain.predict_proba(X), atol=1e-6)


def test_a_stream_goes_on_through_a_pickle_and_ignores_weights_of_zero(table):
    X, y = table
    model = small(sgd()).partial_fit(X[:100], y[:100], [0, 1, 2])
    loaded = pickle.loads(pickle.dumps(model))
    model.partial_fit(X[100:200], y[100:200])
    loaded.partial_fit(X[100:], y[100:], sample_weight=np.arange(140) < 100)
    assert_array_equal(model.predict_proba(X), loaded.predict_proba(X))
    assert not loaded.assignment_[100:].any()


def test_a_bad_batch_is_refused_and_changes_nothing(table):
    X, y = table
    model = small(sgd())
    with pytest.raises(ValueError, match=r"classes=None.*first call"):
        model.partial_fit(X, y)
    proba = model.partial_fit(X, y, [0, 1, 2]).predict_proba(X)
    for arguments, message in [
        ((X, y + 1), r"labels \[3\]"),
        ((X, y, [0, 1, 2, 3]), "not the same as before"),
        ((X[:, :2], y), "X has 2 features"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    assert_array_equal(model.predict_proba(X), proba)


def test_fit_starts_again_and_keeps_no_samples_for_later_batches(table):
    X, y = table
    model = stream(small(sgd(), aggregator="local_loss"), X, y, 2).fit(X, y)
    fresh = small(sgd(), aggregator="local_loss").fit(X, y)
    assert_array_equal(model.predict_proba(X), fresh.predict_proba(X))
    with pytest.warns(UserWarning, match="fit keeps none of its samples"):
        model.partial_fit(X[:1], y[:1])


def test_auto_validates_only_on_new_rows_of_a_batch_that_holds_every_class(table):
    X, y = table
    order = np.argsort(y)
    assert np.isnan(stream(small(sgd()), X[order], y[order], 3).validation_score_)
    model = stream(small(sgd()), X, y, 2)
    router = model.aggregator_.get_params()
    assert model.validation_score_ > 0.5
    assert np.isnan(model.partial_fit(X, y).validation_score_)
    assert model.aggregator_.get_params() == router
