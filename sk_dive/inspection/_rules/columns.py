"""Read the user's columns as features, by what the table encoder takes them to mean."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
from scipy import sparse

from sk_dive._data.rows import (
    any_columns,
    categorical_columns,
    column_labels,
    gaps,
    is_frame,
    is_slice_container,
    series_of,
)
from sk_dive._data.types import Array, Samples
from sk_dive.inspection._rules.cuts import number_scale, time_scale
from sk_dive.inspection._rules.features import Category, Feature, Word
from sk_dive.preprocessing._cells import Labels, read_labels
from sk_dive.preprocessing._choice import AmbiguousError, choose
from sk_dive.preprocessing._layout import Sampling, is_text
from sk_dive.preprocessing._levels import Holders
from sk_dive.preprocessing._parts import Topics, words_in
from sk_dive.preprocessing._reading import Reading

#: Rules name only the commonest levels and words, and the fullest sparse columns.
_MAX_LEVELS, _MAX_WORDS, _MAX_SPARSE_COLUMNS = 32, 100, 256
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_ZONE = re.compile(r":\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)$")


def read_features(X: Samples) -> list[Feature]:
    """Return the features of all the columns that a rule can speak of."""
    if is_slice_container(X) or len(getattr(X, "shape", ())) > 2:
        raise ValueError(
            "Rules speak of columns, but X is not a table or a list of texts; see "
            "where its members answer with TerritoryDisplay."
        )
    features: list[Feature] = []
    categorical, zoned = categorical_columns(X), _zoned_columns(X)
    for index, (name, column) in enumerate(_named_columns(X)):
        # No short rule speaks of lists or dicts, and none may guess at a date.
        with suppress(TypeError, AmbiguousError):
            features += _read(name, column, index in categorical, index in zoned)
    return features


def _named_columns(X: Samples) -> Iterable[tuple[str, Array]]:
    if not sparse.issparse(X):
        return zip(_names(X), any_columns(X), strict=True)
    filled, X = np.asarray((X != 0).sum(axis=0)).ravel(), X.tocsc()
    fullest = np.sort(np.argsort(-filled, kind="stable")[:_MAX_SPARSE_COLUMNS])
    return ((f"x{i}", X[:, [i]].toarray().ravel()) for i in fullest)


def _names(X: Samples) -> list[str]:
    if len(getattr(X, "shape", ())) != 2:
        return ["text"]
    labels = column_labels(X)
    if len(set(map(str, labels))) < X.shape[1]:
        return [f"x{index}" for index in range(X.shape[1])]
    return [name if name.isidentifier() else f"`{name}`" for name in map(str, labels)]


def _zoned_columns(X: Samples) -> list[int]:
    dtypes = [series.dtype for series in series_of(X)] if is_frame(X) else []
    return [i for i, dtype in enumerate(dtypes) if getattr(dtype, "time_zone", None)]


def _read(name: str, column: Array, categorical: bool, zoned: bool) -> list[Feature]:
    reading = choose(column, "category" if categorical else None)
    kind = reading.kind
    if kind in ("drop", "vector"):
        return []
    if kind == "number" and column.dtype.kind not in "iuf":
        cells = column.astype(object)
        printed = np.where(gaps(cells), "", cells.astype(str))
        if {"true", "false"} & set(np.char.lower(np.unique(printed))):
            return [_category(name, read_labels(printed))]
    if kind == "category":
        labels = read_labels(column)
        weight, rows = np.ones(len(labels)), np.arange(len(labels))
        if (
            not categorical
            and is_text(labels, Sampling({}, weight, rows))
            and (words := Topics.vocabulary(labels, Holders(weight, rows)))
        ):
            return list(_words(name, labels, words))
        return [_category(name, labels)]
    if kind == "number":
        return [_numbers(name, column, reading)]
    seconds = reading.floats(column)
    if kind == "duration":
        span = np.ptp(np.nan_to_num(seconds))
        unit = next(
            (unit for unit, size in _SECONDS.items() if span >= 3 * size), "seconds"
        )
        return [number_scale(name, seconds / _SECONDS[unit], f" {unit}")]
    if column.dtype.kind != "M":
        zoned = any(_ZONE.search(str(cell)) for cell in column)
    return list(_times(f"{name} (UTC)" if zoned else name, seconds))


def _numbers(name: str, column: Array, reading: Reading) -> Feature:
    if column.dtype in (np.float16, np.float32):
        # As they print: float32's 0.1 is not above a cut at 0.1.
        distinct, places = np.unique(column, return_inverse=True)
        column = distinct.astype(str).astype(float)[places]
    return number_scale(name, reading.floats(column))


def _category(name: str, labels: Labels) -> Category:
    commonest = np.argsort(-np.bincount(labels.codes), kind="stable")[:_MAX_LEVELS]
    levels = [labels.levels[index] for index in np.sort(commonest)]
    cells = labels.places(levels) % (len(levels) + 1)
    return Category(name, cells.astype(np.int16), levels)


def _words(name: str, labels: Labels, words: list[str]) -> Iterator[Word]:
    has = words_in(labels.levels, words).tocsc()
    counts = np.bincount(labels.codes) @ has
    for index in np.argsort(-counts, kind="stable")[:_MAX_WORDS]:
        cells = has[:, [index]].toarray().ravel().astype(np.int16)
        yield Word(name, cells[labels.codes], words[index])


def _times(name: str, seconds: Array) -> Iterator[Feature]:
    """Yield the instant, and its place in each cycle that the times go round twice."""
    yield time_scale(name, seconds)
    known = np.isfinite(seconds)
    days = (np.nan_to_num(seconds) // _SECONDS["days"]).astype(np.int64)
    span = np.ptp(days[known]) if known.any() else 0
    if span >= 2:
        yield number_scale(f"hour of {name}", seconds // _SECONDS["hours"] % 24)
    if span >= 14:
        weekdays = np.where(known, (days + 3) % 7, 7)  # 1970 began on a Thursday.
        levels = _WEEKDAYS if known.all() else [*_WEEKDAYS, ""]
        yield Category(f"weekday of {name}", weekdays.astype(np.int16), levels)
    if span >= 700:
        months = days.astype("M8[D]").astype("M8[M]").astype(np.int64) % 12 + 1
        yield number_scale(f"month of {name}", np.where(known, months, np.nan))
