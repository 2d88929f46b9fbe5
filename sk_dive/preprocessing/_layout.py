"""Choose the encodings of each column, from the training samples."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from sk_dive._data.keys import cell_keys
from sk_dive._data.types import Array
from sk_dive.preprocessing._cells import Labels
from sk_dive.preprocessing._means import TargetMeans
from sk_dive.preprocessing._parts import Cycles, Indicators, Numbers, Topics

Column: TypeAlias = Array | Labels
Part: TypeAlias = Numbers | Cycles | Indicators | Topics | TargetMeans

#: A column of at most this many levels has an indicator for each.
_MAX_LEVELS = 32
#: The most indicators for a column that is all there is to tell samples apart.
_MAX_LONE_LEVELS = 1024
#: An identifier has less than this share of its weight in levels that recur.
_MIN_RECURRING = 0.05


def sample_keys(columns: Sequence[Column]) -> Array:
    """Hash each sample, to a key that is the sum of its cells' keys."""
    keys = np.zeros(len(columns[0]), dtype=np.uint64)
    for index, column in enumerate(columns):
        keys += _column_keys(column, index)
    return keys


def float_parts(values: Array, kind: str, weight: Array) -> dict[str, Part]:
    """Fit the parts of a column of numbers, times or durations."""
    parts: dict[str, Part] = {"numbers": Numbers.fit(values, weight)}
    if kind == "time":
        parts["cycles"] = Cycles.fit(values)
    return parts


def label_parts(
    labels: Labels,
    index: int,
    weight: Array,
    keys: Array,
    unit: Array,
    categorical: bool,
    supervised: bool,
) -> tuple[dict[str, Part], bool]:
    """Fit the parts of a column of labels, and tell whether it needs target means.

    Samples of one ``unit`` share a fold. ``index`` is the column's place in ``keys``.
    """
    n_levels = len(labels.levels)
    if n_levels <= _MAX_LEVELS:
        varies = n_levels > 1
        return {"levels": Indicators.fit(labels, weight, n_levels * varies)}, False
    if not categorical and (topics := Topics.fit(labels)):
        return {"topics": topics}, supervised
    one_unit = np.empty(n_levels, dtype=unit.dtype)
    one_unit[labels.codes] = unit
    recurs = np.bincount(labels.codes, unit != one_unit[labels.codes]) > 0
    is_category = weight @ recurs[labels.codes] >= _MIN_RECURRING * weight.sum()
    most = _MAX_LEVELS if is_category and not supervised else 0
    # Equal samples share a fold, so if the other columns hardly tell samples apart,
    # the other folds know too little of a level.
    if len(np.unique(keys)) < 3 * n_levels:
        others = np.unique(keys - _column_keys(labels, index))
        most = _MAX_LONE_LEVELS if 2 * len(others) < n_levels else most
    return {"levels": Indicators.fit(labels, weight, most, least=2)}, is_category


def _column_keys(column: Column, index: int) -> Array:
    values = column.codes if isinstance(column, Labels) else column
    return cell_keys(values, np.array([index]))[:, 1]
