"""Turn samples of any kind into a dense matrix of finite, comparable numbers."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder, normalize
from sklearn.utils.extmath import randomized_svd

from sk_dive._data.rows import any_columns, gaps, holds_numbers, is_frame, to_float
from sk_dive._data.types import Array, Estimator, Samples

#: Wider data is projected on its leading directions, and this many are kept.
MAX_WIDTH, _REDUCED_WIDTH = 256, 64
#: A text column with more distinct values than this is read as free text.
_MAX_CATEGORIES = 100
#: Extreme values stop here, in standard deviations, so that distances stay finite.
_LIMIT = 1e4


class Encoder:
    """Standardises numbers, fills gaps, and encodes categories, texts and images."""

    def fit(self, X: Samples, weight: Array, seed: int) -> Self:
        self.text = {} if sparse.issparse(X) else _text_encoders(X, seed)
        numbers = self._numbers(X)
        self.reducer = None
        if numbers.shape[1] > MAX_WIDTH:
            self.reducer = Reducer().fit(numbers, seed)
            numbers = self.reducer.transform(numbers)
        numbers = _dense(numbers)
        known = np.isfinite(numbers)
        share = known * weight[:, None]
        share /= np.maximum(share.sum(axis=0), np.finfo(float).tiny)
        self.mean = (np.where(known, numbers, 0) * share).sum(axis=0)
        centred = np.where(known, numbers - self.mean, 0)
        size = np.abs(centred).max(axis=0, initial=np.finfo(float).tiny)
        spread = size * np.sqrt(((centred / size) ** 2 * share).sum(axis=0))
        varies = spread > 1e-12 * np.abs(self.mean)
        # Pixels, and directions of a projection, already have one unit.
        if varies.any() and (self.reducer or len(getattr(X, "shape", ())) > 2):
            largest = spread.max()
            spread[:] = largest * np.sqrt(((spread[varies] / largest) ** 2).mean())
        self.scale = np.where(varies, spread, np.inf)
        return self

    def transform(self, X: Samples) -> Array:
        numbers = self._numbers(X)
        if self.reducer:
            numbers = self.reducer.transform(numbers)
        numbers = _dense(numbers)
        with np.errstate(over="ignore"):
            Z = np.where(np.isfinite(numbers), numbers - self.mean, 0) / self.scale
        blocks = [np.clip(Z, -_LIMIT, _LIMIT)]
        if self.text:
            columns = any_columns(X)
            blocks += [e.transform(_strings(columns[i])) for i, e in self.text.items()]
        return np.hstack(blocks)

    def _numbers(self, X: Samples) -> Samples:
        if sparse.issparse(X):
            return X
        if not self.text and not (is_frame(X) and any(map(_is_time, X.dtypes))):
            X = to_float(X)
            return X.reshape(len(X), -1)
        columns = any_columns(X)
        numbers = [_floats(c) for i, c in enumerate(columns) if i not in self.text]
        return np.column_stack([np.empty((len(columns[0]), 0)), *numbers])


class Reducer:
    """Projects wide data, dense or sparse, on its leading singular directions."""

    def fit(self, X: Samples, seed: int, *, rescale: bool = True) -> Self:
        X = _finite(X)
        largest = _dense(abs(X).max(axis=0)).ravel()
        scale = 1 / np.where((largest > 0) & rescale, largest, 1)
        width = min(_REDUCED_WIDTH, *X.shape)
        directions = randomized_svd(
            X @ sparse.diags(scale), width, n_iter=2, random_state=seed
        )[2]
        self.directions = directions.T * scale[:, None]
        return self

    def transform(self, X: Samples) -> Array:
        return np.asarray(_finite(X) @ self.directions)


class _Categories:
    def fit(self, values: Array, seed: int) -> Self:
        self.encoder = OneHotEncoder(
            handle_unknown="ignore", sparse_output=False, max_categories=32
        ).fit(values[:, None])
        return self

    def transform(self, values: Array) -> Array:
        return self.encoder.transform(values[:, None])


class _Texts:
    def fit(self, values: Array, seed: int) -> Self:
        self.words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", sublinear_tf=True)
        counts = self.words.fit_transform(values)
        self.reducer = Reducer().fit(counts, seed, rescale=False)
        return self

    def transform(self, values: Array) -> Array:
        topics = self.reducer.transform(self.words.transform(values))
        return 2 * normalize(topics)  # a text counts for a few numeric columns


def _text_encoders(X: Samples, seed: int) -> dict[int, Estimator]:
    """Fit an encoder for each column that holds neither numbers nor times."""
    if not (isinstance(X, list) or is_frame(X)) and np.asarray(X).dtype.kind in "biuf":
        return {}
    encoders: dict[int, Estimator] = {}
    for index, column in enumerate(any_columns(X)):
        if not (holds_numbers(column) or column.dtype.kind in "mM"):
            values = _strings(column)
            distinct = set(values)
            words = sum(len(value.split()) for value in distinct) / len(distinct)
            is_text = len(distinct) > _MAX_CATEGORIES or words > 2
            encoders[index] = (_Texts if is_text else _Categories)().fit(values, seed)
    return encoders


def _strings(column: Array) -> Array:
    column = column.astype(object)
    return np.asarray(np.frompyfunc(str, 1, 1)(np.where(gaps(column), "", column)))


def _floats(column: Array) -> Array:
    if column.dtype.kind in "mM":
        unit = "datetime64[ms]" if column.dtype.kind == "M" else "timedelta64[ms]"
        return np.where(np.isnat(column), np.nan, column.astype(unit).astype(float))
    return to_float(column)


def _is_time(dtype: object) -> bool:
    return str(dtype).lower().startswith(("date", "time", "duration"))


def _dense(X: Samples) -> Array:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def _finite(X: Samples) -> Samples:
    X = X.astype(np.float64)
    np.nan_to_num(X.data if sparse.issparse(X) else X, copy=False, posinf=0, neginf=0)
    return X
