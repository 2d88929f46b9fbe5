"""What every report starts from: the members' names and answers, and the truth."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from sk_dive._data.checks import check_targets, encode
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._ensemble.routing import filled


def outputs_of(ensemble: Estimator, X: Samples) -> Array:
    """Return every member's probabilities or numbers, as (n, m, n_outputs)."""
    if is_regressor(ensemble):
        outputs = np.atleast_3d(ensemble.member_predictions(X))
    else:
        outputs = ensemble.member_proba(X)
    if np.isnan(outputs).any():
        warnings.warn(
            "Some members answer NaN for some samples. There they are judged as if "
            "they gave the mean answer of the others.",
            UserWarning,
            stacklevel=3,
        )
    return filled(outputs, np.isin(range(outputs.shape[1]), ensemble._active))


def positions(labels: Array, classes: Array) -> Array:
    """Return each label's position in ``classes``, or -1 if it is not there."""
    position = {label: index for index, label in enumerate(classes.tolist())}
    return np.array([position.get(label, -1) for label in labels.tolist()])


def truth_of(ensemble: Estimator, y: Any, n: int) -> Array:
    """Check n targets, and return (n, n_targets) numbers or (n,) positions of labels.

    A new label has position -1, so it is always missed.
    """
    if is_regressor(ensemble):
        return encode(check_targets(ensemble, y, n, labels=False), ensemble._task)
    y, classes = check_targets(ensemble, y, n, labels=True), ensemble.classes_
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


def mean_where(values: Array, mask: Array) -> Array:
    """Average down the rows where ``mask`` holds, giving NaN if it never does."""
    with np.errstate(invalid="ignore"):
        return np.where(mask, values, 0).sum(axis=0) / mask.sum(axis=0)
