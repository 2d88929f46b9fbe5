"""Build new tables in the container that the user's X came in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from sk_dive._data.rows import is_frame, is_slice_container
from sk_dive._data.types import Array, Samples


def is_array_or_frame(X: Samples) -> bool:
    """Tell samples that have features from texts and skorch's containers."""
    return len(getattr(X, "shape", ())) >= 2 and not is_slice_container(X)


def with_columns(frame: Samples, columns: Mapping[Any, Any]) -> Samples:
    """Give a copy of a frame with these columns replaced or added, by position."""
    if not hasattr(frame, "iloc"):
        return frame.with_columns(**columns)
    frame = frame.copy()
    for name, values in columns.items():
        frame[name] = getattr(values, "array", values)  # a Series would be aligned
    return frame


def append_columns(X: Samples, values: Array, prefix: str) -> Samples:
    """Add the (n_samples, k) values on the right of a table."""
    if sparse.issparse(X):
        return sparse.hstack([X, type(X)(values)], format="csr")
    if not is_frame(X):
        return np.hstack([X, values])
    names: list[Any] = [f"{prefix}{index}" for index in range(values.shape[1])]
    if not all(isinstance(name, str) for name in X.columns):
        # scikit-learn refuses names of mixed types.
        names = [max(X.columns) + 1 + index for index in range(len(names))]
    if taken := sorted(set(names) & set(X.columns)):
        raise ValueError(f"X already has the columns {taken}; rename them.")
    return with_columns(X, dict(zip(names, values.T, strict=True)))
