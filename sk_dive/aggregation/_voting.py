"""Votes, in which a member's say is the same for every sample."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sk_dive._data.types import Array
from sk_dive.aggregation._base import BuiltInAggregator
from sk_dive.aggregation._mixing import count_votes, mix, shares


class Vote(BuiltInAggregator):
    """Hard majority: a class's probability is the share of members that name it.

    A tie goes to the first class, as in scikit-learn's ``VotingClassifier``. For
    classification only.

    Examples
    --------
    >>> import numpy as np
    >>> from sk_dive.aggregation import Vote
    >>> outputs = np.array([[[0.6, 0.4], [0.6, 0.4], [0.6, 0.4], [0.0, 1.0]]])
    >>> Vote().combine(outputs, None)
    array([[0.75, 0.25]])
    """

    needs_embedding = False
    needs_outputs = False
    supports_regression = False

    def combine(self, outputs: Array, weights: Array | None) -> Array:
        """Return each class's (n_samples, n_classes) share of the votes."""
        return count_votes(outputs, weights)


class FixedWeights(BuiltInAggregator):
    """Weigh the members by the same fitted ``weights_`` for every sample."""

    needs_embedding = False
    weights_: Array

    def select(self, Z: Array) -> Array:
        """Return ``weights_`` for each sample, as (n_samples, n_members)."""
        check_is_fitted(self)
        return np.tile(self.weights_, (len(Z), 1))


class WeightedVote(FixedWeights):
    """A vote in which some members count more than others.

    Parameters
    ----------
    weights : array-like of shape (n_members,), default=None
        Each member's say. None means its accuracy, or in regression the inverse of
        its mean squared error. A member of weight 0 is never run.
    voting : {"hard", "soft"}, default="hard"
        Count labels, with ties going to the first class, or average probabilities.
        Numbers are always averaged.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        The members' shares, which sum to 1.
    """

    def __init__(self, weights: Any = None, *, voting: str = "hard") -> None:
        self.weights = weights
        self.voting = voting

    @property
    def needs_outputs(self) -> bool:  # type: ignore[override]
        """Whether the weights have to be learned."""
        return self.weights is None

    def combine(self, outputs: Array, weights: Array | None) -> Array:
        """Return the (n_samples, n_outputs) shares of the vote, or the mean."""
        if self.voting == "soft" or getattr(self, "is_regression_", False):
            return mix(outputs, weights)
        return count_votes(outputs, weights)

    def _check_params(self) -> None:
        super()._check_params()
        if self.weights is not None:
            check_shares("weights", self.weights)

    def _fit(self, Z: Array, outputs: Array, y: Array, weight: Array) -> None:
        if self.weights is not None:
            self.weights_ = check_shares("weights", self.weights, self.n_members_)
        elif self.is_regression_:
            errors = relative_squared_errors(outputs, y, weight)
            self.weights_ = shares(1 / errors.mean(axis=1))
        else:
            self.weights_ = shares(weight @ (outputs.argmax(axis=2) == y[:, None]))


#: An error this far below a target's variance is rounding, and not skill.
MIN_ERROR = 1e-12


def scaled_residuals(outputs: Array, y: Array, weight: Array) -> Array:
    """Return (n, m, n_outputs) residuals in units of each target's deviation."""
    mean = np.average(y, axis=0, weights=weight)
    deviation = np.sqrt(np.average((y - mean) ** 2, axis=0, weights=weight))
    return (outputs - y[:, None]) / np.where(deviation > 0, deviation, 1)


def relative_squared_errors(outputs: Array, y: Array, weight: Array) -> Array:
    """Return (m, n_outputs) mean squared errors over each target's variance."""
    squares = scaled_residuals(outputs, y, weight) ** 2
    return np.maximum(np.average(squares, axis=0, weights=weight), MIN_ERROR)


def check_shares(name: str, value: Any, n_members: int | None = None) -> Array:
    """Require one number for each member, and scale them to sum to 1."""
    numbers = np.asarray(value)
    if not (
        numbers.ndim == 1
        and numbers.dtype.kind in "biuf"
        and np.isfinite(numbers).all()
        and (numbers >= 0).all()
        and numbers.any()
        and n_members in (None, len(numbers))
    ):
        members = "member" if n_members is None else f"of the {n_members} members"
        raise ValueError(
            f"{name}={value!r} is not valid; pass None, or one number >= 0 for each "
            f"{members}, not all of them 0."
        )
    return shares(numbers.astype(float))
