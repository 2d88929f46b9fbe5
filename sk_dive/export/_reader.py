"""``TableEncoder`` as a graph.

Its numbers come out the same to the last bit, since trees may split exactly on them.
"""

from typing import Any

import numpy as np

from sk_dive.export._graph import Value, hstack
from sk_dive.export._levels import level_places
from sk_dive.export._table import Table
from sk_dive.preprocessing import TableEncoder
from sk_dive.preprocessing._cells import Labels
from sk_dive.preprocessing._fitting import by_column, known_levels
from sk_dive.preprocessing._means import TargetMeans
from sk_dive.preprocessing._parts import (
    CYCLE_DECIMALS,
    LIMIT,
    Cycles,
    Indicators,
    Numbers,
    Topics,
    Vectors,
)


def encode(encoder: TableEncoder, table: Table) -> Value:
    """Compute what ``transform`` does."""
    parts, readings = encoder._parts, encoder._readings
    if not parts:
        return table.columns[0][0].value.repeat(np.zeros(1))
    blocks, places = [], {}
    # All numbers go through the same few operators, which saves most of the time.
    numbers = {k: part for k, part in parts.items() if isinstance(part, Numbers)}
    if numbers:
        values = table.floats([index for index, _ in numbers], readings)
        blocks += [_scaled(values, list(numbers.values())), _flags(values)]
        for at, (key, number) in enumerate(numbers.items()):
            places[key] = [at, len(numbers) + at][: len(number.suffixes)]
    width = 2 * len(numbers)
    for key, part in parts.items():
        if key not in numbers:
            blocks.append(_block(encoder, part, table, key[0]))
            places[key] = list(range(width, width := width + len(part.suffixes)))
    return hstack(blocks).take([place for key in parts for place in places[key]])


def _scaled(values: Value, parts: list[Numbers]) -> Value:
    x = (values - [part.center for part in parts]) / [part.scale for part in parts]
    x = x.fill(x.op("IsNaN"), 0.0).clip(-1e100, 1e100)
    share = x / LIMIT
    return x / (share * share + 1).op("Sqrt")


def _flags(values: Value) -> Value:
    return values.op("IsNaN").astype(np.float64)


def _block(encoder: TableEncoder, part: Any, table: Table, index: int) -> Value:
    if isinstance(part, Topics) or getattr(part, "of_words", False):
        raise ValueError(
            f"column {table.label(index)!r} holds free text, which has no ONNX form; "
            "fit without it, or give it a categorical dtype."
        )
    if isinstance(part, Vectors):
        raise ValueError(
            f"column {table.label(index)!r} holds vectors, but an input takes one "
            "cell; give each of their numbers a column, and fit again."
        )
    if isinstance(part, Cycles):
        return _cycles(part, table.floats([index], encoder._readings))
    reading = encoder._readings[index]
    known = known_levels(reading, by_column(encoder._parts)[index])
    places = level_places(table, index, part.levels, known, reading.respell)
    if isinstance(part, Indicators):
        levels = np.arange(len(part.levels), dtype=np.int64)
        return places.op("Equal", levels).astype(np.float64)
    return _means(part, places)


def _cycles(part: Cycles, seconds: Value) -> Value:
    periods = np.tile(list(part.periods.values()), 2)
    phases = np.repeat([0, np.pi / 2], len(part.periods))
    angle = seconds.op("Mod", periods, fmod=1) / periods * (2 * np.pi)
    waves, unit = (angle + phases).op("Sin"), 10.0**CYCLE_DECIMALS
    return (waves.fill(angle.op("IsNaN"), 0.0) * unit).op("Round") / unit


def _means(part: TargetMeans, places: Value) -> Value:
    levels = [*part.levels, f"{max(part.levels, default='')} and a new one"]
    outputs = part.transform(Labels(levels, np.arange(len(levels))))
    return places.graph.op("Gather", outputs, places).reshape(outputs.shape[1])
