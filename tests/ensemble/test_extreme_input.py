"""Each input gives a right result, or an error that names the cause."""

import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, SGDRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    RandInitEnsembleClassifier,
)
from sk_dive.aggregation import LocalLoss
from tests.members.zoo import python, sgd, small, small_net

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")
seeded = settings(max_examples=30, derandomize=True, deadline=None, database=None)
KINDS = [
    DiverseEnsembleClassifier,
    BaggingEnsembleClassifier,
    RandInitEnsembleClassifier,
]
VALUES = st.sampled_from([0.0, 1.0, -2.5, 1e-30, 1e30, -3e30])


@st.composite
def awkward(draw, targets):
    """Few samples, many of them alike, with constant columns and huge values."""
    n, d = draw(st.integers(1, 12)), draw(st.integers(1, 3))
    return draw(arrays(float, (n, d), elements=VALUES)), np.array(
        draw(st.lists(targets, min_size=n, max_size=n))
    )


@seeded
@given(
    awkward(st.integers(0, 4)),
    st.sampled_from(KINDS),
    st.sampled_from([DecisionTreeClassifier, small_net]),
    st.sampled_from(["auto", "average", "dcs_knn"]),
)
def test_awkward_tables_give_probabilities(data, kind, make, aggregator):
    X, y = data
    model = small(make(), kind, n_estimators=5, aggregator=aggregator).fit(X, y)
    proba = model.predict_proba(X)
    assert proba.shape == (len(y), len(set(y)))
    assert 0 <= proba.min() <= proba.max() <= 1
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(model.predict(X), np.unique(y)[proba.argmax(axis=1)])


@seeded
@given(
    awkward(VALUES), st.sampled_from([DecisionTreeRegressor(), KNeighborsRegressor(1)])
)
def test_awkward_tables_give_numbers_within_the_targets(data, member):
    X, y = data
    predicted = small(member, DiverseEnsembleRegressor).fit(X, y).predict(X)
    slack = 1e-9 * np.abs(y).max()
    assert y.min() - slack <= predicted.min() <= predicted.max() <= y.max() + slack


@pytest.mark.parametrize("make", [LogisticRegression, sgd, small_net])
@pytest.mark.parametrize("n", [1, 40])
def test_one_class_is_always_predicted(table, make, n):
    model = small(make()).fit(table[0][:n], ["only"] * n)
    assert (model.predict_proba(table[0]) == 1).all()
    assert set(model.predict(table[0])) == {"only"}


@pytest.mark.parametrize("member", [None, LogisticRegression()])
def test_two_samples_are_told_apart_by_ten_members(member):
    X = [[0.0], [9.0]]
    model = DiverseEnsembleClassifier(member, random_state=0).fit(X, ["a", "b"])
    assert model.predict(X).tolist() == ["a", "b"]


def test_a_thousand_classes_are_learnt():
    y = np.repeat(np.arange(1000), 2)
    X = np.c_[y // 32, y % 32] + np.random.default_rng(0).normal(0, 0.01, (2000, 2))
    model = small(DecisionTreeClassifier(), n_estimators=3, n_stages=1).fit(X, y)
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("tags", [False, True])
def test_identical_samples_give_one_valid_assignment(tags):
    from sklearn.dummy import DummyClassifier

    X = np.full((40, 2), "same", dtype=object) if tags else np.ones((40, 2))
    y = np.arange(40) % 2
    member = DummyClassifier(strategy="uniform")
    first, again = (small(member).fit(X, y) for _ in range(2))
    assert_array_equal(first.assignment_, again.assignment_)
    assert (first.assignment_.sum(axis=1) == 1).all()


def test_more_neighbours_than_samples_work(iris):
    model = small(n_neighbors=999, aggregator=LocalLoss(n_neighbors=999)).fit(*iris)
    assert model.score(*iris) > 0.9


def test_values_near_1e30_give_the_answers_of_ordinary_ones(iris):
    X, y = iris
    huge = small(small_net()).fit(X * 2.0**100, y).predict(X * 2.0**100)
    assert (huge == y).mean() > small(small_net()).fit(X, y).score(X, y) - 0.1


def users_net():
    from skorch import NeuralNetClassifier
    from torch import nn

    linear = {"module__in_features": 5, "module__out_features": 3}
    return NeuralNetClassifier(nn.Linear, criterion=nn.CrossEntropyLoss, **linear)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("make", [GaussianNB, users_net])
def test_one_bad_cell_is_named_in_fit_and_in_predict(table, make, value):
    X, y = table
    bad = X.copy()
    bad[7, 2] = value
    name = "NaN" if np.isnan(value) else "infinity"
    with pytest.raises(ValueError, match=f"X contains {name}"):
        small(make()).fit(bad, y)
    with pytest.raises(ValueError, match=f"X contains {name}"):
        small(make()).fit(X, y).predict(bad)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_members_that_take_gaps_and_infinities_get_them(iris, value):
    X, y = iris
    X[::7, 1] = value
    member = HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=3)
    assert small(member).fit(X, y).score(X, y) > 0.9


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_member_that_diverges_is_named(table):
    member = SGDRegressor(learning_rate="constant", eta0=1e300, penalty=None)
    with pytest.raises(ValueError, match=r"stage 0, member 0 \(SGDRegressor\)"):
        small(member, DiverseEnsembleRegressor).fit(table[0] * 1e9, table[0][:, 0])


def peak_megabytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_a_hundred_thousand_sparse_columns_are_never_made_dense():
    rng, y = np.random.default_rng(0), np.arange(1000) % 2
    columns = np.c_[y, rng.integers(2, 100_000, (1000, 4))].ravel()
    X = sparse.csr_array(
        (np.ones(5000), columns, np.arange(0, 5001, 5)), (1000, 100_000)
    )
    model = small(DecisionTreeClassifier(max_depth=2))
    small().fit(np.eye(3), [0, 1, 2])  # compiling takes memory too
    score, peak = peak_megabytes(
        lambda: model.fit(X[:900], y[:900]).score(X[900:], y[900:])
    )
    assert score == 1
    assert peak < 400  # X would be 800 MB


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
@pytest.mark.slow
def test_under_ulimit_large_fits_run_and_impossible_ones_are_refused_at_once():
    done = python("""
import resource
hard = resource.getrlimit(resource.RLIMIT_AS)[1]
resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9, hard))
import numpy as np, pytest
from sklearn.naive_bayes import GaussianNB
from tests.members.zoo import CALLS, SpyTree, Unweighted, small

X = np.random.default_rng(0).normal(size=(200_000, 2))
y, many = (X[:, 0] > 0).astype(int), np.arange(200_000) % 1000
for model, arguments, message in [
    (small(SpyTree(), n_neighbors=None), (X[:14_000], y[:14_000]), "n_neighbors=None"),
    (small(SpyTree(), n_estimators=1000), (X, y), "200,000 samples by n_estimators"),
    (small(SpyTree(), n_estimators=500), (X[:2000], many[:2000]), "1,000 outputs"),
    (small([SpyTree(), Unweighted()]), (X[:99], y[:99], 10**7), "Repeating samples"),
]:
    with pytest.raises(MemoryError, match=message + r".* about [\\d.,]+ GB.*; pass"):
        model.fit(*arguments)
assert not CALLS
wide = small(SpyTree(max_depth=1), aggregator="average").fit(X[:2000], many[:2000])
with pytest.raises(MemoryError, match="6.4 GB.*fewer samples at a time"):
    wide.member_proba(X)
X, y = X[:80_000], y[:80_000]  # n x n is over the limit even as booleans
assert small(GaussianNB(), n_stages=1).fit(X, y).score(X[:999], y[:999]) > 0.95
""")
    assert done.returncode == 0, done.stderr
