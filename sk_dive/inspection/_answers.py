"""What every report starts from: a checked ensemble, and its members' answers."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sk_dive._data.checks import check_targets
from sk_dive._data.types import Array, Estimator
from sk_dive._ensemble.tasks import EnsembleClassifier


def check_ensemble(ensemble: Any) -> None:
    """Require one of this library's fitted ensemble classifiers."""
    if isinstance(ensemble, EnsembleClassifier):
        check_is_fitted(ensemble, "aggregator_")
        return
    if isinstance(ensemble, Pipeline):
        way_out = "pass pipeline[-1], with pipeline[:-1].transform(X) as X"
    elif hasattr(ensemble, "best_estimator_"):
        way_out = "pass its best_estimator_"
    else:
        way_out = (
            "pass one such as DiverseEnsembleClassifier, or put your own classifiers "
            "in a DynamicSelectionClassifier"
        )
    raise TypeError(
        f"ensemble is a {type(ensemble).__name__}, which is not an ensemble classifier "
        f"of sk_dive; {way_out}."
    )


def trained_members(ensemble: Estimator) -> Array:
    """Give the positions of the members that can be asked."""
    return ensemble._active


def positions(labels: Array, classes: Array) -> Array:
    """Give each label's position in ``classes``, or -1 if it is not there."""
    position = {label: index for index, label in enumerate(classes.tolist())}
    return np.array([position.get(label, -1) for label in labels.tolist()])


def true_classes(owner: Estimator, y: Any, n: int, classes: Array) -> Array:
    """Check n labels, and give their positions. One that is new is always missed."""
    y = check_targets(owner, y, n, labels=True)
    truth = positions(y, classes)
    if (truth < 0).all():
        raise ValueError(
            f"None of the labels in y, such as {np.unique(y)[:3].tolist()}, is among "
            f"the classes {classes.tolist()}; pass labels as they were in fit."
        )
    return truth


def true_proba(proba: Array, truth: Array) -> Array:
    """Pick the true class from the last axis of (n, ..., n_classes) probabilities."""
    picked = proba[np.arange(len(truth)), ..., truth]
    picked[truth < 0] = 0
    return picked
