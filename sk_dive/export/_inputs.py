"""The graph's inputs: what they are, and what to feed them for some samples."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx
from scipy import sparse

from sk_dive._data.devices import on_host
from sk_dive._data.rows import (
    any_columns,
    categorical_columns,
    column_labels,
    columns_of,
    holds_numbers,
    is_frame,
    is_slice_container,
    to_float,
)
from sk_dive._data.types import Array, Samples
from sk_dive.export._graph import Graph, Value, described
from sk_dive.export._table import Block, Table
from sk_dive.preprocessing._cells import folded, read_labels
from sk_dive.preprocessing._reading import Reading
from sk_dive.preprocessing._written import tidy


class ArrayInput:
    """An input of the array's own dtype and shape: ``X``, or one a key of a dict."""

    def __init__(self, graph: Graph, X: Samples) -> None:
        if is_slice_container(X) and not isinstance(X, Mapping):
            raise TypeError(
                f"Cannot export for X of type {type(X).__name__}; pass an array, or a "
                "SliceDict."
            )
        self._described, blocks = [], []
        for name, cells in self.feed(X).items():
            self._described.append(described(name, cells.dtype, *cells.shape[1:]))
            width, is_text = math.prod(cells.shape[1:]), cells.dtype == object
            value = Value(graph, name).reshape(width)
            value = value if is_text else value.astype(np.float64)
            blocks.append(Block(value, width, is_text))
        self.table = Table.of(X, blocks)

    def declare(self) -> list[onnx.ValueInfoProto]:
        """Describe the inputs."""
        return self._described

    def feed(self, X: Samples) -> dict[str, Array]:
        """Return the inputs for these samples."""
        if isinstance(X, Mapping):
            return {key: np.asarray(on_host(part)) for key, part in X.items()}
        cells = X.toarray() if sparse.issparse(X) else np.asarray(X)
        if cells.dtype.kind in "biuf":
            return {"X": cells}
        if holds_numbers(cells):
            return {"X": to_float(cells)}
        return {"X": np.column_stack([_strings(c) for c in any_columns(X)])}


@dataclass(eq=False)
class _Column(Block):
    """An input whose type is left open until every part has said how it reads it.

    A few samples cannot tell: their strings may be times, or they may all be gaps.
    """

    #: How the column is read, if any part wants floats, and those floats.
    _readings: list[Reading] = field(default_factory=list)
    _floats: Value | None = None
    #: What each part that wants strings says of their case.
    _cased: list[set[str] | None] = field(default_factory=list)

    def floats(self, reading: Reading) -> Value:
        """Return the cells as floats, whichever type the input comes to have."""
        graph = self.value.graph
        self._readings.append(reading)
        self._floats = self._floats or Value(graph, graph.new_name())
        return self._floats

    def strings(self, cased: set[str] | None) -> Value:
        """Make this an input of strings, and return it."""
        self.is_text = True
        self._cased.append(cased)
        return self.value

    @property
    def cased(self) -> set[str] | None:
        """The levels whose case matters, or None if no cell may be respelled."""
        known = [own for own in self._cased if own is not None]
        return set().union(*known) if known and len(known) == len(self._cased) else None

    def declare(self, cells: Array) -> onnx.ValueInfoProto:
        """Settle the type. The cells decide only for a column that nothing reads."""
        if self._floats:
            self.value.graph.alias(super().floats(self._reading()), self._floats.name)
        else:
            self.is_text |= cells.dtype.kind in "OU"
        if self.cased is not None:
            self.value.graph.metadata[self.value.name] = json.dumps(sorted(self.cased))
        return described(self.value.name, object if self.is_text else np.float64, 1)

    def feed(self, cells: Array) -> Array:
        """Return the (n_samples, 1) input for these cells, as the manual makes it."""
        if not self._floats and not self._cased:  # Nothing reads it.
            gap = np.array("", object) if self.is_text else np.nan
            return np.full((len(cells), 1), gap)
        if not self.is_text:
            return self._reading().floats(cells)[:, None]
        strings = _strings(cells)
        if (cased := self.cased) is not None:
            strings[:] = [tidy(s) if folded(s) in cased else folded(s) for s in strings]
        return strings[:, None]

    def _reading(self) -> Reading:
        """Return the reading that understands the most cells."""
        return max(self._readings, key=lambda own: (own.written, bool(own.form)))


class FrameInputs:
    """One (n_samples, 1) input a column, under its label."""

    def __init__(self, graph: Graph, X: Samples) -> None:
        names = list(map(str, column_labels(X)))
        if len(set(names) - {""}) < len(names):
            raise ValueError(
                f"Cannot export for the columns {names}, since each names an input; "
                "give them distinct names that are not empty."
            )
        categorical = categorical_columns(X)
        self._graph = graph
        self._columns = [
            _Column(Value(graph, name), 1, index in categorical)
            for index, name in enumerate(names)
        ]
        self.table = Table.of(X, self._columns)

    def declare(self) -> list[onnx.ValueInfoProto]:
        """Describe the inputs. Call this once, when every part has been added."""
        inputs, graph = [], self._graph
        with graph.at_start():
            for column, cells in self._with_cells(self.table.samples):
                with graph.part(f"column {column.value.name!r}"):
                    inputs.append(column.declare(cells))
        return inputs

    def feed(self, X: Samples) -> dict[str, Array]:
        """Return the inputs for these samples."""
        return {c.value.name: c.feed(cells) for c, cells in self._with_cells(X)}

    def _with_cells(self, X: Samples) -> list[tuple[_Column, Array]]:
        return list(zip(self._columns, columns_of(X), strict=True))


def inputs_for(graph: Graph, X: Samples) -> ArrayInput | FrameInputs:
    """Return the inputs that suit X."""
    return FrameInputs(graph, X) if is_frame(X) else ArrayInput(graph, X)


def _strings(cells: Array) -> Array:
    labels = read_labels(cells)
    return np.array(labels.levels, dtype=object)[labels.codes]
