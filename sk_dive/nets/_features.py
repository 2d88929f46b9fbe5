"""Samples as the numbers that a default net's module takes, and their scales."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from sk_dive._data.rows import chunks, n_rows, take_rows, to_float
from sk_dive._data.types import Array, Samples

#: Wider input is folded to this many columns, which bounds the first layer.
MAX_INPUTS = 4096


def numbers(X: Samples) -> Array:
    try:
        return to_float(X)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Nets take one array of numbers, but X is not one ({error}); encode it "
            "first, for example with sklearn.preprocessing.OneHotEncoder in a Pipeline."
        ) from error


def features(X: Samples) -> Array:
    """Give dense float64 rows, with column j added into j modulo ``MAX_INPUTS``."""
    if sparse.issparse(X):
        X = sparse.coo_array(X, dtype=np.float64)
        shape = X.shape[0], min(X.shape[1], MAX_INPUTS)
        X = sparse.coo_array((X.data, (X.row, X.col % MAX_INPUTS)), shape).toarray()
    X = np.array(numbers(X), dtype=np.float64, order="C")
    X = X.reshape(len(X), math.prod(X.shape[1:]))
    if not np.isfinite(X).all():
        column = np.argwhere(~np.isfinite(X))[0, 1]
        raise ValueError(
            f"X contains NaN or infinity (column {column}), which nets cannot take; "
            "fill the gaps first, for example with sklearn.impute.SimpleImputer."
        )
    if X.shape[1] > MAX_INPUTS:
        X = np.pad(X, [(0, 0), (0, -X.shape[1] % MAX_INPUTS)])
        X = X.reshape(len(X), -1, MAX_INPUTS).sum(axis=1)
    return X


def sample_width(X: Samples) -> int:
    """Count the cells in one sample."""
    if len(getattr(X, "shape", ())) < 2:
        X = np.asarray(take_rows(X, np.arange(1)))
    return math.prod(X.shape[1:])


def row_chunks(X: Samples) -> list[slice]:
    """Cut the samples into parts whose features take a few megabytes."""
    return chunks(n_rows(X), 4 * max(min(sample_width(X), 16 * MAX_INPUTS), 256))


def feature_chunks(X: Samples) -> Iterator[tuple[slice, Array]]:
    """Give (rows, their features), a chunk at a time."""
    for rows in row_chunks(X):
        yield rows, features(take_rows(X, rows))


def moments(X: Samples, weight: Array) -> Array:
    """Give the (2, n_columns) weighted centre and scale of the features."""
    weight = weight / weight.sum()
    center: Any = 0.0
    filled: Any = 0.0
    size: Any = np.finfo(np.float64).tiny
    for rows, chunk in feature_chunks(X):
        center = center + weight[rows] @ chunk
        filled = filled + weight[rows] @ (chunk != 0)
        size = np.maximum(size, np.abs(chunk).max(axis=0))
    # Relative to each column's size, so that squares neither overflow nor vanish.
    shift: Any = 0.0
    square: Any = 0.0
    for rows, chunk in feature_chunks(X):
        gap = (chunk - center) / size
        shift, square = shift + weight[rows] @ gap, square + weight[rows] @ gap**2
    spread = np.sqrt(np.maximum(square - shift**2, 0))
    # A rare word's deviation is tiny, and dividing by it would drown the common ones.
    rarity = np.sqrt(np.clip(4 * filled, 1e-30, 1))
    scale = np.where(spread > 1e-15, spread / rarity * size, np.maximum(size, 1))
    return np.stack([center + shift * size, scale])
