"""Samples on their way through the graph, and the same samples in Python."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

import numpy as np

from sk_dive._data.rows import column_labels, take_columns
from sk_dive._data.types import Array, Samples
from sk_dive.export._graph import Value, hstack
from sk_dive.preprocessing._reading import Reading

_PLAIN_NUMBERS = Reading("number")
_NUMBER = r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)"


@dataclass(eq=False)
class Block:
    """Columns that lie in one (n_samples, width) tensor, of float64 or of strings."""

    value: Value
    width: int
    is_text: bool = False

    def floats(self, reading: Reading) -> Value:
        """Return the cells as numbers, times or durations, with NaN for a gap."""
        if not self.is_text:
            return self.value
        if reading.kind != "number" or reading.written:
            raise ValueError(
                f"X holds {reading.kind}s as strings, which the export cannot parse; "
                "fit on a frame in which they have a dtype of their own."
            )
        cells = self.value
        for word, number in ("false", "0"), ("true", "1"):
            cells = cells.fill(_matches(cells, word), number)
        return cells.fill(_matches(cells, _NUMBER).op("Not"), "nan").astype(np.float64)

    def strings(self, cased: set[str] | None) -> Value:
        """Return the cells as strings, with "" for a gap.

        The reader takes them in lower case, but for the levels in ``cased``. If that is
        None, it needs every cell as it is.
        """
        if not self.is_text:
            raise ValueError(
                "it reads categories where X is an array of numbers; pass X as it was "
                "in fit."
            )
        return self.value


@dataclass(frozen=True, eq=False)
class Table:
    """What a part of the model reads."""

    #: The samples that the export is checked on, as the part gets them in Python.
    samples: Samples
    #: Each column's block, and its place there. An image is a row of pixels.
    columns: Sequence[tuple[Block, int]]

    @classmethod
    def of(cls, samples: Samples, blocks: Sequence[Block]) -> Self:
        """Return the table of these blocks, side by side."""
        return cls(samples, [(b, place) for b in blocks for place in range(b.width)])

    def label(self, index: int) -> object:
        """Return what the user calls a column."""
        return labels[index] if (labels := column_labels(self.samples)) else index

    def take(self, columns: Array | None) -> "Table":
        """Pick columns by position. None picks all."""
        if columns is None:
            return self
        own = [self.columns[index] for index in columns]
        return Table(take_columns(self.samples, columns), own)

    def floats(
        self, columns: Sequence[int] = (), readings: Mapping[int, Reading] | None = None
    ) -> Value:
        """Return some columns, or all, as a matrix. By default they are numbers."""
        return self._join(
            columns, lambda b, i: b.floats(readings[i] if readings else _PLAIN_NUMBERS)
        )

    def strings(self, columns: Sequence[int], cased: set[str] | None = None) -> Value:
        """Return some columns as a matrix of strings."""
        return self._join(columns, lambda block, _: block.strings(cased))

    def _join(self, columns: Sequence[int], read: Callable[..., Value]) -> Value:
        parts = []
        indices = columns or range(len(self.columns))
        for (block, value), run in groupby(
            indices, lambda i: (own := self.columns[i][0], read(own, i))
        ):
            places = [self.columns[index][1] for index in run]
            whole = places == list(range(block.width))
            parts.append(value if whole else value.take(places))
        return hstack(parts)


def _matches(strings: Value, pattern: str) -> Value:
    return strings.op("RegexFullMatch", pattern=rf"(?i)\s*{pattern}\s*")
