"""The encoder inside models of format 1, which only has to answer as it did.

Its attributes come from the saved state, and nothing fits it.
"""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from sk_dive._data.rows import gaps, to_float
from sk_dive._data.types import Array, Estimator, Samples


class Encoder:
    """Standardises numbers, fills gaps, and encodes categories, texts and images."""

    text: dict[int, Estimator]
    reducer: Estimator
    mean: Array
    scale: Array

    def transform(self, X: Samples) -> Array:
        numbers = self._numbers(X)
        if self.reducer:
            numbers = self.reducer.transform(numbers)
        numbers = numbers.toarray() if sparse.issparse(numbers) else numbers
        numbers = np.asarray(numbers, dtype=np.float64)
        with np.errstate(over="ignore"):
            Z = np.where(np.isfinite(numbers), numbers - self.mean, 0) / self.scale
        blocks = [np.clip(Z, -1e4, 1e4)]
        if self.text:
            columns = _columns(X)
            blocks += [e.transform(_strings(columns[i])) for i, e in self.text.items()]
        return np.hstack(blocks)

    def _numbers(self, X: Samples) -> Samples:
        if sparse.issparse(X):
            return X
        dtypes = [str(dtype).lower() for dtype in X.dtypes] if _is_frame(X) else []
        times = any(name.startswith(("date", "time", "duration")) for name in dtypes)
        if not (self.text or times):
            X = to_float(X)
            return X.reshape(len(X), -1)
        columns = _columns(X)
        numbers = [_floats(c) for i, c in enumerate(columns) if i not in self.text]
        return np.column_stack([np.empty((len(columns[0]), 0)), *numbers])


class Categories:
    """One-hot encodes a column."""

    encoder: Estimator

    def transform(self, values: Array) -> Array:
        return self.encoder.transform(values[:, None])


class Texts:
    """Projects the TF-IDF of a column."""

    words: Estimator
    reducer: Estimator

    def transform(self, values: Array) -> Array:
        return 2 * normalize(self.reducer.transform(self.words.transform(values)))


def _is_frame(X: Samples) -> bool:
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def _columns(X: Samples) -> list[Array]:
    """Return the columns as numpy converts them, so times with a zone are objects."""
    if len(getattr(X, "shape", ())) != 2:
        return [np.fromiter(X, dtype=object, count=len(X))]
    cells: Samples = getattr(X, "iloc", X) if _is_frame(X) else np.asarray(X)
    return [np.asarray(cells[:, index]) for index in range(X.shape[1])]


def _strings(column: Array) -> Array:
    column = column.astype(object)
    return np.asarray(np.frompyfunc(str, 1, 1)(np.where(gaps(column), "", column)))


def _floats(column: Array) -> Array:
    if column.dtype.kind in "mM":
        unit = "datetime64[ms]" if column.dtype.kind == "M" else "timedelta64[ms]"
        return np.where(np.isnat(column), np.nan, column.astype(unit).astype(float))
    return to_float(column)
