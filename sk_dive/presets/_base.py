"""What the models for raw tables share: reading the table, and the input checks."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags, column_or_1d

from sk_dive._data.checks import (
    Needs,
    check_fitted,
    check_samples,
    check_targets,
    check_weights,
    encode,
    task_of,
)
from sk_dive._data.loss import Loss
from sk_dive._data.params import check_choice
from sk_dive._data.rows import n_rows
from sk_dive._data.saving import Versioned
from sk_dive._data.task import Task
from sk_dive._data.training_set import TrainingSet, training_set
from sk_dive._data.types import Array, Samples
from sk_dive._members.repeats import ways_to_weigh
from sk_dive._members.stopping import stopping_fold
from sk_dive.preprocessing import TableEncoder
from sk_dive.preprocessing._encoded import EncodedTable, encoded_set


class TableModel(Versioned, BaseEstimator):
    """Reads a raw table, unless an ensemble has read it for all its members.

    A subclass writes ``_fit``, which gets encoded samples and targets, and ``_answer``.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    encoder: TableEncoder | None
    encoder_: TableEncoder
    #: Tells an ensemble that it may pass an ``EncodedTable`` as X.
    _takes_encoded = True

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return self.encoder_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """The columns' names, if they are distinct strings."""
        return self.encoder_.feature_names_in_

    def _training_set(
        self, X: Samples, y: Any, sample_weight: Any, groups: Any
    ) -> TrainingSet:
        """Check the parameters and the input, and return it encoded."""
        self._check_params()
        labels = is_classifier(self)
        y = y if y is None else column_or_1d(y, warn=True)
        if isinstance(X, EncodedTable):
            y = check_targets(self, y, n_rows(X), labels=labels)
            task, weight = (
                task_of(y, labels=labels),
                check_weights(sample_weight, len(y)),
            )
            data = TrainingSet(X, encode(y, task), weight, task)
        else:
            X = check_samples(TableEncoder(), X, Needs(dense=True), reset=True)
            data = training_set(self, X, y, sample_weight, labels=labels, groups=groups)
            data = encoded_set(self.encoder, data)
            rows, own = next(ways_to_weigh(self, data, None))
            data = replace(data.subset(rows), weight=check_weights(own, len(rows)))
            if data.group is None and data.point is None:  # Repeats share a fold.
                data = replace(data, point=rows)
        self._check_targets(data.y)
        self.encoder_ = data.X.encoder
        if labels:
            self.classes_ = data.task.decode(np.arange(data.task.n_outputs))
        return data

    def _check_params(self) -> None:
        """Check what the model inside would not."""

    def _check_targets(self, y: Array) -> None:
        """Raise if the model cannot train on these encoded targets."""
        raise NotImplementedError

    def _outputs(self, X: Samples) -> Array:
        check_fitted(self, "encoder_")
        return self._answer(EncodedTable.of(self.encoder_, X))

    def _answer(self, table: EncodedTable) -> Array:
        """Compute the (n_samples, n_outputs) probabilities or values."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class ValidatedTableModel(TableModel):
    """Chooses how closely to fit by its loss on validation samples."""

    def fit(
        self,
        X: Samples,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Samples = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the model to a raw table.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features), or list of str
            Whatever :class:`~sk_dive.preprocessing.TableEncoder` takes.
        y : array-like of shape (n_samples,)
            Class labels or numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each sample counts.
        groups : array-like of shape (n_samples,), default=None
            No group is on both sides of a split.
        X_val : like X, of shape (n_validation_samples, n_features), default=None
            The validation samples. By default a tenth of X is set aside.
        y_val : array-like of shape (n_validation_samples,), default=None
            Their targets.
        sample_weight_val : array-like of shape (n_validation_samples,), default=None
            Their weights.

        Returns
        -------
        self : object
        """
        if (X_val is None) != (y_val is None):
            raise ValueError("Pass both X_val and y_val, or neither.")
        data = validation = self._training_set(X, y, sample_weight, groups)
        if X_val is not None:
            validation = self._given(X_val, y_val, sample_weight_val, data.task)
        elif len(rows := stopping_fold(data, 0)):  # Too few samples serve as both.
            validation = data.subset(rows)
            data = data.subset(np.setdiff1d(np.arange(len(data)), rows))
        self._fit(data, validation)
        return self

    def _given(self, X: Samples, y: Any, weight: Any, task: Task) -> TrainingSet:
        table = EncodedTable.of(self.encoder_, X)
        y = check_targets(self, y, n_rows(table), labels=is_classifier(self))
        return TrainingSet(table, encode(y, task), check_weights(weight, len(y)), task)

    def _fit(self, data: TrainingSet, validation: TrainingSet) -> None:
        raise NotImplementedError


class TableClassifier(ClassifierMixin, TableModel):
    """Answers with classes."""

    def predict_proba(self, X: Samples) -> Array:
        """Compute the probability of each class.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features), or list of str
            The samples.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
        """
        return self._outputs(X)

    def predict(self, X: Samples) -> Array:
        """Return the most probable classes.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features), or list of str
            The samples.

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        best = self._outputs(X).argmax(axis=1)
        return self.classes_[best]

    def _check_targets(self, y: Array) -> None:
        if not y.any():
            name = type(self).__name__
            raise ValueError(f"{name} needs 2 classes, and y has 1 class.")


class TableRegressor(RegressorMixin, TableModel):
    """Answers with numbers, and trains by one of its ``losses``."""

    losses: ClassVar[tuple[str, ...]]
    loss: str
    quantile: float | None

    def predict(self, X: Samples) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features), or list of str
            The samples.

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        return self._outputs(X)[:, 0]

    @property
    def _loss(self) -> Loss:
        check_choice("loss", self.loss, self.losses)
        return Loss.of(self.loss, self.quantile if self.loss == "quantile" else None)

    def _check_targets(self, y: Array) -> None:
        self._loss.check_range(y)
