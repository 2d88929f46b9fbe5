"""The steps of a fit, in order, from generalists to specialists.

A path is all that tells one ensemble from another. Bagging and RandInit train on the
samples of their start throughout. A diverse ensemble opens on a start, and then runs
the curriculum.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise

from sk_dive._ensemble.curriculum import CurriculumParams
from sk_dive._ensemble.shortlist import RANDOM_SUBSETS
from sk_dive._ensemble.starts import GENERAL
from sk_dive._members.trainer import Span

#: The first stage is looked at after its first half, quarter and so on, down to this.
_MOST_HALVINGS = 5


@dataclass(frozen=True)
class Step:
    """A part of a fit, after which it can be scored and saved.

    The members started from ``init``, of this ``size``. In the step they train on the
    same samples, or on those that the curriculum ``assigns`` in each of its ``cycles``.
    An ``opening`` is a step before the end of the first stage. The fit ``may_end``
    after the step, if that is the best.
    """

    stage: int
    cycles: tuple[Span, ...]
    init: str | None
    size: float = 1.0
    assigns: bool = False
    opening: bool = False
    may_end: bool = False
    index: int = 0

    @property
    def specialists(self) -> bool:
        return self.assigns or self.init not in GENERAL

    @property
    def span(self) -> Span:
        return Span(self.cycles[0].start, self.cycles[-1].stop)

    @property
    def may_route(self) -> bool:
        """Whether routers are tried: not on generalists that have seen little."""
        if self.init == RANDOM_SUBSETS:
            return False
        return self.specialists or not self.opening or self.span == Span()

    def __str__(self) -> str:
        name = "specialists" if self.specialists else "generalists"
        if self.assigns:
            return f"{name} after stage {self.stage}"
        if self.specialists and self.init:
            return f"{name} on {self.init!r}"
        done = self.span.stop
        return name if done == 1 else f"{name} after {done} of the steps"


@dataclass(frozen=True)
class Path:
    """The steps, and the curriculum's settings if there is one."""

    steps: tuple[Step, ...]
    n_stages: int
    cycles_per_stage: int = 1
    curriculum: CurriculumParams | None = None

    @classmethod
    def of(
        cls,
        steps: Sequence[Step],
        cycles_per_stage: int = 1,
        curriculum: CurriculumParams | None = None,
    ) -> "Path":
        """Make a path of these steps, which may always end after the last."""
        steps = [*steps[:-1], replace(steps[-1], may_end=True)]
        numbered = tuple(replace(step, index=i) for i, step in enumerate(steps))
        return cls(numbered, steps[-1].stage + 1, cycles_per_stage, curriculum)

    @property
    def bound(self) -> int | None:
        """The most samples that a member may hold, if that is fewer than all."""
        return self.curriculum.bound if self.curriculum else None

    @property
    def open_ended(self) -> bool:
        """Whether there is a choice of where to end."""
        return any(step.may_end for step in self.steps[:-1])

    def with_early_stopping(self) -> "Path":
        """Let the fit end after any stage."""
        steps = [replace(s, may_end=s.may_end or not s.opening) for s in self.steps]
        return replace(self, steps=tuple(steps))

    def without_choice(self) -> "Path":
        """Return the simplest path that uses every sample, if nothing is validated."""
        if not self.open_ended:
            return self
        first = next(step for step in self.steps if step.init != RANDOM_SUBSETS)
        steps = plain_steps(first.init, first.size, self.n_stages)
        return Path.of(steps, self.cycles_per_stage, self.curriculum)


def plain_steps(init: str | None, size: float, n_stages: int) -> list[Step]:
    """Return a step a stage, each on the samples of the start."""
    spans = _equal_spans(n_stages)
    return [Step(stage, (span,), init, size) for stage, span in enumerate(spans)]


def curriculum_steps(
    init: str | None, size: float, n_stages: int, cycles_per_stage: int
) -> list[Step]:
    """Return a step a stage, each on the samples that the curriculum assigns."""
    spans, c = _equal_spans(n_stages * cycles_per_stage), cycles_per_stage
    return [
        Step(stage, tuple(spans[stage * c : stage * c + c]), init, size, assigns=True)
        for stage in range(n_stages)
    ]


def with_opening(steps: Sequence[Step], epochs: float = 0) -> list[Step]:
    """Spend the first half of the first cycle on the samples of the start.

    Members that take ``epochs`` in the whole fit may overfit sooner than that. So the
    half is halved again and again, for as long as each part still covers the samples.
    """
    first, *others = steps
    cycle, *later = first.cycles
    middle = cycle.stop / 2
    halvings = min(int(math.log2(max(middle * epochs, 1))), _MOST_HALVINGS)
    edges = [Fraction(0), *(middle / 2**h for h in range(halvings, -1, -1))]
    opening = [
        Step(0, (Span(*ends),), first.init, first.size, opening=True)
        for ends in pairwise(edges)
    ]
    return [
        *opening,
        replace(first, cycles=(Span(middle, cycle.stop), *later)),
        *others,
    ]


def ending_anywhere(steps: Sequence[Step]) -> list[Step]:
    """Let the fit end after any of the steps."""
    return [replace(step, may_end=True) for step in steps]


def _equal_spans(n: int) -> list[Span]:
    return [Span(Fraction(i, n), Fraction(i + 1, n)) for i in range(n)]
