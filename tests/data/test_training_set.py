import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sk_dive._data.rows import stack_rows, to_float
from sk_dive._data.training_set import training_set


def make(X, y, weight=None, **options):
    return training_set(object(), X, y, weight, labels=True, **options)


@pytest.fixture
def repeats():
    rng = np.random.default_rng(0)
    return rng.integers(-1, 2, (200, 3)).astype(float), rng.integers(2, size=200)


def test_identical_rows_merge_and_add_their_weights(repeats):
    X, y = repeats
    rows, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    data = make(X, y)
    merged = np.column_stack([data.X, data.y, data.weight])
    assert_array_equal(np.unique(merged, axis=0), np.column_stack([rows, counts]))
    assert_array_equal(data.X[data.position], X)
    assert_array_equal(X[data.source], data.X)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.float32,
        np.int8,
        sparse.csr_array,
        pd.DataFrame,
        pl.DataFrame,
    ],
)
def test_the_order_depends_on_neither_the_shuffle_nor_the_container(repeats, convert):
    X, y = repeats
    order = np.random.default_rng(1).permutation(len(X))
    plain, other = make(X, y), make(convert(X[order]), y[order])
    assert_array_equal(X[order][other.source], plain.X)
    assert_array_equal(other.weight, plain.weight)


def test_rows_that_differ_only_beyond_float32_or_by_column_stay_apart():
    X = np.array([[1.0, 2], [1 + 1e-12, 2], [2, 1], [1e300, 0], [2e300, 0]])
    assert len(make(X, np.zeros(5, int))) == 5


WORDS = np.array(["red", "a green leaf", None], dtype=object)
DAYS = np.array(["2020-01-01", "2021-05-05", "NaT"], dtype="datetime64[ms]")


def mixed(X):
    codes = X.astype(int) + 1
    return {"x": X[:, 0], "word": WORDS[codes[:, 1]].tolist(), "day": DAYS[codes[:, 2]]}


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: pd.DataFrame(mixed(X)),
        lambda X: pd.DataFrame(mixed(X)).astype({"word": "category", "x": "Int64"}),
        lambda X: pd.DataFrame(mixed(X)).to_numpy(),
        lambda X: pl.DataFrame(mixed(X)),
        lambda X: X.astype(str),
        lambda X: [str(row) for row in X],
    ],
)
def test_rows_with_texts_or_times_merge_as_numbers_do(repeats, convert):
    X, y = repeats
    plain, data = make(X, y), make(convert(X), y)
    assert len(data) == len(plain)
    assert_array_equal(X[data.source][data.position], X)
    assert_array_equal(data.weight[data.position], plain.weight[plain.position])
    rows = X[plain.source]
    weighted = make(convert(rows), plain.y, plain.weight)
    assert_array_equal(rows[weighted.source], X[data.source])


def test_a_text_of_weight_zero_does_not_change_the_order():
    texts = list("bcdefg")
    assert make(["a", *texts], [0] * 7, [0] + [1] * 6).X == make(texts, [0] * 6).X


def test_cells_that_only_print_alike_stay_apart():
    cells = np.array([["1"], [1], ["None"], [None], [""]], dtype=object)
    assert len(make(cells, np.zeros(5, int))) == 5
    long = [{"signal": np.arange(5000) == at} for at in (2000, 3000)]
    assert len(make(long, [0, 0])) == 2


def test_gaps_and_signed_zeros_count_as_equal():
    X = np.array([[np.nan, 0.0], [-np.nan, -0.0]])
    assert make(X, [1, 1]).weight.tolist() == [2]


def test_a_row_of_weight_zero_goes_with_its_class():
    data = make(np.eye(3), ["a", "b", "c"], [1, 0, 2])
    assert data.task.classes.tolist() == ["a", "c"]
    assert data.position[1] == -1
    assert data.weight[data.position[[0, 2]]].tolist() == [1, 2]


def test_rows_that_a_fit_parameter_tells_apart_do_not_merge():
    data = make(np.ones((3, 1)), [0, 0, 0], fit_params={"tags": [7, 8, 9], "note": 1})
    assert data.metadata == {"tags": [7, 8, 9]}


def test_a_traced_subset_still_maps_to_the_rows_of_the_user(repeats):
    X, y = repeats
    data = make(X, y, np.arange(200) % 3).subset(np.arange(0, 30, 2), traced=True)
    kept = data.position >= 0
    assert_array_equal(data.X[data.position[kept]], X[kept])
    assert_array_equal(X[data.source], data.X)
    assert not kept[::3].any()


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        ([1, -1, 1], "Negative values in sample_weight"),
        ([0, 0, 0], "all zero"),
        ([1, 1], r"shape \(2,\)"),
        ([1, np.nan, 1], "sample_weight contains NaN"),
    ],
)
def test_bad_weights_are_named(weight, message):
    with pytest.raises(ValueError, match=message):
        make(np.eye(3), [0, 1, 0], weight)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", None, "b"], "y contains NaN or None"),
        (pd.array(["a", None, "b"], dtype="string"), "y contains NaN or None"),
        ([0, np.nan, 1], "y contains NaN"),
        ([0.5, 1.5, 2], "Unknown label type"),
        ([0, 1], "X has 3 and y has 2"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        make(np.eye(3), y)


@pytest.mark.parametrize(
    "convert", [np.array, sparse.csr_array, pd.DataFrame, pl.DataFrame]
)
def test_stacked_rows_keep_their_container(convert):
    X = np.arange(12.0).reshape(6, 2)
    joined = stack_rows([convert(X[:2]), convert(X[2:])])
    assert type(joined) is type(convert(X))
    assert_array_equal(
        joined.toarray() if sparse.issparse(joined) else to_float(joined), X
    )
