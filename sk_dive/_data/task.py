"""The two learning tasks, which differ in their targets and their loss."""

from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

import numpy as np

from sk_dive._data.loss import Loss
from sk_dive._data.types import Array

#: Members give probabilities of exactly 0, so losses stop here (p = 1/1000).
MAX_LOSS = float(np.log(1000))


@dataclass(frozen=True, eq=False)
class Classification:
    """Targets are (n,) indices into ``classes``; outputs are probabilities."""

    classes: Array
    loss: ClassVar[None] = None

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    def decode(self, y: Array) -> Array:
        """Return encoded targets in the user's own form."""
        return self.classes[y]


@dataclass(frozen=True)
class Regression:
    """Targets and outputs are (n, n_outputs); ``flat`` if the user's y was 1-D."""

    n_outputs: int
    flat: bool
    loss: Loss = field(default_factory=Loss)

    def decode(self, y: Array) -> Array:
        """Return encoded targets in the user's own form."""
        return y[:, 0] if self.flat else y


Task: TypeAlias = Classification | Regression


def member_losses(
    outputs: Array, y: Array, loss: Loss | None = None, unit: Array | None = None
) -> Array:
    """Return every member's loss on every sample, in [0, MAX_LOSS].

    Parameters
    ----------
    outputs : ndarray of shape (n_samples, n_members, n_outputs)
        NaN, where a member has no answer, has the greatest loss.
    y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        Class indices, for the log loss, or numbers. For numbers the loss is
        ``log(1 + loss / unit)``, which like the log loss has no dimension and is
        not ruled by a specialist's wild guesses far from home.
    loss : Loss, optional
        For numbers. By default the squared error.
    unit : ndarray of shape (n_outputs,), optional
        For numbers, the loss that counts as ordinary. By default
        ``error_unit(y, loss)``; pass it when ``y`` is only a chunk of the targets.

    Returns
    -------
    ndarray of shape (n_samples, n_members)
    """
    if y.ndim == 1:
        truth = outputs[np.arange(len(y)), :, y]
        return -np.log(np.minimum(np.fmax(truth, np.exp(-MAX_LOSS)), 1))
    loss = loss or Loss()
    unit = error_unit(y, loss) if unit is None else unit
    error = (loss(y[:, None], outputs) / unit).mean(axis=2)
    return np.fmin(np.log1p(error), MAX_LOSS)


def error_unit(y: Array, loss: Loss | None = None) -> Array:
    """Return, for each target, the loss of errors a fifth as large as a constant's."""
    loss = loss or Loss()
    return loss.baseline(y) / (25 if loss.level is None else 5)
