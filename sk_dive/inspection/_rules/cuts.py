"""Cut ordered values at round numbers and round times.

Samples are placed by the cuts as they are printed, so no rounding comes afterwards.
"""

from decimal import ROUND_CEILING, Decimal

import numpy as np

from sk_dive._data.types import Array
from sk_dive.inspection._rules.features import Scale

_MAX_CELLS = 128
#: The units that a time is rounded to, and that it is then printed in.
_TIME_UNITS = {"Y": "D", "M": "D", "D": "D", "h": "m", "m": "m", "s": "s"}


def number_scale(name: str, values: Array, unit: str = "") -> Scale:
    """Cut floats, in which NaN is a gap. ``unit`` is printed after each cut."""
    cuts = sorted({_round_number(*span) for span in _spans(values)})
    cells = np.searchsorted(np.array(cuts, dtype=float), values)
    texts = [f"{cut:f}" if abs(cut.adjusted()) < 12 else f"{cut:e}" for cut in cuts]
    return Scale(name, _with_gaps(cells, values, cuts), [text + unit for text in texts])


def time_scale(name: str, seconds: Array) -> Scale:
    """Cut seconds since 1970, in which NaN is a gap."""
    cuts = sorted({_round_time(*span) for span in _spans(np.floor(seconds))})
    edges = np.array(cuts, dtype="M8[s]").astype(np.int64)
    cells = _with_gaps(np.searchsorted(edges, seconds, side="right"), seconds, cuts)
    return Scale(name, cells, [cut.replace("T", " ") for cut in cuts], open_cells=True)


def _spans(values: Array) -> list[tuple[float, float]]:
    """Return pairs of distinct values, between each of which there is to be a cut."""
    values = np.sort(values[np.isfinite(values)])
    distinct = np.unique(values)
    if len(distinct) <= _MAX_CELLS:
        low, high = distinct[:-1], distinct[1:]
    else:
        ends = values[np.linspace(0, len(values) - 1, _MAX_CELLS + 1).astype(int)]
        # A value that many samples share gets a cut right above it, and one below.
        shared = np.searchsorted(distinct, np.unique(ends[1:][ends[1:] == ends[:-1]]))
        beside = np.clip(np.r_[shared - 1, shared + 1], 0, len(distinct) - 1)
        ends = np.union1d(ends, distinct[beside])
        low, high = ends[:-1], ends[1:]
    return list(zip(low.tolist(), high.tolist(), strict=True))


def _round_number(low: float, high: float) -> Decimal:
    """Return the number of the fewest digits that is >= low and < high."""
    least, limit = Decimal(repr(low)), Decimal(repr(high))
    exponent = max(least.adjusted(), limit.adjusted()) + 1
    while (cut := least.quantize(Decimal(1).scaleb(exponent), ROUND_CEILING)) >= limit:
        exponent -= 1
    return cut.normalize() if cut else Decimal(0)


def _round_time(low: float, high: float) -> str:
    """Return the roundest time that is > low and <= high, both in whole seconds."""
    before, last = np.array([low, high], dtype=np.int64).astype("M8[s]")
    unit = next(unit for unit in _TIME_UNITS if last.astype(f"M8[{unit}]") > before)
    return str(last.astype(f"M8[{unit}]").astype(f"M8[{_TIME_UNITS[unit]}]"))


def _with_gaps(cells: Array, values: Array, cuts: list) -> Array:
    return np.where(np.isnan(values), len(cuts) + 1, cells).astype(np.int16)
