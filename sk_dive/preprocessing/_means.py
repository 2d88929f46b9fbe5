"""Target means of a column's levels or words, and the folds that keep them honest.

scikit-learn's ``TargetEncoder`` takes no weights, deals its folds by row order, and
gives an output for every class.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from sk_dive._data.types import Array
from sk_dive.preprocessing._cells import Labels
from sk_dive.preprocessing._parts import soft_clip, words_in

N_FOLDS = 5
#: A level's mean is drawn to the overall mean as if by this much weight.
_SMOOTHING = 5.0
#: A word's mean counts half at this many standard errors from the overall mean.
_TELLING_Z = 3.0
#: More classes or targets are projected on this many random directions. Directions
#: that were fitted to the targets would leak them.
_MAX_MEANS = 10


@dataclass(frozen=True, eq=False)
class Targets:
    """Turns y into the few columns of numbers whose means are taken."""

    #: The classes' labels as strings, or None for numbers.
    classes: list[str] | None
    #: Of shape (n_classes or n_targets, n_means).
    directions: Array

    @classmethod
    def fit(cls, y: Labels | Array, weight: Array) -> Self:
        """Fit classes, or numbers of shape (n_samples, n_targets)."""
        width = len(y.levels) if isinstance(y, Labels) else y.shape[1]
        if width > _MAX_MEANS:
            directions = np.random.default_rng(0).normal(size=(width, _MAX_MEANS))
        else:
            directions = np.eye(width)
        if isinstance(y, Labels):
            return cls(y.levels, directions[:, 1:] if width == 2 else directions)
        return cls(None, directions / _moments(y, weight)[1][:, None])

    def transform(self, y: Labels | Array) -> Array:
        """Compute the (n_samples, n_means) columns, which are 0 for a new class."""
        if not isinstance(y, Labels):
            return y @ self.directions
        places = y.places(self.classes or [])
        return self.directions[places] * (places >= 0)[:, None]


@dataclass(frozen=True, eq=False)
class TargetMeans:
    """How far a level's targets are from the overall mean, and the log of its weight.

    A text has the sum of its words' values, over the root of their number.
    """

    levels: list[str]
    of_words: bool
    #: Of shape (n_levels, n_means + 1). A new level has 0 throughout.
    table: Array
    center: Array
    scale: Array

    @classmethod
    def fit(
        cls,
        labels: Labels,
        levels: list[str],
        of_words: bool,
        targets: Array,
        weight: Array,
        fold: Array,
    ) -> tuple[Self, Array]:
        """Fit these levels or words, and return the cross-fitted outputs too."""
        blank = cls(levels, of_words, *np.empty((3, 0)))
        part, values = blank._estimate(labels, targets, weight, fold)
        center, scale = _moments(values, weight)
        part = replace(part, center=center, scale=scale)
        return part, part._scaled(values)

    def refit(
        self,
        labels: Labels,
        levels: list[str],
        targets: Array,
        weight: Array,
        fold: Array,
    ) -> tuple[Self, Array]:
        """Do as ``fit`` does on other samples, but keep the scaling."""
        part, values = replace(self, levels=levels)._estimate(
            labels, targets, weight, fold
        )
        return part, part._scaled(values)

    @property
    def suffixes(self) -> list[str]:
        """The ends of the outputs' names."""
        return [*(f"_mean{i}" for i in range(self.table.shape[1] - 1)), "_count"]

    def transform(self, labels: Labels) -> Array:
        """Compute the outputs from all the training samples."""
        return self._scaled(_look_up(self._marks(labels), self.table))

    def _estimate(
        self, labels: Labels, targets: Array, weight: Array, fold: Array
    ) -> tuple[Self, Array]:
        marks = self._marks(labels)
        table = self._table(marks, targets, weight)
        if not targets.shape[1]:  # There is nothing to leak.
            return replace(self, table=table), _look_up(marks, table)
        values = np.zeros((len(fold), table.shape[1]))
        for number in np.unique(fold):
            own = fold == number
            if not own.all():
                others = self._table(marks, targets, weight * ~own)
                # Counts are scaled to the whole table, whose counts new samples get.
                growth = weight.sum() / weight[~own].sum()
                others[:, -1] = np.log1p(np.expm1(others[:, -1]) * growth)
                values[own] = _look_up(marks[own], others)
        return replace(self, table=table), values

    def _table(self, marks: sparse.csr_array, targets: Array, weight: Array) -> Array:
        total = (marks.T @ weight)[:, None]
        center, spread = _moments(targets, weight)
        excess = marks.T @ ((targets - center) * weight[:, None])
        means = excess / (total + _SMOOTHING)
        if self.of_words:  # Most words say nothing, and their noise would add up.
            squared_z = means / spread * excess / spread
            means *= squared_z / (squared_z + _TELLING_Z**2)
        return np.hstack([means, np.log1p(total)])

    def _marks(self, labels: Labels) -> sparse.csr_array:
        """Mark each sample's level or words, in a (n_samples, n_levels) matrix."""
        if self.of_words:
            return words_in(labels.levels, self.levels)[labels.codes]
        places = labels.places(self.levels)
        rows = np.flatnonzero(places >= 0)
        shape = len(places), len(self.levels)
        return sparse.csr_array((np.ones(len(rows)), (rows, places[rows])), shape)

    def _scaled(self, values: Array) -> Array:
        return soft_clip((values - self.center) / self.scale)


def _look_up(marks: sparse.csr_array, table: Array) -> Array:
    return marks @ table / np.sqrt(np.maximum(np.diff(marks.indptr), 1))[:, None]


def _moments(values: Array, weight: Array) -> tuple[Array, Array]:
    """Compute the columns' means and deviations. A constant's deviation is infinite."""
    share = weight / weight.sum()
    size = np.abs(values).max(axis=0, initial=1e-300)  # so that no square overflows
    center = share @ values
    spread = np.sqrt(share @ ((values - center) / size) ** 2)
    return center, np.where(spread > 1e-12, spread * size, np.inf)
