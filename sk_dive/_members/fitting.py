"""Train one scikit-learn style member on a subset that it was not written for."""

import math
import warnings
import zlib
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from sk_dive._data.loss import Loss
from sk_dive._data.rows import CHUNK_CELLS
from sk_dive._data.splits import holders
from sk_dive._data.task import Classification
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.copies import fresh_copy
from sk_dive._members.interrupts import interruptible
from sk_dive._members.kinds import (
    is_fitted_by_steps,
    is_net,
    params_named,
    parts_of,
    takes_encoded,
    takes_validation,
)
from sk_dive._members.repeats import ways_to_weigh
from sk_dive._members.stopping import fit_by_steps, stopping_fold
from sk_dive._members.trainer import Budget, Subset
from sk_dive.preprocessing import TableEncoder
from sk_dive.preprocessing._encoded import encoded_set

#: One call of ``partial_fit`` takes at most this many rows.
_ROWS_A_CALL = CHUNK_CELLS // 256
_BATCH_SIZE = 128
_EPOCHS = 30
_MIN_STEPS = 300


@dataclass(frozen=True, eq=False)
class MemberConfig:
    """All that a worker needs to train one member, beside the training set.

    ``params`` maps ``"fit"`` and ``"partial_fit"`` to their routed parameters; a
    :class:`PerSample` value stands for an entry of the training set's metadata.
    ``validation`` holds the samples that the user set aside, if any. No fit gets more
    than ``most_samples`` rows.
    """

    index: int
    template: Estimator
    seed: int
    columns: Array | None = None
    params: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    validation: TrainingSet | None = None
    most_samples: int | None = None


def data_for(template: Estimator, data: TrainingSet, columns: Any) -> TrainingSet:
    """Return the training set, encoded once for all the members that take it so."""
    shares = takes_encoded(template) and columns is None
    return encoded_set(template.encoder, data) if shares else data


@dataclass(frozen=True)
class PerSample:
    """The name of a fit parameter that is cut to each member's samples."""

    name: str


def fit_afresh(data: TrainingSet, config: MemberConfig, subset: Subset) -> Estimator:
    """Fit a fresh copy on the subset, in the first way that it accepts."""
    own, validation = replace(data.subset(subset.rows), weight=subset.weight), None
    no_counts = own.task.loss == Loss("poisson") and not own.y.any()
    if no_counts or (own.y.ndim == 1 and own.y.min() == own.y.max()):
        return stand_in(own, own.weight)
    if takes_validation(config.template):
        own, validation = _split_for_stopping(config, own)
    own, errors = replace(own, group=holders(own)), []
    for rows, weight in ways_to_weigh(config.template, own, config.most_samples):
        for as_indices in [False] + [True] * _may_need_indices(config.template, own):
            try:
                return _fit(config, own.subset(rows), weight, validation, as_indices)
            except MemoryError:
                raise
            except Exception as error:
                errors.append(error)
    raise errors[0]


def continue_fit(
    data: TrainingSet,
    config: MemberConfig,
    member: Estimator,
    subset: Subset,
    steps: int,
) -> Estimator:
    """Take ``steps`` mini-batch steps with ``partial_fit``."""
    most = config.most_samples or math.inf
    size = _batch_size(member, int(min(len(data), most)))
    batches = subset.batches(steps, size)
    steps_a_call = max(int(min(_ROWS_A_CALL, most)) // size, 1)
    for start in range(0, steps, steps_a_call):
        own = data.subset(batches[start : start + steps_a_call].ravel())
        params = _params(config, "partial_fit", own)
        if isinstance(data.task, Classification):
            params["classes"] = data.task.classes
        X, y = _as_before(own.X, member), data.task.decode(own.y)
        with interruptible():
            member.partial_fit(X, y, **params)
    return member


def steps_alone(member: Estimator, n: int) -> int:
    """Return the steps of a whole fit by ``partial_fit``.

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


def stand_in(data: TrainingSet, weight: Array) -> Estimator:
    """Fit the constant predictor that takes a member's place."""
    dummy = DummyClassifier() if data.y.ndim == 1 else DummyRegressor()
    return dummy.fit(np.zeros((len(data), 1)), data.task.decode(data.y), weight)


def _as_before(X: Samples, member: Estimator) -> Samples:
    """Return X in the precision that a linear model has learnt in, as it insists."""
    dtype = getattr(getattr(member, "coef_", None), "dtype", None)
    return X.astype(dtype) if dtype is not None and hasattr(X, "astype") else X


def _batch_size(member: Estimator, n: int) -> int:
    size = getattr(member, "batch_size", _BATCH_SIZE)
    return min(n, size if isinstance(size, int) else 200)  # the MLPs' "auto"


def _fit(
    config: MemberConfig,
    own: TrainingSet,
    weight: Array | None,
    validation: TrainingSet | None,
    as_indices: bool,
) -> Estimator:
    """Fit a fresh copy on samples that it is free to alter."""
    member = fresh_copy(config.template)
    if isinstance(own.task, Classification):
        absent = np.delete(own.task.classes, own.y).tolist()
        for name, by_class in params_named(member, "class_weight").items():
            if isinstance(by_class, dict):
                kept = {k: v for k, v in by_class.items() if k not in absent}
                member.set_params(**{name: kept})
    params = {} if weight is None else {"sample_weight": weight}
    params |= _params(config, "fit", own)
    targets = np.array if as_indices else own.task.decode
    with (
        warnings.catch_warnings(),
        interruptible(),
        _inner_nets_apart(member, config, own),
    ):
        # A small subset of many classes looks like a regression target.
        warnings.filterwarnings("ignore", "The number of unique classes")
        if is_fitted_by_steps(member, params):
            fit_by_steps(member, own, validation, targets, params)
        else:
            member.fit(own.X, targets(own.y), **_group_params(member, own) | params)
    if as_indices:
        member.predicts_indices_ = True
    return member


def _group_params(member: Estimator, own: TrainingSet) -> dict[str, Any]:
    """Return the fit parameters that take the groups to a pipeline's encoders."""
    steps = member.steps if isinstance(member, Pipeline) else []
    names = [name for name, step in steps if isinstance(step, TableEncoder)]
    if own.group is None or not names:
        return {}
    if not get_config()["enable_metadata_routing"]:
        return {f"{name}__groups": own.group for name in names}
    requested = get_routing_for_object(member).consumes("fit", ["groups"])
    return dict.fromkeys(requested, own.group)


def _inner_nets_apart(
    member: Estimator, config: MemberConfig, own: TrainingSet
) -> AbstractContextManager[Any]:
    """Keep the files of nets inside a member apart, and seed their generators."""
    if not (nets := list(filter(is_net, parts_of(member)))):
        return nullcontext()
    from sk_dive._members.skorch.files import separate_inner_files
    from sk_dive._members.skorch.state import seeded

    folder = f"fit_{config.index}_{zlib.crc32(own.y.tobytes()):08x}"
    for net in nets:
        separate_inner_files(net, folder)
    return seeded(config.seed, *(net.device for net in nets))


def _split_for_stopping(
    config: MemberConfig, own: TrainingSet
) -> tuple[TrainingSet, TrainingSet]:
    """Return the samples to train on and to stop on. Too few serve as both."""
    if config.validation is not None:
        validation = config.validation.with_columns(config.columns)
        known = np.isin(validation.y, own.y) if own.y.ndim == 1 else True
        if len(rows := np.flatnonzero(known & (validation.weight > 0))):
            return own, validation.subset(rows)
    if not len(rows := stopping_fold(own, config.index)):
        return own, own
    return own.subset(np.setdiff1d(np.arange(len(own)), rows)), own.subset(rows)


def _may_need_indices(member: Estimator, own: TrainingSet) -> bool:
    """Tell whether a refusal may be of the labels: XGBoost takes only 0 to K - 1."""
    by_class = params_named(member, "class_weight").values()
    return (
        isinstance(own.task, Classification)
        and own.task.classes.tolist() != list(range(own.task.n_outputs))
        and not any(isinstance(weights, dict) for weights in by_class)
    )


def _params(config: MemberConfig, method: str, own: TrainingSet) -> dict[str, Any]:
    return {
        key: own.metadata[value.name] if isinstance(value, PerSample) else value
        for key, value in config.params.get(method, {}).items()
    }
