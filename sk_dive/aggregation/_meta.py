"""Aggregators that fit an estimator of the user's choice."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted

from sk_dive._data.params import derive_seed, draw_seed
from sk_dive._data.task import Classification, Regression, Task
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Seed
from sk_dive._members.alone import fit_alone
from sk_dive._members.answers import member_outputs
from sk_dive._members.fitting import MemberConfig
from sk_dive._members.spec import templates
from sk_dive.aggregation._base import (
    BuiltInAggregator,
    MixingAggregator,
    center_and_scale,
    draw_samples,
)
from sk_dive.aggregation._mixing import rank_members, top_weights

_RIGHT_OR_WRONG = Classification(np.arange(2))


class Stacking(BuiltInAggregator):
    """Let an estimator learn the answer from all the members' outputs.

    Its features are the members' probabilities side by side, without the first of
    two classes, as in scikit-learn's ``StackingClassifier``; or their numbers.

    It must learn from outputs on samples that the members did not train on, or it
    trusts the member that memorises. ``DynamicSelectionClassifier`` arranges that.
    With other ensembles, give held-out samples to ``with_aggregator``.

    Parameters
    ----------
    estimator : estimator, default=None
        None means ``LogisticRegression``, or ``RidgeCV`` in regression. It is given
        class indices, and the sample weights as they are.
    random_state : int, RandomState instance or None, default=None
        Seeds an estimator that has no seed of its own. An ensemble fills in None.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator.
    """

    needs_embedding = False
    has_member_weights = False

    def __init__(
        self, estimator: Estimator = None, *, random_state: Seed = None
    ) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def combine(self, outputs: Array, weights: Array | None) -> Array:
        """Return the estimator's (n_samples, n_outputs) answer; ignore ``weights``."""
        check_is_fitted(self)
        features = self._features(outputs)
        return member_outputs([self.estimator_], features, self.task_)[:, 0]

    def _check_params(self) -> None:
        super()._check_params()
        if self.estimator is not None:
            _check_estimator(self, self.estimator)

    def _fit(self, Z: Array, outputs: Array, y: Array, weight: Array) -> None:
        n_outputs = outputs.shape[2]
        self.task_: Task
        if self.is_regression_:
            self.task_, default = Regression(n_outputs, n_outputs == 1), RidgeCV()
        else:
            self.task_ = Classification(np.arange(n_outputs))
            default = LogisticRegression(max_iter=1000)
        estimator = default if self.estimator is None else self.estimator
        templates(estimator, 1, labels=y.ndim == 1, name="Stacking's estimator")
        data = TrainingSet(self._features(outputs), y, weight, self.task_)
        data = data.subset(np.flatnonzero(weight))
        self.estimator_ = _fit_model(
            self, estimator, data, draw_seed(self.random_state)
        )

    def _features(self, outputs: Array) -> Array:
        if outputs.shape[2] == 2 and not self.is_regression_:
            outputs = outputs[:, :, 1:]
        return outputs.reshape(len(outputs), -1).astype(float, copy=False)


class Arbiter(MixingAggregator):
    """Fit a referee for each member, and ask the members that are trusted most.

    A referee is a classifier that predicts from a sample's embedding whether its
    member will be right. For classification only; :class:`LossPredict` is the like
    for numbers. The method is by Ortega, Koppel and Argamon (2001).

    Parameters
    ----------
    estimator : classifier, default=None
        The referee, which is copied for each member. None means a decision tree whose
        leaves hold at least 10 samples.
    top_k : int or None, default=1
        How many members answer for a sample, at most. None means all.
    mixing : {"proba", "logit"}, default="proba"
        Average the probabilities, or their logarithms. Ignored in regression.
    temperature : float, default=1.0
        Below 1 sharpens the mixed probabilities, and above 1 flattens them.
    max_samples : int or None, default=100_000
        The most samples that the referees learn from, drawn at random. None means all.
    random_state : int, RandomState instance or None, default=None
        Seeds that draw, and referees that have no seed. An ensemble fills in None.

    Attributes
    ----------
    referees_ : list of estimators
        One for each member. Class 1 means that the member is right.
    ranking_ : ndarray of shape (n_members,)
        The members from best to worst over all samples, which breaks ties.
    """

    supports_regression = False

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        top_k: int | None = 1,
        mixing: str = "proba",
        temperature: float = 1.0,
        max_samples: int | None = 100_000,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.top_k = top_k
        self.mixing = mixing
        self.temperature = temperature
        self.max_samples = max_samples
        self.random_state = random_state

    def select(self, Z: Array) -> Array:
        """Return equal (n_samples, n_members) weights for the most trusted members."""
        check_is_fitted(self)
        scaled = (Z - self.center_) / self.scale_
        trust = member_outputs(self.referees_, scaled, _RIGHT_OR_WRONG)[:, :, 1]
        return top_weights(trust, self.top_k, 0, self.ranking_)

    def _check_params(self) -> None:
        super()._check_params()
        if self.estimator is not None:
            _check_estimator(self, self.estimator)
            templates(self.estimator, 1, labels=True, name="Arbiter's estimator")

    def _fit(self, Z: Array, outputs: Array, y: Array, weight: Array) -> None:
        seed = draw_seed(self.random_state)
        right = outputs.argmax(axis=2) == y[:, None]
        self.ranking_ = rank_members(~right, weight)
        self.center_, self.scale_ = center_and_scale(Z, weight)
        rows = draw_samples(weight, self.max_samples, seed)
        scaled = (Z[rows] - self.center_) / self.scale_
        default = DecisionTreeClassifier(min_samples_leaf=10)
        self.referees_ = [
            _fit_model(
                self,
                default if self.estimator is None else self.estimator,
                TrainingSet(scaled, verdicts, weight[rows], _RIGHT_OR_WRONG),
                derive_seed(seed, member),
            )
            for member, verdicts in enumerate(right[rows].T.astype(int))
        ]


def _check_estimator(owner: Any, estimator: Estimator) -> None:
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise ValueError(
            f"estimator={estimator!r} is not valid in {type(owner).__name__}; pass "
            "None or an instance of one scikit-learn compatible estimator."
        )


def _fit_model(
    owner: Any, estimator: Estimator, data: TrainingSet, seed: int
) -> Estimator:
    """Fit as members are fitted, but blame the aggregator and not a member."""
    try:
        return fit_alone(data, MemberConfig(0, estimator, seed))
    except ValueError as error:
        raise ValueError(
            f"{type(owner).__name__}'s estimator={estimator!r} could not be fitted: "
            f"{error.__cause__ or error}"
        ) from error
