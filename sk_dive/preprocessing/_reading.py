"""How the fit decided to read a column, which holds for every later batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isnan, nan
from typing import Any, TypeAlias

import numpy as np

from sk_dive._data.rows import is_gap
from sk_dive._data.types import Array
from sk_dive.preprocessing._cells import (
    KIND_OF_DTYPE,
    Labels,
    distinct,
    label_of,
    meaning,
    read_labels,
    seconds_of,
)
from sk_dive.preprocessing._written import (
    COMMA,
    DAY_FIRST,
    MONTH_FIRST,
    POINT,
    YEAR_FIRST,
    century_earlier,
    parse_clock,
    parse_number,
    parse_time,
)

#: Labels, or floats with NaN for a gap and times in seconds. Vectors are 2-D.
Column: TypeAlias = Array | Labels


@dataclass(frozen=True, eq=False)
class Reading:
    """Turns a column's cells into floats or labels."""

    #: "number", "time", "duration", "vector", "category", "text" or "drop".
    kind: str
    #: The decimal mark or the order of a date, as ``_written`` names them, or a
    #: ``strftime`` format. It is "" if no cell told, and None to take plain cells only.
    form: str | None = None
    unit: str = ""
    #: Whether the fit met cells that only the ``form`` could read.
    written: bool = False
    #: The words that are known to stand for gaps. If None, any word is an error.
    words: Sequence[str] | None = None
    #: Whether a level is known in another case or Unicode form, or with outer spaces.
    respell: bool = True
    #: The length of the vectors.
    width: int = 0
    #: Why the column is dropped, if the fit knows.
    reason: str = ""
    #: A later time than this, in seconds, is a century earlier if its year is short.
    latest: float = inf

    def read(self, column: Array, known: Sequence[str] = ()) -> tuple[Column, Array]:
        """Return the column, and the rows of the stray cells that became gaps."""
        no_rows = np.empty(0, dtype=np.intp)
        if self.kind in ("category", "text"):
            labels = read_labels(column, known, respell=self.respell)
            is_text = self.kind == "text" and self.respell
            return labels.tidied() if is_text else labels, no_rows
        if self.kind == "vector":
            return _vectors(column, self.width)
        if KIND_OF_DTYPE.get(column.dtype.kind) == self.kind:
            is_number = self.kind == "number"
            return column.astype(float) if is_number else seconds_of(column), no_rows
        cells, codes = distinct(column)
        values = np.array(list(map(self.value, cells)), dtype=float)
        stray = np.isnan(values)
        stray[stray] = [meaning(cells[i])[0] != "gap" for i in np.flatnonzero(stray)]
        return values[codes], np.flatnonzero(stray[codes])

    def floats(self, column: Array) -> Array:
        """Return numbers, times or durations, with NaN for any other cell."""
        return np.asarray(self.read(column)[0])

    def value(self, cell: Any) -> float:
        """Return a cell's number or seconds, or NaN."""
        found, value = meaning(cell)
        value = value if found == self.kind else nan
        if self.form is None or found == "gap":
            return value
        # "1.234" and "2024-01-02" are plain, but some forms read them otherwise.
        if found == self.kind and (self.form in ("", POINT) or type(cell) is not str):
            return value
        written = self._written_value(label_of(cell), self.form)
        if written > self.latest:
            return century_earlier(written, label_of(cell))
        return value if isnan(written) else written

    def new_words(self, column: Array, values: Column, strays: Array) -> list[str]:
        """Return the strays that the fit did not know, or raise if none may be gaps."""
        known = set(self.words or ())
        new = [cell for cell in column[strays] if label_of(cell) not in known]
        if not new:
            return []
        # If most cells are values that cannot be read, the writing has changed.
        unread = [cell for cell in new if possible_kind(cell) != "label"]
        n_read = np.isfinite(np.asarray(values)).sum()
        if self.words is None or (self.form is not None and len(unread) > n_read):
            what = self.kind + (f" in {self.unit!r}" if self.unit else "")
            raise ValueError(
                f"each cell must be a gap or a {what} as the fit read them, but one is "
                f"{(unread or new)[0]!r}; convert it"
            )
        return sorted(set(map(label_of, new)))

    def _written_value(self, text: str, form: str) -> float:
        if self.kind == "duration":
            return parse_clock(text)
        if self.kind == "time" and form:
            return parse_time(text, form)
        if self.kind == "time":  # With no order to go by, only one may fit.
            times = (parse_time(text, order) for order in (DAY_FIRST, MONTH_FIRST))
            fitting = {time for time in times if not isnan(time)}
            return fitting.pop() if len(fitting) == 1 else nan
        value, unit = parse_number(text, form)
        if isnan(value):  # "1,5" and "1.5" can each be read in only one way.
            value, unit = parse_number(text, COMMA if form == POINT else POINT)
        return value if unit in ("", self.unit) else nan


def possible_kind(cell: Any) -> str:
    """Return the kind that a cell has in some reading, or else "gap" or "label"."""
    kind = meaning(cell)[0]
    if kind != "label":
        return kind
    text = label_of(cell)
    if not isnan(parse_clock(text)):
        return "duration"
    if any(
        not isnan(parse_time(text, f)) for f in (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)
    ):
        return "time"
    is_number = any(not isnan(parse_number(text, f)[0]) for f in (POINT, COMMA))
    return "number" if is_number else "label"


def vector_width(column: Array) -> int:
    """Return the length of a column's vectors, or 0 unless it holds just those."""
    if column.dtype.kind != "O":
        return 0
    first = next((cell for cell in column if not is_gap(cell)), None)
    width = len(first) if _is_sequence(first) else 0  # type: ignore[arg-type]
    return width if width and not len(_vectors(column, width)[1]) else 0


def _vectors(column: Array, width: int) -> tuple[Array, Array]:
    values, strays = np.full((len(column), width), nan), []
    for row, cell in enumerate(column):
        try:
            if _is_sequence(cell) and not any(isinstance(c, str) for c in cell[:1]):
                values[row] = np.asarray(cell, dtype=float).reshape(width)
            elif label_of(cell):
                strays.append(row)
        except (TypeError, ValueError):
            strays.append(row)
    return values, np.array(strays, dtype=np.intp)


def _is_sequence(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) == 1
