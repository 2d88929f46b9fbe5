"""Routers that judge members by their losses on nearby samples."""

from typing import Any

from sk_dive._data.task import member_losses
from sk_dive._data.types import Array, Seed
from sk_dive.aggregation._base import CalibratedAggregator
from sk_dive.aggregation._mixing import top_mask, top_weights, weights_beside
from sk_dive.aggregation._neighbors import Neighborhood, NeighborRouter


class LocalLoss(NeighborRouter, CalibratedAggregator):
    """Ask the members whose loss is lowest on the nearest training samples.

    A member's score is minus its mean clipped loss on the neighbours, weighted by
    closeness. The best are mixed by the softmax of their scores.

    Parameters
    ----------
    top_k : int or None, default=3
        How many members answer for a sample, at most. None means all.
    n_neighbors : int, default=16
        How many stored samples are consulted, at most.
    distance_power : float, default=2.0
        A neighbour counts as its distance to the minus this. 0 counts all alike.
    sharpness : float, default=3.0
        Multiplies the scores before the softmax. 0 gives equal shares.
    mixing : {"proba", "logit"}, default="proba"
        Average the probabilities, or their logarithms. Ignored in regression.
    temperature : float, default=1.0
        Below 1 sharpens the mixed probabilities, and above 1 flattens them.
    scale : float or array-like of shape (n_outputs,), default=1.0
        Multiplies each class's probability, or each target, after the mixing.
    offset : float or array-like of shape (n_outputs,), default=0.0
        Is then added. Probabilities are made to sum to 1 after both.
    fixed_shares : array-like of shape (n_members,), default=None
        A member with a share here has it in every answer. The others are routed, and
        divide the rest.
    max_samples : int or None, default=100_000
        The most samples to store, drawn at random. None stores all.
    random_state : int, RandomState instance or None, default=None
        Seeds that draw and the neighbour search. An ensemble fills in None.

    Attributes
    ----------
    losses_ : ndarray of shape (n_stored, n_members)
        Each member's loss on each stored sample.
    candidates_ : ndarray of shape (n_stored, n_candidates) or None
        Under ``samples_per_estimator``, the members behind those columns.
    sample_indices_ : ndarray of shape (n_stored,)
        Which of the samples given to ``fit`` are stored.
    ranking_ : ndarray of shape (n_members,)
        The members from best to worst over all samples, which breaks ties.

    Examples
    --------
    >>> import numpy as np
    >>> from sk_dive.aggregation import LocalLoss
    >>> Z, y = np.array([[0.0], [1.0]]), np.array([0, 1])
    >>> outputs = np.array([[[0.9, 0.1], [0.1, 0.9]]] * 2)
    >>> LocalLoss(top_k=1).fit(Z, outputs, y).select(np.array([[0.2], [0.7]]))
    array([[1., 0.],
           [0., 1.]])
    """

    def __init__(
        self,
        top_k: int | None = 3,
        *,
        n_neighbors: int = 16,
        distance_power: float = 2.0,
        sharpness: float = 3.0,
        mixing: str = "proba",
        temperature: float = 1.0,
        scale: Any = 1.0,
        offset: Any = 0.0,
        fixed_shares: Any = None,
        max_samples: int | None = 100_000,
        random_state: Seed = None,
    ) -> None:
        self.top_k = top_k
        self.n_neighbors = n_neighbors
        self.distance_power = distance_power
        self.sharpness = sharpness
        self.mixing = mixing
        self.temperature = temperature
        self.scale = scale
        self.offset = offset
        self.fixed_shares = fixed_shares
        self.max_samples = max_samples
        self.random_state = random_state

    def _weigh(self, near: Neighborhood) -> Array:
        scores = near.scores(self.losses_, self.sample_weight_, self.distance_power)
        choice = self.top_k, self.sharpness, near.order(self.ranking_)
        return weights_beside(self.fixed_shares, scores, *choice)

    def _record(self, outputs: Array, y: Array) -> None:
        self._record_losses(outputs, y)


class DCSKNN(NeighborRouter, CalibratedAggregator):
    """Ask the members that are most often among the best on the nearest samples.

    Each neighbour names its ``top_k`` members of lowest loss, and the ``top_k`` that
    are named most often get equal shares. Of two that are named equally often, the
    one with the lower mean loss on the neighbours wins.

    Parameters
    ----------
    top_k : int or None, default=3
        How many members answer for a sample, at most. None means all.
    n_neighbors : int, default=16
        How many stored samples are consulted, at most.
    mixing : {"proba", "logit"}, default="proba"
        Average the probabilities, or their logarithms. Ignored in regression.
    temperature : float, default=1.0
        Below 1 sharpens the mixed probabilities, and above 1 flattens them.
    scale : float or array-like of shape (n_outputs,), default=1.0
        Multiplies each class's probability, or each target, after the mixing.
    offset : float or array-like of shape (n_outputs,), default=0.0
        Is then added. Probabilities are made to sum to 1 after both.
    max_samples : int or None, default=100_000
        The most samples to store, drawn at random. None stores all.
    random_state : int, RandomState instance or None, default=None
        Seeds that draw and the neighbour search. An ensemble fills in None.

    Attributes
    ----------
    losses_ : ndarray of shape (n_stored, n_members)
        Each member's loss on each stored sample.
    candidates_ : ndarray of shape (n_stored, n_candidates) or None
        Under ``samples_per_estimator``, the members behind those columns.
    sample_indices_ : ndarray of shape (n_stored,)
        Which of the samples given to ``fit`` are stored.
    ranking_ : ndarray of shape (n_members,)
        The members from best to worst over all samples, which breaks ties.
    """

    def __init__(
        self,
        top_k: int | None = 3,
        *,
        n_neighbors: int = 16,
        mixing: str = "proba",
        temperature: float = 1.0,
        scale: Any = 1.0,
        offset: Any = 0.0,
        max_samples: int | None = 100_000,
        random_state: Seed = None,
    ) -> None:
        self.top_k = top_k
        self.n_neighbors = n_neighbors
        self.mixing = mixing
        self.temperature = temperature
        self.scale = scale
        self.offset = offset
        self.max_samples = max_samples
        self.random_state = random_state

    def _weigh(self, near: Neighborhood) -> Array:
        weights = self.sample_weight_[near.indices]
        named, loss = near.mean(self.best_, weights), near.mean(self.losses_, weights)
        return top_weights(named, self.top_k, 0, near.order(self.ranking_), -loss)

    def _record(self, outputs: Array, y: Array) -> None:
        self._record_losses(outputs, y)
        ranking = self.ranking_ if self.candidates_ is None else None
        self.best_ = top_mask(
            -member_losses(outputs, y, self._loss), self.top_k, ranking
        )
