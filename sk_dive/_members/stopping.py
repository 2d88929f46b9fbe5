"""Pass validation samples to a refitted member that stops early by itself."""

from collections.abc import Callable, Mapping
from functools import reduce
from inspect import signature
from typing import Any

import numpy as np

from sk_dive._data.rows import own_copy, take_rows
from sk_dive._data.splits import common, validation_folds
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.copies import fresh_copy
from sk_dive._members.kinds import (
    PATIENCE_NAMES,
    is_frozen,
    last_step,
    takes_eval_set,
    takes_validation,
    transformers,
)
from sk_dive._members.trainer import as_repeats

#: A member stops on one of this many folds of its samples.
_FOLDS = 10
#: A booster with no patience of its own stops after this many rounds without a gain.
_PATIENCE = 50


def stopping_early(member: Estimator) -> Estimator:
    """Return a copy that stops early, if a booster's parameters leave that open."""
    if is_frozen(member) or not takes_eval_set(member):
        return member
    params, patient = last_step(member).get_params(), fresh_copy(member)
    if any(params.get(name) is not None for name in PATIENCE_NAMES):
        return member
    try:
        last_step(patient).set_params(**{PATIENCE_NAMES[0]: _PATIENCE})
        patient = fresh_copy(patient)
    except (ValueError, NotImplementedError):
        # It has no such parameter, or its constructor refuses it, as XGBRF's does.
        return member
    return patient if takes_validation(patient) else member


def stopping_fold(own: TrainingSet, member: int) -> Array:
    """Return the samples that a member stops on, of which there may be none.

    Members with the same samples each take another fold, so every sample trains some.
    """
    folds = validation_folds(own, _FOLDS, 0)
    rows = folds[member % len(folds)] if folds else np.empty(0, dtype=np.intp)
    return rows[~common(own)[rows]]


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
    X, y, steps = own.X, targets(own.y), transformers(member)
    shared = {"groups": own.group, **params}
    for step in steps:
        own_params = _named(step.fit, shared)
        if hasattr(step, "fit_transform"):
            X = step.fit_transform(X, y, **own_params)
        else:
            X = step.fit(X, y, **own_params).transform(X)
    model = last_step(member)
    if validation is not None:
        X_val = reduce(lambda Z, step: step.transform(Z), steps, own_copy(validation.X))
        y_val = targets(validation.y)
        shared = _validation_params(model, X_val, y_val, validation.weight) | shared
    model.fit(X, y, **_named(model.fit, shared))


def _validation_params(
    model: Estimator, X: Samples, y: Array, weight: Array
) -> dict[str, Any]:
    """Return the validation samples as the model's ``fit`` names them."""
    names = signature(model.fit).parameters
    if not takes_eval_set(model):
        weighted = {"sample_weight_val": weight} if np.ptp(weight) else {}
        return {"X_val": X, "y_val": y} | weighted
    # Each library takes weights in its own way, and all take repeated rows.
    X, y = take_rows(X, rows := as_repeats(weight)), y[rows]
    if "eval_X" in names:  # LightGBM, which deprecates eval_set
        return {"eval_X": X, "eval_y": y}
    # XGBoost prints the score of every round unless it is told not to.
    prints = "verbose" in names and names["verbose"].default is True
    return {"eval_set": [(X, y)]} | ({"verbose": False} if prints else {})


def _named(method: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    names = signature(method).parameters
    return {k: v for k, v in params.items() if k in names and v is not None}
