"""Nearest neighbours of embedded samples, and the similarity between them."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

from sk_dive._data.params import check_number
from sk_dive._data.types import Array
from sk_dive._geometry.approximate import CellSearch, partition
from sk_dive._geometry.exact import ExactSearch, Neighbors

#: The most samples that are searched exactly; benchmarks/neighbors.py shows why.
MAX_EXACT = 40_000


class NeighborIndex:
    """Euclidean neighbours among the samples ``Z``, of shape (n, d).

    The search is exact up to ``MAX_EXACT`` samples. Above that it can miss a
    neighbour, but the distances to those that it finds are still exact.

    A query's answer does not depend on the other queries in the call or on the
    thread count, and several threads may query at once. A pickle holds only plain
    arrays, from which the first query builds the search structure again.
    """

    def __init__(self, Z: Array, seed: int = 0) -> None:
        self.Z = _check_embedding(Z).copy()
        if not len(self.Z):
            raise ValueError("There are no samples to search; pass at least one.")
        self.seed = int(seed)
        large = len(self.Z) > MAX_EXACT and self.Z.size > 0
        self.partition = partition(self.Z, self.seed) if large else None
        self._search: ExactSearch | CellSearch | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_search": None}

    def query(self, Z: Array, n_neighbors: int) -> Neighbors:
        """Return sorted distances and indices, each (len(Z), min(n_neighbors, n))."""
        Z = _check_embedding(Z)
        if Z.shape[1] != self.Z.shape[1]:
            raise ValueError(
                f"The embedding has {Z.shape[1]} columns, and had {self.Z.shape[1]} "
                "in fit; use an embedding of fixed width."
            )
        return self._searcher().search(Z, self._cap(n_neighbors))

    def graph(self, n_neighbors: int) -> Neighbors:
        """Return the stored samples' neighbours, each sample itself in column 0."""
        searcher, k = self._searcher(), self._cap(n_neighbors)
        if isinstance(searcher, CellSearch):
            distances, indices = searcher.search_stored(k)
        else:
            distances, indices = searcher.search(self.Z, k)
        rows = np.flatnonzero(indices[:, 0] != np.arange(len(indices)))
        # Drop the sample where it stands, or else the farthest neighbour.
        drop = indices[rows] == rows[:, None]
        drop[:, -1] |= ~drop.any(axis=1)
        for table, first in ((distances, 0.0), (indices, rows)):
            table[rows, 1:] = table[rows][~drop].reshape(len(rows), drop.shape[1] - 1)
            table[rows, 0] = first
        return distances, indices

    def _cap(self, n_neighbors: int) -> int:
        check_number("n_neighbors", n_neighbors, 1, integer=True)
        return min(int(n_neighbors), len(self.Z))

    def _searcher(self) -> ExactSearch | CellSearch:
        # Threads that race here build equal structures, so no lock is needed.
        if self._search is None:
            if self.partition is None:
                self._search = ExactSearch(self.Z)
            else:
                self._search = CellSearch(self.Z, *self.partition)
        return self._search


def similarity_graph(
    Z: Array, graph: Neighbors | None, seed: int = 0
) -> sparse.csr_array:
    """Compute the (n, n) Gaussian kernel whose width is the mean pairwise distance.

    Entry [u, v] is set where u is among v's neighbours in ``graph``, and everywhere
    if ``graph`` is None.
    """
    n = len(Z)
    sample = np.random.default_rng(seed).choice(n, min(n, 512), replace=False)
    sigma = pdist(Z[sample]).mean() if n > 1 else 0.0
    distances = cdist(Z, Z) if graph is None else graph[0]
    # The sample can be all alike while the data is not.
    kernel = distances / (sigma or distances.mean() or 1.0)
    kernel *= kernel
    kernel *= -0.5
    np.exp(kernel, out=kernel)
    if graph is None:
        return sparse.csr_array(kernel)
    index = np.int32 if kernel.size < 2**31 else np.int64
    starts = np.arange(0, kernel.size + 1, kernel.shape[1], dtype=index)
    columns = kernel.ravel(), graph[1].astype(index).ravel(), starts
    return sparse.csc_array(columns, shape=(n, n)).tocsr()


def _check_embedding(Z: Array) -> Array:
    Z = np.asarray(Z)
    Z = np.asarray(Z, np.float32 if Z.dtype == np.float32 else np.float64, order="C")
    if Z.ndim != 2:
        raise ValueError(
            f"The embedding has shape {Z.shape}; use one that gives a dense array of "
            "shape (n_samples, n_components)."
        )
    for extreme in (float(Z.min(initial=0)), float(Z.max(initial=0))):
        if not abs(extreme) < 1e150:
            raise ValueError(
                f"The embedding holds {extreme}, so distances cannot be measured; "
                "impute or rescale the samples in the embedding."
            )
    return Z
