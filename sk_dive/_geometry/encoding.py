"""Turn samples of any kind into a dense matrix of finite, comparable numbers.

No output here holds the targets, so none can leak them into a neighbourhood.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from sk_dive._data.rows import (
    any_columns,
    categorical_columns,
    columns_of,
    is_slice_container,
    numeric_view,
    row_chunks,
    take_rows,
    to_float,
    with_columns,
)
from sk_dive._data.types import Array, Samples
from sk_dive._geometry.reducer import MAX_WIDTH, Reducer
from sk_dive.preprocessing import TableEncoder
from sk_dive.preprocessing._cells import is_readable
from sk_dive.preprocessing._parts import Vectors
from sk_dive.preprocessing._reading import Reading, vector_width
from sk_dive.preprocessing._written import POINT

#: Beyond this many interquartile ranges from the median, a value is an outlier.
_FENCE = 20
#: Extreme values stop here, in standard deviations, so that distances stay finite.
LIMIT = 1e4
#: The directions of a wide table are fitted on at most this many of its numbers.
_MAX_CELLS = 2**24


@dataclass(frozen=True, eq=False)
class ArrayFeatures:
    """Standardises numbers: arrays, sparse matrices, images and frames of them.

    Values outside the ``fences`` do not count towards the mean and the scale, and
    their distance beyond grows only as its logarithm.
    """

    reducer: Reducer | None
    mean: Array
    scale: Array
    #: Of shape (2, n_features), in standard deviations.
    fences: Array

    @classmethod
    def fit(cls, X: Samples, weight: Array, seed: int) -> Self:
        numbers, reducer = _matrix(X), None
        if numbers.shape[1] > MAX_WIDTH:
            reducer = Reducer.fit(numbers, seed, rescale=True)
        numbers = _dense(numbers, reducer)
        # Pixels, and directions of a projection, already have one unit.
        one_unit = bool(reducer) or len(getattr(X, "shape", ())) > 2
        fences = _fences(numbers, weight, one_unit)
        usual = (numbers >= fences[0]) & (numbers <= fences[1]) & np.isfinite(numbers)
        share = usual * weight[:, None]
        share /= np.maximum(share.sum(axis=0), np.finfo(float).tiny)
        mean = (np.where(usual, numbers, 0) * share).sum(axis=0)
        centred = np.where(usual, numbers - mean, 0)
        size = np.abs(centred).max(axis=0, initial=np.finfo(float).tiny)
        spread = size * np.sqrt(((centred / size) ** 2 * share).sum(axis=0))
        varies = spread > 1e-12 * np.abs(mean)
        if varies.any() and one_unit:
            largest = spread.max()
            spread[:] = largest * np.sqrt(((spread[varies] / largest) ** 2).mean())
        fences = (fences - mean) / np.where(varies, spread, 1)
        return cls(reducer, mean, np.where(varies, spread, np.inf), fences)

    def transform(self, X: Samples) -> Array:
        numbers = _dense(_matrix(X), self.reducer)
        with np.errstate(over="ignore"):
            Z = np.where(np.isfinite(numbers), numbers - self.mean, 0) / self.scale
        Z = np.clip(Z, -LIMIT, LIMIT)
        inside = np.clip(Z, *self.fences)
        far = np.nonzero(inside != Z)
        beyond = Z[far] - inside[far]
        inside[far] += np.copysign(np.log1p(np.abs(beyond)), beyond)
        return inside


@dataclass(frozen=True, eq=False)
class TableFeatures:
    """Reads a table that holds more than numbers, or a list of texts or records."""

    encoder: TableEncoder
    #: The columns of lists, dicts and other objects, which are read as they print.
    printed: list[int]
    reducer: Reducer | None = None

    @classmethod
    def fit(
        cls, X: Samples, weight: Array, seed: int, y: Array | None, group: Array | None
    ) -> Self:
        printed = [
            index
            for index, cells in enumerate(any_columns(X))
            if cells.dtype.kind == "O"
            and not all(map(is_readable, {*map(type, cells)}))
            and not vector_width(cells)
        ]
        kind = "multiclass" if np.ndim(y) == 1 else "continuous"  # type: ignore[arg-type]
        encoder = TableEncoder(target_type=kind).set_output(transform="default")
        encoder._strict = False
        features = cls(encoder.fit(_printed(X, printed), y, weight, group), printed)
        if (width := encoder._width()) <= MAX_WIDTH:
            return features
        some = np.arange(0, len(weight), -(-len(weight) * width // _MAX_CELLS))
        Z = features.transform(take_rows(X, some))
        reducer = Reducer.fit(Z - Z.mean(axis=0), seed, rescale=False)
        return replace(features, reducer=reducer)

    def transform(self, X: Samples) -> Array:
        parts = row_chunks(_printed(X, self.printed), self.encoder._width())
        encoded = map(self.encoder.transform, parts)
        return np.vstack([_dense(Z, self.reducer) for Z in encoded])


def fit_features(
    X: Samples,
    weight: Array,
    seed: int,
    y: Array | None = None,
    group: Array | None = None,
) -> ArrayFeatures | TableFeatures:
    """Fit the encoding that suits X. Encoded targets only tell spellings apart."""
    numbers = is_slice_container(X) or numeric_view(X) is not None
    if numbers and not categorical_columns(X):
        return ArrayFeatures.fit(X, weight, seed)
    return TableFeatures.fit(X, weight, seed, y, group)


def _fences(numbers: Array, weight: Array, one_unit: bool) -> Array:
    """Compute the (2, n_features) ends of the values that are no outliers."""
    robust = Vectors.fit(numbers, weight)
    center, scale = robust.center, robust.scale
    if one_unit and np.isfinite(scale).any():
        scale = np.maximum(scale, np.median(scale[np.isfinite(scale)]))
    with np.errstate(over="ignore"):
        return center + np.outer([-_FENCE, _FENCE], scale)


def _matrix(X: Samples) -> Samples:
    if sparse.issparse(X):
        return X
    try:
        X = to_float(X)
    except (TypeError, ValueError):  # The members judge cells that the fit did not see.
        X = np.column_stack(list(map(Reading("number", POINT).floats, columns_of(X))))
    return X.reshape(len(X), -1)


def _dense(X: Samples, reducer: Reducer | None) -> Array:
    if reducer:
        return reducer.transform(X)
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def _printed(X: Samples, columns: list[int]) -> Samples:
    """Return X with the cells of these columns as strings."""
    if not columns:
        return X
    cells = any_columns(X)
    strings = {i: np.array(list(map(str, cells[i])), dtype=object) for i in columns}
    return with_columns(X, strings) if len(cells) > 1 else strings[0]
