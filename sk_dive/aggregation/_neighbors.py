"""What the routers that consult a sample's nearest neighbours have in common."""

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sk_dive._data.params import draw_seed
from sk_dive._data.types import Array, Seed
from sk_dive._geometry.neighbors import NeighborIndex
from sk_dive.aggregation._base import BuiltInAggregator, draw_samples
from sk_dive.aggregation._mixing import shares


class NeighborRouter(BuiltInAggregator):
    """Store samples, and a record of how each member did on each of them."""

    n_neighbors: int
    max_samples: int | None
    random_state: Seed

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
        distances, stored = self._query(Z)
        return distances, self.sample_indices_[stored]

    def _fit(self, Z: Array, outputs: Array, y: Array, weight: Array) -> None:
        seed = draw_seed(self.random_state)
        self.sample_indices_ = rows = draw_samples(weight, self.max_samples, seed)
        if len(rows) < len(y):
            Z, outputs, y, weight = Z[rows], outputs[rows], y[rows], weight[rows]
        self.index_ = NeighborIndex(Z, seed)
        self.sample_weight_ = weight / np.quantile(weight, 0.5, method="lower")
        self._record(outputs, y)

    def _record(self, outputs: Array, y: Array) -> None:
        """Keep what the router needs to know about the stored samples."""
        raise NotImplementedError

    def _query(self, Z: Array) -> tuple[Array, Array]:
        """Give distances to the nearest stored samples, and their positions."""
        check_is_fitted(self)
        n_neighbors = min(self.n_neighbors, len(self.sample_indices_))
        return self.index_.query(np.asarray(Z, dtype=float), n_neighbors)


def closeness(distances: Array, power: float = 2.0) -> Array:
    """Weigh (n, K) neighbours by distance to the minus ``power``, in any unit.

    A neighbour at distance 0 counts as if it were at a thousandth of the distance to
    the farthest one, so it dominates without dividing by zero.
    """
    farthest = distances.max(axis=1, keepdims=True)
    squares = (distances / np.where(farthest > 0, farthest, 1)) ** 2 + 1e-6
    return (squares.min(axis=1, keepdims=True) / squares) ** (power / 2)


def neighbor_mean(values: Array, indices: Array, weights: Array) -> Array:
    """Average stored (n_stored, m) values over (n, K) weighted neighbours."""
    return np.einsum("nk,nkm->nm", shares(weights), values[indices], dtype=float)


def local_scores(
    distances: Array,
    indices: Array,
    losses: Array,
    sample_weight: Array,
    power: float = 2.0,
) -> Array:
    """Score members by minus their mean loss nearby, nearer samples counting more."""
    weights = closeness(distances, power) * sample_weight[indices]
    return -neighbor_mean(losses, indices, weights)
