"""The two learning tasks, which differ in their targets and their loss."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sk_dive._data.types import Array

#: Members give probabilities of exactly 0, so losses stop here (p = 1/1000).
MAX_LOSS = float(np.log(1000))


@dataclass(frozen=True, eq=False)
class Classification:
    """Targets are (n,) indices into ``classes``; outputs are probabilities."""

    classes: Array

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    def decode(self, y: Array) -> Array:
        """Give encoded targets back in the user's own form."""
        return self.classes[y]


@dataclass(frozen=True)
class Regression:
    """Targets and outputs are (n, n_outputs); ``flat`` if the user's y was 1-D."""

    n_outputs: int
    flat: bool

    def decode(self, y: Array) -> Array:
        """Give encoded targets back in the user's own form."""
        return y[:, 0] if self.flat else y


Task: TypeAlias = Classification | Regression


def member_losses(outputs: Array, y: Array, unit: Array | None = None) -> Array:
    """Give every member's loss on every sample, in [0, MAX_LOSS].

    Parameters
    ----------
    outputs : ndarray of shape (n_samples, n_members, n_outputs)
        NaN, where a member has no answer, has the greatest loss.
    y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        Class indices, for the log loss, or numbers. For numbers the loss is
        ``log(1 + error² / unit)``, which like the log loss has no dimension and is
        not ruled by a specialist's wild guesses far from home.
    unit : ndarray of shape (n_outputs,), optional
        For numbers, the squared error that counts as ordinary. By default
        ``error_unit(y)``; pass it when ``y`` is only a chunk of the targets.

    Returns
    -------
    ndarray of shape (n_samples, n_members)
    """
    if y.ndim == 1:
        truth = outputs[np.arange(len(y)), :, y]
        return -np.log(np.minimum(np.fmax(truth, np.exp(-MAX_LOSS)), 1))
    unit = error_unit(y) if unit is None else unit
    error = ((outputs - y[:, None]) ** 2 / unit).mean(axis=2)
    return np.fmin(np.log1p(error), MAX_LOSS)


def error_unit(y: Array) -> Array:
    """Give the squared error of a fifth of each target's standard deviation."""
    variance = y.var(axis=0)
    return np.where(variance > 0, variance / 25, 1.0)
