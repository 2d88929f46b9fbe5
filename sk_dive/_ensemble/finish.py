"""Turn the winner of a search into the model, and record how it was chosen."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from sk_dive._data.clock import OutOfTime
from sk_dive._data.progress_bar import progress_bar
from sk_dive._ensemble.assemble import Model, Part, assemble
from sk_dive._ensemble.progress import Search, Winner
from sk_dive._ensemble.recipes import Recipe
from sk_dive._ensemble.scoring import Scorer
from sk_dive._ensemble.selection import Candidate, leaderboard
from sk_dive._ensemble.train import Run, State, train
from sk_dive._ensemble.trial import Trial, dealt, largest
from sk_dive._ensemble.validation import Validated
from sk_dive.aggregation import BaseAggregator


def finished(
    search: Search,
    winner: Winner,
    generalists: Sequence[Trial],
    rows: list[dict[str, Any]],
    scorer: Scorer,
) -> Model:
    """Put the winner's members together, and record how they were chosen."""
    split, candidate, lead = search.split, winner.candidate, winner.trials[0]
    model, scores = _model_of(search, winner, generalists), dict(lead.stage_scores)
    [row] = (own for own in rows if own["candidate"] == candidate.name)
    if split.set_aside:  # Its mean has been corrected since it was scored.
        answer = model.answer(split.folds[0].validation.X)
        final = Candidate.of(model.aggregator, answer, answer, scorer)
        row |= replace(final, name=candidate.name).row(row["stage"], row["fit_time"])
    scores[lead.best_phase.stage] = row["validation_score"]
    weights = {candidate.name: 1.0}
    if winner.trials[1:]:
        weights = {
            _row_name(trial): candidate.shares[entry]
            for entry, trial in search.by_entry(winner.trials).items()
        }
    if search.clock.expired:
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
            search.is_stepwise(t.recipe) and t.recipe.share * t.best_phase.span.stop < 1
            for t in winner.trials
        ),
        warnings=[
            f"The entry {trial.recipe.entry!r} was left out. {trial.failure}"
            for trial in generalists
            if trial.failure and not trial.best
        ],
    )


def _model_of(search: Search, winner: Winner, generalists: Sequence[Trial]) -> Model:
    """Assemble the winner. A set number of members includes the entries that lost."""
    parts = [_final_part(search, trial) for trial in winner.trials]
    aggregator, shares = winner.candidate.aggregator, winner.candidate.shares
    used, unused = search.by_entry(winner.trials), []
    if search.context.n_members and generalists[1:]:
        others = search.by_entry(generalists).items()
        unused = [_final_part(search, trial) for e, trial in others if e not in used]
    if unused and not parts[0].recipe.specialists:  # An average gives them no share.
        shares = shares or dict.fromkeys(used, 1.0)
        return _assembled(search, parts + unused, aggregator, shares)
    return _assembled(search, parts, aggregator, shares, unused)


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


def unvalidated(search: Search, failure: str = "") -> Model:
    """Train all the members to the end, or for as long as there is time."""
    recipe, split = search.plan.whole, search.split
    search.clock.enforced = recipe.name in search.progress.finals
    with suppress(OutOfTime):
        _trained_on_all(search, recipe, len(recipe.phases), State())
    part = Part(recipe, split.data, search.progress.finals[recipe.name])
    aggregator = search.rules.aggregator.unvalidated(specialists=recipe.specialists)
    model = _assembled(search, [part], aggregator, {})
    model = replace(model, stopped=recipe.phases[-1].span.stop < 1)
    failure = failure and f"a member needs more samples than a fold has. {failure}"
    if failure := failure or split.failure:
        return replace(model, warnings=[f"Nothing was validated, since {failure}"])
    return model


def _trained_on_all(
    search: Search, recipe: Recipe, n_phases: int, start: State
) -> Part:
    progress, data = search.progress, search.split.data
    state, clock = progress.finals.get(recipe.name, start), search.clock
    if state.position < n_phases:
        clock.check()
        progress_bar().begin(f"Fitting {recipe.name} on all samples")
        with Run(search.context, recipe, data, state) as run:
            for _ in islice(train(run), n_phases - state.position):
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
    param, clock = search.rules.aggregator, search.clock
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


def _row_name(trial: Trial) -> str:
    assert trial.best is not None
    return trial.best.name if trial.recipe.specialists else str(trial.recipe.entry)
