"""Pick the samples that are kept out of training.

Samples are dealt in units that are never parted. A unit is one of the user's groups, if
there are any. Otherwise it is the samples with the same features: merging has joined
the copies of a row, and a model that trains on one target for those features and is
tested on another is always wrong.
"""

import numpy as np

from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array

#: Features are common if at least this many rows have them, and if those rows either
#: differ in their targets or are at least the following share of the table.
_COMMON_ROWS = 10
_COMMON_SHARE = 0.02


def units(data: TrainingSet) -> Array:
    """Return the number of each sample's unit."""
    if data.group is not None:
        return data.group
    return np.arange(len(data)) if data.point is None else data.point


def holders(data: TrainingSet) -> Array | None:
    """Return the ``groups`` by which a table encoder tells what only one person holds.

    Without them it may take a sample's class weight for that many people.
    """
    if data.class_weight is None or data.without_class_weight(data.weight).max() >= 2:
        return data.group
    return units(data)


def common(data: TrainingSet) -> Array:
    """Mark the samples whose features are so common that new ones will share them.

    These stay in training even while they validate. Otherwise a table of a few levels
    would be judged on levels that its model never saw.
    """
    if data.group is not None:
        return np.zeros(len(data), dtype=bool)
    unit, weight = units(data), data.without_class_weight(data.weight)
    if (weight % 1).any():  # Only whole weights are repeats.
        weight = np.ones(len(data)) if data.copies is None else data.copies
    rows = np.bincount(unit, weight)[unit]
    large = rows >= _COMMON_SHARE * weight.sum()
    return (rows >= _COMMON_ROWS) & (large | contested(data))


def set_aside(data: TrainingSet, size: int, seed: int) -> Array:
    """Pick about ``size`` sorted samples, stratified, leaving every class one."""
    unit, rng = units(data), np.random.default_rng(seed)
    # Common samples train in any case, so they are drawn one by one.
    unit = np.where(common(data), unit.max() + 1 + np.arange(len(data)), unit)
    order = rng.permutation(len(data))
    if data.group is not None:  # so that one group can stay for several classes
        order = np.argsort(rng.permutation(unit.max() + 1)[unit], kind="stable")
    strata = data.y if data.y.ndim == 1 else np.zeros(len(data))
    order = order[np.argsort(strata[order], kind="stable")]
    stays = unit[order[np.unique(strata[order], return_index=True)[1]]]
    spare = _first_of_each(unit[order][~np.isin(unit[order], stays)])
    n_rows = np.isin(unit, spare).sum()
    size = min(-(-size * len(spare) // max(n_rows, 1)), len(spare))
    chosen = spare[(2 * np.arange(size) + 1) * len(spare) // max(2 * size, 1)]
    return np.flatnonzero(np.isin(unit, chosen))


def fold_numbers(y: Array, unit: Array, n_folds: int, seed: int) -> Array:
    """Return each sample's fold, so that every fold gets like targets.

    Units are put in order, by their rarest class or their mean target, and each run of
    ``n_folds`` is dealt out. StratifiedKFold would refuse classes smaller than that.
    """
    rng = np.random.default_rng(seed)
    unit = np.unique(unit, return_inverse=True)[1]
    n_units = unit.max() + 1
    if y.ndim == 1:
        rarity = np.argsort(np.argsort(np.bincount(y), kind="stable"))
        stratum = np.full(n_units, len(rarity))
        np.minimum.at(stratum, unit, rarity[y])
        turns = np.arange(n_units) % n_folds
    else:
        stratum = np.bincount(unit, y[:, 0]) / np.bincount(unit)
        # In a fixed turn, the first fold would get the least target of every run.
        runs = rng.random((-(-n_units // n_folds), min(n_folds, n_units)))
        turns = runs.argsort(axis=1).ravel()[:n_units]
    fold = np.empty(n_units, dtype=np.intp)
    fold[np.lexsort((rng.random(n_units), stratum))] = turns
    return fold[unit]


def validation_folds(data: TrainingSet, n_folds: int, seed: int) -> list[Array]:
    """Deal the samples into sorted folds, none of which holds all of a class."""
    unit = units(data)
    fold = fold_numbers(data.y, unit, n_folds, seed)
    strata = data.y if data.y.ndim == 1 else np.zeros(len(data), dtype=np.intp)
    folds = []
    for number in np.unique(fold):
        lost = ~np.isin(strata, strata[fold != number])
        folds.append(np.flatnonzero((fold == number) & ~np.isin(unit, unit[lost])))
    return [rows for rows in folds if len(rows)]


def deal_folds(data: TrainingSet, n_folds: int, seed: int) -> list[Array]:
    """Deal every sample into one of the sorted folds. Only groups stay whole."""
    unit = np.arange(len(data)) if data.group is None else data.group
    fold = fold_numbers(data.y, unit, n_folds, seed)
    return [np.flatnonzero(fold == number) for number in np.unique(fold)]


def contested(data: TrainingSet) -> Array:
    """Mark the samples whose features also come with another target.

    No model can memorise these, so they stay in the training part of every fold. With
    groups none do, since that would put their group on both sides.
    """
    unit = units(data)
    return (np.bincount(unit)[unit] > 1) & (data.group is None)


def _first_of_each(values: Array) -> Array:
    return values[np.sort(np.unique(values, return_index=True)[1])]
