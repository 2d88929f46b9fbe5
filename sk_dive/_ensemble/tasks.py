"""The prediction methods of classifiers and of regressors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, get_tags

from sk_dive._data.task import Task
from sk_dive._data.types import Array, Samples
from sk_dive._members.kinds import has_tags, is_net
from sk_dive._members.spec import listed_estimators


class ProbabilityClassifier(ClassifierMixin):
    """A subclass writes ``_proba``, which answers for checked samples."""

    classes_: Array
    _checked: Callable[..., Samples]

    def _proba(self, X: Samples) -> Array:
        raise NotImplementedError

    def predict_proba(self, X: Samples) -> Array:
        """Predict class probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        # Shares that sum to 1 can round to just above it, which log_loss refuses.
        return np.minimum(self._proba(self._checked(X)), 1)

    def predict_log_proba(self, X: Samples) -> Array:
        """Predict the logarithm of the class probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Samples) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class EnsembleClassifierMixin(ProbabilityClassifier):
    """The methods of an ensemble whose members give probabilities."""

    _answer: Callable[..., Array]
    _outputs: Callable[..., Array]

    def _proba(self, X: Samples) -> Array:
        return self._answer(X)

    def member_proba(self, X: Samples) -> Array:
        """Ask every member for its class probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_estimators, n_classes)
            In the order of ``classes_``, with 0 for a class that a member never saw.
        """
        return self._outputs(self._checked(X))


class EnsembleRegressorMixin(RegressorMixin):
    """The methods of an ensemble whose members give numbers."""

    _answer: Callable[..., Array]
    _outputs: Callable[..., Array]
    _checked: Callable[..., Samples]
    _spec: Any
    _task: Task

    def predict(self, X: Samples) -> Array:
        """Predict the targets, running only the members that are selected.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        answer = self._answer(self._checked(X))
        return self._task.decode(answer)

    def member_predictions(self, X: Samples) -> Array:
        """Ask every member for its prediction.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        y : ndarray of shape (n_samples, n_estimators[, n_targets])
            The last axis is there if the fit's ``y`` had two dimensions.
        """
        outputs = self._outputs(self._checked(X))
        return outputs[:, :, 0] if getattr(self._task, "flat", False) else outputs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = all(
            is_net(member)
            or (has_tags(member) and get_tags(member).target_tags.multi_output)
            for member in listed_estimators(self._spec)
        )
        return tags
