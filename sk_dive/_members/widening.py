"""More and more samples for a member that cannot work with its own alone."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from sk_dive._data.rows import columns_of, is_slice_container, n_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Samples

#: Enough samples of a class for scikit-learn's default inner cross-validation.
_PER_CLASS = 5
#: A column with more distinct values than this is not a category.
_MAX_CATEGORIES = 1000


def widening(data: TrainingSet, rows: Array, seed: int) -> Iterator[Array]:
    """Yield the rows, then ever larger sets of them, and last of all every row.

    Each adds as little as it can, so that the member remains a specialist.
    """
    yield rows
    shuffled = np.random.default_rng(seed).permutation(len(data))
    order = shuffled[np.argsort(~np.isin(shuffled, rows), kind="stable")]
    for extra in _additions(data, order, len(rows)):
        wider = np.union1d(rows, extra)
        if len(wider) > len(rows):
            rows = wider
            yield rows


def _additions(data: TrainingSet, order: Array, n_own: int) -> Iterator[Array]:
    """Pick from ``order``, which starts with the member's own ``n_own`` rows."""
    if data.y.ndim == 1:
        by_class = order[np.argsort(data.y[order], kind="stable")]
        labels = data.y[by_class]
        rank = np.arange(len(labels)) - np.searchsorted(labels, labels)
        yield by_class[rank == 0]
        yield by_class[rank < _PER_CLASS]
    if columns := _columns(data.X):
        yield _one_of_each([c for c in columns if c.dtype.kind == "U"], order)
        yield _one_of_each([c for c in columns if c.dtype.kind != "U"], order)
    size = max(n_own, _PER_CLASS)
    while size < len(order):
        size *= 2
        yield order[:size]
    yield order


def _one_of_each(columns: list[Array], order: Array) -> Array:
    """Pick the first sample of each value, in the columns that may be categories."""
    picked = [order[:1]]
    for column in columns:
        first = np.unique(column[order], return_index=True)[1]
        if _may_be_categories(len(first), len(order)):
            picked.append(order[first])
    return np.concatenate(picked)


def has_known_categories(X: Samples, seen: Samples) -> Array:
    """Mark the samples of X whose categories all occur among the samples ``seen``."""
    known = np.ones(n_rows(X), dtype=bool)
    for new, old in zip(_columns(X), _columns(seen), strict=False):
        values = np.unique(old)
        if _may_be_categories(len(values), len(old)):
            known &= np.isin(new, values) | (new != new)
    return known


def _may_be_categories(n_values: int, n_samples: int) -> bool:
    return n_values <= min(_MAX_CATEGORIES, n_samples // 2)


def _columns(X: Samples) -> list[Array]:
    """Return a dense table's columns, with objects as strings. Other X has none."""
    if len(getattr(X, "shape", ())) != 2 or sparse.issparse(X) or is_slice_container(X):
        return []
    return [c.astype(str) if c.dtype.kind in "OS" else c for c in columns_of(X)]
