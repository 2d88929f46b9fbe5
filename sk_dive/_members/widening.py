"""More and more samples for a member that cannot work with its own alone."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from sk_dive._data.rows import columns_of, is_slice_container
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array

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
    X = data.X
    table = len(getattr(X, "shape", ())) == 2
    if table and not (sparse.issparse(X) or is_slice_container(X)):
        columns = columns_of(X)
        texts = [column.astype(str) for column in columns if column.dtype.kind in "OUS"]
        yield _one_of_each(texts, order)
        yield _one_of_each([c for c in columns if c.dtype.kind not in "OUS"], order)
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
        if len(first) <= min(_MAX_CATEGORIES, len(order) // 2):
            picked.append(order[first])
    return np.concatenate(picked)
