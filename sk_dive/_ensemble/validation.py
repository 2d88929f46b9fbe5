"""Watch a fit on samples that it does not train on, and stop it early."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from sk_dive._data.params import derive_seed
from sk_dive._data.splits import set_aside
from sk_dive._data.training_set import TrainingSet
from sk_dive._ensemble.base import VALIDATION
from sk_dive._ensemble.progress import Progress

#: The share that early stopping sets aside when it is given no validation samples.
_DEFAULT_FRACTION = 0.1
#: The fitted attributes that differ from stage to stage.
_OF_A_STAGE = (
    "estimators_",
    "_active",
    "aggregator_",
    "aggregator_samples_",
    "assignment_",
    "embedding_",
)


@dataclass(frozen=True, eq=False)
class Watch:
    """Scores each stage. With a ``patience`` it also keeps the best one."""

    data: TrainingSet
    patience: int | None

    def look(self, ensemble: Any, progress: Progress) -> float:
        """Record the score of the ensemble as it would be if the fit ended here."""
        data = self.data
        score = float(ensemble.score(data.X, data.task.decode(data.y), data.weight))
        if self.patience and (not progress.scores or score > max(progress.scores)):
            fitted = {name: getattr(ensemble, name) for name in _OF_A_STAGE}
            progress.best = copy.deepcopy(fitted)
            progress.best["best_stage_"] = len(progress.scores)
        progress.scores.append(score)
        progress.records[-1]["validation_score"] = score
        return score

    def gives_up(self, progress: Progress) -> bool:
        """Tell whether ``patience`` stages have passed since the best one."""
        if self.patience is None or progress.best is None:
            return False
        return progress.stage - 1 - progress.best["best_stage_"] >= self.patience


def given_validation(
    ensemble: Any, X_val: Any, y_val: Any, sample_weight_val: Any
) -> TrainingSet | None:
    """Check the validation samples that were passed to ``fit``, if any."""
    if X_val is None and y_val is None and sample_weight_val is None:
        return None
    if X_val is None or y_val is None:
        missing = "X_val" if X_val is None else "y_val"
        raise ValueError(f"{missing} is None; pass both X_val and y_val, or neither.")
    try:
        return ensemble._labelled(X_val, y_val, sample_weight_val)
    except ValueError as error:
        raise ValueError(f"X_val and y_val are not valid. {error}") from error


def set_watch(
    ensemble: Any, data: TrainingSet, given: TrainingSet | None
) -> tuple[TrainingSet, Watch | None]:
    """Give the samples to train on, and the watch that the parameters ask for."""
    fraction = ensemble.validation_fraction
    if given is None:
        if fraction is None and not ensemble.early_stopping:
            return data, None
        seed = derive_seed(ensemble._seed, VALIDATION)
        data, given = _split(data, fraction or _DEFAULT_FRACTION, seed)
    if given.y.ndim == 2 and len(given) < 2:
        raise ValueError(
            "R² needs 2 validation samples, and there is 1; pass a larger "
            "validation_fraction, or more samples as X_val."
        )
    patience = ensemble.n_iter_no_change if ensemble.early_stopping else None
    return data, Watch(given, patience)


def _split(
    data: TrainingSet, fraction: float, seed: int
) -> tuple[TrainingSet, TrainingSet]:
    aside = set_aside(data, max(round(fraction * len(data)), 1), seed)
    if not len(aside):
        raise ValueError(
            f"validation_fraction={fraction} can spare none of the {len(data)} "
            "distinct samples; pass X_val and y_val, or fit without validation."
        )
    kept = np.setdiff1d(np.arange(len(data)), aside)
    return data.subset(kept, traced=True), data.subset(aside)
