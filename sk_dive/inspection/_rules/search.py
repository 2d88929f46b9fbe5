"""Search for short rules that pick out a set of samples, the targets.

A rule grows a condition at a time, and its conditions are exchanged or dropped while
that helps. The samples that it covers are then put aside, and the next rule is sought
among the rest.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.special import xlogy

from sk_dive._data.types import Array
from sk_dive.inspection._rules.features import Feature

#: The numbers of the conditions that must all hold.
Rule: TypeAlias = tuple[int, ...]
#: Rates rules by the targets and the samples that they cover, and the totals of both.
Quality: TypeAlias = Callable[[Any, Any, int, int], Any]

#: The search looks at this many samples at most.
_MAX_SAMPLES = 20_000
#: A condition must raise a rule's quality, which is at most 1, by this much.
_PRICE = 0.02
#: The best of all conditions passes the test by luck at most about this often.
_LUCK = 0.01
#: A further rule must cover this share of the targets anew.
_LEAST_NEW = 0.1


class RuleSearch:
    """All the conditions on some features. A rule has at most ``max_features``."""

    def __init__(self, features: Sequence[Feature], max_features: int) -> None:
        self._features, self._max_features = features, max_features
        ranges = [np.reshape(f.conditions(), (-1, 4)).astype(np.intp) for f in features]
        self._feature_of = np.repeat(np.arange(len(ranges)), list(map(len, ranges)))
        # All features' cells are numbered in one row, so that one pass counts them all.
        self._starts = np.cumsum([0, *(feature.n_cells for feature in features)])
        self._ranges = np.vstack(ranges) + self._starts[self._feature_of, None]
        n = len(features[0].cells)
        self._rows = np.random.default_rng(0).permutation(n)[:_MAX_SAMPLES]
        self._cells = np.column_stack([f.cells[self._rows] for f in features])
        self._evidence = np.log(max(len(self._ranges), 1) / _LUCK)

    def rules(self, target: Array) -> Iterator[Rule]:
        """Yield rules for a mask of the samples, for as long as each adds some."""
        cells, target = self._cells, target[self._rows]
        least = max(_LEAST_NEW * target.sum(), 1)
        while least <= target.sum() < len(target):
            # Information finds the targets' whereabouts even if they are few, and the
            # F-score then narrows the rule to where it is mostly right.
            rule = self._improve((), _information, cells, target)
            rule = self._improve(rule, _f_score, cells, target)
            covered = self._covered(rule, cells.T)
            if not rule or target[covered].sum() < least:
                return
            yield rule
            cells, target = cells[~covered], target[~covered]

    def holds(self, rule: Rule) -> Array:
        """Mark all the samples for which a rule holds."""
        return self._covered(rule, [feature.cells for feature in self._features])

    def describe(self, rule: Rule) -> str:
        """Return a rule's text, with one clause a feature."""
        allowed = sorted(self._allowed(rule).items())
        return " and ".join(self._features[i].describe(mask) for i, mask in allowed)

    def _allowed(self, rule: Rule) -> dict[int, Array]:
        """Return the mask of the cells that a rule allows, for each of its features."""
        allowed: dict[int, Array] = {}
        for condition in rule:
            index = int(self._feature_of[condition])
            a, b, c, d = self._ranges[condition] - self._starts[index]
            mask = np.zeros(self._features[index].n_cells, dtype=bool)
            mask[a:b] = mask[c:d] = True
            allowed[index] = mask & allowed.get(index, True)
        return allowed

    def _covered(self, rule: Rule, columns: Sequence[Array] | Array) -> Array:
        covered = np.ones(len(columns[0]), dtype=bool)
        for index, mask in self._allowed(rule).items():
            covered &= mask[columns[index]]
        return covered

    def _improve(
        self, rule: Rule, quality: Quality, cells: Array, target: Array
    ) -> Rule:
        """Add, exchange or drop the one best condition, until none helps."""

        def worth(rule: Rule) -> float:
            covered = self._covered(rule, cells.T)
            counts = target[covered].sum(), covered.sum(), target.sum(), len(target)
            return float(quality(*counts)) - _PRICE * len(rule)

        while True:
            shorter = [rule[:i] + rule[i + 1 :] for i in range(len(rule))]
            # Two conditions a feature make a range, and keep lists of levels short.
            bases = shorter + [rule] * (len(rule) < 2 * self._max_features)
            longer = [self._extended(base, quality, cells, target) for base in bases]
            best = max([rule, *shorter, *longer], key=worth)
            if best == rule:
                return rule
            rule = best

    def _extended(
        self, rule: Rule, quality: Quality, cells: Array, target: Array
    ) -> Rule:
        """Add the best of the conditions that are too good to be luck, if any is."""
        covered = self._covered(rule, cells.T)
        cells, inside = cells[covered], target[covered]
        hits, sizes = self._count(cells[inside]), self._count(cells)
        sure = _gain(hits, sizes, inside.sum(), len(inside)) > self._evidence
        if len(used := list(self._allowed(rule))) >= self._max_features:
            sure &= np.isin(self._feature_of, used)
        if not len(choices := np.flatnonzero(sure)):
            return rule
        worth = quality(hits[choices], sizes[choices], target.sum(), len(target))
        return (*rule, int(choices[worth.argmax()]))

    def _count(self, cells: Array) -> Array:
        """Count the samples that meet each condition."""
        numbers = (cells + self._starts[:-1]).ravel()
        below = np.r_[0, np.bincount(numbers, minlength=self._starts[-1]).cumsum()]
        return below[self._ranges] @ [-1, 1, -1, 1]


def _entropy(hits: Any, size: Any) -> Any:
    """Compute the nats that it takes to tell which of ``size`` samples are targets."""
    return xlogy(size, size) - xlogy(hits, hits) - xlogy(size - hits, size - hits)


def _gain(hits: Any, size: Any, n_targets: int, n: int) -> Any:
    """Compute the nats that a rule saves, or 0 unless it is richer in targets."""
    split = _entropy(hits, size) + _entropy(n_targets - hits, n - size)
    return (_entropy(n_targets, n) - split) * (hits * n > n_targets * size)


def _information(hits: Any, size: Any, n_targets: int, n: int) -> Any:
    return _gain(hits, size, n_targets, n) / _entropy(n_targets, n)


def _f_score(hits: Any, size: Any, n_targets: int, n: int) -> Any:
    """Compute the F-score that values precision twice as much as recall."""
    return 1.25 * hits / (0.25 * n_targets + size)
