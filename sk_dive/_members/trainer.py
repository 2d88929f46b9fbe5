"""The contract between a fit and the code that drives one kind of member."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from sk_dive._data.types import Array, Estimator

#: Weights make validation samples at most this many times as many.
_MOST_REPEATS = 4


@dataclass(frozen=True, eq=False)
class Subset:
    """What one member trains on next.

    ``rows`` are distinct, sorted indices into the training set, at least one.
    ``weight`` holds their positive weights, the training set's own included.
    ``seed`` fixes the batches and any other randomness of this subset.
    """

    rows: Array
    weight: Array
    seed: int

    def batches(self, steps: int, batch_size: int) -> Array:
        """Draw (steps, batch_size) shuffled rows, each as often as its weight asks.

        Batches are always full, so a small subset neither trains nothing nor ends
        in a batch of one row, and weights need no support from the member.
        """
        rng = np.random.default_rng(self.seed)
        order = rng.permutation(len(self.rows))
        edges = np.cumsum(self.weight[order])
        size = steps * batch_size
        points = (np.arange(size) + rng.random()) / max(size, 1) * edges[-1]
        drawn = self.rows[order[np.searchsorted(edges, points)]]
        return rng.permutation(drawn).reshape(steps, batch_size)


def as_repeats(weight: Array) -> Array:
    """Return rows that repeat as their weights ask, for a score that takes none."""
    size = min(round(weight.sum() / weight.min()), _MOST_REPEATS * len(weight))
    return np.sort(Subset(np.arange(len(weight)), weight, 0).batches(1, size)[0])


@dataclass(frozen=True)
class Span:
    """A part of the whole fit, which runs from 0 to 1. Logs name its ``stage``."""

    start: Fraction = Fraction(0)
    stop: Fraction = Fraction(1)
    stage: int = 0

    def steps(self, total: int) -> range:
        """Return this part's share of a member's ``total`` steps."""
        return range(math.ceil(self.start * total), math.ceil(self.stop * total))


@dataclass(frozen=True)
class Budget:
    """What a member may take: steps in the whole fit, and samples at once.

    Unless the steps are given, it takes this ``share`` of those it would take alone.
    """

    n_cycles: int = 1
    steps_per_cycle: int | None = None
    most_samples: int | None = None
    share: Fraction = Fraction(1)

    def samples(self, n: int) -> int:
        """Return how many of n samples a member may hold."""
        return min(n, self.most_samples or n)

    def bound(self, n: int) -> int | None:
        """Return the same, or None if a member may hold all n."""
        return self.samples(n) if self.samples(n) < n else None

    def total(self, alone: int) -> int:
        """Return the steps of a member that would take ``alone`` by itself."""
        if self.steps_per_cycle is None:
            whole_cycles = self.n_cycles * math.ceil(self.share * alone / self.n_cycles)
            return max(min(whole_cycles, alone), self.n_cycles)
        return self.steps_per_cycle * self.n_cycles


class Trainer(ABC):
    """Drives some of an ensemble's nets through one fit on one training set."""

    #: The positions of these members in the ensemble.
    indices: list[int]
    #: "stacked" or "separate".
    engine: str

    @abstractmethod
    def train(self, subsets: Sequence[Subset | None], span: Span) -> int:
        """Train each member on its subset, and return the most steps that one took.

        A member whose subset is None sits out, and nothing about it changes.
        """

    @abstractmethod
    def outputs(self, rows: Array, asked: Array | None = None) -> Array:
        """Answer for training rows, as (len(rows), len(indices), n_outputs).

        Where the (len(rows), len(indices)) mask ``asked`` is False the answer is
        not needed, and may be anything finite.
        """

    @abstractmethod
    def export(self) -> list[Estimator]:
        """Return the members as they are now, as ordinary fitted estimators.

        They may share state with the trainer: copy them to keep a snapshot.
        """

    def finish(self) -> None:  # noqa: B027
        """End the fit, even if the last span did not reach its end."""


class MemberError(RuntimeError, ValueError):
    """A member failed. Its own exception is the ``__cause__``."""


@contextmanager
def blame(index: int, estimator: Estimator) -> Iterator[None]:
    """Name the member in any error raised inside the block."""
    try:
        yield
    except (MemberError, MemoryError):
        raise
    except Exception as error:
        raise MemberError(
            f"member {index} ({type(estimator).__name__}) failed with "
            f"{type(error).__name__}: {error}"
        ) from error
