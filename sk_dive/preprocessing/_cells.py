"""Read a column by what its cells mean, whatever dtype holds them.

A column of kind "number", "time" or "duration" becomes floats, with NaN for a gap and
times in seconds. One of kind "label" becomes strings, with "" for a gap.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from sk_dive._data.rows import column_labels, columns_of, is_frame, is_gap
from sk_dive._data.types import Array, Samples

#: Among numbers and times these are gaps. Among labels, "NA" may be Namibia.
_GAP_WORDS = {"", "-", "?", "<na>", "n/a", "na", "nan", "nat", "none", "null"}
_TRUTH_WORDS = {"false": 0.0, "true": 1.0}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LOCAL_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{2,4}\b")
#: A time of day, or a duration as pandas writes it.
_DURATION = re.compile(r"(?:(-?\d+) days? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
#: So many words may stand for gaps, in a column of more than so many other values.
_MOST_WORDS, _FEW_VALUES = 3, 32
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_KIND_OF_DTYPE = dict.fromkeys("biuf", "number") | {"M": "time", "m": "duration"}


@dataclass(frozen=True, eq=False)
class Labels:
    """A column as its sorted distinct strings, and each sample's place among them."""

    levels: list[str]
    codes: Array

    def __len__(self) -> int:
        return len(self.codes)

    def places(self, known: Sequence[str]) -> Array:
        """Return each sample's place among the sorted known levels, or -1."""
        places = np.full(len(self.levels), -1)
        for index, level in enumerate(self.levels):
            place = bisect_left(known, level)
            if place < len(known) and known[place] == level:
                places[index] = place
        return places[self.codes]


@contextmanager
def naming(X: Samples, index: int) -> Iterator[None]:
    """Add the column's label to the errors of reading it."""
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        label = column_labels(X)[index] if is_frame(X) else index
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Column {label!r} of X cannot be read: {error}.") from None


def kind_of(column: Array) -> str:
    """Return the one kind that the cells have, or else "label".

    A few words among many numbers or times are the table's own names for a gap.
    """
    if column.dtype.kind in _KIND_OF_DTYPE:
        return _KIND_OF_DTYPE[column.dtype.kind]
    counts = Counter[str]()
    for cell in _distinct(column)[0]:
        counts[_meaning(cell)[0]] += 1
        if counts["label"] > _MOST_WORDS:
            return "label"
    del counts["gap"]
    has_words = counts.pop("label", 0)
    if len(counts) != 1 or (has_words and counts.total() <= _FEW_VALUES):
        return "label"
    return next(iter(counts))


def words_among(column: Array) -> list[str] | None:
    """Return the words among numbers or times, or None if no cell is a string."""
    if column.dtype.kind in _KIND_OF_DTYPE:
        return None
    cells = _distinct(column)[0]
    if not any(isinstance(cell, str) for cell in cells):
        return None
    return sorted(str(cell) for cell in cells if _meaning(cell)[0] == "label")


def looks_like_dates(levels: Sequence[str]) -> bool:
    """Tell whether many levels are dates whose day and month cannot be told apart."""
    return len(levels) > _FEW_VALUES and all(map(_LOCAL_DATE.match, levels[1:]))


def read_floats(
    column: Array, kind: str, *, strict: bool = True, words: bool = False
) -> Array:
    """Return a column of numbers, times or durations as float64.

    A cell of another kind is an error if ``strict``, and otherwise a gap. With
    ``words``, a word is a gap in either case.
    """
    if _KIND_OF_DTYPE.get(column.dtype.kind) == kind:
        return column.astype(np.float64) if kind == "number" else _seconds(column)
    cells, codes = _distinct(column)
    values = np.empty(len(cells))
    for index, cell in enumerate(cells):
        found, value = _meaning(cell)
        values[index] = value if found == kind else np.nan
        if strict and found not in (kind, "gap", "label" if words else "gap"):
            raise ValueError(
                f"it held {kind}s in fit, but now holds {cell!r}; pass a {kind} or a "
                "gap"
            )
    return values[codes]


def read_numbers(X: Samples) -> Array:
    """Return a table in which every column must hold numbers, as float64."""
    columns = []
    for index, cells in enumerate(columns_of(X)):
        with naming(X, index):
            columns.append(read_floats(cells, "number"))
    return np.column_stack(columns)


def read_labels(column: Array, known: Sequence[str] = ()) -> Labels:
    """Return a column as strings, which are the same for 7, 7.0 and "7".

    A new cell takes the spelling of a ``known`` level that means the same, as 7 does
    that of "007".
    """
    cells, codes = _distinct(column)
    labels = list(map(_label, cells))
    new = set(labels).difference(known) if known else set()
    meanings = {i: _meaning(cells[i]) for i, label in enumerate(labels) if label in new}
    if meanings := {i: m for i, m in meanings.items() if abs(m[1]) < 2**53}:
        spelling = {_meaning(level): level for level in known}
        for index, meaning in meanings.items():
            labels[index] = spelling.get(meaning, labels[index])
    levels = sorted(set(labels))
    return Labels(levels, Labels(labels, codes).places(levels))


def _distinct(column: Array) -> tuple[list[Any], Array]:
    """Return the distinct cells, and each sample's place among them."""
    if column.dtype.kind in _KIND_OF_DTYPE:
        values, codes = np.unique(column, return_inverse=True)
        return list(values), codes
    cells = column.tolist()
    try:
        index = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    except TypeError:
        raise _unreadable(next(c for c in cells if not is_readable(type(c)))) from None
    return list(index), np.fromiter(map(index.__getitem__, cells), np.intp, len(cells))


def is_readable(kind: Any) -> bool:
    """Tell a type of single values from containers, and objects known by address."""
    if issubclass(kind, complex | tuple | frozenset) or kind.__hash__ is None:
        return False
    return kind.__repr__ is not object.__repr__ or kind.__str__ is not object.__str__


def _unreadable(cell: Any) -> TypeError:
    return TypeError(
        "each cell of the argument must be a string, a number, a time or a gap, but "
        f"one is a {type(cell).__name__}; convert the column or drop it"
    )


def _meaning(cell: Any) -> tuple[str, float]:
    """Return a cell's kind, which may be "gap", and its value as a float or NaN."""
    if isinstance(cell, str):
        return _meaning_of_string(cell.strip())
    if isinstance(cell, np.datetime64 | np.timedelta64):
        kind = "gap" if np.isnat(cell) else _KIND_OF_DTYPE[cell.dtype.kind]
        return kind, float(_seconds(np.asarray(cell)))
    if is_gap(cell):
        return "gap", np.nan
    if isinstance(cell, Real | Decimal | np.bool_):
        return "number", float(cell)
    if hasattr(cell, "start_time"):  # a Period of pandas
        cell = cell.start_time
    if isinstance(cell, date):
        at = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        return "time", (at.replace(tzinfo=at.tzinfo or UTC) - _EPOCH).total_seconds()
    if isinstance(cell, time):
        cell = datetime.combine(date.min, cell, None) - datetime.min
    if isinstance(cell, timedelta):
        return "duration", cell.total_seconds()
    if not is_readable(type(cell)):
        raise _unreadable(cell)
    return "label", np.nan


def _meaning_of_string(text: str) -> tuple[str, float]:
    if text.lower() in _GAP_WORDS:
        return "gap", np.nan
    if parts := _DURATION.fullmatch(text):
        return "duration", float(
            np.array(parts.groups("0"), float) @ [86400, 3600, 60, 1]
        )
    with suppress(ValueError):
        if _ISO_DATE.match(text):
            return _meaning(datetime.fromisoformat(text))
        if "_" not in text:  # Python would read "1_2" as 12
            return "number", float(_TRUTH_WORDS.get(text.lower(), text))
    return "label", np.nan


def _label(cell: Any) -> str:
    if isinstance(cell, str):
        return str.__str__(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    kind, value = _meaning(cell)
    if kind == "number" and value.is_integer():
        return str(int(cell if isinstance(cell, Integral) else value))
    if kind == "number":  # float32's 0.1 prints as float64's does
        return str(cell if isinstance(cell, np.floating) else value)
    if kind == "time":
        return (_EPOCH + timedelta(seconds=value)).isoformat()
    return {"gap": "", "duration": f"{value}s"}.get(kind, str(cell))


def _seconds(times: Array) -> Array:
    """Return seconds, split so that no unit overflows and all units round alike."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    rest = (times - whole.astype(times.dtype)).astype("m8[ns]")
    return whole.astype(np.int64) + rest / np.timedelta64(1, "s")
