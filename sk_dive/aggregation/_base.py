"""The steps that every aggregator follows."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from sk_dive._data.loss import Loss
from sk_dive._data.params import check_choice, check_number, draw_seed
from sk_dive._data.saving import Versioned
from sk_dive._data.types import Array
from sk_dive.aggregation._mixing import correct, mix


class BaseAggregator(Versioned, BaseEstimator):
    """Base class of the objects that turn members' outputs into one answer.

    An ensemble calls :meth:`fit` once. To predict, it calls :meth:`select`, runs
    only the selected members, then calls :meth:`reweight` and :meth:`combine`.
    Every step has a default, so a subclass overrides only what it needs.

    Attributes
    ----------
    needs_embedding : bool, default=True
        If False, no embedding is fitted and ``Z`` has no columns.
    needs_outputs : bool, default=True
        If False, :meth:`fit` may be given no samples, which saves running the members.
    has_member_weights : bool, default=True
        Whether the weights are the members' shares in the answer.
    supports_regression : bool, default=True
        Whether the outputs may be numbers as well as probabilities.
    n_members_ : int
        The number of members seen by :meth:`fit`.
    is_regression_ : bool
        Whether :meth:`fit` was given numbers to predict.

    Examples
    --------
    >>> import numpy as np
    >>> from sk_dive.aggregation import BaseAggregator
    >>> class BySign(BaseAggregator):
    ...     def select(self, Z):
    ...         return np.column_stack([Z[:, 0] < 0, Z[:, 0] >= 0]).astype(float)
    >>> weights = BySign().select(np.array([[2.0]]))
    >>> BySign().combine(np.array([[[0.9, 0.1], [0.2, 0.8]]]), weights)
    array([[0.2, 0.8]])
    """

    needs_embedding = True
    needs_outputs = True
    has_member_weights = True
    supports_regression = True
    #: The loss by which routers judge numbers. An ensemble sets its own.
    _loss: Loss | None = None

    def fit(
        self, Z: Array, outputs: Array, y: Array, sample_weight: Array | None = None
    ) -> Self:
        """Learn which members to trust, and where.

        Parameters
        ----------
        Z : ndarray of shape (n_samples, n_dimensions)
            The samples' embedding.
        outputs : ndarray of shape (n_samples, n_members, n_outputs)
            Every member's probabilities, or its numbers in regression.
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Class indices, or in regression the targets, always in two dimensions.
        sample_weight : ndarray of shape (n_samples,), default=None
            How much each sample counts. Samples of weight 0 have no influence.

        Returns
        -------
        self : object
        """
        self._check_params()
        Z, outputs, y, weight = check_training_data(Z, outputs, y, sample_weight)
        if y.ndim == 2 and not self.supports_regression:
            raise ValueError(
                f"{type(self).__name__} needs class labels, but y holds numbers; for "
                "regression pass an aggregator such as 'local_loss' or 'average'."
            )
        if self.needs_outputs and not weight.any():
            raise ValueError(
                f"{type(self).__name__} was given no sample of positive weight; pass "
                "at least one."
            )
        self.n_members_ = outputs.shape[1]
        self.is_regression_ = y.ndim == 2
        self._fit(Z, outputs, y, weight)
        return self

    def select(self, Z: Array) -> Array | None:
        """Choose the members to ask, before any of them is run.

        Parameters
        ----------
        Z : ndarray of shape (n_samples, n_dimensions)
            The samples' embedding.

        Returns
        -------
        weights : ndarray of shape (n_samples, n_members) or None
            Not negative, and 0 for a member that need not run. None asks everyone.
        """
        return None

    def reweight(self, Z: Array, outputs: Array, weights: Array) -> Array:
        """Revise the weights once the selected members have answered.

        Parameters
        ----------
        Z : ndarray of shape (n_samples, n_dimensions)
            The samples' embedding.
        outputs : ndarray of shape (n_samples, n_members, n_outputs)
            The members' answers, 0 where a member was not asked.
        weights : ndarray of shape (n_samples, n_members)
            The selection, scaled to sum to 1 for each sample.

        Returns
        -------
        weights : ndarray of shape (n_samples, n_members)
            By default, unchanged.
        """
        return weights

    def combine(self, outputs: Array, weights: Array | None) -> Array:
        """Merge the members' answers into one.

        Parameters
        ----------
        outputs : ndarray of shape (n_samples, n_members, n_outputs)
            The members' answers, 0 where a member was not asked.
        weights : ndarray of shape (n_samples, n_members) or None
            The members' shares. None gives equal shares.

        Returns
        -------
        answer : ndarray of shape (n_samples, n_outputs)
            By default, the weighted mean.
        """
        return mix(outputs, weights)

    def _check_params(self) -> None:
        """Raise on a bad parameter. Ensembles call this before any training."""

    def _fit(self, Z: Array, outputs: Array, y: Array, weight: Array) -> None:
        """Learn from checked arrays."""


def _each_number(name: str, value: Any, **limits: Any) -> None:
    for number in value if np.ndim(value) == 1 else [value]:
        check_number(name, number, **limits)


def _check_fixed_shares(name: str, value: Any) -> None:
    if value is None:
        return
    _each_number(name, value, high=1)
    if np.ndim(value) != 1 or np.sum(value) > 1 + 1e-9:
        raise ValueError(
            f"{name}={value!r} is not valid; pass None, or one share a member, of at "
            "most 1 in all."
        )


_count = partial(check_number, low=1, integer=True)

#: A parameter's name means the same in every built-in aggregator.
_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "top_k": partial(_count, also=[None]),
    "max_samples": partial(_count, also=[None]),
    "n_neighbors": _count,
    "n_hidden": _count,
    "max_iter": _count,
    "n_draws": _count,
    "sharpness": check_number,
    "distance_power": check_number,
    "alpha": check_number,
    "concentration": partial(check_number, above=True),
    "temperature": partial(check_number, above=True),
    "scale": partial(_each_number, above=True),
    "offset": partial(_each_number, low=-np.inf),
    "fixed_shares": _check_fixed_shares,
    "mixing": partial(check_choice, choices=["proba", "logit"]),
    "ties": partial(check_choice, choices=["share", "loss"]),
    "voting": partial(check_choice, choices=["hard", "soft"]),
    "random_state": lambda _, value: draw_seed(deepcopy(value)),
}


class BuiltInAggregator(BaseAggregator):
    """An aggregator whose parameters are checked by name."""

    def _check_params(self) -> None:
        for name, value in self.get_params(deep=False).items():
            if name in _CHECKS:
                _CHECKS[name](name, value)


class MixingAggregator(BuiltInAggregator):
    """An aggregator with the parameters ``mixing`` and ``temperature``."""

    mixing: str
    temperature: float

    def combine(self, outputs: Array, weights: Array | None) -> Array:
        """Mix the members' answers by their weights.

        Parameters
        ----------
        outputs : ndarray of shape (n_samples, n_members, n_outputs)
        weights : ndarray of shape (n_samples, n_members) or None

        Returns
        -------
        answer : ndarray of shape (n_samples, n_outputs)
        """
        if getattr(self, "is_regression_", False):
            return mix(outputs, weights)
        return mix(outputs, weights, self.mixing, self.temperature)


class CalibratedAggregator(MixingAggregator):
    """An aggregator whose mixed answer is corrected by ``scale`` and ``offset``.

    If it has the parameter ``fixed_shares``, its ``select`` honours that.
    """

    scale: Any
    offset: Any
    fixed_shares: Any = None

    def combine(self, outputs: Array, weights: Array | None) -> Array:
        """Mix the members' answers by their weights, and correct the result.

        Parameters
        ----------
        outputs : ndarray of shape (n_samples, n_members, n_outputs)
        weights : ndarray of shape (n_samples, n_members) or None

        Returns
        -------
        answer : ndarray of shape (n_samples, n_outputs)
        """
        answer = super().combine(outputs, weights)
        self._check_sizes(*outputs.shape[1:])
        numbers = getattr(self, "is_regression_", False)
        return correct(answer, self.scale, self.offset, probabilities=not numbers)

    def fit(
        self, Z: Array, outputs: Array, y: Array, sample_weight: Array | None = None
    ) -> Self:
        """Fit as :meth:`BaseAggregator.fit` does, and check the parameters' sizes."""
        super().fit(Z, outputs, y, sample_weight)
        self._check_sizes(*np.shape(outputs)[1:])
        return self

    def _check_sizes(self, n_members: int, n_outputs: int) -> None:
        if self.fixed_shares is not None and len(self.fixed_shares) != n_members:
            raise ValueError(
                f"fixed_shares={self.fixed_shares!r} is not valid; pass None, or one "
                f"share for each of the {n_members} members."
            )
        for name in "scale", "offset":
            if np.size(value := getattr(self, name)) not in (1, n_outputs):
                raise ValueError(
                    f"{name}={value!r} is not valid; pass one number, or one for each "
                    f"of the {n_outputs} classes or targets."
                )
        if not getattr(self, "is_regression_", False) and np.min(self.offset) < 0:
            raise ValueError(
                f"offset={self.offset!r} would give negative probabilities; pass "
                "numbers >= 0."
            )


def check_training_data(
    Z: Any, outputs: Any, y: Any, sample_weight: Any
) -> tuple[Array, Array, Array, Array]:
    """Return the arguments of ``fit`` as arrays whose shapes agree."""
    Z, outputs, y = np.asarray(Z, dtype=float), np.asarray(outputs), np.asarray(y)
    weight = np.ones(len(y)) if sample_weight is None else sample_weight
    weight = np.asarray(weight, dtype=float)
    n = len(y)
    if (Z.ndim, outputs.ndim, len(Z), len(outputs), weight.shape) != (2, 3, n, n, (n,)):
        raise ValueError(
            f"Z, outputs, y and sample_weight have shapes {Z.shape}, {outputs.shape}, "
            f"{y.shape} and {weight.shape}; pass (n, d), (n, n_members, n_outputs), "
            "(n,) or (n, n_outputs), and (n,)."
        )
    if y.ndim == 1 and n and not _are_indices(y, outputs.shape[2]):
        raise ValueError(
            f"y starts with {y[:3].tolist()}; pass class indices below "
            f"{outputs.shape[2]}, or for regression an array of shape (n, n_outputs)."
        )
    if not (np.isfinite(weight).all() and (weight >= 0).all()):
        raise ValueError(
            f"sample_weight holds {weight.min()} to {weight.max()}; pass finite "
            "weights that are not negative."
        )
    return Z, outputs, y, weight


def _are_indices(y: Array, n_classes: int) -> bool:
    return y.dtype.kind in "iu" and y.min() >= 0 and y.max() < n_classes


def draw_samples(weight: Array, max_samples: int | None, seed: int) -> Array:
    """Return the sorted indices of at most ``max_samples`` samples that have weight."""
    rows = np.flatnonzero(weight)
    if max_samples is None or len(rows) <= max_samples:
        return rows
    return np.sort(np.random.default_rng(seed).choice(rows, max_samples, replace=False))


def center_and_scale(Z: Array, weight: Array) -> tuple[Array, float]:
    """Return the embedding's mean, and one deviation for all of its dimensions."""
    center = np.average(Z, axis=0, weights=weight)
    squares = np.average((Z - center) ** 2, axis=0, weights=weight)
    varies = np.ptp(Z[weight > 0], axis=0).any()
    return center, float(np.sqrt(squares.mean())) if varies else 1.0
