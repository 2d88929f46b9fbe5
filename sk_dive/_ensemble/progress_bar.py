"""The progress bar of a fit."""

from typing import Any, Self

from tqdm.auto import tqdm

from sk_dive._ensemble.state import FitState


class ProgressBar:
    """Counts the stages of the validation, and then those of the final fit."""

    def __init__(self, n_stages: int, verbose: int) -> None:
        self._bar = tqdm(total=n_stages, unit="stage", disable=not verbose)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._bar.close()

    def __call__(self, state: FitState) -> None:
        bar, selection = self._bar, state.selection
        scores = list(selection.stage_scores.values())
        if state.settled and selection.chosen:
            bar.total = selection.chosen.step.stage + 1
            scores = [selection.chosen.validation_score]
        if scores:
            bar.set_postfix(validation_score=scores[-1], refresh=False)
        bar.n = state.latest.records[-1]["stage"] + 1
        bar.set_description("Fitting" if state.settled else "Validating")
