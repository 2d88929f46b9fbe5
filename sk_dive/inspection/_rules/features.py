"""What a rule can speak of: the cells that a column is cut into, and their words.

A feature puts each sample in one of a few numbered cells. A condition is a set of those
cells, and ``describe`` returns a text that holds for exactly the samples in them.
"""

import re
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import numpy as np

from sk_dive._data.types import Array

#: The cells of a condition, as two ranges: (start, stop, start, stop).
Ranges: TypeAlias = tuple[int, int, int, int]

_BARE_LEVEL = re.compile(r"\w+([-.]\w+)*")
_RESERVED = {"and", "in", "missing", "not", "or"}


@dataclass(frozen=True, eq=False)
class Scale:
    """Ordered values, in the cells between the printed ``cuts``. Gaps come last.

    A value that equals a cut lies below it, or above it if the cuts ``open_cells``.
    """

    name: str
    cells: Array
    cuts: list[str]
    open_cells: bool = False

    @property
    def n_cells(self) -> int:
        """The number of cells."""
        return len(self.cuts) + 2

    def conditions(self) -> list[Ranges]:
        """Return each side of each cut, with the gaps and without."""
        gap = self.n_cells - 1
        sides = [side for cut in range(1, gap) for side in [(0, cut), (cut, gap)]]
        found = [(*side, 0, 0) for side in sides]
        if (self.cells == gap).any():
            found += [(0, gap, 0, 0), (gap, gap + 1, 0, 0)]
            found += [(*side, gap, gap + 1) for side in sides]
        return found

    def describe(self, allowed: Array) -> str:
        """Return the text for a mask of adjacent cells, and perhaps the gaps."""
        name, inside = self.name, np.flatnonzero(allowed[:-1])
        if len(inside) in (0, self.n_cells - 1):
            return f"{name} is {'not ' if len(inside) else ''}missing"
        above, after, below = (">=", "<=", "<") if self.open_cells else (">", "<", "<=")
        first, last = inside[[0, -1]]
        if first == 0:
            text = f"{name} {below} {self.cuts[last]}"
        elif last == len(self.cuts):
            text = f"{name} {above} {self.cuts[first - 1]}"
        else:
            text = f"{self.cuts[first - 1]} {after} {name} {below} {self.cuts[last]}"
        return f"({text} or {name} is missing)" if allowed[-1] else text


@dataclass(frozen=True, eq=False)
class Category:
    """One cell a level, where "" is a gap. The levels that go unnamed come last."""

    name: str
    cells: Array
    levels: list[str]

    @property
    def n_cells(self) -> int:
        """The number of cells."""
        return len(self.levels) + 1

    def conditions(self) -> list[Ranges]:
        """Return each level, all but each level, and each pair of levels."""
        named = range(len(self.levels))
        return [
            *((i, i + 1, 0, 0) for i in named),
            *((0, i, i + 1, self.n_cells) for i in named),
            *((i, i + 1, j, j + 1) for i, j in combinations(named, 2)),
        ]

    def describe(self, allowed: Array) -> str:
        """Return the text for a mask of cells, by the levels inside or outside."""
        inside = allowed[:-1]
        has_unnamed = (self.cells == len(self.levels)).any()
        negate = allowed[-1] if has_unnamed else inside.mean() > 0.5
        listed = [_quoted(self.levels[i]) for i in np.flatnonzero(inside != negate)]
        levels = listed[0] if len(listed) == 1 else f"in {{{', '.join(listed)}}}"
        return f"{self.name} is {'not ' if negate else ''}{levels}"


@dataclass(frozen=True, eq=False)
class Word:
    """Cell 1 holds the texts that have the word, and cell 0 the others."""

    name: str
    cells: Array
    word: str
    n_cells = 2

    def conditions(self) -> list[Ranges]:
        """Return each of the two cells."""
        return [(0, 1, 0, 0), (1, 2, 0, 0)]

    def describe(self, allowed: Array) -> str:
        """Return the text for a mask of one cell."""
        return f"{self.name} {'has' if allowed[1] else 'lacks'} the word {self.word!r}"


Feature: TypeAlias = Scale | Category | Word


def _quoted(level: str) -> str:
    if not level:
        return "missing"
    return (
        level
        if _BARE_LEVEL.fullmatch(level) and level not in _RESERVED
        else repr(level)
    )
