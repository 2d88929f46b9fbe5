"""Exact neighbours: a float32 matrix product screens, and float64 decides.

The product's rounding changes with the batch and the thread count, so it only rules
out samples that are provably too far. The rest are measured one pair at a time.
"""

from typing import Any

import numpy as np

from sk_dive._data.types import Array
from sk_dive._geometry.frame import Frame

#: Distances and indices, each of shape (n_queries, n_neighbors), nearest first.
Neighbors = tuple[Array, Array]

_BLOCK = 2**21  # screened distances held at once
_CHUNK = 2**16  # coordinates measured at once
_NARROW = 64  # the most columns, and neighbours, that the compiled search takes


class ExactSearch:
    """Brute-force search among the samples ``Z``; ties go to the lower index."""

    def __init__(self, Z: Array) -> None:
        n, d = Z.shape
        self.Z = Z
        self.frame = Frame(Z)
        self.dtype = np.float32 if d <= 4096 else np.float64
        self.slack = (d + 8) * float(np.finfo(self.dtype).eps)
        # Padding lets any power of two up to 32 divide the columns into groups.
        self.screen = np.zeros((d + 1, -(-n // 32) * 32), dtype=self.dtype)
        for start in range(0, n, 4096):
            moved = self.frame.move(Z[start : start + 4096])
            part = self.screen[:, start : start + len(moved)]
            part[:d] = -2 * moved.T
            part[d] = (1 - self.slack) * np.einsum("ij,ij->i", moved, moved)
        self.screen[d, n:] = 1e36
        self.pruned: Any = None

    def search(self, Q: Array, k: int) -> Neighbors:
        """Return distances and indices, each (len(Q), k), for 1 <= k <= n."""
        n, d = self.Z.shape
        # Loading numba pays only for many pairs, and pruning only within the cache.
        if len(Q) * n >= 2**17 and 0 < n * d <= 2**20 and max(d, k) <= _NARROW:
            from sk_dive._geometry.pruned import PrunedSearch

            self.pruned = self.pruned or PrunedSearch(self.Z)
            return self.pruned.search(Q, k)
        distances = np.empty((len(Q), k))
        indices = np.empty((len(Q), k), dtype=np.intp)
        step = max(1, _BLOCK // max(self.screen.shape))
        for start in range(0, len(Q), step):
            block = slice(start, start + step)
            rows, found = self._candidates(Q[block], k)
            distances[block], indices[block] = nearest(self.Z, Q[block], rows, found, k)
        return distances, indices

    def _candidates(self, Q: Array, k: int) -> tuple[Array, Array]:
        n = len(self.Z)
        moved = self.frame.move(Q)
        norm = np.einsum("ij,ij->i", moved, moved)
        remote = norm > 1e30
        probe = np.ones((len(Q), len(self.screen)), dtype=self.dtype)
        probe[:, :-1] = moved
        probe[remote] = 0
        # score + (1 - slack) * norm is a lower bound on the squared distance.
        score = probe @ self.screen
        # The k-th smallest of the groups' minima is at least the k-th smallest score,
        # and is far cheaper to find.
        depth = next(g for g in (32, 16, 8, 4, 2, 1) if g == 1 or 16 * g * k <= n)
        score = score.reshape(len(Q), depth, -1)
        least = score.min(axis=1)
        offset = (1 - self.slack) * norm
        kth = np.partition(least, k - 1, axis=1)[:, k - 1] + offset
        reach = (kth + 6 * self.slack * norm) / (1 - 4 * self.slack) + 1e-36
        limit = np.where(remote, np.inf, reach - offset)
        width = least.shape[1]
        rows, groups = np.divmod(np.flatnonzero(least <= limit[:, None]), width)
        near = score[rows, :, groups] <= limit[rows, None]
        hits, layers = np.divmod(np.flatnonzero(near), depth)
        found = layers * width + groups[hits]
        real = found < n
        return rows[hits[real]], found[real]


def nearest(Z: Array, Q: Array, rows: Array, found: Array, k: int) -> Neighbors:
    """Keep each query's k nearest among the pairs (``Q[rows]``, ``Z[found]``).

    ``rows`` ascends and names each query at least k times.
    """
    squared = np.empty(len(rows))
    step = max(1, _CHUNK // max(1, Z.shape[1]))
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        gap = Z.take(found[part], axis=0).astype(np.float64, copy=False)
        gap -= Q.take(rows[part], axis=0)
        np.square(gap, out=gap)
        # Narrow samples are summed left to right, as the compiled search sums them.
        narrow = 0 < Z.shape[1] <= _NARROW
        squared[part] = gap.cumsum(axis=1)[:, -1] if narrow else gap.sum(axis=1)
    order = np.lexsort((found, squared, rows))
    keep = order[np.searchsorted(rows, np.arange(len(Q)))[:, None] + np.arange(k)]
    return np.sqrt(squared[keep]), found[keep]
