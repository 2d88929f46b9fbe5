"""Train one scikit-learn style member on a subset that it was not written for."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from sk_dive._data.rows import chunks, take_rows
from sk_dive._data.task import Classification, error_unit, member_losses
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.aims import aim_of
from sk_dive._members.kinds import (
    counts_rows,
    is_net,
    params_named,
    takes_validation,
    takes_weights,
)
from sk_dive._members.pool import answer
from sk_dive._members.stopping import fit_with_validation, stopping_fold
from sk_dive._members.trainer import Budget, Subset, blame
from sk_dive._members.widening import widening

#: A member that counts rows gets its repeats back, up to about this many rows.
_MAX_REPEATS = 100_000
#: How a model fails when it has too few samples, or meets one unlike its own.
SUBSET_ERRORS = ValueError, LookupError, ArithmeticError
#: How a model refuses labels that are not indices. torch raises the last two.
_REFUSALS = ValueError, TypeError, IndexError
_BATCH_SIZE = 128
_EPOCHS = 30
_MIN_STEPS = 300


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that a worker needs to train one member, beside the training set.

    ``params`` maps ``"fit"`` and ``"partial_fit"`` to their routed parameters; a
    :class:`PerSample` value stands for an entry of the training set's metadata.
    ``validation`` holds the samples that the user set aside, if any.
    """

    index: int
    template: Estimator
    seed: int
    columns: Array | None = None
    params: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    validation: TrainingSet | None = None


@dataclass(frozen=True)
class PerSample:
    """The name of a fit parameter that is cut to each member's samples."""

    name: str


def refit(data: TrainingSet, recipe: Recipe, subset: Subset) -> tuple[Estimator, Array]:
    """Fit a fresh copy on the subset, and give it with its loss on every sample.

    A model that fails on the subset, or on samples unlike it, gets more samples until
    it works. Only a failure on the whole training set is the member's own.
    """
    data, subset = _as_seen_by(recipe, data, subset)
    with blame(recipe.index, recipe.template):
        for rows in widening(data, subset.rows, recipe.seed):
            weight = data.weight.copy()
            weight[subset.rows] = subset.weight
            try:
                member = _fit(recipe, data.subset(rows), weight[rows])
                return member, losses_of(member, data)
            except SUBSET_ERRORS:
                if len(rows) == len(data):
                    raise
    raise AssertionError("the last subset is the whole training set")


def continue_fit(
    data: TrainingSet, recipe: Recipe, member: Estimator, subset: Subset, steps: int
) -> Estimator:
    """Take ``steps`` mini-batch steps with ``partial_fit``."""
    data, subset = _as_seen_by(recipe, data, subset)
    batches = subset.batches(steps, _batch_size(member, len(data)))
    with blame(recipe.index, member):
        for part in chunks(steps, batches.shape[1] * 256):
            own = data.subset(batches[part].ravel())
            params = _params(recipe, "partial_fit", own)
            if isinstance(data.task, Classification):
                params["classes"] = data.task.classes
            member.partial_fit(
                _as_before(own.X, member), data.task.decode(own.y), **params
            )
    return member


def steps_alone(member: Estimator, n: int) -> int:
    """Give the steps of a whole fit by ``partial_fit``.

    ``max_iter`` is only a ceiling for these models, which alone stop when they
    converge, so it is followed only where it asks for less than the usual.
    """
    per_epoch = math.ceil(n / _batch_size(member, n))
    usual = max(_EPOCHS * per_epoch, _MIN_STEPS)
    if hasattr(member, "batch_size"):  # a net learns far more slowly than a line
        usual = math.inf  # type: ignore[assignment]
    return min(usual, (getattr(member, "max_iter", None) or _EPOCHS) * per_epoch)


def epochs_alone(member: Estimator, n: int) -> float:
    """Return how often a member that learns step by step passes over n samples."""
    if is_net(member):
        from sk_dive._members.skorch.schedule import make_plan

        return make_plan(member, n, Budget()).n_epochs
    return steps_alone(member, n) * _batch_size(member, n) / n


def losses_of(member: Estimator, data: TrainingSet) -> Array:
    """Give one member's loss on every training sample."""
    unit = error_unit(data.y) if data.y.ndim == 2 else None
    losses = np.empty(len(data), dtype=np.float32)
    for part in chunks(len(data), data.task.n_outputs):
        outputs = answer(member, take_rows(data.X, part), data.task)
        losses[part] = member_losses(outputs[:, None], data.y[part], unit)[:, 0]
    return losses


def stand_in(data: TrainingSet, weight: Array) -> Estimator:
    """Fit the constant predictor that takes a member's place."""
    dummy = DummyClassifier() if data.y.ndim == 1 else DummyRegressor()
    return dummy.fit(np.zeros((len(data), 1)), data.task.decode(data.y), weight)


def _as_seen_by(
    recipe: Recipe, data: TrainingSet, subset: Subset
) -> tuple[TrainingSet, Subset]:
    """Keep the member's columns, and drop the class weights if it has its own."""
    data = data.with_columns(recipe.columns)
    if data.class_weight is None or aim_of([recipe.template]).class_weight is None:
        return data, subset
    weight = data.weight.copy()
    weight[subset.rows] = subset.weight
    subset = replace(subset, weight=data.without_class_weight(weight)[subset.rows])
    weight = data.without_class_weight(data.weight)
    return replace(data, weight=weight, class_weight=None), subset


def _as_before(X: Samples, member: Estimator) -> Samples:
    """Give X in the precision that a linear model has learnt in, as it insists."""
    dtype = getattr(getattr(member, "coef_", None), "dtype", None)
    return X.astype(dtype) if dtype is not None and hasattr(X, "astype") else X


def _batch_size(member: Estimator, n: int) -> int:
    size = getattr(member, "batch_size", _BATCH_SIZE)
    return min(n, size if isinstance(size, int) else 200)  # the MLPs' "auto"


def _fit(recipe: Recipe, own: TrainingSet, weight: Array) -> Estimator:
    if own.y.ndim == 1 and own.y.min() == own.y.max():
        return stand_in(own, weight)
    member = clone(recipe.template)
    params, validation = {}, None
    if takes_validation(member):
        own, validation = _split_for_stopping(recipe, replace(own, weight=weight))
        weight = own.weight
    if takes_weights(member) and counts_rows(member):
        copies = _copies(own, own.without_class_weight(weight))
        rows = np.repeat(np.arange(len(own)), copies)
        own, weight = own.subset(rows), (weight / copies)[rows]
    if (weight != 1).any():
        if takes_weights(member):
            params["sample_weight"] = weight
        else:
            own = own.subset(np.repeat(np.arange(len(own)), _repeats(own, weight)))
    if isinstance(own.task, Classification):
        y = own.task.decode(own.y)
        absent = set(own.task.classes.tolist()) - set(y.tolist())
        for name, by_class in params_named(member, "class_weight").items():
            if isinstance(by_class, dict):
                kept = {k: v for k, v in by_class.items() if k not in absent}
                member.set_params(**{name: kept})
    params |= _params(recipe, "fit", own)

    def fit(model: Estimator, targets: Callable[[Array], Array]) -> None:
        if validation is None:
            model.fit(own.X, targets(own.y), **params)
        else:
            fit_with_validation(model, own, validation, targets, params)

    with warnings.catch_warnings():
        # A small subset of many classes looks like a regression target.
        warnings.filterwarnings("ignore", "The number of unique classes")
        try:
            fit(member, own.task.decode)
        except _REFUSALS as error:
            if not _may_need_indices(member, own):
                raise
            member = clone(member)
            try:
                fit(member, np.asarray)
            except _REFUSALS:
                raise error from None
            member.predicts_indices_ = True
    return member


def _split_for_stopping(
    recipe: Recipe, own: TrainingSet
) -> tuple[TrainingSet, TrainingSet]:
    """Return the samples to train on and to stop on. Too few serve as both."""
    if recipe.validation is not None:
        validation = recipe.validation.with_columns(recipe.columns)
        known = np.isin(validation.y, own.y) if own.y.ndim == 1 else True
        if len(rows := np.flatnonzero(known & (validation.weight > 0))):
            return own, validation.subset(rows)
    if not len(rows := stopping_fold(own, recipe.index)):
        return own, own
    return own.subset(np.setdiff1d(np.arange(len(own)), rows)), own.subset(rows)


def _copies(own: TrainingSet, weight: Array) -> Array:
    """Count the rows that each sample stands for. Only whole weights are repeats."""
    if (weight % 1).any():
        weight = np.ones(len(own)) if own.copies is None else own.copies
    share = min(1, max(_MAX_REPEATS, len(own)) / weight.sum())
    return np.maximum(weight * share, 1).round().astype(np.intp)


def _repeats(own: TrainingSet, weight: Array) -> Array:
    """Turn weights into repeats, of which the lightest class has its own number.

    Class weights are seldom whole, so what is left over is carried to the next sample
    of the class.
    """
    if own.class_weight is None:
        return weight.astype(np.intp)
    order = np.argsort(own.y, kind="stable")
    total = np.cumsum(weight[order] / own.class_factor.min()).round()
    return np.diff(total, prepend=0).astype(np.intp)[np.argsort(order)]


def _may_need_indices(member: Estimator, own: TrainingSet) -> bool:
    """Tell whether a refusal may be of the labels: XGBoost takes only 0 to K - 1."""
    by_class = params_named(member, "class_weight").values()
    return (
        isinstance(own.task, Classification)
        and own.task.classes.tolist() != list(range(own.task.n_outputs))
        and not any(isinstance(weights, dict) for weights in by_class)
    )


def _params(recipe: Recipe, method: str, own: TrainingSet) -> dict[str, Any]:
    return {
        key: own.metadata[value.name] if isinstance(value, PerSample) else value
        for key, value in recipe.params.get(method, {}).items()
    }
