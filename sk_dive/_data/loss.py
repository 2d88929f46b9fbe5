"""The losses by which numbers are predicted."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from sk_dive._data.params import check_choice, check_number
from sk_dive._data.types import Array

LOSSES = "squared_error", "absolute_error", "poisson", "gamma", "quantile"
#: The least prediction under a deviance, in the units of the targets.
_LEAST_POSITIVE = 1e-30


@dataclass(frozen=True)
class Loss:
    """A loss by its name in histogram boosting.

    "auto" is the squared error where neither the user nor the members stated a loss.
    """

    name: str = "auto"
    quantile: float | None = None

    @classmethod
    def of(cls, loss: Any, quantile: Any) -> Self:
        """Check the parameters ``loss`` and ``quantile``."""
        check_choice("loss", loss, ["auto", *LOSSES])
        if loss == "quantile":
            check_number("quantile", quantile, 0, 1, above=True, below=True)
            return cls(loss, float(quantile))
        if quantile is not None:
            raise ValueError(
                f"quantile={quantile!r} has no meaning under loss={loss!r}; pass "
                "loss='quantile', or quantile=None."
            )
        return cls(loss)

    @property
    def level(self) -> float | None:
        """The quantile that has the least loss, or None if the mean does."""
        return 0.5 if self.name == "absolute_error" else self.quantile

    @property
    def floor(self) -> float:
        """The least prediction for which the loss is defined."""
        return _LEAST_POSITIVE if self.name in ("poisson", "gamma") else -np.inf

    def check_range(self, y: Array) -> None:
        """Raise if the loss is undefined for some of the targets."""
        wrong = {"poisson": y < 0, "gamma": y <= 0}.get(self.name, np.False_)
        if wrong.any():
            least = "0 or more" if self.name == "poisson" else "more than 0"
            raise ValueError(
                f"loss={self.name!r} needs targets of {least}, and y holds "
                f"{y.min():g}; correct or drop the {wrong.sum()} such targets, or pass "
                "another loss."
            )

    def __call__(self, y: Array, answer: Array) -> Array:
        """Return the loss of each answer. The two arrays broadcast."""
        answer = np.maximum(answer, self.floor, dtype=np.float64)
        if self.level is not None:
            return (y - answer) * (self.level - (y < answer))
        if self.name == "poisson":
            return 2 * np.maximum(xlogy(y, y / answer) - y + answer, 0)
        if self.name == "gamma":
            return 2 * np.maximum(np.log(answer / y) + y / answer - 1, 0)
        return (y - answer) ** 2

    def baseline(self, y: Array) -> Array:
        """Return the mean loss of the best constant for each column, or 1 for 0."""
        best = y.mean(axis=0) if self.level is None else np.quantile(y, self.level, 0)
        loss = self(y, best).mean(axis=0)
        return np.where(loss > 0, loss, 1.0)


def weighted_quantile(values: Array, weight: Array, levels: Any) -> Array:
    """Return the least values that have these shares of the weight at or below them."""
    order = np.argsort(values)
    below = np.cumsum(weight[order]) / weight.sum()
    return values[order[np.searchsorted(below[:-1], levels)]]
