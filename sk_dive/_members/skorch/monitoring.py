"""Callbacks that monitor a member's scores."""

import dis
import math
from collections.abc import Iterator
from inspect import iscode, isfunction
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring
from skorch.callbacks import EarlyStopping
from torch import Tensor

from sk_dive._data.types import Estimator
from sk_dive._members.kinds import is_default_net
from sk_dive._members.skorch.loading import as_samples
from sk_dive._members.skorch.traits import own_callbacks

#: How skorch names the validation samples, and its records of them (``valid_loss``).
_NAMES = "dataset_valid", "valid_"


def needs_validation(net: Estimator) -> bool:
    """Tell whether a callback of an initialised net reads a validation score."""
    return _code_reads_validation(net) or any(
        getattr(callback, "on_train", True) is False
        or _code_reads_validation(callback)
        or any(map(_names_validation, vars(callback).values()))
        for callback in own_callbacks(net)
    )


def may_stop(callback: Any) -> bool:
    """Tell whether a KeyboardInterrupt from this callback is skorch's way to stop."""
    return isinstance(callback, EarlyStopping) or _code_reads_validation(callback)


def has_no_score(callback: Any, net: Estimator) -> bool:
    """Tell whether the score that a callback monitors was undefined in this epoch."""
    monitor = getattr(callback, "monitor", None)
    score = net.history[-1].get(monitor) if isinstance(monitor, str) else None
    return isinstance(score, float | np.floating) and math.isnan(score)


def score_or_nan(scoring: Any, n_classes: int, net: Estimator, X: Any, y: Any) -> Any:
    """Compute a score, which is NaN if it needs a class that these samples lack."""
    scorer = check_scoring(net, scoring)
    if isinstance(X, Tensor) and is_default_net(net):
        X = as_samples(net, X.cpu())  # A batch, which its encoder has already read.
    try:
        return scorer(net, X, y)
    except ValueError:
        if len(np.unique(y)) >= n_classes:
            raise
        return math.nan


def _names_validation(value: Any) -> bool:
    """Search a setting, or the code of a function, for one of those names."""
    if isfunction(value) or iscode(value):
        value = tuple(step.argval for step in dis.get_instructions(value))
    if isinstance(value, tuple):
        return any(map(_names_validation, value))
    return isinstance(value, str) and value.startswith(_NAMES)


def _code_reads_validation(owner: Any) -> bool:
    """Search the user's own methods: a callback has no way to declare what it reads."""
    return any(map(_names_validation, _own_methods(type(owner))))


def _own_methods(kind: type) -> Iterator[Any]:
    for base in kind.__mro__:
        if base.__module__.partition(".")[0] not in ("skorch", "sklearn", "sk_dive"):
            yield from filter(isfunction, vars(base).values())
