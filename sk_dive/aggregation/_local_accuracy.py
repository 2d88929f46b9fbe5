"""The classic dynamic selection methods, which count right answers nearby."""

import numpy as np

from sk_dive._data.types import Array, Seed
from sk_dive.aggregation._base import MixingAggregator
from sk_dive.aggregation._mixing import count_votes, labels_of, mix, shares, top_weights
from sk_dive.aggregation._neighbors import Neighborhood, NeighborRouter

#: The share of the probabilities in a tied vote: enough to settle it, and no more.
TIEBREAK = 1e-9


class CountingRouter(NeighborRouter):
    """Count right answers in a region of exactly ``n_neighbors`` samples."""

    supports_regression = False

    def _counts(self, near: Neighborhood) -> Array:
        """Return how often each neighbour counts.

        Ensembles merge copies of a sample into one of greater weight. As published,
        each copy takes up a place, so the farthest neighbours may get none.
        """
        copies = self.sample_weight_[near.indices]
        room = np.full(copies.shape, float(self.n_neighbors))
        room[:, 1:] -= copies[:, :-1].cumsum(axis=1).round(9)
        return np.clip(room, 0, copies)

    def _record(self, outputs: Array, y: Array) -> None:
        answered = ~np.isnan(outputs[:, :, 0])
        self.correct_ = (outputs.argmax(axis=2) == y[:, None]) & answered


class OracleRouter(CountingRouter):
    """Let the members vote that were right on the neighbours."""

    def __init__(
        self,
        *,
        n_neighbors: int = 7,
        voting: str = "hard",
        max_samples: int | None = 100_000,
        random_state: Seed = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.voting = voting
        self.max_samples = max_samples
        self.random_state = random_state

    def combine(self, outputs: Array, weights: Array | None) -> Array:
        """Return each class's (n_samples, n_classes) share of the weighted vote."""
        if self.voting == "soft":
            return mix(outputs, weights)
        votes = count_votes(outputs, weights)
        tied = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1
        proba = mix(outputs[tied], None if weights is None else weights[tied])
        votes[tied] += TIEBREAK * (proba - votes[tied])
        return votes


class KNORAU(OracleRouter):
    """K-nearest oracles, union: a member has a vote for each neighbour it gets right.

    If no member gets any neighbour right, all vote. For classification only. The
    method is by Ko, Sabourin and Britto (2008).

    Parameters
    ----------
    n_neighbors : int, default=7
        How many stored samples are consulted, at most.
    voting : {"hard", "soft"}, default="hard"
        Count labels, and settle a tie by the probabilities; or average those.
    max_samples : int or None, default=100_000
        The most samples to store, drawn at random. None stores all.
    random_state : int, RandomState instance or None, default=None
        Seeds that draw and the neighbour search. An ensemble fills in None.

    Attributes
    ----------
    correct_ : ndarray of shape (n_stored, n_members)
        Whether each member is right on each stored sample.
    candidates_ : ndarray of shape (n_stored, n_candidates) or None
        Under ``samples_per_estimator``, the members behind those columns.
    sample_indices_ : ndarray of shape (n_stored,)
        Which of the samples given to ``fit`` are stored.
    """

    def _weigh(self, near: Neighborhood) -> Array:
        return shares(near.mean(self.correct_, self._counts(near)))


class KNORAE(OracleRouter):
    """K-nearest oracles, eliminate: members that get every neighbour right vote.

    The farthest neighbour is dropped until there is such a member, and if none gets
    even the nearest right, all vote. For classification only. The method is by Ko,
    Sabourin and Britto (2008).

    Parameters
    ----------
    n_neighbors : int, default=7
        How many stored samples are consulted, at most.
    voting : {"hard", "soft"}, default="hard"
        Count labels, and settle a tie by the probabilities; or average those.
    max_samples : int or None, default=100_000
        The most samples to store, drawn at random. None stores all.
    random_state : int, RandomState instance or None, default=None
        Seeds that draw and the neighbour search. An ensemble fills in None.

    Attributes
    ----------
    correct_ : ndarray of shape (n_stored, n_members)
        Whether each member is right on each stored sample.
    candidates_ : ndarray of shape (n_stored, n_candidates) or None
        Under ``samples_per_estimator``, the members behind those columns.
    sample_indices_ : ndarray of shape (n_stored,)
        Which of the samples given to ``fit`` are stored.
    """

    def _weigh(self, near: Neighborhood) -> Array:
        right = near.read(self.correct_) & (self._counts(near) > 0)[:, :, None]
        streak = np.logical_and.accumulate(right, axis=1).sum(axis=1)
        return shares(streak == streak.max(axis=1, keepdims=True))


class AccuracyRouter(CountingRouter, MixingAggregator):
    """Choose by a local accuracy."""

    top_k: int | None
    ties: str

    def _record(self, outputs: Array, y: Array) -> None:
        super()._record(outputs, y)
        self._record_losses(outputs, y)

    def _choose(self, accuracy: Array, near: Neighborhood) -> Array:
        if self.ties == "share":
            accuracy = accuracy.round(9)
            last = min(self.top_k or near.pairs.width, near.pairs.width)
            return shares(accuracy >= np.sort(accuracy, axis=1)[:, [-last]])
        scores = near.scores(self.losses_, self.sample_weight_)
        return top_weights(accuracy, self.top_k, 0, near.order(self.ranking_), scores)


class OLA(AccuracyRouter):
    """Overall local accuracy: ask the member that gets most neighbours right.

    For classification only. The method is by Woods, Kegelmeyer and Bowyer (1997).

    Parameters
    ----------
    top_k : int or None, default=1
        How many members answer for a sample, apart from ties. None means all.
    n_neighbors : int, default=7
        How many stored samples are consulted, at most.
    ties : {"share", "loss"}, default="share"
        Members are often tied for the last place. Either they all answer, which is
        more accurate, or the one that :class:`LocalLoss` would prefer does.
    mixing : {"proba", "logit"}, default="proba"
        Average the probabilities, or their logarithms. Ignored in regression.
    temperature : float, default=1.0
        Below 1 sharpens the mixed probabilities, and above 1 flattens them.
    max_samples : int or None, default=100_000
        The most samples to store, drawn at random. None stores all.
    random_state : int, RandomState instance or None, default=None
        Seeds that draw and the neighbour search. An ensemble fills in None.

    Attributes
    ----------
    correct_ : ndarray of shape (n_stored, n_members)
        Whether each member is right on each stored sample.
    candidates_ : ndarray of shape (n_stored, n_candidates) or None
        Under ``samples_per_estimator``, the members behind those columns.
    sample_indices_ : ndarray of shape (n_stored,)
        Which of the samples given to ``fit`` are stored.
    """

    def __init__(
        self,
        top_k: int | None = 1,
        *,
        n_neighbors: int = 7,
        ties: str = "share",
        mixing: str = "proba",
        temperature: float = 1.0,
        max_samples: int | None = 100_000,
        random_state: Seed = None,
    ) -> None:
        self.top_k = top_k
        self.n_neighbors = n_neighbors
        self.ties = ties
        self.mixing = mixing
        self.temperature = temperature
        self.max_samples = max_samples
        self.random_state = random_state

    def _weigh(self, near: Neighborhood) -> Array:
        return self._choose(near.mean(self.correct_, self._counts(near)), near)


class LCA(AccuracyRouter):
    """Local class accuracy: trust the member that is best at the class it names.

    Every member is run. Its score is its accuracy on the neighbours that belong to
    the class it predicts, or 0 if there are none. For classification only. The method
    is by Woods, Kegelmeyer and Bowyer (1997).

    Parameters
    ----------
    top_k : int or None, default=1
        How many members answer for a sample, apart from ties. None means all.
    n_neighbors : int, default=7
        How many stored samples are consulted, at most.
    ties : {"share", "loss"}, default="loss"
        Members are often tied for the last place. Either they all answer, or the
        one that :class:`LocalLoss` would prefer does.
    mixing : {"proba", "logit"}, default="proba"
        Average the probabilities, or their logarithms. Ignored in regression.
    temperature : float, default=1.0
        Below 1 sharpens the mixed probabilities, and above 1 flattens them.
    max_samples : int or None, default=100_000
        The most samples to store, drawn at random. None stores all.
    random_state : int, RandomState instance or None, default=None
        Seeds that draw and the neighbour search. An ensemble fills in None.

    Attributes
    ----------
    correct_ : ndarray of shape (n_stored, n_members)
        Whether each member is right on each stored sample.
    candidates_ : ndarray of shape (n_stored, n_candidates) or None
        Under ``samples_per_estimator``, the members behind those columns.
    labels_ : ndarray of shape (n_stored,)
        The stored samples' class indices.
    sample_indices_ : ndarray of shape (n_stored,)
        Which of the samples given to ``fit`` are stored.
    """

    def __init__(
        self,
        top_k: int | None = 1,
        *,
        n_neighbors: int = 7,
        ties: str = "loss",
        mixing: str = "proba",
        temperature: float = 1.0,
        max_samples: int | None = 100_000,
        random_state: Seed = None,
    ) -> None:
        self.top_k = top_k
        self.n_neighbors = n_neighbors
        self.ties = ties
        self.mixing = mixing
        self.temperature = temperature
        self.max_samples = max_samples
        self.random_state = random_state

    def select(self, Z: Array) -> Array | None:
        """Ask every member, or return the (n_samples, n_members) candidates."""
        return None if self.candidates_ is None else super().select(Z)

    def reweight(self, Z: Array, outputs: Array, weights: Array) -> Array:
        """Return equal (n_samples, n_members) weights for the most accurate members."""
        near = self._near(Z)
        own = near.pairs.pick(outputs), near.pairs.pick(weights)
        return near.pairs.dense(self._reweigh(near, *own))

    def _reweigh(self, near: Neighborhood, outputs: Array, weights: Array) -> Array:
        counts = self._counts(near)[:, None]
        named = self.labels_[near.indices][:, :, None] == labels_of(outputs)[:, None]
        total = (counts @ named)[:, 0]
        right = (counts @ (named & near.read(self.correct_)))[:, 0]
        accuracy = np.where(weights > 0, right / np.where(total > 0, total, 1), -1)
        return self._choose(accuracy, near) * (weights > 0)

    def _record(self, outputs: Array, y: Array) -> None:
        super()._record(outputs, y)
        self.labels_ = y.copy()
