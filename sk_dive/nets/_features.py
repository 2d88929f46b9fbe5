"""Samples as the numbers that a default net's module takes, and their scales."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from sk_dive._data.rows import chunks, n_rows, take_rows, to_float
from sk_dive._data.types import Array, Samples

#: Wider input is no table, and of a wider sparse matrix only used columns are read.
MAX_INPUTS = 4096
#: The most columns of a sparse matrix that are read, which bounds the first layer.
_MAX_USED = 4 * MAX_INPUTS


def numbers(X: Samples) -> Array:
    try:
        return to_float(X)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Nets take one array of numbers, but X is not one ({error}); encode it "
            "first, for example with sklearn.preprocessing.OneHotEncoder in a Pipeline."
        ) from error


def wire(X: Samples, old: Array | None = None) -> Array:
    """Return the columns that X uses, the fullest first, after those of ``old``.

    The result has shape (2, n_columns): ascending columns, and the input that each
    one feeds.
    """
    old = np.empty((2, 0), dtype=np.int64) if old is None else old
    X = sparse.coo_array(X if sparse.issparse(X) else numbers(X).reshape(n_rows(X), -1))
    used, counts = np.unique(X.col[X.data != 0], return_counts=True)
    used = used[np.argsort(-counts, kind="stable")]
    new = used[~np.isin(used, old[0])][: max(_MAX_USED - old.shape[1], 0)]
    new = new if len(new) or old.size else np.zeros(1, int)  # A layer needs an input.
    wiring = np.c_[
        old, np.stack([new, old[1].max(initial=-1) + 1 + np.arange(len(new))])
    ]
    return wiring[:, np.argsort(wiring[0])].copy()


def features(X: Samples, wiring: Array | None = None) -> Array:
    """Return dense float64 rows, of all the columns or of those that are wired."""
    if not sparse.issparse(X):
        X = np.array(numbers(X), dtype=np.float64, order="C")
        X = X.reshape(len(X), math.prod(X.shape[1:]))
        if wiring is None and np.isfinite(X).all():
            return X
    X = sparse.coo_array(X, dtype=np.float64)
    if len(wrong := X.col[~np.isfinite(X.data)]):
        raise ValueError(
            f"X contains NaN or infinity (column {wrong[0]}), which nets cannot take; "
            "fill the gaps first, for example with sklearn.impute.SimpleImputer."
        )
    if wiring is not None:
        columns, inputs = wiring
        at = np.searchsorted(columns, X.col) % len(columns)
        read = columns[at] == X.col
        places = X.row[read], inputs[at[read]]
        X = sparse.coo_array((X.data[read], places), (X.shape[0], inputs.max() + 1))
    return X.toarray()


def sample_width(X: Samples) -> int:
    """Count the cells in one sample."""
    if len(getattr(X, "shape", ())) < 2:
        X = np.asarray(take_rows(X, np.arange(1)))
    return math.prod(X.shape[1:])


def row_chunks(X: Samples) -> list[slice]:
    """Cut the samples into parts whose features take a few megabytes."""
    return chunks(n_rows(X), 4 * max(min(sample_width(X), 16 * MAX_INPUTS), 256))


def feature_chunks(X: Samples, wiring: Array | None) -> Iterator[tuple[slice, Array]]:
    """Yield (rows, their features), a chunk at a time."""
    for rows in row_chunks(X):
        yield rows, features(take_rows(X, rows), wiring)


def moments(X: Samples, weight: Array, wiring: Array | None = None) -> Array:
    """Return the (2, n_columns) weighted centre and scale of the features."""
    weight = weight / weight.sum()
    center: Any = 0.0
    filled: Any = 0.0
    size: Any = np.finfo(np.float64).tiny
    for rows, chunk in feature_chunks(X, wiring):
        center = center + weight[rows] @ chunk
        filled = filled + weight[rows] @ (chunk != 0)
        size = np.maximum(size, np.abs(chunk).max(axis=0))
    # Relative to each column's size, so that squares neither overflow nor vanish.
    shift: Any = 0.0
    square: Any = 0.0
    for rows, chunk in feature_chunks(X, wiring):
        gap = (chunk - center) / size
        shift, square = shift + weight[rows] @ gap, square + weight[rows] @ gap**2
    spread = np.sqrt(np.maximum(square - shift**2, 0))
    # A rare word's deviation is tiny, and dividing by it would drown the common ones.
    rarity = np.sqrt(np.clip(4 * filled, 1e-30, 1))
    scale = np.where(spread > 1e-15, spread / rarity * size, np.maximum(size, 1))
    return np.stack([center + shift * size, scale])
