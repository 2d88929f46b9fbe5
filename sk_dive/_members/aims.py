"""What members aim at, which the ensemble must not undo.

Only the model that gives a member's answer states an aim. The earlier steps of a
pipeline, such as a feature selector, have parameters of the same names.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import GammaRegressor, PoissonRegressor
from sklearn.pipeline import Pipeline

from sk_dive._data.class_weight import ByPosition
from sk_dive._data.loss import LOSSES, Loss
from sk_dive._data.rows import own_copy
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Estimator
from sk_dive._members.copies import fresh_copy, seeded
from sk_dive._members.kinds import (
    THRESHOLDED,
    last_step,
    transformers,
    unfrozen,
    wrapped,
)
from sk_dive._members.repeats import as_rows

#: How scikit-learn, LightGBM, XGBoost, CatBoost and torch spell each loss.
_SPELLINGS = {
    "squared_error": "squared_error regression l2 mse rmse reg:squarederror mseloss",
    "absolute_error": "absolute_error regression_l1 l1 mae reg:absoluteerror l1loss",
    "poisson": "poisson count:poisson",
    "gamma": "gamma reg:gamma",
    "quantile": "quantile reg:quantileerror",
}
_LOSSES = {word: name for name, words in _SPELLINGS.items() for word in words.split()}
_GLMS = {PoissonRegressor: "poisson", GammaRegressor: "gamma"}
#: The level of a loss that is given none: LightGBM's spelling, and CatBoost's.
_DEFAULT_LEVELS = {"quantile": 0.9, "Quantile": 0.5}
#: The samplers of a pipeline are tried on at most this many rows.
_MOST_RESAMPLED = 100_000


def members_loss(members: Sequence[Estimator]) -> Loss:
    """Return the loss that all these regressors state, or else the default."""
    losses = [loss for member in members for loss in _stated(member, _loss)]
    levels = sorted({loss.level for loss in losses if loss and loss.level})
    if levels[1:]:
        raise ValueError(
            f"The members predict different quantiles, {levels}; fit an ensemble for "
            "each, or say which one you want with loss='quantile' and quantile."
        )
    # "absolute_error" and the quantile 0.5 are one loss.
    agree = all(losses) and len({loss.level or loss.name for loss in losses}) == 1
    return losses[0] if agree else Loss()


def members_class_weight(
    members: Sequence[Estimator], data: TrainingSet, seed: int
) -> Any:
    """Return the class weights that all these classifiers have, or None."""
    stated = [own for member in members for own in _stated(member, _class_weight)]
    weights = [_growth(w, data, seed) if isinstance(w, Pipeline) else w for w in stated]
    return weights[0] if weights and all(w == weights[0] for w in weights) else None


def weighs_classes(member: Estimator) -> bool:
    """Tell whether a member has class weights of its own, or resamples."""
    return all(own is not None for own in _stated(member, _class_weight))


def has_threshold(member: Estimator) -> bool:
    """Tell whether a member's labels may differ from its most probable classes."""
    return any(
        _stated(member, lambda model: isinstance(last_step(model), THRESHOLDED) or None)
    )


def cannot_train_by(member: Estimator, loss: Any) -> bool:
    """Tell whether a member lists its ``losses``, and the one named is not there."""
    known = _losses(member)
    return bool(known) and isinstance(loss, str) and loss in set(LOSSES) - set(known)


def training_by(member: Estimator, loss: Loss) -> Estimator:
    """Return a copy that trains by the loss, if the member lists its ``losses``."""
    if loss.name in _losses(member):
        member = fresh_copy(member)
        last_step(member).set_params(loss=loss.name, quantile=loss.quantile)
    return member


def _losses(member: Estimator) -> tuple[str, ...]:
    """Return what the last step can train by. A frozen one has no such class."""
    known = getattr(type(last_step(member)), "losses", ())
    return known if isinstance(known, tuple) else ()


def _stated(member: Estimator, read: Callable[[Estimator], Any]) -> list[Any]:
    """Read an aim from a member, or else from each model that its last step wraps."""
    model = last_step(unfrozen(member))
    # A calibration undoes the aim of the model inside it.
    inner = [] if isinstance(model, CalibratedClassifierCV) else wrapped(model)
    if (aim := read(unfrozen(member))) is not None or not inner:
        return [aim]
    return [aim for own in inner for aim in _stated(own, read)]


def _param(model: Estimator, *names: str) -> Any:
    """Return the first of these parameters that is set in the last step."""
    values = map(last_step(model).get_params(deep=False).get, names)
    return next((value for value in values if value is not None), None)


def _class_weight(model: Estimator) -> Any:
    """Read "balanced", a dict by label, or weights in the order of the classes.

    A pipeline that resamples stands for its weights, which depend on the samples.
    """
    if any(hasattr(step, "fit_resample") for step in transformers(model)):
        return model
    given = _param(model, "class_weight", "class_weights", "auto_class_weights")
    if isinstance(given, str):  # A forest also has "balanced_subsample".
        return "balanced" if given.lower().startswith("balanced") else None
    if isinstance(given, list | tuple | np.ndarray):
        return ByPosition(given) if all(map(np.isscalar, given)) else None
    if isinstance(given, Mapping):
        return given
    # The ensembles of imbalanced-learn draw balanced samples for their own members.
    if _param(model, "is_unbalance") or type(_param(model, "sampling_strategy")) is str:
        return "balanced"
    factor = _param(model, "scale_pos_weight")
    return None if factor in (None, 1) else ByPosition((1, factor))


def _loss(model: Estimator) -> Loss | None:
    given = _param(model, "loss", "objective", "loss_function", "criterion")
    criterion = _param(model, "criterion")
    if isinstance(criterion, type) and criterion.__name__ != "MSELoss":
        given = criterion  # A net's own criterion overrides its default loss.
    # A model without a choice of loss may use "alpha" for anything.
    level = _param(model, "quantile", "quantile_alpha", *["alpha"] * bool(given))
    given = given or _GLMS.get(type(last_step(model))) or ("quantile" if level else "")
    word = given.__name__ if isinstance(given, type) else str(given)
    word, _, options = word.partition(":alpha=")  # as in "Quantile:alpha=0.9"
    name = _LOSSES.get(word.lower())
    if name != "quantile":
        return Loss(name) if name else None
    level = float(options.partition(";")[0]) if options else level
    level = _DEFAULT_LEVELS.get(word) if level is None else level
    return Loss(name, float(level)) if isinstance(level, float | np.floating) else None


def _growth(member: Estimator, data: TrainingSet, seed: int) -> Any:
    """Return how much each class grows in a pipeline's samplers, by running them.

    Their parameters do not say whether they balance the classes or only clean them.
    """
    data = data.subset(as_rows(data, _MOST_RESAMPLED))
    X, before = own_copy(data.X), data.task.decode(data.y)
    # If the fault is the member's own, its fit will report it.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        y = before
        for step in (seeded(own, seed) for own in transformers(member)):
            if hasattr(step, "fit_resample"):
                X, y = step.fit_resample(X, y)
            else:
                X = step.fit_transform(X, y)
        return {c: np.sum(y == c) / np.sum(before == c) for c in set(before.tolist())}
    return None
