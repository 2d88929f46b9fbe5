"""Histogram boosting for raw tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.utils.validation import has_fit_parameter

from sk_dive._data.loss import LOSSES
from sk_dive._data.params import draw_seed
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Seed
from sk_dive.preprocessing import TableEncoder
from sk_dive.preprocessing._encoded import EncodedTable
from sk_dive.presets._base import TableClassifier, TableRegressor, ValidatedTableModel

_LEAVES = 6, 8, 12, 20, 31


class _TableBoosting(ValidatedTableModel):
    random_state: Seed

    def _fit(self, data: TrainingSet, validation: TrainingSet) -> None:
        seed, params = draw_seed(self.random_state), self.get_params(deep=False)
        params = {
            k: v for k, v in params.items() if k not in ("encoder", "max_classes")
        }
        if np.ndim(sizes := params["max_leaf_nodes"]):
            params["max_leaf_nodes"] = int(np.random.default_rng(seed).choice(sizes))
        kind: Any = HistGradientBoostingRegressor
        kind = HistGradientBoostingClassifier if is_classifier(self) else kind
        model: Estimator = kind(**params | {"random_state": seed}, early_stopping=True)
        given = {}
        if has_fit_parameter(model, "X_val"):  # Before 1.7 it sets some aside.
            given = {
                "X_val": validation.X.values,
                "y_val": validation.y.ravel(),
                "sample_weight_val": _unless_ones(validation.weight),
            }
        elif len(data) < 10 * data.task.n_outputs or _has_lone_class(data):
            model.set_params(validation_fraction=None)
        weight = _unless_ones(data.weight)
        self.model_ = model.fit(data.X.values, data.y.ravel(), weight, **given)

    @property
    def n_iter_(self) -> int:
        """The number of rounds."""
        return self.model_.n_iter_

    def _answer(self, table: EncodedTable) -> Array:
        if is_classifier(self):
            return self.model_.predict_proba(table.values)
        return self.model_.predict(table.values)[:, None]


def _unless_ones(weight: Array) -> Array | None:
    """Return the weights if they say anything, since boosting is quicker without."""
    return weight if (weight != 1).any() else None


def _has_lone_class(data: TrainingSet) -> bool:
    return data.y.ndim == 1 and np.bincount(data.y).min() < 2


class TableBoostingClassifier(TableClassifier, _TableBoosting):
    """Histogram boosting that reads a raw table and stops early.

    Parameters
    ----------
    learning_rate : float, default=0.06
        The share of each tree that is added.
    max_iter : int, default=1000
        The most rounds.
    max_leaf_nodes : int or sequence of int, default=(6, 8, 12, 20, 31)
        The leaves of a tree. From several, ``random_state`` picks one, so that the
        members of an ensemble differ.
    min_samples_leaf : int, default=10
        The fewest samples in a leaf.
    max_features : float, default=0.35
        The share of the encoded columns that each split chooses from.
    l2_regularization : float, default=1.0
        The penalty on the leaves' values.
    n_iter_no_change : int, default=30
        It stops after this many rounds without a better validation loss.
    max_classes : int or None, default=8
        Each round grows a tree for every class. So with more classes than this, an
        ensemble that has other entries in its list leaves this one out.
    encoder : TableEncoder, default=None
        The settings by which the table is read.
    random_state : int, RandomState or None, default=None
        Seeds the choice of leaves and columns.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    encoder_ : TableEncoder
        The members of an ensemble share one.
    model_ : HistGradientBoostingClassifier
        It takes the encoder's outputs, and predicts positions in ``classes_``.
    """

    def __init__(
        self,
        *,
        learning_rate: float = 0.06,
        max_iter: int = 1000,
        max_leaf_nodes: int | Sequence[int] = _LEAVES,
        min_samples_leaf: int = 10,
        max_features: float = 0.35,
        l2_regularization: float = 1.0,
        n_iter_no_change: int = 30,
        max_classes: int | None = 8,
        encoder: TableEncoder | None = None,
        random_state: Seed = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.l2_regularization = l2_regularization
        self.n_iter_no_change = n_iter_no_change
        self.max_classes = max_classes
        self.encoder = encoder
        self.random_state = random_state


class TableBoostingRegressor(TableRegressor, _TableBoosting):
    """Histogram boosting that reads a raw table and stops early.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "poisson", "gamma", "quantile"}, \
            default="squared_error"
        As in :class:`~sklearn.ensemble.HistGradientBoostingRegressor`.
    quantile : float, default=None
        The level for ``loss="quantile"``, between 0 and 1.
    learning_rate : float, default=0.06
        The share of each tree that is added.
    max_iter : int, default=1000
        The most rounds.
    max_leaf_nodes : int or sequence of int, default=(6, 8, 12, 20, 31)
        The leaves of a tree. From several, ``random_state`` picks one, so that the
        members of an ensemble differ.
    min_samples_leaf : int, default=10
        The fewest samples in a leaf.
    max_features : float, default=0.35
        The share of the encoded columns that each split chooses from.
    l2_regularization : float, default=1.0
        The penalty on the leaves' values.
    n_iter_no_change : int, default=30
        It stops after this many rounds without a better validation loss.
    encoder : TableEncoder, default=None
        The settings by which the table is read.
    random_state : int, RandomState or None, default=None
        Seeds the choice of leaves and columns.

    Attributes
    ----------
    encoder_ : TableEncoder
        The members of an ensemble share one.
    model_ : HistGradientBoostingRegressor
        It takes the encoder's outputs.
    """

    losses = LOSSES

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        learning_rate: float = 0.06,
        max_iter: int = 1000,
        max_leaf_nodes: int | Sequence[int] = _LEAVES,
        min_samples_leaf: int = 10,
        max_features: float = 0.35,
        l2_regularization: float = 1.0,
        n_iter_no_change: int = 30,
        encoder: TableEncoder | None = None,
        random_state: Seed = None,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.l2_regularization = l2_regularization
        self.n_iter_no_change = n_iter_no_change
        self.encoder = encoder
        self.random_state = random_state
