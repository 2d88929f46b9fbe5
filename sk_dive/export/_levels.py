"""Look up a level in the graph, under the spellings in which it may come."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta

import numpy as np

from sk_dive.export._graph import ML, Value
from sk_dive.export._table import Table
from sk_dive.preprocessing._cells import folded, meaning, read_labels, spellings
from sk_dive.preprocessing._written import tidy

#: More levels than this are known only as stored and in lower case, to save space.
_FEW_LEVELS = 1024
#: A duration as a level.
_SECONDS = re.compile(r"-?\d+\.\d+s")


def level_places(
    table: Table, index: int, levels: list[str], known: list[str], respell: bool
) -> Value:
    """Return each cell's place among the levels, and one past them for a new one.

    ``known`` holds all the levels of the column, of which these may be a part.
    """
    places = {key: at for at, level in enumerate(levels) for key in _printed(level)}
    for level in known:
        places.pop(level, None)
    cases: list[Callable[[str], str]] = [tidy, folded]
    cases += [str.upper, str.title, str.capitalize] * (len(known) <= _FEW_LEVELS)
    texts = [*levels, *(case(tidy(level)) for level in levels for case in cases)]
    keys = np.array(
        [*dict.fromkeys([*texts, "True", "False", "true", "false"])], object
    )
    found = read_labels(keys, known, respell=respell).places(levels)
    places |= dict(zip(keys[found >= 0], found[found >= 0].tolist(), strict=True))
    return table.strings([index], _cased(known) if respell else None).op(
        "LabelEncoder",
        domain=ML,
        keys_strings=list(places) or [""],
        values_int64s=list(places.values()) or [len(levels)],
        default_int64=len(levels),
    )


def _cased(levels: list[str]) -> set[str] | None:
    """Return the levels whose case matters, or None if even outer spaces do."""
    if any(same[1:] for same in spellings(levels, tidy).values()):
        return None
    return {key for key, same in spellings(levels, folded).items() if same[1:]}


def _printed(level: str) -> list[str]:
    """Return the ways in which a level that is a number or a time gets printed.

    A time or a duration is also known by its seconds, which is what the manual sends.
    """
    kind, value = meaning(level)
    if _SECONDS.fullmatch(level):
        kind, value = "duration", float(level[:-1])
    if not abs(value) < 2**53:
        return []
    texts = [str(value), str(value).removesuffix(".0")]
    single = np.float32(value)
    if kind == "number" and value % 1 and value in (float(single), float(str(single))):
        texts += [str(single), str(float(single))]
    elif kind == "time":
        at = datetime(1970, 1, 1) + timedelta(seconds=value)
        day = str(at).removesuffix(" 00:00:00")
        texts += [f"{at}+00:00", str(at), at.isoformat(), day, day.removesuffix("-01")]
    elif kind == "duration" and value >= 0 and not value % 1:
        days, rest = divmod(int(value), 86_400)
        clock = f"{timedelta(seconds=rest)!s:0>8}"
        texts += [
            f"{days} days {clock}",
            f"{days} days {clock}".removesuffix(" 00:00:00"),
        ]
    return texts
