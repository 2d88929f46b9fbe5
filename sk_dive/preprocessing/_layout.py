"""Choose the encodings of each column, from the training samples."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from sk_dive._data.keys import cell_keys
from sk_dive._data.types import Array
from sk_dive.preprocessing._cells import Labels
from sk_dive.preprocessing._levels import Holders
from sk_dive.preprocessing._means import TargetMeans
from sk_dive.preprocessing._parts import (
    Cycles,
    Indicators,
    Numbers,
    Topics,
    Vectors,
    mean_words,
)
from sk_dive.preprocessing._reading import Column

Part: TypeAlias = Numbers | Vectors | Cycles | Indicators | Topics | TargetMeans

#: A column of at most this many levels has an indicator for each.
MAX_LEVELS = 32
#: The most indicators for a column that is all there is to tell samples apart.
_MAX_LONE_LEVELS = 1024
#: An identifier has less than this share of its weight in levels that recur.
_MIN_RECURRING = 0.05
#: Where repeated texts have more than this share of the weight, the other folds know
#: too little of their words, and the words' means would mislead.
_MAX_REPEATED = 0.1
#: A bootstrap all but never draws one sample this many times.
_MANY_DRAWS = 10


class Sampling:
    """The training samples' weights, and what tells those samples apart."""

    def __init__(
        self, columns: Mapping[int, Column], weight: Array, group: Array | None
    ) -> None:
        self.columns, self.weight, self.has_groups = columns, weight, group is not None
        self.keys = np.zeros(len(weight), dtype=np.uint64)
        for index in columns:
            self.keys += self._column_keys(index)
        distinct, unit = np.unique(self.keys, return_inverse=True)
        self.n_distinct = len(distinct)
        #: Samples of one unit share a fold, and count as one holder of a level.
        self.unit = unit if group is None else group

    def holders(self, index: int, labels: Labels) -> Holders:
        """Return who holds the cells of a column.

        Equal samples may be one person, drawn twice or weighted up. But if the other
        columns take few values, different people are bound to be equal.
        """
        n_levels = len(labels.levels)
        coarse = not self.has_groups and self.n_distinct <= MAX_LEVELS * n_levels
        if not coarse or self._n_others(index) > MAX_LEVELS:
            return Holders(self.weight, self.unit)
        total = np.bincount(labels.codes, np.maximum(self.weight, 1))
        if n_levels <= MAX_LEVELS or np.median(total) >= 2:
            return Holders(self.weight, self.unit, 2)
        # Most levels occur once, as names do. Weights with fractions count nobody.
        are_counts = not (self.weight % 1).any()
        return Holders(self.weight, self.unit, _MANY_DRAWS if are_counts else np.inf)

    def is_lone(self, index: int, n_levels: int) -> bool:
        """Tell whether most samples of a level are equal, and so lie in one fold."""
        return self.n_distinct < 3 * n_levels and 2 * self._n_others(index) < n_levels

    def _n_others(self, index: int) -> int:
        return len(np.unique(self.keys - self._column_keys(index)))

    def _column_keys(self, index: int) -> Array:
        column = self.columns[index]
        values = column.codes if isinstance(column, Labels) else column
        if values.ndim == 2:
            values = np.nan_to_num(values) @ np.sqrt(2 + np.arange(values.shape[1]))
        return cell_keys(values, np.array([index]))[:, 1]


def float_parts(values: Array, kind: str, weight: Array, old: list[Part]) -> list[Part]:
    """Fit the parts that numbers, times, durations or vectors need beside the old."""
    if kind == "vector":
        if old and all(isinstance(p, Vectors) and not p.varies for p in old):
            return [part] if (part := Vectors.fit(values, weight)).varies else []
        return [] if old else [Vectors.fit(values, weight)]
    parts: list[Part] = []
    numbers = [part for part in old if isinstance(part, Numbers)]
    if not any(np.isfinite(part.scale) for part in numbers):
        new = Numbers.fit(values, weight)
        parts += [new] * bool(not numbers or np.isfinite(new.scale))
    if not parts and np.isnan(values).any() and not any(p.flag for p in numbers):
        parts.append(Numbers(0.0, np.inf, True, False))
    if kind == "time":
        had = {name for p in old if isinstance(p, Cycles) for name in p.periods}
        periods = Cycles.fit(values).periods
        parts.append(Cycles({k: p for k, p in periods.items() if k not in had}))
    return parts


def is_text(labels: Labels, sampling: Sampling) -> bool:
    """Tell many texts of several words from levels. Pairs of words may be either."""
    if len(labels.levels) <= MAX_LEVELS or (length := mean_words(labels.levels)) < 1.5:
        return False
    return length > 2 or _recurring(labels, sampling) < 0.5


def text_parts(
    labels: Labels, holders: Holders, old: list[Part]
) -> tuple[list[Part], list[str] | None]:
    """Fit the parts that texts need beside the old, and return the words for means."""
    words = Topics.vocabulary(labels, holders)
    has_topics = any(isinstance(part, Topics) for part in old)
    total = np.bincount(labels.codes, holders.weight)
    repeated = total[total >= 2].sum() > _MAX_REPEATED * total.sum()
    has_means = any(isinstance(part, TargetMeans) for part in old)
    needs_means = bool(words) and not (holders.enough < np.inf and repeated)
    parts: list[Part] = [Topics.fit(labels, words)] if words and not has_topics else []
    return parts, words if has_means or needs_means else None


def level_parts(
    labels: Labels,
    index: int,
    sampling: Sampling,
    old: list[Part],
    declared: bool,
    supervised: bool,
) -> tuple[list[Part], list[str] | None]:
    """Fit the parts that levels need beside the old, and list the levels for means."""
    n_levels = len(labels.levels)
    shared = sampling.holders(index, labels).shared(labels)
    had = {level for p in old if isinstance(p, Indicators) for level in p.levels}
    needs_means = any(isinstance(part, TargetMeans) for part in old)
    if n_levels <= MAX_LEVELS:
        most = n_levels if had or (n_levels > 1 and not needs_means) else 0
    else:
        needs_means |= declared or _recurring(labels, sampling) >= _MIN_RECURRING
        most = MAX_LEVELS if needs_means and not supervised else 0
        if shared.any() and sampling.is_lone(index, n_levels):
            most = _MAX_LONE_LEVELS
    new = Indicators.fit(labels, sampling.weight, most, shared)
    levels = [level for level in new.levels if level not in had]
    parts: list[Part] = [replace(new, levels=levels[: _MAX_LONE_LEVELS - len(had)])]
    if not needs_means or not (old or shared.any()):
        return parts, None
    return parts, [labels.levels[place] for place in np.flatnonzero(shared)]


def _recurring(labels: Labels, sampling: Sampling) -> float:
    """Compute the share of the weight whose level is in another unit too."""
    recurs = Holders(sampling.weight, sampling.unit).shared(labels)
    return float(sampling.weight @ recurs[labels.codes] / sampling.weight.sum())
