"""Training data as a weighted set, in which order and repetition do not matter."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sk_dive._data.checks import (
    check_groups,
    check_targets,
    check_weights,
    encode,
    task_of,
)
from sk_dive._data.keys import feature_keys, row_keys
from sk_dive._data.loss import Loss
from sk_dive._data.rows import n_rows, take_columns, take_rows
from sk_dive._data.task import Regression, Task
from sk_dive._data.types import Array, Estimator, Samples


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Samples, encoded targets and positive weights.

    ``source`` gives each sample's first row in the user's X, and ``position`` gives
    each of the user's rows its sample here, or -1 if its weight was 0. ``metadata``
    holds the fit parameters that have one value a sample. Samples with the same
    ``point`` have the same features and different targets; None means that none do.
    ``copies`` counts the rows that merged into each sample; None means one each.
    ``group`` numbers the user's groups, if there are any. ``class_weight`` holds a
    factor a class, by which ``weight`` has already been multiplied.
    """

    X: Samples
    y: Array
    weight: Array
    task: Task
    source: Array = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    position: Array = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    metadata: Mapping[str, Any] = field(default_factory=dict)
    point: Array | None = None
    copies: Array | None = None
    group: Array | None = None
    class_weight: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def class_factor(self) -> Array:
        """The part of each sample's weight that comes from its class."""
        by_class = self.class_weight
        return np.ones(len(self)) if by_class is None else by_class[self.y]

    @property
    def n_repeated(self) -> float:
        """The number of samples, in which whole weights count as repeats."""
        weight = self.without_class_weight(self.weight)
        return float(len(self) if (weight % 1).any() else weight.sum())

    def without_class_weight(self, weight: Array) -> Array:
        """Divide one weight a sample by the class weights, so whole ones stay whole."""
        if self.class_weight is None:
            return weight
        own = weight / self.class_factor
        return np.where(np.isclose(own, own.round(), 1e-12, 0), own.round(), own)

    def with_class_weight(self, by_class: Array | None) -> "TrainingSet":
        """Multiply the weights by a factor a class, and drop classes of factor 0."""
        if by_class is None:
            return self
        kept = self.subset(np.flatnonzero(by_class[self.y]), traced=True)
        weight = kept.weight * by_class[kept.y]
        return replace(kept, weight=weight, class_weight=by_class)

    def subset(self, rows: Array, *, traced: bool = False) -> "TrainingSet":
        """Keep some samples. Only a ``traced`` result maps to the user's rows."""
        kept = TrainingSet(
            take_rows(self.X, rows),
            self.y[rows],
            self.weight[rows],
            self.task,
            metadata={key: take_rows(v, rows) for key, v in self.metadata.items()},
            point=None if self.point is None else self.point[rows],
            copies=None if self.copies is None else self.copies[rows],
            group=None if self.group is None else self.group[rows],
            class_weight=self.class_weight,
        )
        if not traced:
            return kept
        moved = np.full(len(self) + 1, -1)
        moved[rows] = np.arange(len(rows))
        return replace(kept, source=self.source[rows], position=moved[self.position])

    def with_columns(self, columns: Array | None) -> "TrainingSet":
        """Keep some features. None keeps all."""
        return replace(self, X=take_columns(self.X, columns))


def training_set(
    owner: Estimator,
    X: Samples,
    y: Any,
    sample_weight: Any,
    *,
    labels: bool,
    task: Task | None = None,
    fit_params: Mapping[str, Any] | None = None,
    groups: Any = None,
    loss: Loss | None = None,
) -> TrainingSet:
    """Check y and the weights, and make the weighted set of checked samples X.

    Rows of weight 0 go, with any class that only they had. If X holds numbers or
    texts and no fit parameter tells rows apart, identical rows of one group merge and
    the order is made canonical.
    """
    n = n_rows(X)
    y = check_targets(owner, y, n, labels=labels)
    weight = check_weights(sample_weight, n)
    task = task or task_of(y[weight > 0], labels=labels)
    # A row of weight 0 may have an unknown label, so it borrows another row's.
    y = encode(y[np.where(weight > 0, np.arange(n), weight.argmax())], task)
    if isinstance(task, Regression):
        task = replace(task, loss=loss or task.loss)
        task.loss.check_range(y[weight > 0])
    metadata = {k: v for k, v in (fit_params or {}).items() if _is_per_sample(v, n)}
    return weighted_set(X, y, weight, task, metadata, check_groups(groups, weight))


def weighted_set(
    X: Samples,
    y: Array,
    weight: Array,
    task: Task,
    metadata: Mapping[str, Any] | None = None,
    group: Array | None = None,
) -> TrainingSet:
    """Drop, merge and order checked samples whose targets are already encoded."""
    n, kept, metadata = len(y), np.flatnonzero(weight), metadata or {}
    y = y[kept]
    features = None if metadata else feature_keys(X, kept)
    point = None
    if features is None:
        first = inverse = np.arange(len(kept))
    else:
        keys = np.column_stack([features, row_keys(y)])
        if group is not None:
            keys = np.column_stack([keys, group[kept].astype(np.uint64)])
        first, inverse = _distinct(keys)
        point = _distinct(keys[first, :2])[1]
    source = kept[first]
    position = np.full(n, -1)
    position[kept] = inverse
    return TrainingSet(
        take_rows(X, source),
        y[first],
        np.bincount(inverse, weight[kept]),
        task,
        source,
        position,
        {key: take_rows(value, source) for key, value in metadata.items()},
        point,
        np.bincount(inverse),
        None if group is None else group[source],
    )


def _is_per_sample(value: Any, n: int) -> bool:
    sized = isinstance(value, list) or len(getattr(value, "shape", ())) > 0
    return sized and n_rows(value) == n


def _distinct(keys: Array) -> tuple[Array, Array]:
    """Return the first row of each distinct key, in key order, and each row's rank."""
    order = np.lexsort(keys.T[::-1])
    new = np.r_[True, (np.diff(keys[order], axis=0) != 0).any(axis=1)]
    inverse = np.empty(len(keys), dtype=np.intp)
    inverse[order] = np.cumsum(new) - 1
    return order[new], inverse
