"""Synthetic samples, each a cross of a real sample and one of its neighbours.

A cell in which the two differ comes from one or the other. Where the column holds
measurements it is instead drawn around them. So categories, counts, gaps and zeros
stay valid, and a sparse matrix gives the samples that its dense form would.
"""

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from sk_dive._data.rows import (
    categorical_columns,
    is_frame,
    series_of,
    take_rows,
    values_of,
    with_columns,
)
from sk_dive._data.types import Array, Samples
from sk_dive._geometry.encoding import fit_features
from sk_dive._geometry.neighbors import NeighborIndex

_NEIGHBORS = 4
#: Partners are looked for among at most this many samples.
_MAX_SEARCHED = 20_000
#: A measurement may pass either parent by this share of the gap between them.
_OVERSHOOT = 0.25


def synthetic_samples(X: Samples, weight: Array, size: int, seed: int) -> Samples:
    """Draw ``size`` samples near those of X, in the same kind of container."""
    rng = np.random.default_rng(seed)
    own = rng.choice(len(weight), size, p=weight / weight.sum())
    partner = _partners(X, weight, own, rng)
    if sparse.issparse(X):
        return _cross_sparse(X, own, partner, rng)
    if is_frame(X):
        return _cross_frame(X, own, partner, rng)
    columns = []
    for column in X.reshape(len(X), -1).T:
        source, shift = _cross(column, own, partner, rng)
        columns.append(column[source] if shift is None else column[source] + shift)
    return np.column_stack(columns).astype(X.dtype).reshape(size, *X.shape[1:])


def _partners(X: Samples, weight: Array, own: Array, rng: np.random.Generator) -> Array:
    searched = rng.permutation(len(weight))[:_MAX_SEARCHED]
    known = take_rows(X, searched)
    encoder = fit_features(known, weight[searched], 0)
    distinct, inverse = np.unique(own, return_inverse=True)
    # Rounded, so that ties between neighbours do not turn on the layout of X.
    index = NeighborIndex(encoder.transform(known).round(4))
    queries = encoder.transform(take_rows(X, distinct)).round(4)
    near = index.query(queries, _NEIGHBORS + 1)[1]
    rank = rng.integers(min(1, near.shape[1] - 1), near.shape[1], len(own))
    return searched[near[inverse, rank]]


def _cross(
    column: Array, own: Array, partner: Array, rng: np.random.Generator
) -> tuple[Array, Array | None]:
    """Return the row that each new cell comes from, and what to add to measurements."""
    if column.dtype.kind not in "biuf":
        return np.where(rng.random(len(own)) < 0.5, partner, own), None
    differ = np.flatnonzero(column[own] != column[partner])
    draw = rng.random(len(differ))
    source, swapped = own.copy(), differ[draw < 0.5]
    source[swapped] = partner[swapped]
    if column.dtype.kind != "f" or not (column[np.isfinite(column)] % 1).any():
        return source, None
    other = own + partner - source
    shift = np.zeros(len(own))
    shift[differ] = _spread(draw) * (column[other] - column[source])[differ]
    crossed = column[source] + np.nan_to_num(shift, posinf=0, neginf=0)
    inside = np.clip(crossed, np.nanmin(column), np.nanmax(column))
    return source, np.nan_to_num(inside - column[source]).astype(column.dtype)


def _spread(draw: Array) -> Array:
    """Reuse the draw that chose a parent for a step from it towards the other."""
    return (2 * draw % 1) * (0.5 + _OVERSHOOT) - _OVERSHOOT


def _cross_frame(
    X: Samples, own: Array, partner: Array, rng: np.random.Generator
) -> Samples:
    columns, categorical = {}, categorical_columns(X)
    for index, series in enumerate(series_of(X)):
        source, shift = _cross(values_of(series), own, partner, rng)
        columns[index] = series[source]
        if shift is not None and index not in categorical:
            columns[index] += nw.new_series("", shift, backend=series.implementation)
    return with_columns(take_rows(X, own), columns)


def _cross_sparse(
    X: Samples, own: Array, partner: Array, rng: np.random.Generator
) -> Samples:
    first = X[own].astype(np.float64)
    gap = sparse.csc_array(X[partner].astype(np.float64) - first)
    gap.sum_duplicates()
    gap.eliminate_zeros()
    gap = gap.tocoo()  # column by column, as for dense samples
    draw = rng.random(gap.nnz)
    measured = np.isin(gap.col, X.indices[X.data % 1 > 0])
    step = _spread(draw) * measured
    start = np.asarray(first[gap.row, gap.col]).ravel() if gap.nnz else gap.data
    crossed = start + np.where(draw < 0.5, 1 - step, step) * gap.data
    low, high = (end.toarray().ravel()[gap.col] for end in (X.min(0), X.max(0)))
    gap.data = np.nan_to_num(np.clip(crossed, low, high) - start)
    return type(X)(first + gap).astype(X.dtype)
