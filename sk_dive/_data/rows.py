"""Access to the rows and columns of X, in whatever container it comes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from sk_dive._data.types import Array, Samples

#: The most numbers that one chunk of work holds at a time (32 MB of float64).
CHUNK_CELLS = 2**22


def n_rows(X: Samples) -> int:
    """Count the samples."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Samples, rows: Array | slice) -> Samples:
    """Pick samples by position, keeping the container."""
    if isinstance(X, np.ndarray) or sparse.issparse(X) or is_slice_container(X):
        return X[rows]
    if hasattr(type(X), "take_rows"):  # an EncodedTable
        return X.take_rows(rows)
    if nw.dependencies.is_pyarrow_table(X):
        return nw.from_native(X)[np.arange(len(X))[rows]].to_native()
    return _safe_indexing(X, rows)


def own_copy(X: Samples) -> Samples:
    """Copy X for a model that may work in place. What has no ``copy`` cannot change."""
    return X.copy() if hasattr(X, "copy") and not is_slice_container(X) else X


def take_columns(X: Samples, columns: Array | None) -> Samples:
    """Pick features by position, keeping the container. None picks all."""
    if columns is None:
        return X
    if nw.dependencies.is_pyarrow_table(X):
        return X.select(np.asarray(columns).tolist())
    X = np.array(X, dtype=object) if isinstance(X, list) else X
    return _safe_indexing(X, columns, axis=1)


def with_columns(X: Samples, columns: Mapping[int, Any]) -> Samples:
    """Return a copy of a table with arrays or series in place of these columns."""
    if not is_frame(X):
        X = np.array(X)
        for index, values in columns.items():
            X[:, index] = values
        return X
    if not _is_pandas(X):
        labels = column_labels(X)
        return with_new_columns(X, {labels[i]: v for i, v in columns.items()})
    X = X.copy()
    for index, values in columns.items():
        native = nw.to_native(values, pass_through=True)
        X.isetitem(index, getattr(native, "array", native))  # A series would align.
    return X


def with_new_columns(frame: Samples, columns: Mapping[Any, Any]) -> Samples:
    """Return a copy of a frame with these arrays or series under these labels."""
    if _is_pandas(frame):
        frame = frame.copy()
        for label, values in columns.items():
            frame.insert(frame.shape[1], label, values)
        return frame
    table = nw.from_native(frame, eager_only=True)
    return table.with_columns(
        values.alias(label)
        if isinstance(values, nw.Series)
        else nw.new_series(label, values, backend=table.implementation)
        for label, values in columns.items()
    ).to_native()


def stack_rows(parts: Sequence[Samples]) -> Samples:
    """Join samples in the container of the first part, loading a SliceDataset."""
    first = parts[0]
    if sparse.issparse(first):
        return sparse.vstack([type(first)(part) for part in parts], format="csr")
    if isinstance(first, list):
        return [row for part in parts for row in part]
    if isinstance(first, dict):
        return type(first)(**{k: stack_rows([p[k] for p in parts]) for k in first})
    if is_frame(first) and all(type(part) is type(first) for part in parts):
        # narwhals would refuse a column whose dtype differs between the parts.
        library = nw.get_native_namespace(series_of(first)[0])
        if _is_pandas(first):
            return library.concat(parts, ignore_index=True)
        if nw.dependencies.is_pyarrow_table(first):
            return library.concat_tables(parts, promote_options="permissive")
        return library.concat(parts, how="vertical_relaxed")
    try:
        return np.concatenate(
            [p.toarray() if sparse.issparse(p) else np.asarray(p) for p in parts]
        )
    except (TypeError, ValueError):  # A SliceDataset's samples may form no array.
        if not (lazy := next(filter(is_slice_container, parts), None)):
            raise
        return type(lazy)([(p[row],) for p in parts for row in range(len(p))])


def chunks(n: int, cells_per_row: int) -> list[slice]:
    """Cut n rows into slices of bounded memory."""
    size = max(1, CHUNK_CELLS // max(1, cells_per_row))
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def row_chunks(X: Samples, cells_per_row: int) -> Iterator[Samples]:
    """Cut X into parts of bounded memory. X that is small enough is not copied."""
    parts = chunks(n_rows(X), cells_per_row)
    return (X if len(parts) == 1 else take_rows(X, part) for part in parts)


def in_chunks(compute: Callable[[Samples], Array], X: Samples, cells: int) -> Array:
    """Compute in bounded memory, where one sample takes ``cells`` numbers."""
    return np.concatenate([compute(part) for part in row_chunks(X, cells)])


def has_columns(X: Samples) -> bool:
    """Tell a frame or a matrix, dense or sparse, from texts, images and data sets."""
    return len(getattr(X, "shape", ())) == 2 and not is_slice_container(X)


def is_frame(X: Samples) -> bool:
    """Tell whether X is a table of pandas, polars or pyarrow."""
    return not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X)


def column_labels(X: Samples) -> list[Any]:
    """Return a frame's column labels, and none for other containers."""
    if not is_frame(X):
        return []
    return list(X.columns if _is_pandas(X) else nw.from_native(X).columns)


def series_of(frame: Samples) -> list[nw.Series[Any]]:
    """Return a frame's columns, whose labels in pandas may be anything, even equal."""
    if _is_pandas(frame):
        frame = frame.copy(deep=False)
        frame.columns = range(frame.shape[1])
    return list(nw.from_native(frame, eager_only=True).iter_columns())


def categorical_columns(X: Samples) -> list[int]:
    """Return the places of a frame's columns whose dtype says they are categories."""
    dtypes = [series.dtype for series in series_of(X)] if is_frame(X) else []
    return [i for i, dtype in enumerate(dtypes) if dtype in (nw.Categorical, nw.Enum)]


def _is_pandas(X: Samples) -> bool:
    return nw.dependencies.is_pandas_like_dataframe(X)


def is_slice_container(X: Samples) -> bool:
    """Tell whether X is skorch's SliceDataset or SliceDict, without importing torch."""
    return any(kind.__module__ == "skorch.helper" for kind in type(X).__mro__)


def to_float(X: Samples) -> Array:
    """Return dense X as a float array with NaN for gaps; raise ValueError on text."""
    if is_frame(X):
        if _is_plain_frame(X):
            X = X.to_numpy()
        else:
            X = np.column_stack([to_float(column) for column in columns_of(X)])
    X = np.asarray(X)
    if X.dtype in (np.float64, np.float32) and X.size:
        return X
    if X.dtype.kind == "O":
        X = np.where(gaps(X), np.nan, X)
    if X.dtype.kind in "OUS":
        return X.astype(np.float64)
    return check_array(
        X,
        dtype=[np.float64, np.float32],
        ensure_all_finite=False,
        ensure_2d=False,
        allow_nd=True,
    )


def columns_of(X: Samples) -> list[Array]:
    """Return each column of a frame or a 2-D array as a 1-D array, times in UTC."""
    if not is_frame(X):
        return list(np.asarray(X).T)
    columns = []
    for index, series in enumerate(series_of(X)):
        try:
            columns.append(values_of(series))
        except NotImplementedError as error:
            raise TypeError(
                f"Column {column_labels(X)[index]!r} of X has a dtype that its library "
                f"cannot convert ({error}); cast it to another."
            ) from None
    return columns


def values_of(series: nw.Series[Any]) -> Array:
    """Return a column of a frame as a 1-D array, in which no integer is rounded."""
    if series.dtype in (nw.Int128, nw.UInt128, nw.Array, nw.Unknown):
        # numpy has no such column.
        return np.fromiter(series.to_list(), dtype=object, count=len(series))
    values = series.to_numpy()
    if not series.null_count() or series.dtype.is_float():
        return values
    # Gaps turn integers into floats, and pyarrow gives a category's gaps a level.
    rounded = values.dtype.kind == "f" and (np.abs(values) >= 2**53).any()
    if rounded or series.dtype == nw.Categorical:
        values = np.fromiter(series.to_list(), dtype=object, count=len(series))
    if values.dtype.kind == "O":
        return np.where(series.is_null().to_numpy(), np.array(None), values)
    return values


def gaps(values: Array) -> Array:
    """Mark None, NaN and pandas' missing values in an object array."""
    return np.asarray(np.frompyfunc(is_gap, 1, 1)(values), dtype=bool)


def numeric_view(X: Samples) -> Samples | None:
    """Return X as a float array or sparse matrix, or None if it is not all numbers."""
    if sparse.issparse(X):
        return X
    if isinstance(X, list) or is_slice_container(X):
        return None
    if is_frame(X):
        numeric = _is_plain_frame(X) or all(map(holds_numbers, columns_of(X)))
    else:
        numeric = holds_numbers(np.asarray(X))
    return to_float(X) if numeric else None


def any_columns(X: Samples) -> list[Array]:
    """Return the columns; texts and records, which have none, are one column."""
    if len(getattr(X, "shape", ())) == 2:
        return columns_of(X)
    return [np.fromiter(X, dtype=object, count=len(X))]


def holds_numbers(values: Array) -> bool:
    """Tell whether an array holds only numbers and gaps. "1" is text."""
    if values.dtype.kind != "O":
        return values.dtype.kind in "biuf"
    return all(_is_number(value) or is_gap(value) for value in values.flat)


def _is_number(value: object) -> bool:
    # numpy's own strings and its vectors offer to convert to float too.
    is_single = not isinstance(value, str | bytes) and not getattr(value, "ndim", 0)
    return hasattr(value, "__float__") and is_single


def _is_plain_frame(X: Samples) -> bool:
    """Tell whether a frame holds only numpy's numbers, and so converts as one block."""
    return _is_pandas(X) and all(
        isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in X.dtypes
    )


def is_gap(value: object) -> bool:
    """Tell whether a cell is None, NaN, or a missing value of pandas."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")
