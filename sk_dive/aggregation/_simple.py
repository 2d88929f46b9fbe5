"""Aggregators that learn nothing from the training samples."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sk_dive._data.params import draw_seed
from sk_dive._data.types import Array, Seed
from sk_dive.aggregation._base import (
    CalibratedAggregator,
    MixingAggregator,
    center_and_scale,
)
from sk_dive.aggregation._mixing import top_mask, top_weights, weights_beside


class Average(CalibratedAggregator):
    """Ask every member, and give each the same share.

    Parameters
    ----------
    mixing : {"proba", "logit"}, default="proba"
        Average the probabilities, or their logarithms. Ignored in regression.
    temperature : float, default=1.0
        Below 1 sharpens the mixed probabilities, and above 1 flattens them.
    scale : float or array-like of shape (n_outputs,), default=1.0
        Multiplies each class's probability, or each target, after the mixing.
    offset : float or array-like of shape (n_outputs,), default=0.0
        Is then added. Probabilities are made to sum to 1 after both.
    fixed_shares : array-like of shape (n_members,), default=None
        A member with a share here has it in every answer. The others divide the rest.

    Examples
    --------
    >>> import numpy as np
    >>> from sk_dive.aggregation import Average
    >>> Average().combine(np.array([[[0.9, 0.1], [0.5, 0.5]]]), None)
    array([[0.7, 0.3]])
    """

    needs_embedding = False
    needs_outputs = False

    def __init__(
        self,
        *,
        mixing: str = "proba",
        temperature: float = 1.0,
        scale: Any = 1.0,
        offset: Any = 0.0,
        fixed_shares: Any = None,
    ) -> None:
        self.mixing = mixing
        self.temperature = temperature
        self.scale = scale
        self.offset = offset
        self.fixed_shares = fixed_shares

    def select(self, Z: Array) -> Array | None:
        """Return the (n_samples, n_members) shares, or None if they are all equal."""
        if self.fixed_shares is None:
            return None
        scores = np.zeros((len(Z), len(self.fixed_shares)))
        return weights_beside(self.fixed_shares, scores, None, 0)


class Confidence(MixingAggregator):
    """Run every member, and average those whose top probability is highest.

    For classification only. It suits members that know when they do not know, and
    not specialists, which are sure of themselves far from their own samples.

    Parameters
    ----------
    top_k : int or None, default=3
        How many members answer for a sample, at most. None means all.
    mixing : {"proba", "logit"}, default="proba"
        Average the probabilities, or their logarithms. Ignored in regression.
    temperature : float, default=1.0
        Below 1 sharpens the mixed probabilities, and above 1 flattens them.
    """

    needs_embedding = False
    needs_outputs = False
    supports_regression = False

    def __init__(
        self, top_k: int | None = 3, *, mixing: str = "proba", temperature: float = 1.0
    ) -> None:
        self.top_k = top_k
        self.mixing = mixing
        self.temperature = temperature

    def reweight(self, Z: Array, outputs: Array, weights: Array) -> Array:
        """Keep the (n_samples, n_members) weights of the most confident members."""
        return weights * top_mask(outputs.max(axis=2).astype(float), self.top_k)


class RandomK(MixingAggregator):
    """Ask a few members at random: the control for any router.

    The draw is a seeded function of the sample's embedding, so a sample gets the same
    members in every call and in any batch.

    Parameters
    ----------
    top_k : int or None, default=3
        How many members answer for a sample, at most. None means all.
    mixing : {"proba", "logit"}, default="proba"
        Average the probabilities, or their logarithms. Ignored in regression.
    temperature : float, default=1.0
        Below 1 sharpens the mixed probabilities, and above 1 flattens them.
    random_state : int, RandomState instance or None, default=None
        Seeds the draws. An ensemble fills in None.
    """

    def __init__(
        self,
        top_k: int | None = 3,
        *,
        mixing: str = "proba",
        temperature: float = 1.0,
        random_state: Seed = None,
    ) -> None:
        self.top_k = top_k
        self.mixing = mixing
        self.temperature = temperature
        self.random_state = random_state

    def select(self, Z: Array) -> Array:
        """Return equal (n_samples, n_members) weights for members drawn at random."""
        check_is_fitted(self)
        # Fast random waves, and not a hash: rounding in Z shifts with the batch, and
        # must not change the draw.
        waves = np.sin((Z - self.center_) @ self.frequencies_ + self.phases_)
        return top_weights(waves, self.top_k, 0)

    def _fit(self, Z: Array, outputs: Array, y: Array, weight: Array) -> None:
        rng = np.random.default_rng(draw_seed(self.random_state))
        self.center_, scale = center_and_scale(Z, weight)
        shape = (Z.shape[1], self.n_members_)
        self.frequencies_ = rng.normal(size=shape) * 100 / (scale * np.sqrt(Z.shape[1]))
        self.phases_ = rng.uniform(0, 2 * np.pi, self.n_members_)
