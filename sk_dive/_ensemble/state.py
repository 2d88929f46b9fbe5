"""What a fit is given, and all that lasts from one of its steps to the next."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from sk_dive._data.types import Array, Estimator
from sk_dive._ensemble.curriculum import Record
from sk_dive._ensemble.path import Path
from sk_dive._ensemble.selection import Selection
from sk_dive._members.members import MembersState, Setup
from sk_dive.aggregation import BaseAggregator


@dataclass(frozen=True, eq=False)
class FitParams:
    """An ensemble's checked parameters, as one fit needs them.

    ``aggregator`` is None for "auto". ``warm_members`` are the members to go on from,
    with None for any that starts afresh.
    """

    templates: list[Estimator]
    setup: Setup
    path: Path
    embedding: Any
    aggregator: BaseAggregator | None
    scoring: Any
    seed: int
    warm_members: list[Estimator | None] | None = None


@dataclass(frozen=True, eq=False)
class RunState:
    """The members of one training set, before the step at ``position`` on the path.

    A member that has not trained is None. ``measured``, ``embedding`` and
    ``assignment`` belong to that training set.
    """

    position: int = 0
    members: list[Estimator | None] | None = None
    records: tuple[Record, ...] = ()
    measured: MembersState | None = None
    embedding: Estimator = None
    assignment: Array | None = None


@dataclass(eq=False)
class FitState:
    """A fit between two steps, and so all that a checkpoint saves.

    ``folds`` holds a run a fold. ``final`` is the run on all the training samples:
    until the choice is ``settled``, it is where that run would begin for the best
    candidate so far. ``failure`` tells why the folds were given up, if they were.
    """

    seed: int
    selection: Selection
    folds: list[RunState] = field(default_factory=list)
    final: RunState | None = None
    settled: bool = False
    failure: str | None = None

    @property
    def latest(self) -> RunState:
        """The run that took the last step."""
        return self.final if self.settled and self.final else self.folds[0]


def history(
    records: Sequence[Record], scores: Mapping[int, float]
) -> dict[str, list[Any]]:
    """Return the ``history_`` attribute, with each stage's score in its last cycle."""
    columns = {key: [record[key] for record in records] for key in records[0]}
    if scores:
        stages = pairwise([*columns["stage"], -1])
        columns["validation_score"] = [
            scores.get(stage, math.nan) if stage != following else math.nan
            for stage, following in stages
        ]
    return columns
