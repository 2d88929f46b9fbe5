"""Choose one reading for a whole column, from its cells and what the user declared."""

import re
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from math import inf
from typing import Any

import numpy as np

from sk_dive._data.types import Array
from sk_dive.preprocessing._cells import KIND_OF_DTYPE, distinct, label_of, meaning
from sk_dive.preprocessing._reading import Reading, possible_kind, vector_width
from sk_dive.preprocessing._written import (
    COMMA,
    DAY_FIRST,
    MONTH_FIRST,
    POINT,
    YEAR_FIRST,
    parse_number,
    parse_time,
)

#: So few distinct numbers, with any word or limit among them, are levels.
_HANDFUL = 8
#: Among so few distinct numbers, two words are levels too, which a flag would merge.
_FEW_VALUES = 32
#: So many distinct stray cells are always allowed among more numbers than that.
_FEW_STRAYS = 3
#: The most strays, as a share of the distinct values: words, and cells with digits,
#: which may be codes such as "V45" beside "250".
_WORD_SHARE, _CODE_SHARE = 0.25, 0.02
#: The distinct cells that are tried before all are read.
_N_PROBED = 200
#: So many values with a mark, and as many without, show that it groups thousands. It
#: takes more to doubt a plain number such as "1.250".
_N_TELLING, _N_TELLING_PLAIN = 3, 10
#: A column with more units than this holds addresses or the like.
_MOST_UNITS = 4
#: In seconds.
_YEAR = 365.25 * 86_400
_LIMIT = re.compile(r"[<>≤≥~≈]|\d\+")
_PADDED = re.compile(r"\s*0\d+\s*")
_EMPTY = Reading("drop", reason="it is empty")
_MARKED = re.compile(r"\d[.,]\d")
_DOLLARS = re.compile("[$£¥₹]")


class AmbiguousError(ValueError):
    """The cells are numbers or times, but no one reading is surely right."""


def check_type(declared: Any) -> None:
    """Raise unless this is a type or a format that ``column_types`` takes."""
    types = "number", "category", "text", "time", "drop", POINT, COMMA
    if not isinstance(declared, str) or not (declared in types or "%" in declared):
        raise ValueError(
            f"column_types has the type {declared!r}; pass one of {types}, or a "
            "strftime format such as '%d/%m/%Y'."
        )
    if "%" in declared:
        sample = datetime(2001, 2, 3, tzinfo=UTC).strftime(declared)
        try:
            datetime.strptime(sample, declared)
        except (ValueError, re.error) as error:
            raise ValueError(
                f"column_types has the format {declared!r}, which strptime cannot "
                f"use: {error}."
            ) from None


def choose(column: Array, declared: str | None = None) -> Reading:
    """Return the column's reading. Whether labels are free text is decided later."""
    if declared in ("category", "text", "drop"):
        return Reading(declared)
    form = None if declared in (None, "number", "time") else declared
    kinds = ["number", "time", "duration"]
    if declared:
        kinds = kinds[:1] if declared in ("number", POINT, COMMA) else kinds[1:]
    if (kind := KIND_OF_DTYPE.get(column.dtype.kind)) in kinds:
        is_empty = not declared and (column != column).all()
        return _EMPTY if is_empty else Reading(str(kind), form)
    if "number" in kinds and (width := vector_width(column)):
        return Reading("vector", width=width)
    cells = distinct(column)[0]
    probed = cells[:: -(-len(cells) // _N_PROBED)]
    found = Counter(map(possible_kind, probed))
    kind = kinds[0] if form else max(kinds, key=found.__getitem__)
    if not declared and found["label"] > found[kind] + _FEW_STRAYS:
        return Reading("category")
    return _of_kind(kind, cells, form, bool(declared))


def _of_kind(kind: str, cells: list[Any], form: str | None, declared: bool) -> Reading:
    """Return the reading as this kind, or as a category if too many cells are not."""
    found = [meaning(cell)[0] for cell in cells]
    n_cells = len(found) - found.count("gap")
    if not n_cells and not declared:
        return _EMPTY
    texts = [cell for cell in cells if isinstance(cell, str)]
    odd = [
        label_of(cell)
        for cell, own in zip(cells, found, strict=True)
        if own not in (kind, "gap")
    ]
    reading, rivals = Reading(kind, form or "", words=[]), {}
    if kind == "number":
        if not declared and _are_codes(texts, odd, n_cells):
            return Reading("category")
        rivals = {form: []} if form else _decimal_marks(texts, odd)
        reading = replace(reading, form=next(iter(rivals)), unit=_unit(odd, n_cells))
    elif kind == "time" and not form:
        rivals = _orders(odd)
        reading = replace(reading, form=next(iter(rivals)))
    values = np.array(list(map(reading.value, odd)))
    strays = [odd[index] for index in np.flatnonzero(np.isnan(values))]
    if kind == "time":
        reading = replace(reading, latest=_latest(values))
    if not _are_few(strays, n_cells - len(strays), kind):
        _check_one_writing(reading, strays, n_cells)
        if not declared:
            return Reading("category")
        if len(strays) == n_cells > 1:
            raise ValueError(
                f"it is declared as {form or kind!r}, but no cell is one; the first is "
                f"{strays[0]!r}"
            )
    if len(rivals) > 1 and n_cells == 1 and not declared:
        return Reading("category")  # A constant says nothing, however it is read.
    if len(rivals) > 1:
        raise _ambiguity(rivals)
    return replace(reading, written=len(strays) < len(odd) or reading.form == COMMA)


def _are_few(strays: list[str], n_values: int, kind: str = "number") -> bool:
    """Tell whether the cells that cannot be read are few enough to stand for gaps."""
    if n_values <= _FEW_VALUES:
        most = n_values > _HANDFUL if kind == "number" else max(1, n_values // 4)
        return n_values > 0 and len(strays) <= most
    n_codes = sum(any(map(str.isdigit, text)) for text in strays)
    return n_codes <= max(_FEW_STRAYS, _CODE_SHARE * n_values) and (
        len(strays) <= _WORD_SHARE * n_values
    )


def _are_codes(texts: list[str], odd: list[str], n_cells: int) -> bool:
    """Tell whether what looks like numbers is "007", or a few levels such as "3+"."""
    if any(map(_PADDED.fullmatch, texts)) and not any(map(_MARKED.search, texts)):
        return True
    if n_cells > _FEW_VALUES:
        return False
    units = _units([text for text in texts if possible_kind(text) == "number"])
    lettered = [unit for unit in units if unit.isalpha()]
    has_limits = n_cells <= _HANDFUL and any(map(_LIMIT.search, odd))
    return has_limits or any(units[unit] < units.total() for unit in lettered)


def _units(texts: list[str]) -> Counter[str]:
    return Counter(
        parse_number(t, POINT)[1] or parse_number(t, COMMA)[1] for t in texts
    )


def _unit(odd: list[str], n_cells: int) -> str:
    """Return the commonest unit. A word after only a few numbers is none."""
    for unit, count in sorted(_units(odd).items(), key=lambda u: (-u[1], u[0])):
        if unit and (not unit.isalpha() or count > _CODE_SHARE * n_cells):
            return unit
    return ""


def _decimal_marks(texts: list[str], odd: list[str]) -> dict[str, list[Any]]:
    """Return the forms that fit best, each with a cell and how it reads that."""
    marked = [text for text in texts if "." in text or "," in text]
    is_plain = not any("." in text or "," in text for text in odd)
    # Whoever writes three decimals writes them for every value.
    n_bare = sum(possible_kind(text) == "number" for text in {*texts} - {*marked})
    groups = min(len(marked), n_bare) >= (_N_TELLING_PLAIN if is_plain else _N_TELLING)
    if is_plain and not (groups and all(t[-4:-3] == "." for t in marked)):
        return {POINT: []}
    values = {f: [parse_number(text, f)[0] for text in marked] for f in (POINT, COMMA)}
    rivals = _best(marked, values)
    if len(rivals) > 1 and not is_plain:
        has_commas = "," in rivals[POINT][0]
        if groups or (has_commas and _DOLLARS.search(rivals[POINT][0])):
            return {POINT if has_commas else COMMA: []}
    return rivals


def _orders(texts: list[str]) -> dict[str, list[Any]]:
    """Return the orders that fit best, each with a cell and how it reads that."""
    orders = DAY_FIRST, MONTH_FIRST, YEAR_FIRST
    values = {order: [parse_time(text, order) for text in texts] for order in orders}
    if all(np.array_equal(v, values[DAY_FIRST], True) for v in values.values()):
        return {"": []}
    # "31/01/24" may always be in 2031, but then the days would span decades.
    read = {order: np.array(v)[~np.isnan(v)] for order, v in values.items()}
    spans = {order: (-len(v), np.ptp(v) if len(v) else 0) for order, v in read.items()}
    if spans.pop(YEAR_FIRST) >= min(spans.values()):
        del values[YEAR_FIRST]
    return _best(texts, values)


def _latest(times: Array) -> float:
    """Return where to cut the century, if short years run on from 68 to 69."""
    times = np.sort(times[~np.isnan(times)])
    gaps = np.diff(times)
    around = 100 * _YEAR - gaps.sum()
    if not 0 < around < min(10 * _YEAR, gaps.max(initial=0)):
        return inf
    return float(times[gaps.argmax()] + gaps.max() / 2)


def _best(texts: list[str], values: dict[str, list[float]]) -> dict[str, list[Any]]:
    """Keep the forms that read the most cells, or the first if those all agree."""
    unread = {form: np.isnan(own).sum() for form, own in values.items()}
    forms = [form for form in values if unread[form] == min(unread.values())]
    table = np.array([values[form] for form in forms])
    differ = np.flatnonzero(np.ptp(table, axis=0) > 0)
    if not len(differ):
        return {forms[0]: []}
    at = min(differ, key=texts.__getitem__)
    return {form: [texts[at], values[form][at]] for form in forms}


def _ambiguity(rivals: dict[str, list[Any]]) -> AmbiguousError:
    readings = []
    for form, (_, value) in rivals.items():
        text = str(np.datetime64(int(value), "s"))[:10] if "%" in form else f"{value:g}"
        readings.append(f"{form!r} it is {text}")
    form, (cell, _) = next(iter(rivals.items()))
    return AmbiguousError(
        f"its cells fit several readings. Take {cell!r}: as "
        f"{', and as '.join(readings)}. Convert the column, or declare one with "
        f"TableEncoder(column_types={{column: {form!r}}})"
    )


def _check_one_writing(reading: Reading, strays: list[str], n_cells: int) -> None:
    """Raise if many values of the kind are in another unit, or in another order."""
    others = [text for text in strays if possible_kind(text) == reading.kind]
    n_values = n_cells - len(strays) + len(others)
    rest = list(set(strays).difference(others))
    are_levels = reading.kind == "number" and n_values <= _FEW_VALUES
    if are_levels or len(others) in (0, n_values) or not _are_few(rest, n_values):
        return
    units = _units(others) if reading.kind == "number" else Counter[str]()
    if len(units) >= _MOST_UNITS or any(len(u) == 1 and u.isupper() for u in units):
        return  # Such as the seats "12A" and "12B".
    raise AmbiguousError(
        f"its {reading.kind}s are written in several ways, and {min(others)!r} has "
        f"another {'unit' if units else 'order of day and month'} than most. Convert "
        "the column, or declare it with TableEncoder(column_types={column: 'category'})"
    )
