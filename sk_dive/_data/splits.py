"""Pick the samples that are kept out of training.

Merging puts all copies of a row on one side of a split. If the same features also come
with another target, a model that trains on one and is tested on the other is always
wrong, so such samples are never parted.
"""

import numpy as np

from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array


def set_aside(data: TrainingSet, size: int, seed: int, keep: int = 1) -> Array:
    """Pick about ``size`` sorted samples, stratified, leaving ``keep`` a class."""
    point, spare = _points(data), _spare_points(data, seed, keep)
    n_rows = np.isin(point, spare).sum()
    size = min(-(-size * len(spare) // max(n_rows, 1)), len(spare))
    chosen = spare[(2 * np.arange(size) + 1) * len(spare) // max(2 * size, 1)]
    return np.flatnonzero(np.isin(point, chosen))


def spare_folds(data: TrainingSet, n_folds: int, seed: int, keep: int) -> list[Array]:
    """Deal all but ``keep`` samples a class into sorted folds, none of them empty."""
    point, spare = _points(data), _spare_points(data, seed, keep)
    parts = (spare[i::n_folds] for i in range(min(n_folds, len(spare))))
    return [np.flatnonzero(np.isin(point, part)) for part in parts]


def deal_folds(data: TrainingSet, n_folds: int, seed: int) -> list[Array]:
    """Deal the samples into sorted folds, class by class.

    StratifiedKFold would refuse data whose classes are all smaller than ``n_folds``.
    """
    order = np.lexsort((np.random.default_rng(seed).random(len(data)), data.y))
    return [np.sort(order[i::n_folds]) for i in range(min(n_folds, len(data)))]


def contested(data: TrainingSet) -> Array:
    """Mark the samples whose features also come with another target.

    No model can memorise these, so they stay in the training part of every fold.
    """
    point = _points(data)
    return np.bincount(point)[point] > 1


def _spare_points(data: TrainingSet, seed: int, keep: int) -> Array:
    """List the points that may leave training, shuffled and then class by class.

    A class keeps ``keep`` samples, or half if it has few: a choice that is judged
    without the small classes favours the large ones.
    """
    point = _points(data)
    order = np.random.default_rng(seed).permutation(len(data))
    strata = data.y if data.y.ndim == 1 else np.zeros(len(data))
    order = order[np.argsort(strata[order], kind="stable")]
    _, first, size = np.unique(strata[order], return_index=True, return_counts=True)
    ends = first + np.minimum(keep, size / 2)
    stays = np.arange(len(order)) < np.repeat(ends, size)
    rows = point[order][~np.isin(point[order], point[order[stays]])]
    return rows[np.sort(np.unique(rows, return_index=True)[1])]


def _points(data: TrainingSet) -> Array:
    return np.arange(len(data)) if data.point is None else data.point
