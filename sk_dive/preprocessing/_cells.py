"""What one cell plainly means, whatever dtype holds it, and columns of labels."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from sk_dive._data.rows import column_labels, is_frame, is_gap
from sk_dive._data.types import Array, Samples
from sk_dive.preprocessing._written import tidy

#: Among numbers and times these are gaps. Among labels, "NA" may be Namibia.
_GAP_WORDS = {"", "-", "?", "<na>", "n/a", "na", "nan", "nat", "none", "null"}
_GAP_WORDS |= {"#div/0!", "#n/a", "#num!", "#ref!", "#value!", "--", "\N{EM DASH}"}
_TRUTH_WORDS = {"false": 0.0, "true": 1.0}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
#: A time of day, or a duration as pandas writes it.
_DURATION = re.compile(r"(?:(-?\d+) days? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
KIND_OF_DTYPE = dict.fromkeys("biuf", "number") | {"M": "time", "m": "duration"}


@dataclass(frozen=True, eq=False)
class Labels:
    """A column as its distinct strings, and each sample's place among them."""

    levels: list[str]
    codes: Array

    @classmethod
    def of(cls, names: list[str], codes: Array) -> Self:
        """Join equal names, and sort them in an order that no respelling changes."""
        levels = sorted(sorted(dict.fromkeys(names)), key=folded)
        return cls(levels, cls(names, codes).places(levels))

    def tidied(self) -> Self:
        """Return texts in one Unicode form, so that their words can be compared."""
        return self.of(list(map(tidy, self.levels)), self.codes)

    def __len__(self) -> int:
        return len(self.codes)

    def places(self, known: Sequence[str]) -> Array:
        """Return each sample's place among the known levels, or -1."""
        place = {level: index for index, level in enumerate(known)}
        return np.array([place.get(level, -1) for level in self.levels])[self.codes]


def folded(text: str) -> str:
    """Return what all spellings of a level share, whatever their case."""
    return tidy(text).casefold()


@contextmanager
def naming(X: Samples, index: int) -> Iterator[None]:
    """Add the column's label to the errors of reading it."""
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        label = column_labels(X)[index] if is_frame(X) else index
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Column {label!r} of X cannot be read: {error}.") from None


def read_labels(
    column: Array, known: Sequence[str] = (), *, respell: bool = True
) -> Labels:
    """Return a column as strings, which are the same for 7, 7.0 and "7".

    A new cell takes the spelling of the ``known`` level that means the same, as 7 does
    that of "007", and with ``respell`` as " NORTH" does that of "North".
    """
    cells, codes = distinct(column)
    names = list(map(label_of, cells))
    new = set(names).difference(known) if known else set()
    rest = [index for index, name in enumerate(names) if name in new]
    if values := {i: v for i in rest if (v := _value_of_level(cells[i]))}:
        spelling = {_value_of_level(level): level for level in known}
        for index, value in values.items():
            names[index] = spelling.get(value, names[index])
        rest = [index for index in rest if names[index] in new]
    if respell and rest:
        by_form, by_case = spellings(known, tidy), spellings(known, folded)
        for index in rest:
            name = tidy(names[index])
            same = by_form.get(name) or by_case.get(name.casefold(), [])
            names[index] = same[0] if len(same) == 1 else names[index]
    return Labels.of(names, codes)


def spellings(levels: Sequence[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    """Group levels by a key."""
    groups: dict[str, list[str]] = {}
    for level in dict.fromkeys(levels):
        groups.setdefault(key(level), []).append(level)
    return groups


def _value_of_level(cell: Any) -> tuple[str, float] | None:
    """Return the meaning of a level that is a number or a time, without rounding."""
    kind, value = meaning(cell)
    if not abs(value) < 2**53:
        return None
    if kind == "number" and value % 1 and float(np.float32(value)) == value:
        value = float(str(np.float32(value)))  # float32's 0.1, widened on its way
    return kind, value


def distinct(column: Array) -> tuple[list[Any], Array]:
    """Return the distinct cells, and each sample's place among them."""
    if column.dtype.kind in KIND_OF_DTYPE:
        values, codes = np.unique(column, return_inverse=True)
        return list(values), codes
    cells = column.tolist()
    try:
        index = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    except TypeError:
        raise _unreadable(next(c for c in cells if not is_readable(type(c)))) from None
    if any(isinstance(cell, datetime) and cell.tzinfo for cell in index):
        # Python takes the two instants of autumn's repeated hour for equal.
        cells = [
            c.astimezone(UTC) if isinstance(c, datetime) and c.tzinfo else c
            for c in cells
        ]
        index = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    return list(index), np.fromiter(map(index.__getitem__, cells), np.intp, len(cells))


def is_readable(kind: Any) -> bool:
    """Tell a type of single values from containers, and objects known by address."""
    if issubclass(kind, complex | tuple | frozenset) or kind.__hash__ is None:
        return False
    return kind.__repr__ is not object.__repr__ or kind.__str__ is not object.__str__


def _unreadable(cell: Any) -> TypeError:
    return TypeError(
        "each cell of the argument must be a string, a number, a time or a gap, or all "
        f"must be vectors of one length, but one is a {type(cell).__name__}; convert "
        "the column or drop it"
    )


def meaning(cell: Any) -> tuple[str, float]:
    """Return a cell's kind, which may be "gap", and its value as a float or NaN."""
    if isinstance(cell, str):
        return _meaning_of_string(cell.strip())
    if isinstance(cell, np.datetime64 | np.timedelta64):
        kind = "gap" if np.isnat(cell) else KIND_OF_DTYPE[cell.dtype.kind]
        return kind, float(seconds_of(np.asarray(cell)))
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
            return meaning(datetime.fromisoformat(text))
        if "_" not in text:  # Python would read "1_2" as 12
            return "number", float(_TRUTH_WORDS.get(text.lower(), text))
    return "label", np.nan


def label_of(cell: Any) -> str:
    """Return a cell as a level, which is "" for a gap."""
    if isinstance(cell, str):
        return str.__str__(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    kind, value = meaning(cell)
    if kind == "number" and value.is_integer():
        return str(int(cell if isinstance(cell, Integral) else value))
    if kind == "number":  # float32's 0.1 prints as float64's does
        return str(cell if isinstance(cell, np.floating) else value)
    if kind == "time":
        return (_EPOCH + timedelta(seconds=value)).isoformat()
    return {"gap": "", "duration": f"{value}s"}.get(kind, str(cell))


def seconds_of(times: Array) -> Array:
    """Return seconds, split so that no unit overflows and all units round alike."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    rest = (times - whole.astype(times.dtype)).astype("m8[ns]")
    return whole.astype(np.int64) + rest / np.timedelta64(1, "s")
