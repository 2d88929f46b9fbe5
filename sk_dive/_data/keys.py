"""Hash samples, so that equal ones are found and all have a canonical order."""

from datetime import date

import numpy as np
from scipy import sparse

from sk_dive._data.rows import (
    any_columns,
    chunks,
    columns_of,
    gaps,
    is_frame,
    is_gap,
    is_slice_container,
    numeric_view,
    take_rows,
)
from sk_dive._data.types import Array, Samples


def feature_keys(X: Samples, rows: Array) -> Array | None:
    """Hash these rows of X, or return None if it holds what cannot be compared."""
    if is_slice_container(X):
        return None
    numbers = numeric_view(X)
    if numbers is not None and not _merges_as_floats(X, rows):
        return row_keys(numbers)[rows]
    X = take_rows(X, rows)  # Other rows would shift the ranks.
    if sparse.issparse(X):
        X.eliminate_zeros()
        X.data = np.unique(X.data, return_inverse=True)[1] + 1.0
        return row_keys(X)
    columns = (
        columns_of(X.reshape(len(X), -1))
        if getattr(X, "ndim", 1) > 2
        else any_columns(X)
    )
    ranks = [_ranks(column) for column in columns]
    return None if any(r is None for r in ranks) else row_keys(np.array(ranks).T)


def _merges_as_floats(X: Samples, rows: Array) -> bool:
    """Tell whether float64 rounds distinct values to one, as it may large integers."""
    if is_frame(X):
        columns = [column[rows] for column in columns_of(X) if _may_round(column)]
    elif sparse.issparse(X):
        columns = [X[rows].data] if _may_round(X.data) else []
    else:
        X = np.asarray(X)
        columns = [X[rows].ravel()] if _may_round(X) else []
    for column in columns:
        values = {value for value in column.tolist() if not is_gap(value)}
        if len({*map(float, values)}) < len(values):
            return True
    return False


def _may_round(values: Array) -> bool:
    if values.dtype.kind in "iu":
        return bool(values.max(initial=0) > 2**53 or values.min(initial=0) < -(2**53))
    return values.dtype.kind == "O" or values.dtype.itemsize > 8


def _ranks(column: Array) -> Array | None:
    """Return the cells' ranks, or None if one is no number, text, date or gap."""
    if column.dtype.kind == "O":
        plain = str | int | float | date
        if not all(isinstance(value, plain) or is_gap(value) for value in column):
            return None
        # The prefix tells "1" from 1, and from a gap.
        names = ["t" + v if isinstance(v, str) else f"n{v}" for v in column]
        column = np.where(gaps(column), "", np.array(names, dtype=object))
    return np.unique(column, return_inverse=True)[1].astype(np.float64)


def row_keys(X: Samples) -> Array:
    """Hash each row to two 64-bit keys, the same whether X is sparse or dense.

    The first key sees the values as float32, so the order does not depend on the
    dtype. The second sees every bit, so only identical rows merge.
    """
    if sparse.issparse(X):
        X = X.copy()
        X.sum_duplicates()
        sums = np.cumsum(cell_keys(X.data, X.indices), axis=0)
        sums = np.vstack([np.zeros((1, 2), dtype=np.uint64), sums])
        return np.diff(sums[X.indptr], axis=0)
    X = X.reshape(len(X), -1)
    columns = np.arange(X.shape[1])
    parts = chunks(len(X), 8 * X.shape[1])
    return np.vstack([cell_keys(X[part], columns).sum(axis=1) for part in parts])


def cell_keys(values: Array, columns: Array) -> Array:
    """Hash each value with its column's number, to a last axis of two keys."""
    with np.errstate(over="ignore"):
        both = np.stack([values.astype(np.float32), values], axis=-1, dtype=np.float64)
    both[np.isnan(both)] = np.nan  # NaN has many bit patterns
    salt = _scramble(columns.astype(np.uint64) + np.uint64(1))[:, None]
    return _scramble(_scramble(both.view(np.uint64)) + salt) * (both != 0)


def _scramble(bits: Array) -> Array:
    """Apply the SplitMix64 finaliser, a bijection that spreads every bit."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
