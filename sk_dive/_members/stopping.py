"""Give validation samples to a refitted member that stops early by itself."""

from collections.abc import Callable, Mapping
from functools import reduce
from inspect import signature
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from sk_dive._data.rows import own_copy
from sk_dive._data.splits import validation_folds
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.kinds import last_step

#: A member stops on one of this many folds of its samples.
_FOLDS = 10


def stopping_fold(own: TrainingSet, member: int) -> Array:
    """Return the samples that a member stops on, of which there may be none.

    Members with the same samples each take another fold, so every sample trains some.
    """
    folds = validation_folds(own, _FOLDS, 0)
    return folds[member % len(folds)] if folds else np.empty(0, dtype=np.intp)


def fit_by_steps(
    member: Estimator,
    own: TrainingSet,
    validation: TrainingSet | None,
    targets: Callable[[Array], Array],
    params: Mapping[str, Any],
) -> None:
    """Fit a member in place. ``targets`` turns encoded ones into what it takes.

    A pipeline hands on ``X_val`` only under metadata routing, so its steps are fitted
    here, each with those of the parameters that it names.
    """
    X, y, steps = own.X, targets(own.y), _transformers(member)
    shared = {"groups": own.group, **params}
    for step in steps:
        X = step.fit_transform(X, y, **_named(step.fit, shared))
    if validation is not None:
        X_val = reduce(lambda Z, step: step.transform(Z), steps, own_copy(validation.X))
        shared |= {"X_val": X_val, "y_val": targets(validation.y)}
        if np.ptp(validation.weight):
            shared["sample_weight_val"] = validation.weight
    model = last_step(member)
    model.fit(X, y, **_named(model.fit, shared))


def _transformers(member: Estimator) -> list[Estimator]:
    if not isinstance(member, Pipeline):
        return []
    *first, (_, last) = member.steps
    steps = [step for _, step in first if step not in (None, "passthrough")]
    return steps + _transformers(last)


def _named(method: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    names = signature(method).parameters
    return {k: v for k, v in params.items() if k in names and v is not None}
