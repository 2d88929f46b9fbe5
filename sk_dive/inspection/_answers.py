"""What every report starts from: a checked ensemble, and its members' answers."""

from itertools import cycle
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sk_dive._data.checks import check_targets
from sk_dive._data.types import Array, Estimator
from sk_dive._ensemble.tasks import EnsembleClassifierMixin
from sk_dive._members.kinds import unfrozen
from sk_dive._members.spec import named_estimators


def check_ensemble(ensemble: Any) -> None:
    """Require one of this library's fitted ensemble classifiers."""
    if isinstance(ensemble, EnsembleClassifierMixin):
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


def member_names(ensemble: Estimator) -> list[str]:
    """Give the name that the user gave each member, or else that of its class."""
    return [
        model_name(member, given)
        for member, given in zip(ensemble.estimators_, cycle(_entries(ensemble)))
    ]


def _entries(ensemble: Estimator) -> Any:
    return ensemble._spec if isinstance(ensemble._spec, list | tuple) else [None]


def model_name(model: Estimator, entry: Any = None) -> str:
    """Give the name in a (name, model) ``entry``, or else that of the model's class."""
    model = unfrozen(model)
    return next(iter(named_estimators([entry])), type(model).__name__)


def mean_where(values: Array, mask: Array) -> Array:
    """Average down the rows where ``mask`` holds, giving NaN if it never does."""
    with np.errstate(invalid="ignore"):
        return (values * mask).sum(axis=0) / mask.sum(axis=0)
