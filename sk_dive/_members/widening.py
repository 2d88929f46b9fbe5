"""More and more samples for a member that cannot work with its own alone."""

from collections.abc import Iterator

import numpy as np

from sk_dive._data.rows import columns_of, is_frame
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Samples

#: Enough samples of a class for scikit-learn's default inner cross-validation.
_PER_CLASS = 5
#: A column with more distinct values than this is not a category.
_MAX_CATEGORIES = 1000


def widening(
    data: TrainingSet, rows: Array, seed: int, most: int | None = None
) -> Iterator[Array]:
    """Yield the rows, then ever larger sets of them, and last of all every row.

    Each adds as little as it can, so that the member remains a specialist. A set of
    more than ``most`` is cut to that size at random, so new rows displace old ones.
    """
    yield rows
    shuffled = np.random.default_rng(seed).permutation(len(data))
    order = shuffled[np.argsort(~np.isin(shuffled, rows), kind="stable")]
    needed = np.empty(0, dtype=np.intp)
    for extra, is_needed in _additions(data, order, len(rows)):
        needed = np.r_[needed, extra] if is_needed else needed
        if len(wider := np.union1d(rows, extra)) > len(rows):
            rows = wider
            ranked = np.r_[needed, shuffled[np.isin(shuffled, rows)]]
            yield np.sort(_distinct(ranked)[:most])


def reserve(data: TrainingSet, size: int) -> tuple[Array, Array]:
    """Return rows to widen with, where a member cannot draw on the whole training set.

    The first array holds each class and category, as far as half the ``size`` goes.
    The second is drawn at random.
    """
    order = np.random.default_rng(0).permutation(len(data))
    typical = _distinct(np.concatenate([order[:0], *_typical(data, order)]))
    return typical[: size // 2], order[: size // 2]


def _additions(
    data: TrainingSet, order: Array, n_own: int
) -> Iterator[tuple[Array, bool]]:
    """Pick from ``order``, which starts with the member's own ``n_own`` rows.

    Beside each pick, tell whether those very rows are needed.
    """
    yield from ((rows, True) for rows in _typical(data, order))
    size = max(n_own, _PER_CLASS)
    while size < len(order):
        size *= 2
        yield order[:size], False
    yield order, False


def _typical(data: TrainingSet, order: Array) -> Iterator[Array]:
    """Pick the first rows of each class, and then of each category."""
    if data.y.ndim == 1:
        by_class = order[np.argsort(data.y[order], kind="stable")]
        labels = data.y[by_class]
        rank = np.arange(len(labels)) - np.searchsorted(labels, labels)
        yield by_class[rank == 0]
        yield by_class[rank < _PER_CLASS]
    if columns := _columns(data.X):
        yield _one_of_each([c for c in columns if c.dtype.kind == "U"], order)
        yield _one_of_each([c for c in columns if c.dtype.kind != "U"], order)


def _one_of_each(columns: list[Array], order: Array) -> Array:
    """Pick the first sample of each value, in the columns that may be categories."""
    picked = [order[:1]]
    for column in columns:
        first = np.unique(column[order], return_index=True)[1]
        if len(first) <= min(_MAX_CATEGORIES, len(order) // 2):
            picked.append(order[first])
    return np.concatenate(sorted(picked, key=len))


def _distinct(rows: Array) -> Array:
    return rows[np.sort(np.unique(rows, return_index=True)[1])]


def _columns(X: Samples) -> list[Array]:
    """Return a dense table's columns, with objects as strings. Other X has none."""
    if not (is_frame(X) or (isinstance(X, np.ndarray) and X.ndim == 2)):
        return []
    return [c.astype(str) if c.dtype.kind in "OS" else c for c in columns_of(X)]
