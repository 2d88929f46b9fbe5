"""The progress bar of a fit."""

import math

from tqdm.auto import tqdm

from sk_dive._ensemble.search import Progress


def show(bar: tqdm, progress: Progress, validation_score: float) -> None:
    """Show which members took the last step, their stage, and their score if any."""
    assert progress.latest is not None
    recipe, state = progress.latest
    if not math.isnan(validation_score):
        bar.set_postfix(validation_score=validation_score, refresh=False)
    bar.n = state.records[-1]["stage"] + 1
    doing = "Fitting" if state is progress.finals.get(recipe.name) else "Validating"
    bar.set_description(f"{doing} {recipe.name}")
