"""Routers that learn a small net of the embedding, and store no samples."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sk_dive._data.params import draw_seed
from sk_dive._data.task import member_losses
from sk_dive._data.types import Array, Seed
from sk_dive.aggregation._base import CalibratedAggregator
from sk_dive.aggregation._mixing import softmax, top_weights
from sk_dive.aggregation._network import train_network


class NetRouter(CalibratedAggregator):
    """Score the members by a net that is trained on their losses."""

    def __init__(
        self,
        top_k: int | None = 3,
        *,
        n_hidden: int = 64,
        alpha: float = 1.0,
        max_iter: int = 5000,
        mixing: str = "proba",
        temperature: float = 1.0,
        scale: Any = 1.0,
        offset: Any = 0.0,
        random_state: Seed = None,
    ) -> None:
        self.top_k = top_k
        self.n_hidden = n_hidden
        self.alpha = alpha
        self.max_iter = max_iter
        self.mixing = mixing
        self.temperature = temperature
        self.scale = scale
        self.offset = offset
        self.random_state = random_state

    def _fit(self, Z: Array, outputs: Array, y: Array, weight: Array) -> None:
        losses = member_losses(outputs, y, self._loss)
        self.network_ = train_network(
            Z,
            losses,
            weight,
            self._gradient,
            start=self._start(np.average(losses, axis=0, weights=weight)),
            n_hidden=self.n_hidden,
            alpha=self.alpha,
            max_iter=self.max_iter,
            seed=draw_seed(self.random_state),
        )

    @staticmethod
    def _start(mean_losses: Array) -> Array:
        """Return the net's outputs before it is trained."""
        return np.zeros_like(mean_losses)

    @staticmethod
    def _gradient(scores: Array, losses: Array) -> Array:
        """Return the derivative of each sample's training loss by the net's outputs."""
        raise NotImplementedError


class Gate(NetRouter):
    """Ask the members that a small gating net prefers.

    The net gives every member a share of each sample, and is trained to maximise the
    likelihood of the mixture. Its size does not depend on the number of samples.

    Parameters
    ----------
    top_k : int or None, default=3
        How many members answer for a sample, at most. None means all.
    n_hidden : int, default=64
        The width of each of the two hidden layers.
    alpha : float, default=1.0
        The L2 penalty, which is divided by the number of samples.
    max_iter : int, default=5000
        The most mini-batch steps to take. Small data takes fewer.
    mixing : {"proba", "logit"}, default="proba"
        Average the probabilities, or their logarithms. Ignored in regression.
    temperature : float, default=1.0
        Below 1 sharpens the mixed probabilities, and above 1 flattens them.
    scale : float or array-like of shape (n_outputs,), default=1.0
        Multiplies each class's probability, or each target, after the mixing.
    offset : float or array-like of shape (n_outputs,), default=0.0
        Is then added. Probabilities are made to sum to 1 after both.
    random_state : int, RandomState instance or None, default=None
        Seeds the net's start and its batches. An ensemble fills in None.

    Attributes
    ----------
    network_ : callable
        Maps an embedding to (n_samples, n_members) logits of the shares.
    """

    def select(self, Z: Array) -> Array:
        """Return the ``top_k`` largest of the (n_samples, n_members) shares."""
        check_is_fitted(self)
        return top_weights(self.network_(Z), self.top_k, 1)

    @staticmethod
    def _gradient(scores: Array, losses: Array) -> Array:
        # Of -log(sum(share * likelihood)): the prior share minus the posterior one.
        return softmax(scores) - softmax(scores - losses)


class LossPredict(NetRouter):
    """Average the members whose loss a small regression net predicts to be lowest.

    The net has one output for each member, and is trained under squared error.

    Parameters
    ----------
    top_k : int or None, default=3
        How many members answer for a sample, at most. None means all.
    n_hidden : int, default=64
        The width of each of the two hidden layers.
    alpha : float, default=1.0
        The L2 penalty, which is divided by the number of samples.
    max_iter : int, default=5000
        The most mini-batch steps to take. Small data takes fewer.
    mixing : {"proba", "logit"}, default="proba"
        Average the probabilities, or their logarithms. Ignored in regression.
    temperature : float, default=1.0
        Below 1 sharpens the mixed probabilities, and above 1 flattens them.
    scale : float or array-like of shape (n_outputs,), default=1.0
        Multiplies each class's probability, or each target, after the mixing.
    offset : float or array-like of shape (n_outputs,), default=0.0
        Is then added. Probabilities are made to sum to 1 after both.
    random_state : int, RandomState instance or None, default=None
        Seeds the net's start and its batches. An ensemble fills in None.

    Attributes
    ----------
    network_ : callable
        Maps an embedding to (n_samples, n_members) predicted losses.
    """

    def select(self, Z: Array) -> Array:
        """Return equal (n_samples, n_members) weights for the least losses."""
        check_is_fitted(self)
        return top_weights(-self.network_(Z), self.top_k, 0)

    @staticmethod
    def _start(mean_losses: Array) -> Array:
        return mean_losses

    @staticmethod
    def _gradient(scores: Array, losses: Array) -> Array:
        return np.subtract(scores, losses) / losses.shape[1]
