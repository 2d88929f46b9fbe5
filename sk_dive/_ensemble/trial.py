"""Validate one recipe: train it in the folds, score its phases, and keep the best."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from sk_dive._data.clock import OutOfTime
from sk_dive._data.params import derive_seed
from sk_dive._data.progress_bar import progress_bar
from sk_dive._data.splits import common, units
from sk_dive._data.types import Array, Estimator
from sk_dive._ensemble.aggregator import AggregatorParam
from sk_dive._ensemble.blend import average
from sk_dive._ensemble.candidates import FoldOutputs, candidates
from sk_dive._ensemble.recipes import Phase, Recipe
from sk_dive._ensemble.routing import filled
from sk_dive._ensemble.scoring import Scorer
from sk_dive._ensemble.seeds import SUBSETS
from sk_dive._ensemble.selection import Candidate, simplest
from sk_dive._ensemble.starts import member_folds
from sk_dive._ensemble.train import Context, Run, State, train
from sk_dive._ensemble.validation import Fold, against_rest
from sk_dive._members.members import copies
from sk_dive._members.trainer import MemberError
from sk_dive.aggregation import Average, LocalLoss

#: Specialists that follow generalists take further folds until this many are scored.
_FEWEST_SCORED = 200


class Verdict(NamedTuple):
    """The candidates after one phase, from the simplest on.

    ``outputs`` are the members' for the validation samples, if they were averaged.
    Members that are ``past_best`` count as they were in the trial's best candidate.
    """

    candidates: list[Candidate]
    outputs: Array | None
    past_best: Collection[int] = ()


#: Scores the members of the folds.
Judge = Callable[[Sequence[Run]], Verdict]
#: Tells whether a trial should end after the phase that it has just scored.
Rule = Callable[["Trial", Phase], bool]


@dataclass(eq=False)
class Trial:
    """How far a recipe's validation has come.

    ``states`` has a run a fold. ``best`` is the best candidate, ``outputs`` its
    members' validation outputs, and ``kept`` those members in the largest fold.
    ``latest`` is the last phase's winner, and ``rows`` are for ``selection_``.
    """

    recipe: Recipe
    states: list[State] = field(default_factory=list)
    best: Candidate | None = None
    outputs: Array | None = None
    kept: State = field(default_factory=State)
    latest: Candidate | None = None
    stage_scores: dict[int, float] = field(default_factory=dict)
    rows: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0
    done: bool = False
    failure: str = ""

    @property
    def best_phase(self) -> Phase:
        return self.recipe.phases[self.kept.position - 1]

    @property
    def phases_since_best(self) -> int:
        return self.states[0].position - self.kept.position

    def keep(self, best: Candidate, verdict: Verdict, state: State) -> None:
        """Keep a better candidate, and copies of its members."""
        members = copies(state.members or [])
        for index, earlier in enumerate(self.kept.members or []):
            if index in verdict.past_best:
                members[index] = earlier
        self.best, self.outputs = best, verdict.outputs
        self.kept = replace(state, members=members)


def validate(
    trial: Trial,
    context: Context,
    folds: Sequence[Fold],
    judge: Judge,
    better: Callable[[Candidate, Candidate], bool],
    ends: Rule,
) -> Iterator[None]:
    """Take the trial's remaining phases in every fold, and yield after each."""
    recipe, clock, began = trial.recipe, context.setup.clock, time.perf_counter()
    states = trial.states or [State()] * len(folds)
    with ExitStack() as stack:
        runs = [
            stack.enter_context(Run(context, recipe, fold.training, state, number))
            for number, (fold, state) in enumerate(zip(folds, states, strict=True))
        ]
        names = [
            f"fold {i + 1}/{len(runs)}" if runs[1:] else "" for i in range(len(runs))
        ]
        for phase, *_ in zip(*map(train, runs, names), strict=True):
            # Out of time with no candidate yet, any model is better than none.
            late = clock.expired and not clock.enforced
            ends_stage = all(
                s.stage > phase.stage for s in recipe.phases[runs[0].position :]
            )
            watched = ends_stage and context.setup.validation is not None
            if phase.may_end or late or watched:
                verdict, name = judge(runs), recipe.describe(phase)
                tried = [own.named(name) for own in verdict.candidates]
                trial.latest = latest = simplest(tried)
                trial.stage_scores[phase.stage] = latest.validation_score
            trial.states = [run.state() for run in runs]
            seconds, began = time.perf_counter() - began, time.perf_counter()
            trial.seconds += seconds
            if phase.may_end or late:
                spent = trial.seconds - sum(row["fit_time"] for row in trial.rows)
                each = spent / len(tried)
                trial.rows += [own.row(phase.stage, each) for own in tried]
                if trial.best is None or better(latest, trial.best):
                    trial.keep(latest, verdict, trial.states[largest(folds)])
                    progress_bar().scored(latest.validation_score)
                clock.enforced = True
            if late and not phase.may_end:
                raise OutOfTime  # Unsaved, since an unbroken fit would not end here.
            trial.done = phase is recipe.phases[-1] or (
                bool(trial.best) and ends(trial, phase)
            )
            yield
            if trial.done:
                return


def largest(folds: Sequence[Fold]) -> int:
    """Return the position of the fold that trains on the most samples."""
    return int(np.argmax([len(fold.training) for fold in folds]))


def followed(
    general: Trial, recipe: Recipe, context: Context, folds: Sequence[Fold]
) -> tuple[tuple[Fold, ...], list[State]]:
    """Return folds for a recipe that follows generalists, and its start in each.

    No start has seen its fold's validation samples. So of cross-fitted generalists,
    one member is the start of all, in the fold that it is blind to.
    """
    if general.recipe.init != "folds":
        states = list(general.states)
        states[largest(folds)] = general.kept
        return tuple(folds), [State(members=dealt(s.members, recipe)) for s in states]
    data, members = folds[0].training, context.templates(general.recipe.places)
    blind = member_folds(data, members, derive_seed(context.seed, SUBSETS))
    own, states = list[Fold](), []
    for member, rows in zip(general.kept.members or [], blind[:3], strict=False):
        if len(rows) and sum(len(fold.rows) for fold in own) < _FEWEST_SCORED:
            rest = against_rest(data, rows)[0]
            own.append(Fold.of(data, (rest, np.intersect1d(rows, folds[0].rows))))
            states.append(State(members=dealt([member], recipe)))
    return tuple(own), states


def dealt(members: Sequence[Estimator] | None, recipe: Recipe) -> list[Estimator]:
    """Return one of the members for each of a recipe's places, in turn."""
    return list(islice(cycle(members or []), len(recipe.places)))


def out_of_fold(fold: Fold, scorer: Scorer, trial: Trial) -> Judge:
    """Judge cross-fitted members, each on the samples that it is blind to.

    One whose loss there has risen by a standard error counts as it was at its best.
    On a small fold, any lesser rise is mostly chance.
    """

    def judge(runs: Sequence[Run]) -> Verdict:
        members, data = runs[0].members, fold.training
        blind, unit = np.zeros((len(data), len(members)), dtype=bool), units(data)
        for index, rows in enumerate(members.setup.held_out or []):
            blind[rows, index] = True
            if (fitted := members.rows_fitted(index)) is not None:  # It may be widened.
                blind[:, index] &= ~np.isin(unit, unit[fitted]) | common(data)
        blind = blind[fold.rows]
        if blind.any(axis=1).mean() < 0.5:
            raise MemberError(
                "member 0 cannot be fitted without the samples of its fold"
            )
        outputs = members.outputs(fold.rows, asked=blind)
        outputs[~blind] = np.nan
        # Each sample keeps a column for each of the few members that are blind to it.
        who = np.argsort(~blind, axis=1, kind="stable")[:, : blind.sum(axis=1).max()]
        outputs = filled(np.take_along_axis(outputs, who[:, :, None], axis=1))
        past_best = np.zeros(len(members), dtype=bool)
        if trial.outputs is not None:
            rise = losses(outputs) - losses(trial.outputs)
            rise *= np.take_along_axis(blind, who, axis=1) * scorer.weight[:, None]
            total, squares = (
                np.bincount(who.ravel(), own.ravel(), len(members))
                for own in (rise, rise**2)
            )
            past_best = total > np.sqrt(squares)
            outputs = np.where(past_best[who, None], trial.outputs, outputs)
        return Verdict([average(outputs, scorer)], outputs, np.flatnonzero(past_best))

    def losses(outputs: Array) -> Array:
        return np.column_stack([scorer.losses(own) for own in outputs.swapaxes(0, 1)])

    return judge


def in_folds(
    folds: Sequence[Fold],
    scorer: Scorer,
    param: AggregatorParam,
    *,
    routes: bool,
) -> Judge:
    """Judge members on each fold's validation samples. See :func:`candidates`."""
    earlier: dict[Fold, FoldOutputs] = {}

    def outputs_of(run: Run, fold: Fold) -> FoldOutputs:
        reader = param.given or (LocalLoss() if routes else Average())
        shown, X = run.shown_to(reader), fold.validation.X
        if fold in earlier:
            Z_val, neighbors = earlier[fold].Z_val, earlier[fold].neighbors
        elif reader.needs_embedding:
            Z_val, neighbors = run.embedding.transform(X), None
        else:
            Z_val, neighbors = np.empty((len(fold.validation), 0)), None
        earlier[fold] = FoldOutputs(shown, Z_val, partial(run.ask, X), neighbors)
        return earlier[fold]

    def judge(runs: Sequence[Run]) -> Verdict:
        recipe, parts = runs[0].recipe, list(map(outputs_of, runs, folds))
        entries = np.array([runs[0].context.entry(place) for place in recipe.places])
        general = None if recipe.specialists else entries
        return Verdict(*candidates(parts, scorer, param, general, routes=routes))

    return judge
