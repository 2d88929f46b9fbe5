"""What a fit is given, and how far it has come."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sk_dive._data.clock import Clock
from sk_dive._ensemble.aggregator import AggregatorParam
from sk_dive._ensemble.plans import Plan
from sk_dive._ensemble.recipes import Recipe
from sk_dive._ensemble.scoring import Scoring
from sk_dive._ensemble.selection import Candidate
from sk_dive._ensemble.train import Context, State
from sk_dive._ensemble.trial import Trial
from sk_dive._ensemble.validation import Split
from sk_dive._members.kinds import is_incremental


@dataclass(frozen=True, eq=False)
class Rules:
    """How candidates answer and are scored, and the patience of ``early_stopping``."""

    aggregator: AggregatorParam
    scoring: Scoring
    n_iter_no_change: int | None = None


@dataclass(eq=False)
class Progress:
    """A fit between two phases, and so all that a checkpoint saves.

    ``finals`` holds the runs on all the samples, and ``latest`` the last one to move.
    """

    seed: int
    trials: dict[str, Trial] = field(default_factory=dict)
    finals: dict[str, State] = field(default_factory=dict)
    latest: tuple[Recipe, State] | None = None


@dataclass(frozen=True, eq=False)
class Search:
    """One fit. ``save`` is called after each phase."""

    plan: Plan
    rules: Rules
    context: Context
    split: Split
    progress: Progress
    save: Callable[[], None]

    @property
    def clock(self) -> Clock:
        return self.context.setup.clock

    def by_entry(self, trials: Sequence[Trial]) -> dict[int, Any]:
        """Return the trials that have a candidate, by their entry in the list."""
        return {self.context.entry(t.recipe.places[0]): t for t in trials if t.best}

    def is_stepwise(self, recipe: Recipe) -> bool:
        return any(map(is_incremental, self.context.templates(recipe.places)))


@dataclass(frozen=True, eq=False)
class Winner:
    """A candidate, and the trials whose members it holds, the one that leads first."""

    candidate: Candidate
    trials: Sequence[Trial]
