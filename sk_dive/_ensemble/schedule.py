"""Which samples each member gets next: all that tells one ensemble from another."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from sk_dive._data.params import derive_seed
from sk_dive._data.types import Array
from sk_dive._members.members import Members
from sk_dive._members.trainer import Span, Subset

Record = dict[str, Any]


@dataclass(frozen=True)
class Clock:
    """Cuts a fit into stages of equal cycles."""

    n_stages: int
    cycles_per_stage: int = 1

    @property
    def n_cycles(self) -> int:
        return self.n_stages * self.cycles_per_stage

    def span(self, stage: int, cycle: int) -> Span:
        tick = stage * self.cycles_per_stage + cycle
        return Span(Fraction(tick, self.n_cycles), Fraction(tick + 1, self.n_cycles))


class Schedule:
    """Gives each member the same samples in every stage.

    ``weights`` is (n_samples, n_members): how much a member trains on a sample.
    """

    def __init__(self, weights: Array, clock: Clock, seed: int) -> None:
        self.weights = weights
        self.clock = clock
        self.seed = seed

    @property
    def assignment(self) -> Array:
        """Who holds which sample, as (n_samples, n_members) booleans."""
        return self.weights > 0

    def summary(self) -> dict[str, Any]:
        """Give the fitted attributes that tell what the schedule chose."""
        return {}

    def state(self) -> dict[str, Any]:
        """Give the attributes that a checkpoint needs: all but Z and the caches."""
        return {k: v for k, v in vars(self).items() if k != "Z" and k[0] != "_"}

    def openings(self, team: Members) -> Iterator[tuple[dict[str, Any], Array]]:
        """Yield each way to begin: the state that selects it, and the first weights."""
        yield {}, self.weights

    def run_stage(self, team: Members, stage: int, hidden: Array) -> list[Record]:
        """Train through one stage, never reading the targets of ``hidden`` samples."""
        span = self.clock.span(stage, 0)
        return [{"stage": stage, **self.teach(team, self.weights, hidden, span)}]

    def finish(self, team: Members, record: Record) -> None:
        """Show refitted members the samples that were hidden from the last stage."""
        none_hidden = np.zeros(len(team.data), dtype=bool)
        end = Span(Fraction(1), Fraction(1))
        record["train_time"] += self.teach(team, self.weights, none_hidden, end)[
            "train_time"
        ]

    def teach(self, team: Members, weights: Array, hidden: Array, span: Span) -> Record:
        """Train each member on its column of ``weights``."""
        start = time.perf_counter()
        lessons = []
        for member, column in enumerate(weights.T):
            rows = np.flatnonzero((column > 0) & ~hidden)
            seed = derive_seed(self.seed, member, *span.start.as_integer_ratio())
            lessons.append(Subset(rows, column[rows], seed) if len(rows) else None)
        steps = team.train(lessons, span)
        return {
            "steps": steps,
            "rows_trained": sum(len(lesson.rows) for lesson in lessons if lesson),
            "train_time": time.perf_counter() - start,
        }
