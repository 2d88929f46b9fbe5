"""The fit: walk the path in the folds, choose its end, and finish on all samples."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from sk_dive._ensemble.path import Path, Step
from sk_dive._ensemble.run import Run
from sk_dive._ensemble.scoring import Scorer
from sk_dive._ensemble.selection import Selection
from sk_dive._ensemble.state import FitParams, FitState, RunState
from sk_dive._ensemble.validation import Split
from sk_dive._members.trainer import MemberError

#: Is called after each step.
Callback = Callable[[FitState], None]

#: The final members go on from those of a fold that had this share of the samples,
#: if the one step that is taken again on all of them is this share of their training.
#: A net's last quarter is too little: by then it learns slowly.
_MOST_SAMPLES, _ENOUGH_TRAINING = 0.75, 0.3


@contextmanager
def fit_members(
    params: FitParams, split: Split, state: FitState, callbacks: Sequence[Callback]
) -> Iterator[Run]:
    """Train the members, going on from ``state``, and yield their finished run."""
    if split.folds and not state.settled:
        with _giving_up_on_failure(split, state):
            _validate(params, split, state, callbacks)
    state.settled = True

    if chosen := state.selection.chosen:
        params = replace(params, aggregator=chosen.aggregator)
        steps = params.path.steps[: chosen.step.index + 1]
    else:
        params = replace(params, path=params.path.without_choice())
        steps = params.path.steps

    with Run(params, split.data, state.final or RunState()) as run:
        for step in steps[run.position :]:
            run.take(step)
            state.final = run.state()
            _call(callbacks, state)
        yield run


def _validate(
    params: FitParams, split: Split, state: FitState, callbacks: Sequence[Callback]
) -> None:
    """Take each step in every fold, and offer the members to the selection."""
    scorer = Scorer(split.folds, params.scoring, params.templates)
    selection = state.selection
    state.folds = state.folds or [RunState()] * len(split.folds)
    with ExitStack() as stack:
        runs = [
            stack.enter_context(Run(params, fold.training, saved))
            for fold, saved in zip(split.folds, state.folds, strict=True)
        ]
        for step in params.path.steps[runs[0].position :]:
            if selection.stops_before(step, impatient=not split.set_aside):
                break
            restart = _restart(params.path, step, split, runs[0])
            for run in runs:
                run.take(step)
            state.folds = [run.state() for run in runs]
            if step.may_end or (split.set_aside and not step.opening):
                outputs = [
                    run.outputs(step, fold.validation.X)
                    for run, fold in zip(runs, split.folds, strict=True)
                ]
                if selection.compare(step, outputs, scorer, params.aggregator):
                    state.final = restart or copy.deepcopy(state.folds[0])
            _call(callbacks, state)


def _restart(path: Path, step: Step, split: Split, run: Run) -> RunState | None:
    """Return where the final run begins if it is to end with ``step``, not yet taken.

    It takes at least that step on all the samples. If the user set the validation
    samples aside there is nothing to add, and None says to keep the fold's members.
    """
    if split.set_aside or not step.may_end:
        return None
    span, stepwise = step.span, run.members.stepwise.any()
    if (
        not (step.opening or path.bound or run.members.monitored)
        and len(run.data) >= _MOST_SAMPLES * len(split.data)
        and (not stepwise or span.stop - span.start >= _ENOUGH_TRAINING * span.stop)
    ):
        before = run.state()
        members = copy.deepcopy(before.members) if stepwise else before.members
        return RunState(before.position, members, before.records)
    return RunState(next(s.index for s in path.steps if s.init == step.init))


@contextmanager
def _giving_up_on_failure(split: Split, state: FitState) -> Iterator[None]:
    """Do without automatic folds if a member cannot be fitted on them.

    It may need every sample. If it fails on those too, that error is the user's.
    """
    try:
        yield
    except MemberError as error:
        if not split.optional:
            raise
        state.selection, state.final, state.failure = (
            Selection(),
            None,
            f"a member needs more samples than a fold has. {error}",
        )


def _call(callbacks: Sequence[Callback], state: FitState) -> None:
    for callback in callbacks:
        callback(state)
