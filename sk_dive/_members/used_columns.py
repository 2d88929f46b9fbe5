"""Find the columns of X that the members read, by shuffling each in turn."""

import pickle
import warnings
from collections.abc import Sequence
from functools import reduce
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline

from sk_dive._data.keys import feature_keys
from sk_dive._data.rows import (
    has_columns,
    is_frame,
    n_rows,
    own_copy,
    series_of,
    take_rows,
    with_columns,
)
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.copies import fresh_copy, seeded
from sk_dive._members.kinds import is_frozen, last_step, transformers, unfrozen, wrapped

#: The test takes a transform a column, so wider X is not tested.
_MAX_COLUMNS = 1000
#: A column is shuffled among a few samples, and among many if that changed nothing.
_FEW, _MANY = 16, 2000


def used_columns(
    members: Sequence[Estimator], data: TrainingSet, seed: int
) -> Array | None:
    """Return the columns that reach any member's last step, or None for all."""
    if sparse.issparse(data.X) or not has_columns(data.X):
        return None
    n_columns = data.X.shape[1]
    # A constant stands in for a member that was never trained.
    members = [
        m for m in members if not isinstance(m, DummyClassifier | DummyRegressor)
    ]
    # A wrapper holds an unfitted pipeline, even if it is frozen.
    chains = [
        (steps, is_frozen(m) and isinstance(unfrozen(m), Pipeline))
        for m in members
        for steps in _chains(m)
    ]
    if n_columns > _MAX_COLUMNS or not all(steps for steps, _ in chains):
        return None
    data = data.subset(np.random.default_rng(seed).permutation(len(data))[:_MANY])
    unused, tested = list(range(n_columns)), set()
    with warnings.catch_warnings(action="ignore"):
        for steps, fitted in chains:
            if not fitted:
                steps = [seeded(step, seed) for step in steps]
            if (key := _identity(steps)) not in tested:
                tested.add(key)
                unused = _unused(steps, fitted, data, unused)
            if not unused:
                return None
    used = np.setdiff1d(np.arange(n_columns), unused)
    return used if len(used) else None


def _chains(member: Estimator) -> list[list[Estimator]]:
    """Return the steps that X takes to each model inside a member."""
    model = unfrozen(member)
    first = [step for step in transformers(model) if hasattr(step, "transform")]
    inner = [chain for own in wrapped(last_step(model)) for chain in _chains(own)]
    return [first + chain for chain in inner or [[]]]


def _identity(steps: list[Estimator]) -> object:
    """Return a key under which copies of the same steps are tested only once."""
    try:
        return joblib.hash(steps)
    except (pickle.PicklingError, TypeError, AttributeError):
        return object()


def _unused(
    steps: list[Estimator], fitted: bool, data: TrainingSet, columns: list[int]
) -> list[int]:
    """Return those of the columns that the steps drop, whatever the targets are.

    A step that selects by the targets may keep other columns in a member's region, so
    the test ends before it.
    """
    y = data.task.decode(data.y)
    while steps:
        try:
            ready = steps if fitted else _fit(steps, data.X, y)
            found = _ignored(ready, data.X, columns)
            if fitted or not found:
                return found
            others = (_fit(steps, data.X, np.roll(y, k, axis=0)) for k in (1, 2, 3))
            if all(_ignored(other, data.X, found) == found for other in others):
                return found
        except Exception:  # If the fault is the member's own, its fit will report it.
            pass
        steps = steps[:-1]
    return []


def _fit(steps: list[Estimator], X: Samples, y: Array) -> list[Estimator]:
    X, fitted = own_copy(X), []
    for step in map(fresh_copy, steps):
        step.fit(own_copy(X), y)
        X = step.transform(X)
        fitted.append(step)
    return fitted


def _ignored(steps: list[Estimator], X: Samples, columns: list[int]) -> list[int]:
    """Return those of the columns whose shuffling leaves the steps' output alone."""

    def output(samples: Samples) -> Any:
        Z = reduce(lambda Z, step: step.transform(Z), steps, own_copy(samples))
        return feature_keys(Z, np.arange(n_rows(Z)))

    for size in _FEW, _MANY:
        # The samples are in random order, so a turn by one place is a shuffle.
        rows = np.arange(min(size, n_rows(X)))
        some, turned = take_rows(X, rows), np.roll(rows, 1)
        if (expected := output(take_rows(X, rows))) is None:
            return []
        cells = series_of(some) if is_frame(X) else some.T
        shuffled = ((c, with_columns(some, {c: cells[c][turned]})) for c in columns)
        columns = [c for c, x in shuffled if np.array_equal(output(x), expected)]
    # A column that is constant in these samples has not been tested.
    return [c for c in columns if len(set(map(str, cells[c]))) > 1]
