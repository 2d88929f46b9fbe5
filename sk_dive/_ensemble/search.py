"""The fit: validate generalists, blend them, let specialists try, and keep the best."""

import time
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from sk_dive._data.clock import OutOfTime
from sk_dive._data.progress_bar import progress_bar
from sk_dive._ensemble.assemble import Model
from sk_dive._ensemble.blend import blend, routed_blend
from sk_dive._ensemble.finish import finished, unvalidated
from sk_dive._ensemble.progress import Search, Winner
from sk_dive._ensemble.recipes import Phase, Recipe, following_epochs
from sk_dive._ensemble.scoring import Scorer
from sk_dive._ensemble.selection import SKIPPED, Candidate, best_of, noted
from sk_dive._ensemble.trial import Trial, followed, in_folds, out_of_fold, validate
from sk_dive._ensemble.validation import Fold, cross_fitting_fold
from sk_dive._members.alone import seconds_alone
from sk_dive._members.kinds import is_incremental
from sk_dive._members.trainer import MemberError

#: Members that learn step by step stop after this many scores without a better one.
_PATIENCE = 2


def fit(search: Search) -> Model:
    """Return the best model that the plan and the time allow."""
    plan, split = search.plan, search.split
    search.clock.enforced = any(trial.best for trial in search.progress.trials.values())
    if not split.folds:
        return unvalidated(search)
    recipes, folds = plan.first, split.folds
    if _cross_fits(search):
        recipes = [replace(recipe, init="folds") for recipe in recipes]
        folds = (cross_fitting_fold(split, search.context.seed),)
    scorer = search.rules.scoring.on(folds)

    for recipe in _cheapest_first(search, recipes):
        _validate(search, recipe, folds, scorer)
    trials = [search.progress.trials[recipe.name] for recipe in recipes]
    if not any(trial.best for trial in trials):
        return unvalidated(search, trials[0].failure)
    winner, rows = _blended(search, trials, scorer)

    if plan.specialists:
        entry, recipe = _challenger(search, winner)
        if recipe.follow:
            search = _following(search, search.by_entry(trials)[entry], recipe, folds)
        winner, more = _challenged(search, winner, entry, recipe, folds)
        rows += more
    if winner.trials[0].recipe.specialists:
        scorer = search.rules.scoring.on(search.split.folds)
    return finished(search, winner, trials, rows, scorer)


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
        judge = out_of_fold(folds[0], scorer, trial)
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


def _ends(search: Search, rival: Candidate | None, trial: Trial, phase: Phase) -> bool:
    """Tell whether a trial has nothing more to gain after this phase."""
    if patience := search.rules.n_iter_no_change:
        return phase.stage - trial.best_phase.stage >= patience
    if search.split.set_aside:  # The user is promised a score for every stage.
        return False
    if search.is_stepwise(trial.recipe):
        return trial.phases_since_best >= _PATIENCE
    assert trial.latest is not None
    behind = rival is not None and rival.beats(trial.latest, errors=0)
    return behind or trial.phases_since_best > 0 or not trial.recipe.open_ended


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
        rows.append(winners[-1].candidate.row(trial.best_phase.stage, trial.seconds))
    if len(winners) > 1:
        began, entries = time.perf_counter(), search.by_entry(trials)
        mixed = blend({entry: own.outputs for entry, own in entries.items()}, scorer)
        mixed = replace(mixed, name="blend")
        rows.append(mixed.row(0, time.perf_counter() - began))
        if len(kept := sorted(mixed.shares, key=lambda e: -mixed.shares[e])) > 1:
            winners.append(Winner(mixed, [entries[e] for e in kept]))
    best = max(winners, key=lambda w: np.nan_to_num(w.candidate.score, nan=-np.inf))
    return best, rows


def _challenger(search: Search, generalists: Winner) -> tuple[int, Recipe]:
    """Return the entry whose specialists are tried, and their recipe.

    Of the entries in the blend, one that learns step by step is chosen if there is
    any, since it needs no refits. Its specialists' steps depend on those it needed.
    """
    entries = search.by_entry(generalists.trials)
    entry = max(entries, key=lambda own: search.is_stepwise(entries[own].recipe))
    recipe, needed = search.plan.specialists[entry], entries[entry].best_phase.span.stop
    share, context = 2 * needed, search.context
    if recipe.follow:  # Each stage must pass over the samples, to meet its own.
        epochs = following_epochs(context.templates(recipe.places), context.n_samples)
        share = max(share, (recipe.phases[-1].stage + 1) / epochs)
    return entry, replace(recipe, share=min(share, Fraction(1)))


def _following(
    search: Search, generalists: Trial, recipe: Recipe, folds: Sequence[Fold]
) -> Search:
    """Start specialists from the generalists, in folds that those have not seen."""
    unseen, states = followed(generalists, recipe, search.context, folds)
    search.progress.trials.setdefault(recipe.name, Trial(recipe, states))
    return replace(search, split=replace(search.split, folds=unseen))


def _challenged(
    search: Search,
    generalists: Winner,
    entry: int,
    recipe: Recipe,
    their_folds: Sequence[Fold],
) -> tuple[Winner, list[dict[str, Any]]]:
    """Try specialists in an entry's place, on samples that scored the generalists."""
    best, entries = generalists.candidate, search.by_entry(generalists.trials)
    scorer = search.rules.scoring.on(search.split.folds)
    shared = np.arange(len(best.raw))
    if generalists.trials[0].recipe.init == "folds":
        wanted = np.concatenate([fold.rows for fold in search.split.folds])
        shared = np.searchsorted(their_folds[0].rows, wanted)
    rival = Candidate.of(best.aggregator, best.raw[shared], best.answer[shared], scorer)
    if len(shared) < len(best.raw):  # Both must be calibrated on the same samples.
        rival = best_of([(best.aggregator, rival.raw)], scorer)
    trial = _validate(search, recipe, search.split.folds, scorer, rival)
    if trial.best is None:
        return generalists, [noted(recipe.name, _why_not(trial), trial.seconds)]

    challenger, rows = Winner(trial.best, [trial]), list(trial.rows)
    if others := {e: own for e, own in entries.items() if e != entry}:
        outputs = {e: own.outputs[shared] for e, own in others.items()}
        outputs[entry] = trial.best.raw[:, None]
        mixed = routed_blend(outputs, best.shares, trial.best.aggregator, scorer)
        mixed = replace(mixed, name=f"blend with {recipe.name}")
        rows.append(mixed.row(trial.best_phase.stage))
        if not trial.best.beats(mixed, errors=2):  # To drop all others takes more.
            challenger = Winner(mixed, [trial, *others.values()])
    # Their lead on the shared samples puts their scores beside the generalists'.
    shift = np.nan_to_num(best.score - rival.score)
    rows = [row | {"score": row["score"] + shift} for row in rows]
    return challenger if challenger.candidate.beats(rival) else generalists, rows


def _why_not(trial: Trial) -> str:
    return trial.failure or SKIPPED
