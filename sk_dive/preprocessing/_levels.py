"""Which spellings are one level, and which levels may be stored."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from sk_dive._data.types import Array
from sk_dive.preprocessing._cells import Labels, folded, spellings
from sk_dive.preprocessing._written import tidy

#: The chance that targets tell apart spellings that mean the same.
_FALSE_ALARM = 1e-3
#: The targets of a spelling with less weight than this are no evidence.
_MIN_WEIGHT = 5


@dataclass(frozen=True, eq=False)
class Holders:
    """Who holds a column's cells: a ``unit`` is a group, or a set of equal samples."""

    weight: Array
    unit: Array
    #: So much weight in one unit is several holders, as where few samples can differ.
    enough: float = np.inf

    def shared(self, labels: Labels, has: sparse.csr_array | None = None) -> Array:
        """Mark the levels that several hold, or the words, given which each ``has``."""
        n, items = len(labels.levels), labels.codes
        count = np.maximum(self.weight, 1)
        low, high, weight = _by_item(n, items, self.unit, self.unit, count)
        if has is not None:
            rows, items = has.nonzero()
            own = low[rows], high[rows], weight[rows]
            low, high, weight = _by_item(has.shape[1], items, *own)
        return (low < high) | (weight >= self.enough)


def _by_item(
    n: int, items: Array, low: Array, high: Array, weight: Array
) -> tuple[Array, Array, Array]:
    """Return each item's least and greatest unit, and its weight."""
    least, greatest = np.full(n, np.iinfo(np.intp).max), np.full(n, -1)
    np.minimum.at(least, items, low)
    np.maximum.at(greatest, items, high)
    return least, greatest, np.bincount(items, weight, n)


def join_spellings(
    labels: Labels, weight: Array, targets: Callable[[], Array], known: list[str]
) -> Labels:
    """Map all spellings of a level to the commonest, unless the targets differ.

    The ``known`` levels stay as they are.
    """
    if len(set(map(folded, labels.levels))) == len(labels.levels):
        return labels
    fixed = set(known)
    for key in tidy, folded:
        total = np.bincount(labels.codes, weight)
        mean, square = _level_moments(labels, weight, targets())
        place = {level: index for index, level in enumerate(labels.levels)}
        names = list(labels.levels)
        for same in spellings(labels.levels, key).values():
            at = [place[level] for level in same]
            if (
                at[1:]
                and fixed.isdisjoint(same)
                and not _differ(total[at], mean[at], square[at])
            ):
                for index in at:
                    names[index] = same[total[at].astype(np.float32).argmax()]
        labels = Labels.of(names, labels.codes)
    return labels


def _level_moments(labels: Labels, weight: Array, targets: Array) -> list[Array]:
    """Compute each level's (n_levels, n_targets) mean target and mean square."""
    share = weight / np.bincount(labels.codes, weight)[labels.codes]
    marks = sparse.csr_array((share, (labels.codes, np.arange(len(labels)))))
    centred = targets - weight @ targets / weight.sum()
    return [marks @ centred, marks @ centred**2]


def _differ(total: Array, mean: Array, square: Array) -> bool:
    """Test whether the spellings' mean targets differ, by analysis of variance."""
    center = total @ mean / total.sum()
    variance = total @ square / total.sum() - center**2
    between = (total * (total >= _MIN_WEIGHT)) @ (mean - center) ** 2
    chance = special.chdtrc(len(total) - 1, between / np.maximum(variance, 1e-12))
    return bool((chance * len(chance) < _FALSE_ALARM).any())
