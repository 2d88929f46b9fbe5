"""The prediction methods of classifiers and of regressors."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, get_tags

from sk_dive._data.devices import on_host
from sk_dive._data.params import check_number
from sk_dive._data.rows import n_rows
from sk_dive._data.spread import Spread, fit_spreads
from sk_dive._data.task import Regression
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Samples
from sk_dive._ensemble.base import BaseEnsemble
from sk_dive._ensemble.nested import MetaEstimator
from sk_dive._ensemble.routing import Routed
from sk_dive._ensemble.validation import Validated
from sk_dive._members.answers import member_stds
from sk_dive._members.kinds import has_tags, is_net, offers_std
from sk_dive._members.spec import listed_estimators
from sk_dive.aggregation._mixing import correct, mix


class ScoresTensors:
    """Lets ``score`` take what ``fit`` takes: tensors on any device."""

    def score(self, X: Samples, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        score : float
        """
        return super().score(X, on_host(y), on_host(sample_weight))  # type: ignore[misc]


class ProbabilityClassifier(ScoresTensors, ClassifierMixin, MetaEstimator):
    """A subclass writes ``_proba``, which answers for checked samples."""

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


class EnsembleClassifier(ProbabilityClassifier, BaseEnsemble):
    """The methods of an ensemble whose members give probabilities."""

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


class EnsembleRegressor(ScoresTensors, RegressorMixin, BaseEnsemble):
    """The methods of an ensemble whose members give numbers."""

    _task: Regression
    #: Each target's spread, by its position. None if nothing was validated.
    _spreads: dict[int, Spread] | None = None

    def predict(
        self, X: Samples, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Predict the targets, running only the members that are selected.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.
        return_std : bool, default=False
            Whether to return the uncertainty too. The members' own ``predict`` must
            offer it, as a Gaussian process and a Bayesian ridge do.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
        std : ndarray of the same shape
            Only with ``return_std``. The standard deviation of the mixture of the
            members that are asked: their own, and how far they disagree.
        """
        X, decode = self._checked(X), self._task.decode
        if not return_std:
            return decode(self._answer(X))
        self._check_offers_std()
        parts = [(self._combined(r), self._std(own, r)) for own, r in self._routed(X)]
        answers, stds = zip(*parts, strict=True)
        return decode(np.vstack(answers)), decode(np.vstack(stds))

    def predict_interval(self, X: Samples, confidence_level: float = 0.9) -> Array:
        """Predict a range that holds the target with about this probability.

        It comes from the errors that the fit measured on its validation samples. It is
        wider for noisy samples, may be lopsided, and is approximate: see
        :doc:`/decisions`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.
        confidence_level : float, default=0.9
            Between 0 and 1. Half of the rest lies on each side.

        Returns
        -------
        intervals : ndarray of shape (n_samples, 2[, n_targets])
            The lower and the upper ends. The last axis is there if the fit's ``y`` had
            two dimensions.
        """
        X = self._checked(X)
        check_number("confidence_level", confidence_level, 0, 1, above=True, below=True)
        if self._spreads is None:
            raise ValueError(
                "predict_interval needs answers for validation samples, and nothing "
                "was validated when this model was made; fit it again with "
                "aggregator='auto', on at least 50 samples or with cv=5."
            )
        parts = []
        for own, routed in self._routed(X):
            answer, F = self._combined(routed), self._noise_features(own)
            ends = [
                spread.interval(answer[:, target], F, confidence_level)
                for target, spread in self._spreads.items()
            ]
            parts.append(ends[0] if self._task.flat else np.stack(ends, axis=2))
        return np.vstack(parts)

    def _fit_intervals(self, data: TrainingSet, validated: Validated | None) -> None:
        self._spreads = None
        if validated is not None:
            answer, parts = validated.raw, [own.validation for own in validated.folds]
            if self._aggregator_param().calibrates:
                params = map(self.aggregator_.get_params().get, ["scale", "offset"])
                answer = correct(answer, *params, probabilities=False)
            F = np.vstack([self._noise_features(part.X) for part in parts])
            self._spreads = fit_spreads(data, parts, answer, F)

    def _noise_features(self, X: Samples) -> Array:
        if self.embedding_ is None:
            return np.empty((n_rows(X), 0))
        return self.embedding_._features(X)

    def _check_offers_std(self) -> None:
        if not self.aggregator_.has_member_weights:
            raise ValueError(
                f"return_std=True needs the members' shares, which "
                f"{type(self.aggregator_).__name__} lacks; pass another aggregator."
            )
        for index in self._active:
            if not offers_std(member := self.estimators_[index]):
                raise TypeError(
                    f"return_std=True needs members whose predict takes it, and that "
                    f"of member {index} ({type(member).__name__}) does not; use one "
                    "such as GaussianProcessRegressor or BayesianRidge."
                )

    def _std(self, X: Samples, routed: Routed) -> Array:
        pairs, outputs, weights, unanswered = routed
        asked, members = weights > 0, self.estimators_
        stds = member_stds(members, X, self._task, asked, self._among_all(pairs))
        spread = outputs - mix(outputs, weights)[:, None]
        std = np.sqrt(mix(stds**2 + spread**2, weights))
        std[unanswered] = np.nan
        return std * np.asarray(getattr(self.aggregator_, "scale", 1.0))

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
        return outputs[:, :, 0] if self._task.flat else outputs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = all(
            is_net(member)
            or (has_tags(member) and get_tags(member).target_tags.multi_output)
            for member in listed_estimators(self._spec)
        )
        return tags
