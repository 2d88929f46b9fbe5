"""Narrow wide data, dense or sparse, to its leading singular directions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from sk_dive._data.types import Array, Samples

#: Wider data is reduced, and this many directions are kept.
MAX_WIDTH, _REDUCED_WIDTH = 256, 64
#: Of sparse columns, only this many of the fullest are read.
_MAX_COLUMNS = 2**15
#: A rescaled value stops at this multiple of its column's typical size.
_OUTLIER = 30


@dataclass(frozen=True, eq=False)
class Reducer:
    """Picks ``columns``, clips them at ``limit``, and projects them."""

    directions: Array
    columns: Array | None = None
    limit: Array | None = None

    @classmethod
    def fit(cls, X: Samples, seed: int, *, rescale: bool) -> Self:
        """Fit the directions, after giving the columns one range if ``rescale``."""
        reducer = cls(np.empty(0), _filled_columns(X))
        values = reducer._values(X)
        scale = np.ones(values.shape[1])
        if rescale:
            reducer = replace(reducer, limit=(limit := _limits(values)))
            values, scale = reducer._values(X), 1 / np.where(limit > 0, limit, 1)
        width = min(_REDUCED_WIDTH, *values.shape)
        directions = randomized_svd(
            values @ sparse.diags(scale), width, n_iter=2, random_state=seed
        )[2]
        return replace(reducer, directions=directions.T * scale[:, None])

    def transform(self, X: Samples) -> Array:
        return np.asarray(self._values(X) @ self.directions)

    def _values(self, X: Samples) -> Samples:
        X = X.tocsr() if sparse.issparse(X) else X
        X = (X if self.columns is None else X[:, self.columns]).astype(np.float64)
        cells = X.data if sparse.issparse(X) else X
        np.nan_to_num(cells, copy=False, posinf=0, neginf=0)
        if self.limit is not None:
            limit = self.limit[X.indices] if sparse.issparse(X) else self.limit
            np.clip(cells, -limit, limit, out=cells)
        return X


def _filled_columns(X: Samples) -> Array | None:
    """Return the columns that are not all zero, so that empty ones cost nothing."""
    if sparse.issparse(X):
        columns, counts = np.unique(X.nonzero()[1], return_counts=True)
        columns = np.sort(columns[np.argsort(-counts, kind="stable")[:_MAX_COLUMNS]])
    else:
        columns = np.flatnonzero(X.any(axis=0))
    return columns if 0 < len(columns) < X.shape[1] else None


def _limits(X: Samples) -> Array:
    """Compute each column's largest size that is not an outlier."""
    largest = abs(X).max(axis=0)
    largest = (largest.toarray() if sparse.issparse(X) else largest).ravel()
    some = sparse.coo_array(X[:: -(-X.shape[0] // 2000)])
    some.eliminate_zeros()
    count = np.bincount(some.col, minlength=len(largest))
    logs = np.bincount(some.col, np.log(abs(some.data)), len(largest))
    # A few sentinels, such as -9999, hardly move a geometric mean.
    typical = np.where(count, np.exp(logs / np.maximum(count, 1)), np.inf)
    return np.minimum(largest / _OUTLIER, typical) * _OUTLIER
