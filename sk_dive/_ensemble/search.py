"""The fit: validate generalists, blend them, let specialists try, and keep the best."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from sk_dive._data.clock import OutOfTime
from sk_dive._data.progress_bar import progress_bar
from sk_dive._ensemble.aggregator import AggregatorParam
from sk_dive._ensemble.assemble import Model, Part, assemble
from sk_dive._ensemble.blend import blend
from sk_dive._ensemble.plans import Plan
from sk_dive._ensemble.recipes import Recipe, Step
from sk_dive._ensemble.scoring import Scorer, Scoring
from sk_dive._ensemble.selection import SKIPPED, Candidate, best_of, leaderboard, noted
from sk_dive._ensemble.train import Context, Run, State, train
from sk_dive._ensemble.trial import (
    Trial,
    dealt,
    followed,
    in_folds,
    largest,
    out_of_fold,
    validate,
)
from sk_dive._ensemble.validation import Fold, Split, Validated, cross_fitting_fold
from sk_dive._members.alone import seconds_alone
from sk_dive._members.kinds import is_incremental
from sk_dive._members.trainer import MemberError
from sk_dive.aggregation import BaseAggregator

#: Members that learn step by step stop after this many scores without a better one.
_PATIENCE = 2


@dataclass(frozen=True, eq=False)
class Rules:
    """How candidates answer and are scored, and the patience of ``early_stopping``."""

    aggregator: AggregatorParam
    scoring: Scoring
    n_iter_no_change: int | None = None


@dataclass(eq=False)
class Progress:
    """A fit between two steps, and so all that a checkpoint saves.

    ``finals`` holds the runs on all the samples, and ``latest`` the last one to move.
    """

    seed: int
    trials: dict[str, Trial] = field(default_factory=dict)
    finals: dict[str, State] = field(default_factory=dict)
    latest: tuple[Recipe, State] | None = None


@dataclass(frozen=True, eq=False)
class Search:
    """One fit. ``save`` is called after each step."""

    plan: Plan
    rules: Rules
    context: Context
    split: Split
    progress: Progress
    save: Callable[[], None]


@dataclass(frozen=True, eq=False)
class Winner:
    """A candidate, and the trials whose members it holds, the one that leads first."""

    candidate: Candidate
    trials: Sequence[Trial]


def fit(search: Search) -> Model:
    """Return the best model that the plan and the time allow."""
    plan, split, clock = search.plan, search.split, search.context.setup.clock
    clock.enforced = any(trial.best for trial in search.progress.trials.values())
    if not split.folds:
        return _unvalidated(search)
    recipes, folds = plan.first, split.folds
    if _cross_fits(search):
        recipes = [replace(recipe, init="folds") for recipe in recipes]
        folds = (cross_fitting_fold(split, search.context.seed),)
    scorer = search.rules.scoring.on(folds)

    for recipe in _cheapest_first(search, recipes):
        _validate(search, recipe, folds, scorer)
    trials = [search.progress.trials[recipe.name] for recipe in recipes]
    if not any(trial.best for trial in trials):
        return _unvalidated(search, trials[0].failure)
    winner, rows = _blended(search, trials, scorer)

    if plan.specialists:
        entry, recipe = _challenger(search, winner)
        if recipe.follow:
            general = _by_entry(search, trials)[entry]
            own, states = followed(general, recipe, search.context, folds)
            search.progress.trials.setdefault(recipe.name, Trial(recipe, states))
            search = replace(search, split=replace(split, folds=own))
        # Specialists are scored on some of the samples that scored the generalists.
        shared = np.arange(len(scorer.y))
        if folds is not split.folds:
            wanted = np.concatenate([fold.rows for fold in search.split.folds])
            shared = np.searchsorted(folds[0].rows, wanted)
        winner, more = _challenged(search, winner, entry, recipe, shared)
        rows += more
    if winner.trials[0].recipe.specialists:
        scorer = search.rules.scoring.on(search.split.folds)
    return _finished(search, winner, trials, rows, scorer)


def _cross_fits(search: Search) -> bool:
    """Tell whether the generalists can validate each other, and so be kept as they are.

    The user's own folds or aggregator need whole ensembles, and a fit on all after.
    """
    plan = search.plan
    return bool(
        plan.specialists
        and search.rules.aggregator.given is None
        and search.split.automatic
        and not search.context.bound
        and all(len(recipe.places) > 2 for recipe in plan.first)
    )


def _cheapest_first(search: Search, recipes: Sequence[Recipe]) -> Sequence[Recipe]:
    """Under a time limit, put begun and stepwise members first, then the quickest."""
    context, data = search.context, search.split.data
    if not (context.setup.clock.limited and recipes[1:]):
        return recipes

    def cost(recipe: Recipe) -> float:
        member = context.templates(recipe.places)[0]
        known = is_incremental(member) or recipe.name in search.progress.trials
        return 0.0 if known else seconds_alone(data, member)

    return sorted(recipes, key=cost)


def _validate(
    search: Search,
    recipe: Recipe,
    folds: Sequence[Fold],
    scorer: Scorer,
    rival: Candidate | None = None,
) -> Trial:
    """Take a recipe's trial as far as it goes. A failure ends only that trial."""
    plan, context, progress = search.plan, search.context, search.progress
    trial = progress.trials.setdefault(recipe.name, Trial(recipe))
    if recipe.init == "folds":
        judge = out_of_fold(folds[0], scorer)
    else:
        routes = recipe.specialists or not plan.specialists
        judge = in_folds(folds, scorer, search.rules.aggregator, routes=routes)
    better, ends = partial(_better, search), partial(_ends, search, rival)
    try:
        if not trial.done:
            context.setup.clock.check()
            progress_bar().begin(f"Validating {recipe.name}")
            for _ in validate(trial, context, folds, judge, better, ends):
                progress.latest = recipe, trial.states[0]
                search.save()
    except OutOfTime:
        pass
    except MemberError as error:
        # A member may need more samples than a fold has. If the folds are not the
        # user's own, a fit on all the samples will show whether the error is.
        if not (search.split.automatic or rival or plan.first[1:]):
            raise
        trial.done, trial.failure = True, str(error)
    return trial


def _better(search: Search, new: Candidate, best: Candidate) -> bool:
    if search.rules.n_iter_no_change:
        return new.validation_score > best.validation_score
    return new.beats(best, errors=0)


def _ends(search: Search, rival: Candidate | None, trial: Trial, step: Step) -> bool:
    """Tell whether a trial has nothing more to gain after this step."""
    if patience := search.rules.n_iter_no_change:
        return step.stage - trial.best_step.stage >= patience
    if search.split.set_aside:  # The user is promised a score for every stage.
        return False
    if _stepwise(search, trial.recipe):
        return trial.steps_since_best >= _PATIENCE
    assert trial.latest is not None
    behind = rival is not None and rival.beats(trial.latest, errors=0)
    return behind or trial.steps_since_best > 0 or not trial.recipe.open_ended


def _blended(
    search: Search, trials: Sequence[Trial], scorer: Scorer
) -> tuple[Winner, list[dict[str, Any]]]:
    """Return the best entry or their blend, and the leaderboard's rows so far."""
    if len(trials) == 1 and trials[0].best:
        return Winner(trials[0].best, trials), list(trials[0].rows)
    rows, winners = [], []
    for trial in trials:
        name = str(trial.recipe.entry)
        if trial.best is None:
            rows.append(noted(name, _why_not(trial), trial.seconds))
            continue
        winners.append(Winner(replace(trial.best, name=name), [trial]))
        rows.append(winners[-1].candidate.row(trial.best_step.stage, trial.seconds))
    if len(winners) > 1:
        began, entries = time.perf_counter(), _by_entry(search, trials)
        mixed = blend({entry: own.outputs for entry, own in entries.items()}, scorer)
        rows.append(replace(mixed, name="blend").row(0, time.perf_counter() - began))
        if len(kept := sorted(mixed.shares, key=lambda e: -mixed.shares[e])) > 1:
            winners.append(
                Winner(replace(mixed, name="blend"), [entries[e] for e in kept])
            )
    return max(
        winners, key=lambda w: np.nan_to_num(w.candidate.score, nan=-np.inf)
    ), rows


def _challenger(search: Search, generalists: Winner) -> tuple[int, Recipe]:
    """Return the entry whose specialists are tried, and their recipe.

    Of the entries in the blend, one that learns step by step is chosen if there is
    any, since it needs no refits. Its specialists' steps depend on those it needed.
    """
    entries = _by_entry(search, generalists.trials)
    entry = max(entries, key=lambda own: _stepwise(search, entries[own].recipe))
    recipe, needed = search.plan.specialists[entry], entries[entry].best_step.span.stop
    return entry, replace(recipe, share=min(2 * needed, Fraction(1)))


def _challenged(
    search: Search, generalists: Winner, entry: int, recipe: Recipe, shared: Any
) -> tuple[Winner, list[dict[str, Any]]]:
    """Try specialists in an entry's place, on the generalists' ``shared`` samples."""
    best, entries = generalists.candidate, _by_entry(search, generalists.trials)
    scorer = search.rules.scoring.on(search.split.folds)
    rival = Candidate.of(best.aggregator, best.raw[shared], best.answer[shared], scorer)
    if len(shared) < len(best.raw):  # Both must be calibrated on the same samples.
        rival = best_of([(best.aggregator, rival.raw)], scorer)
    trial = _validate(search, recipe, search.split.folds, scorer, rival)
    if trial.best is None:
        return generalists, [noted(recipe.name, _why_not(trial), trial.seconds)]

    challenger, rows = Winner(trial.best, [trial]), list(trial.rows)
    if others := {e: own for e, own in entries.items() if e != entry}:
        outputs = {entry: trial.best.raw[:, None]}
        outputs |= {e: own.outputs[shared] for e, own in others.items()}
        mixed = blend(outputs, scorer, trial.best.aggregator)
        mixed = replace(mixed, name=f"blend with {recipe.name}")
        rows.append(mixed.row(trial.best_step.stage))
        if entry in mixed.shares and mixed.beats(trial.best, errors=0):
            kept = [own for e, own in others.items() if e in mixed.shares]
            challenger = Winner(mixed, [trial, *kept]) if kept else challenger
    # Their lead on the shared samples puts their scores beside the generalists'.
    shift = np.nan_to_num(best.score - rival.score)
    rows = [row | {"score": row["score"] + shift} for row in rows]
    return challenger if challenger.candidate.beats(rival) else generalists, rows


def _finished(
    search: Search,
    winner: Winner,
    generalists: Sequence[Trial],
    rows: list[dict[str, Any]],
    scorer: Scorer,
) -> Model:
    """Put the winner's members together, and record how they were chosen."""
    split, candidate, lead = search.split, winner.candidate, winner.trials[0]
    parts = [_final_part(search, trial) for trial in winner.trials]
    shares, unused = candidate.shares, []
    if search.context.n_members and generalists[1:]:
        used = _by_entry(search, winner.trials)
        others = _by_entry(search, generalists).items()
        unused = [_final_part(search, trial) for e, trial in others if e not in used]
        if unused and not lead.recipe.specialists:  # An average can give them no share.
            parts, unused, shares = (
                parts + unused,
                [],
                shares or dict.fromkeys(used, 1.0),
            )
    model = _assembled(search, parts, candidate.aggregator, shares, unused)

    scores, [row] = (
        dict(lead.stage_scores),
        [r for r in rows if r["candidate"] == candidate.name],
    )
    if split.set_aside:  # Its mean has been corrected since it was scored.
        answer = model.answer(split.folds[0].validation.X)
        final = Candidate.of(model.aggregator, answer, answer, scorer)
        row |= replace(final, name=candidate.name).row(row["stage"], row["fit_time"])
    scores[lead.best_step.stage] = row["validation_score"]
    weights = {candidate.name: 1.0}
    if winner.trials[1:]:
        weights = {
            _row_name(trial): candidate.shares[entry]
            for entry, trial in _by_entry(search, winner.trials).items()
        }
    if search.context.setup.clock.expired:
        row["note"] = row["note"] or "max_time ended the fit"
    return replace(
        model,
        selection=leaderboard(rows, candidate.name, weights),
        validation_score=row["validation_score"],
        constant_score=scorer.constant_score(),
        records=lead.states[0].records if split.set_aside else model.records,
        validated=Validated(scorer.folds, candidate.raw),
        stage_scores=scores,
        stopped=any(
            _stepwise(search, t.recipe) and t.recipe.share * t.best_step.span.stop < 1
            for t in winner.trials
        ),
        warnings=[
            f"The entry {trial.recipe.entry!r} was left out. {trial.failure}"
            for trial in generalists
            if trial.failure and not trial.best
        ],
    )


def _final_part(search: Search, trial: Trial) -> Part:
    """Return a trial's best members, trained again on all the samples if that pays."""
    split, recipe, kept = search.split, trial.recipe, trial.kept
    if recipe.init == "folds" or split.set_aside:
        return Part(recipe, split.data, kept)
    training = split.folds[largest(split.folds)].training
    if search.plan.specialists and split.sliver and not (kept.refused or recipe.follow):
        return Part(recipe, training, kept)
    # The router was tuned to the fold's regions, and may not suit others. So they are
    # kept, unless the fold lacks too many samples.
    start = State()
    if split.automatic and 4 * len(training) > 3 * len(split.data):
        start = State(embedding=kept.embedding, centres=kept.centres)
    if recipe.follow:
        trials = search.progress.trials.values()  # Generalists come first.
        general = next(own for own in trials if own.recipe.entry == recipe.entry)
        members = _final_part(search, general).state.members
        start = replace(start, members=dealt(members, recipe))
    try:
        return _trained_on_all(search, recipe, kept.position, start)
    except OutOfTime:
        return Part(recipe, training, kept)


def _unvalidated(search: Search, failure: str = "") -> Model:
    """Train all the members to the end, or for as long as there is time."""
    recipe, split = search.plan.whole, search.split
    search.context.setup.clock.enforced = recipe.name in search.progress.finals
    with suppress(OutOfTime):
        _trained_on_all(search, recipe, len(recipe.steps), State())
    part = Part(recipe, split.data, search.progress.finals[recipe.name])
    aggregator = search.rules.aggregator.unvalidated(specialists=recipe.specialists)
    model = _assembled(search, [part], aggregator, {})
    model = replace(model, stopped=recipe.steps[-1].span.stop < 1)
    failure = (
        f"a member needs more samples than a fold has. {failure}" if failure else ""
    )
    if failure := failure or split.failure:
        return replace(model, warnings=[f"Nothing was validated, since {failure}"])
    return model


def _trained_on_all(search: Search, recipe: Recipe, n_steps: int, start: State) -> Part:
    progress, data = search.progress, search.split.data
    state, clock = progress.finals.get(recipe.name, start), search.context.setup.clock
    if state.position < n_steps:
        clock.check()
        progress_bar().begin(f"Fitting {recipe.name} on all samples")
        with Run(search.context, recipe, data, state) as run:
            for _ in islice(train(run), n_steps - state.position):
                progress.finals[recipe.name] = state = run.state()
                progress.latest, clock.enforced = (recipe, state), True
                search.save()
    return Part(recipe, data, state)


def _assembled(
    search: Search,
    parts: list[Part],
    aggregator: BaseAggregator,
    shares: Mapping[int, float],
    unused: Sequence[Part] = (),
) -> Model:
    """Assemble the model, with an embedding if it could route and there is time."""
    param, clock = search.rules.aggregator, search.context.setup.clock
    clock.enforced = False
    progress_bar().begin("Fitting the aggregator")
    if parts[0].state.embedding is None and not aggregator.needs_embedding:
        found = (trial.kept.embedding for trial in search.progress.trials.values())
        state = replace(parts[0].state, embedding=next(filter(None, found), None))
        parts = [replace(parts[0], state=state), *parts[1:]]
    embeds = bool(search.plan.specialists or param.given is None) and not clock.expired
    return assemble(
        search.context,
        parts,
        unused,
        aggregator,
        shares,
        embeds=embeds,
        keeps_mean=param.calibrates,
    )


def _by_entry(search: Search, trials: Sequence[Trial]) -> dict[int, Any]:
    """Return the trials that have a candidate, by the entry of their first member."""
    return {search.context.entry(t.recipe.places[0]): t for t in trials if t.best}


def _stepwise(search: Search, recipe: Recipe) -> bool:
    return any(map(is_incremental, search.context.templates(recipe.places)))


def _row_name(trial: Trial) -> str:
    assert trial.best is not None
    return trial.best.name if trial.recipe.specialists else str(trial.recipe.entry)


def _why_not(trial: Trial) -> str:
    return trial.failure or SKIPPED
