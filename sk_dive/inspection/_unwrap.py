"""Find the ensemble in what the user passed, such as a Pipeline or a threshold."""

import copy
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sk_dive._data.checks import Needs, check_samples
from sk_dive._data.rows import own_copy
from sk_dive._data.types import Estimator, Samples
from sk_dive._ensemble.base import BaseEnsemble
from sk_dive._members.kinds import (
    THRESHOLDED,
    is_frozen,
    last_step,
    transformers,
    unfrozen,
    unthresholded,
)


def steps_of(model: Any) -> list[Any]:
    """Return the steps of nested pipelines in one list. Any other model is one step.

    A threshold, and a frozen estimator, stand for the model inside them.
    """
    inner = unthresholded(unfrozen(last_step(model)))
    return [model] if inner is model else transformers(model) + steps_of(inner)


def fitted_ensemble(model: Any) -> Estimator:
    """Return the fitted ensemble that ``model`` is, or ends in."""
    ensemble = steps_of(model)[-1]
    if isinstance(ensemble, BaseEnsemble):
        check_is_fitted(ensemble, "aggregator_")
        return ensemble
    way_out = (
        "pass its best_estimator_"
        if hasattr(ensemble, "best_estimator_")
        else "pass one such as DiverseEnsembleClassifier, or put your own classifiers "
        "in a DynamicSelectionClassifier"
    )
    raise TypeError(
        f"ensemble {'is' if ensemble is model else 'ends in'} a "
        f"{type(ensemble).__name__}, which is not a diverse, Bagging, RandInit or "
        f"dynamic selection ensemble of sk_dive; {way_out}."
    )


def unwrap(model: Any, X: Samples) -> tuple[Estimator, Samples]:
    """Return the fitted ensemble, and X as it reaches that ensemble in ``predict``."""
    ensemble = fitted_ensemble(model)
    for step in steps_of(model)[:-1]:
        if not hasattr(step, "fit_resample"):  # A sampler acts only in fit.
            X = step.transform(own_copy(X))
    return ensemble, X


def rewrap(model: Any, ensemble: Estimator) -> Estimator:
    """Return a copy of ``model`` in which ``ensemble`` takes the place of its own."""
    if is_frozen(model):
        return FrozenEstimator(rewrap(model.estimator, ensemble))
    if isinstance(model, THRESHOLDED):
        twin = copy.copy(model)
        twin.estimator = twin.estimator_ = rewrap(unthresholded(model), ensemble)
        return twin
    if not isinstance(model, Pipeline):
        return ensemble
    *first, (name, last) = model.steps
    steps = [*copy.deepcopy(first), (name, rewrap(last, ensemble))]
    return copy.copy(model).set_params(steps=steps)


def indexable(ensemble: Estimator, X: Samples) -> Samples:
    """Return the user's own X in a form whose rows and columns can be picked."""
    return check_samples(clone(ensemble), X, Needs(), reset=True)
