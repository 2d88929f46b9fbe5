"""What the routers that consult a sample's nearest neighbours have in common."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sk_dive._data.pairs import Pairs
from sk_dive._data.params import draw_seed
from sk_dive._data.task import member_losses
from sk_dive._data.types import Array, Seed
from sk_dive._geometry.neighbors import NeighborIndex
from sk_dive.aggregation._base import BuiltInAggregator, draw_samples
from sk_dive.aggregation._mixing import rank_members, shares


@dataclass(frozen=True, eq=False)
class Neighborhood:
    """The K nearest stored samples of n others, and their candidates.

    A new sample takes the candidates of its nearest. ``slots`` is (n, K, width), and
    tells in which slot each neighbour has each of them, or is -1 if it does not. It is
    None if all samples share their candidates.
    """

    distances: Array
    indices: Array
    pairs: Pairs
    slots: Array | None = None

    @classmethod
    def of(
        cls, distances: Array, indices: Array, stored: Pairs, own: Pairs | None = None
    ) -> Self:
        """Describe these (n, K) neighbours, among samples with the ``stored`` pairs."""
        pairs = own or stored.take(indices[:, 0])
        if stored.shared:
            return cls(distances, indices, pairs)
        slots = np.full((*indices.shape, stored.width), -1, dtype=np.int16)
        for slot, members in enumerate(stored.members.T):
            slots[members[indices][:, :, None] == pairs.members[:, None]] = slot
        return cls(distances, indices, pairs, slots)

    def nearest(self, k: int) -> "Neighborhood":
        """Keep the k nearest neighbours."""
        slots = None if self.slots is None else self.slots[:, :k]
        return Neighborhood(
            self.distances[:, :k], self.indices[:, :k], self.pairs, slots
        )

    def read(self, record: Array) -> Array:
        """Return the neighbours' (n, K, width) entries of a record of losses or hits.

        A member that is no candidate of a neighbour is far from it. It counts as a
        miss there, or as having the neighbour's worst loss.
        """
        own = record[self.indices]
        if self.slots is None:
            return own
        absent = False if own.dtype == bool else own.max(axis=2, keepdims=True)
        return np.where(self.slots < 0, absent, np.take_along_axis(own, self.slots, 2))

    def mean(self, record: Array, weights: Array) -> Array:
        """Average a record over the neighbours, by their (n, K) weights."""
        return np.einsum("nk,nkm->nm", shares(weights), self.read(record), dtype=float)

    def scores(self, losses: Array, sample_weight: Array, power: float = 2.0) -> Array:
        """Score candidates by minus their mean loss, nearer samples counting more."""
        weights = closeness(self.distances, power) * sample_weight[self.indices]
        return -self.mean(losses, weights)

    def order(self, ranking: Array) -> Array | None:
        """Return the members' ranking as one of the slots, if all samples share it."""
        return ranking if self.pairs.shared else None


class NeighborRouter(BuiltInAggregator):
    """Store samples, and a record of how each of their candidates did on them."""

    n_neighbors: int
    max_samples: int | None
    random_state: Seed
    #: The members behind the columns of the record. None stands for all, in order.
    candidates_: Array | None = None

    def select(self, Z: Array) -> Array | None:
        """Choose the members to ask, by their record on the nearest stored samples.

        Parameters
        ----------
        Z : ndarray of shape (n_samples, n_dimensions)
            The samples' embedding.

        Returns
        -------
        weights : ndarray of shape (n_samples, n_members)
        """
        near = self._near(Z)
        return near.pairs.dense(self._weigh(near))

    def kneighbors(self, Z: Array) -> tuple[Array, Array]:
        """Find the stored samples that decide each sample's route.

        Parameters
        ----------
        Z : ndarray of shape (n_samples, n_dimensions)
            The samples' embedding.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_neighbors)
            Nearest first.
        indices : ndarray of shape (n_samples, n_neighbors)
            Positions among the samples given to ``fit``.
        """
        near = self._near(Z)
        return near.distances, self.sample_indices_[near.indices]

    def _fit_shortlists(
        self, Z: Array, outputs: Array, y: Array, weight: Array, pairs: Pairs
    ) -> None:
        """Fit on checked arrays, with the outputs of each sample's candidates."""
        self.n_members_, self.is_regression_ = pairs.n_members, y.ndim == 2
        seed = draw_seed(self.random_state)
        self.sample_indices_ = rows = draw_samples(weight, self.max_samples, seed)
        if len(rows) < len(y):
            Z, outputs, y, weight = Z[rows], outputs[rows], y[rows], weight[rows]
        self.index_ = NeighborIndex(Z, seed)
        self.sample_weight_ = weight / np.quantile(weight, 0.5, method="lower")
        self.candidates_ = None if pairs.shared else pairs.members[rows]
        self._record(outputs, y)

    def _fit(self, Z: Array, outputs: Array, y: Array, weight: Array) -> None:
        self._fit_shortlists(Z, outputs, y, weight, Pairs.complete(self.n_members_))

    def _record(self, outputs: Array, y: Array) -> None:
        """Keep what the router needs to know about the stored samples."""
        raise NotImplementedError

    def _record_losses(self, outputs: Array, y: Array) -> None:
        self.losses_ = member_losses(outputs, y, self._loss).astype(np.float32)
        self.ranking_ = rank_members(self.losses_, self.sample_weight_, self._pairs)

    def _weigh(self, near: Neighborhood) -> Array:
        """Return the candidates' weights, as :meth:`select` does those of all."""
        return np.ones((len(near.indices), near.pairs.width))

    def _reweigh(self, near: Neighborhood, outputs: Array, weights: Array) -> Array:
        """Revise the candidates' weights, as :meth:`reweight` does those of all."""
        return weights

    @property
    def _pairs(self) -> Pairs:
        if self.candidates_ is None:
            return Pairs.complete(self.n_members_)
        return Pairs(self.candidates_, self.n_members_)

    def _near(self, Z: Array) -> Neighborhood:
        check_is_fitted(self)
        n_neighbors = min(self.n_neighbors, len(self.sample_indices_))
        found = self.index_.query(np.asarray(Z, dtype=float), n_neighbors)
        return Neighborhood.of(*found, self._pairs)


def closeness(distances: Array, power: float = 2.0) -> Array:
    """Weigh (n, K) neighbours by distance to the minus ``power``, in any unit.

    A neighbour at distance 0 counts as if it were at a thousandth of the distance to
    the farthest one, so it dominates without dividing by zero.
    """
    farthest = distances.max(axis=1, keepdims=True)
    squares = (distances / np.where(farthest > 0, farthest, 1)) ** 2 + 1e-6
    return (squares.min(axis=1, keepdims=True) / squares) ** (power / 2)
