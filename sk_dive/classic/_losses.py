"""The losses of residual boosting, and the line search that they share.

Scores are (n_samples, n_columns), and each member adds to one column.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array

#: The negative gradient of each sample's loss, given a change to its score.
Residual: TypeAlias = Callable[[Array | float], Array]


class SquaredError:
    """The squared error, whose best constant is the mean."""

    def start(self, data: TrainingSet) -> Array:
        """Return the best constant scores, of shape (n_columns,)."""
        return np.average(data.y, axis=0, weights=data.weight)

    def columns(self, n_columns: int) -> range:
        """Return the columns that get members."""
        return range(n_columns)

    def residual(self, y: Array, scores: Array, column: int) -> Residual:
        """Return the negative gradient as a function of a change to one column."""
        gap = (y - scores)[:, column]
        return lambda change: gap - change

    def reach(self, y: Array, scores: Array) -> float:
        """Return the most that one member may change a score, before shrinkage."""
        return 1e3 * np.abs(y - scores).max()

    def losses(self, y: Array, scores: Array) -> Array:
        """Compute each sample's loss."""
        return (y - scores)[:, 0] ** 2


class AbsoluteError(SquaredError):
    """The absolute error, whose best constant is the median."""

    def start(self, data: TrainingSet) -> Array:
        """Return the weighted median."""
        order = np.argsort(data.y[:, 0])
        below = np.cumsum(data.weight[order])
        return data.y[order[np.searchsorted(below, below[-1] / 2)]]

    def residual(self, y: Array, scores: Array, column: int) -> Residual:
        """Return the sign of the error."""
        gap = super().residual(y, scores, column)
        return lambda change: np.sign(gap(change))

    def losses(self, y: Array, scores: Array) -> Array:
        """Compute each sample's loss."""
        return np.abs(y - scores)[:, 0]


class LogLoss:
    """The log loss of the softmax of a score a class."""

    def start(self, data: TrainingSet) -> Array:
        """Return the logarithm of each class's share."""
        return np.log(np.bincount(data.y, data.weight) / data.weight.sum())

    def columns(self, n_columns: int) -> range:
        """Return a column for each class, or only one if there are two classes."""
        return range(n_columns <= 2, n_columns)

    def residual(self, y: Array, scores: Array, column: int) -> Residual:
        """Return the class's indicator less its probability."""
        rest = np.delete(scores, column, axis=1)
        top = rest.max(axis=1)
        margin = scores[:, column] - top - np.log(np.exp(rest - top[:, None]).sum(1))
        sign = np.where(y == column, 1.0, -1.0)
        return lambda change: sign * expit(-sign * (margin + change))

    def reach(self, y: Array, scores: Array) -> float:
        """Return a bound, since on separable samples the best step is infinite."""
        return 10.0

    def losses(self, y: Array, scores: Array) -> Array:
        """Compute each sample's loss."""
        return logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]


Loss: TypeAlias = SquaredError | LogLoss


def line_search(
    residual: Residual, direction: Array, weight: Array, reach: float
) -> float:
    """Find the step of at least 0 along ``direction`` with the least weighted loss."""
    size = np.abs(direction).max()
    if size < np.finfo(float).tiny ** 0.5:
        return 0.0
    unit = direction / size * reach
    pull = weight * direction / size

    def descent(share: float) -> float:
        return pull @ residual(share * unit)

    # The loss is convex, so it is least where it stops falling.
    if descent(0) <= 0:
        return 0.0
    share = 1.0 if descent(1) >= 0 else brentq(descent, 0, 1, xtol=1e-16, maxiter=500)
    return share * reach / size
