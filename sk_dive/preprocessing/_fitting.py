"""Fit a table's readings and parts, or add to them what new samples need."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from sk_dive._data.rows import column_labels, columns_of, is_frame
from sk_dive._data.types import Array, Samples
from sk_dive.preprocessing._cells import Labels, naming, read_labels
from sk_dive.preprocessing._choice import AmbiguousError, choose
from sk_dive.preprocessing._layout import (
    Part,
    Sampling,
    float_parts,
    is_text,
    level_parts,
    text_parts,
)
from sk_dive.preprocessing._levels import Holders, join_spellings
from sk_dive.preprocessing._means import N_FOLDS, TargetMeans
from sk_dive.preprocessing._misread import check_header
from sk_dive.preprocessing._reading import Column, Reading

#: A part's column, and a name that no other part of that column has.
Key: TypeAlias = tuple[int, str]


def by_column(parts: Mapping[Key, Part]) -> dict[int, list[Part]]:
    """Return each column's parts, which are none for a column that gives no output."""
    own = defaultdict(list)
    for (index, _), part in parts.items():
        own[index].append(part)
    return own


def known_levels(reading: Reading, parts: Sequence[Part]) -> list[str]:
    """Return the levels that a category's parts know."""
    if reading.kind != "category":
        return []
    return [level for part in parts for level in getattr(part, "levels", [])]


@dataclass(eq=False)
class Fitting:
    """One pass over training samples, which adds to ``readings`` and ``parts``."""

    readings: dict[int, Reading]
    parts: dict[Key, Part]
    declared: Mapping[int, str]
    #: Marks the samples that have weight. All the other arrays are of those alone.
    kept: Array
    weight: Array
    group: Array | None
    #: Computes the (n_kept, n_targets) targets, which few tables need.
    targets: Callable[[], Array]
    #: Whether the outputs may hold target means.
    supervised: bool
    #: Whether what cannot be read is an error.
    strict: bool
    columns: dict[int, Column] = field(default_factory=dict)
    #: The cross-fitted outputs of the parts that hold target means.
    crossed: dict[Key, Array] = field(default_factory=dict)

    def run(self, X: Samples) -> None:
        """Read the columns, and then fit their parts."""
        cells, old = columns_of(X), by_column(self.parts)
        cells = cells if self.kept.all() else [column[self.kept] for column in cells]
        strays = {}
        for index, own in enumerate(cells):
            with naming(X, index):
                if not old[index]:
                    self.readings[index] = self._choose(own, index)
                if self.readings[index].kind != "drop":
                    strays[index] = self._read(own, index, old[index])
        labels = {i for i, own in self.columns.items() if isinstance(own, Labels)}
        floats = {i: rows for i, rows in strays.items() if i not in labels}
        if self.strict and is_frame(X):
            check_header(column_labels(X), cells, floats)

        # Hashing the samples takes time, and plain numbers have no use for it.
        needs_units = labels or any(map(len, floats.values()))
        hashed = self.columns if needs_units else {}
        sampling = Sampling(hashed, self.weight, self.group)
        for index, column in self.columns.items():
            if isinstance(column, Labels):
                self._fit_labels(column, index, sampling, old[index])
            else:
                kind = self.readings[index].kind
                self._add(index, float_parts(column, kind, self.weight, old[index]))
                self._note_words(cells[index], index, strays[index], sampling)

    def _choose(self, cells: Array, index: int) -> Reading:
        try:
            return choose(cells, self.declared.get(index))
        except AmbiguousError:
            if self.strict:
                raise
            return Reading("drop")

    def _read(self, cells: Array, index: int, old: list[Part]) -> Array:
        """Read a column, and return the rows of its stray cells."""
        reading = self.readings[index]
        known = known_levels(reading, old)
        column, strays = reading.read(cells, known)
        if self.strict:
            reading.new_words(cells, column, strays)
        if isinstance(column, Labels) and reading.respell:
            column = join_spellings(column, self.weight, self.targets, known)
        self.columns[index] = column
        return strays

    def _fit_labels(
        self, labels: Labels, index: int, sampling: Sampling, old: list[Part]
    ) -> None:
        """Settle whether labels are texts, levels or identifiers, and fit them."""
        reading, declared = self.readings[index], index in self.declared
        kind, n_levels, n_parts = reading.kind, len(labels.levels), len(self.parts)
        if kind == "text" or (not old and not declared and is_text(labels, sampling)):
            texts = labels.tidied() if reading.respell else labels
            parts, levels = text_parts(texts, sampling.holders(index, texts), old)
            kind, labels = ("text", texts) if parts or old else ("category", labels)
            self.columns[index] = labels
        if kind == "category":
            parts, levels = level_parts(
                labels, index, sampling, old, declared, self.supervised
            )
        self._add(index, parts)
        if levels is not None and (self.supervised or kind == "category"):
            self._fit_means(labels, (index, "means"), levels, kind == "text", sampling)
        if n_levels > 1 and not old and len(self.parts) == n_parts:
            kind, reading = "drop", replace(reading, reason="too few values repeat")
        self.readings[index] = replace(reading, kind=kind)

    def _fit_means(
        self,
        labels: Labels,
        key: Key,
        levels: list[str],
        of_words: bool,
        sampling: Sampling,
    ) -> None:
        targets = self.targets() if self.supervised else np.empty((len(labels), 0))
        data = targets, self.weight, sampling.unit % N_FOLDS
        if isinstance(old := self.parts.get(key), TargetMeans):
            fitted = old.refit(labels, levels, *data)
        else:
            fitted = TargetMeans.fit(labels, levels, of_words, *data)
        self.parts[key], self.crossed[key] = fitted

    def _note_words(
        self, cells: Array, index: int, strays: Array, sampling: Sampling
    ) -> None:
        """Note the stray words that several hold, so that they bring no warning."""
        reading = self.readings[index]
        if len(strays) and reading.words is not None:
            words = read_labels(cells[strays])
            holders = Holders(self.weight[strays], sampling.unit[strays])
            shared = np.array(words.levels, dtype=object)[holders.shared(words)]
            known = sorted({*reading.words, *shared})
            self.readings[index] = replace(reading, words=known)

    def _add(self, index: int, parts: list[Part]) -> None:
        for part in parts:
            if part.suffixes:
                self.parts[index, str(len(self.parts))] = part
