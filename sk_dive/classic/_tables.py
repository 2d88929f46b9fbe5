"""Build new tables in the container that the user's X came in."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from sk_dive._data.rows import (
    column_labels,
    is_frame,
    is_slice_container,
    with_new_columns,
)
from sk_dive._data.types import Array, Samples


def is_array_or_frame(X: Samples) -> bool:
    """Tell samples that have features from texts and skorch's containers."""
    return len(getattr(X, "shape", ())) >= 2 and not is_slice_container(X)


def append_columns(X: Samples, values: Array, prefix: str) -> Samples:
    """Add the (n_samples, k) values on the right of a table."""
    if sparse.issparse(X):
        return sparse.hstack([X, type(X)(values)], format="csr")
    if not is_frame(X):
        return np.hstack([X, values])
    names = _new_labels(X, [f"{prefix}{index}" for index in range(values.shape[1])])
    if taken := sorted(set(names) & set(column_labels(X))):
        raise ValueError(f"X already has the columns {taken}; rename them.")
    return with_new_columns(X, dict(zip(names, values.T, strict=True)))


def _new_labels(frame: Samples, names: list[str]) -> list[Any]:
    """Return labels like the frame's, since scikit-learn refuses a mix with strings."""
    labels = column_labels(frame)
    if any(isinstance(label, str) for label in labels):
        return names
    if all(isinstance(label, Real) for label in labels):
        return [max(labels) + 1 + index for index in range(len(names))]
    return [(name, *[""] * (frame.columns.nlevels - 1)) for name in names]
