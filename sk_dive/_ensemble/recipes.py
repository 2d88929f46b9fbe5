"""An ensemble's parameters become recipes: which members train, on what, how long."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import Any

from sk_dive._data.params import check_choice, check_number, is_auto
from sk_dive._data.types import Estimator
from sk_dive._ensemble.curriculum import CurriculumParams
from sk_dive._ensemble.regions import SHORTEST_LIST
from sk_dive._ensemble.starts import GENERAL
from sk_dive._members.fitting import epochs_alone
from sk_dive._members.kinds import is_incremental
from sk_dive._members.trainer import Span

#: The members of one model for ``n_estimators="auto"``.
N_MEMBERS = 10
#: The steps of specialists that follow generalists, as a share of the generalists'.
FOLLOWING_SHARE = Fraction(1, 4)
#: What "auto" stands for, as (estimators_per_sample, loss_smoothing, background), by
#: the kind of member and by whether the members start as generalists.
_DEFAULTS = {
    ("stepwise", True): ((8, 2), 0.8, 0.12),
    ("stepwise", False): ((2, 2), 0.8, 0.12),
    ("refitted", True): ((6, 5), 0.8, 0.3),
    ("refitted", False): ((2, 2), 0.5, 0.0),
    ("bounded", True): ((SHORTEST_LIST,) * 2, 0.5, 0.0),
    ("bounded", False): ((SHORTEST_LIST,) * 2, 0.5, 0.0),
}


@dataclass(frozen=True)
class Phase:
    """A part of a stage, after which the members can be scored and saved.

    The members train on the samples of their start, unless the curriculum ``assigns``
    them others in each of the ``cycles``. Validation ``may_end`` the training here.
    """

    stage: int
    cycles: tuple[Span, ...]
    assigns: bool = False
    may_end: bool = False

    @property
    def span(self) -> Span:
        return Span(self.cycles[0].start, self.cycles[-1].stop, self.stage)


@dataclass(frozen=True)
class Recipe:
    """Some members, their start and its size, and the phases that they take.

    The member at a place in ``places`` is a copy of the list's entry at that place, if
    the list is repeated. One that learns step by step takes this ``share`` of its
    usual steps. ``entry`` is the name of the one entry that all are copies of. Members
    that ``follow`` the generalists start from their weights, and take fewer.
    """

    places: tuple[int, ...]
    init: str | None
    size: float
    phases: tuple[Phase, ...]
    curriculum: CurriculumParams | None = None
    share: Fraction = Fraction(1)
    entry: str | None = None
    follow: bool = False

    @property
    def specialists(self) -> bool:
        return self.init not in GENERAL or self.phases[-1].assigns

    @property
    def name(self) -> str:
        kind = "specialists" if self.specialists else "generalists"
        return f"{self.entry} {kind}" if self.entry else kind

    @property
    def open_ended(self) -> bool:
        """Whether there is a choice of where to end."""
        return sum(phase.may_end for phase in self.phases) > 1

    def describe(self, phase: Phase) -> str:
        """Name the members as they are after one of the phases."""
        if not phase.span.stop:
            return f"{self.name} as they were"
        if phase.assigns:
            return f"{self.name} after stage {phase.stage}"
        if self.specialists and self.phases[-1].assigns:
            return f"{self.name} on {self.init!r}"
        if self.open_ended and phase.span.stop < 1:
            return f"{self.name} after {phase.span.stop} of the steps"
        return self.name

    def ending_after_any_stage(self) -> "Recipe":
        """Let validation end the training after each stage too."""
        last = {phase.stage: phase for phase in self.phases}.values()
        phases = (replace(s, may_end=s.may_end or s in last) for s in self.phases)
        return replace(self, phases=tuple(phases))


def plain(places: Sequence[int], init: str, size: float, n_stages: int) -> Recipe:
    """Keep the members on the samples of their start, for all their steps."""
    phases = [
        Phase(stage, (span,), may_end=span.stop == 1)
        for stage, span in enumerate(_equal_spans(n_stages))
    ]
    return Recipe(tuple(places), init, size, tuple(phases))


def stopping(recipe: Recipe, members: Sequence[Estimator], n_samples: int) -> Recipe:
    """Let validation stop those members of a plain recipe that learn step by step.

    They may overfit early in the first stage. So that is halved again and again, for
    as long as its first part still passes over all the samples.
    """
    epochs = [epochs_alone(m, n_samples) for m in members if is_incremental(m)]
    first, *others = recipe.phases
    if not epochs:  # Refitted members are finished after their first fit.
        phases = [replace(phase, may_end=phase is first) for phase in recipe.phases]
        return replace(recipe, phases=tuple(phases))
    end = first.span.stop
    halvings = int(math.log2(min(max(end * min(epochs), 1), 64)))
    edges = [Fraction(0), *(end / 2**h for h in range(halvings, -1, -1))]
    phases = [Phase(0, (Span(*ends),)) for ends in pairwise(edges)] + others
    return replace(recipe, phases=tuple(replace(s, may_end=True) for s in phases))


def is_free(params: Mapping[str, Any], members: Sequence[Estimator]) -> bool:
    """Tell whether the user left it to validation how far the members specialise."""
    names = ["init", "estimators_per_sample", "capacity"]
    names += ["steps_per_cycle"] * any(map(is_incremental, members))
    return all(is_auto(params[name]) for name in names)


def curriculum(
    params: Mapping[str, Any],
    places: Sequence[int],
    members: Sequence[Estimator],
    *,
    bounded: bool = False,
    opens: bool = True,
) -> Recipe:
    """Run the whole curriculum. It ``opens`` with half a cycle on the start."""
    kind = "stepwise" if any(map(is_incremental, members)) else "refitted"
    kind = "bounded" if bounded else kind
    init = _init(params, kind, len(places))
    settings = _settings(params, kind, init)
    n_cycles = params["cycles_per_stage"]
    spans = _equal_spans(settings.n_stages * n_cycles)
    stages = [spans[at : at + n_cycles] for at in range(0, len(spans), n_cycles)]
    phases = []
    if init and opens:
        middle = spans[0].stop / 2
        phases.append(Phase(0, (Span(stop=middle),)))
        stages[0][0] = Span(middle, spans[0].stop)
    phases += [
        Phase(stage, tuple(cycles), assigns=True, may_end=cycles[-1].stop == 1)
        for stage, cycles in enumerate(stages)
    ]
    size = settings.estimators_per_sample[0]
    return Recipe(tuple(places), init, size, tuple(phases), settings)


def specialists(
    params: Mapping[str, Any],
    places: Sequence[int],
    members: Sequence[Estimator],
    n_samples: int,
    *,
    bounded: bool,
) -> Recipe:
    """Return the specialists that challenge the generalists.

    Members that learn step by step follow the generalists, so that none trains twice.
    They are scored once, and measure losses at most once an epoch. Refitted members
    gain most from their start, so they may end on that or on any stage. Under a bound
    there is only the start, since each stage would fit every slow member again.
    """
    if any(map(is_incremental, members)) and not bounded:
        epochs = max(int(following_epochs(members, n_samples)), 1)
        own = {**params, "n_stages": min(params["n_stages"], epochs)}
        return replace(curriculum(own, places, members), follow=True)
    recipe = curriculum(params, places, members, bounded=bounded)
    if bounded:
        return replace(recipe, phases=(Phase(0, (Span(),), may_end=True),))
    return replace(
        recipe, phases=tuple(replace(s, may_end=True) for s in recipe.phases)
    )


def following_epochs(members: Sequence[Estimator], n_samples: int) -> Fraction:
    """Return the most passes over the samples of members that follow generalists."""
    epochs = min(epochs_alone(m, n_samples) for m in members if is_incremental(m))
    return FOLLOWING_SHARE * Fraction(epochs)


def check_curriculum(params: Mapping[str, Any]) -> None:
    """Check the parameters that a curriculum is made from."""
    check_number("cycles_per_stage", params["cycles_per_stage"], 1, integer=True)
    check_choice("init", params["init"], ["auto", "cells", "kmeans", None, "bootstrap"])
    if not is_auto(params["estimators_per_sample"]):
        for k in _ends("estimators_per_sample", params["estimators_per_sample"]):
            check_number("estimators_per_sample", k, 1, integer=True)
    if not is_auto(params["capacity"]):
        for p in _ends("capacity", params["capacity"]):
            check_number("capacity", p, above=True)
    check_number("intra_diversity", params["intra_diversity"])
    check_number("inter_diversity", params["inter_diversity"])
    check_number("diversity_decay", params["diversity_decay"], 0, 1)
    check_number("loss_smoothing", params["loss_smoothing"], 0, 1, also=["auto"])
    check_number("background", params["background"], 0, 1, also=["auto"])
    check_number("n_neighbors", params["n_neighbors"], 1, integer=True, also=[None])


def _init(params: Mapping[str, Any], kind: str, n_members: int) -> str | None:
    """Return the start. Members that end with most samples start as generalists."""
    if not is_auto(params["init"]):
        return params["init"]
    k = params["estimators_per_sample"]
    wide = not is_auto(k) and _ends("estimators_per_sample", k)[1] > n_members / 2
    if wide and kind != "bounded":
        return "bootstrap"
    return "cells" if kind == "refitted" else "kmeans"


def _settings(
    params: Mapping[str, Any], kind: str, init: str | None
) -> CurriculumParams:
    def setting(name: str, default: Any) -> Any:
        return default if is_auto(params[name]) else params[name]

    per_sample, smoothing, background = _DEFAULTS[kind, init == "bootstrap"]
    k = _ends("estimators_per_sample", setting("estimators_per_sample", per_sample))
    return CurriculumParams(
        params["n_stages"],
        k,
        _ends("capacity", setting("capacity", (k[0] + 1, k[1] + 1))),
        params["intra_diversity"],
        params["inter_diversity"],
        params["diversity_decay"],
        setting("loss_smoothing", smoothing),
        setting("background", background),
        is_auto(params["background"]) and kind != "bounded",
        params["n_neighbors"],
    )


def _ends(name: str, value: Any) -> tuple[Any, Any]:
    """Return a setting's value in the first stage and in the last."""
    if not isinstance(value, tuple | list):
        return value, value
    if len(value) != 2:
        raise ValueError(
            f"{name}={value!r} is not valid; pass 'auto', one number, or a pair (first "
            "stage, last stage)."
        )
    return value[0], value[1]


def _equal_spans(n: int) -> list[Span]:
    return [Span(Fraction(i, n), Fraction(i + 1, n)) for i in range(n)]
