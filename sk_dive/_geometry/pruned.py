"""Exact neighbours for large batches: a compiled search that skips distant leaves.

Samples are rotated to their principal axes and cut into leaves of equal size. Float32
only rules out leaves and samples that are provably too far. The rest are measured in
float64, so the answers equal the brute-force search's to the last bit.

Importing this module imports numba.
"""

import numpy as np

from sk_dive._data.types import Array
from sk_dive._geometry.exact import Frame, Neighbors
from sk_dive._geometry.leaf_kernels import LEAF, search_leaves


class PrunedSearch:
    """Search among narrow samples ``Z``; ties go to the lower index."""

    def __init__(self, Z: Array) -> None:
        self.Z = np.ascontiguousarray(Z, dtype=np.float64)
        self.frame = Frame(Z)
        moved = self.frame.move(Z)
        self.axes = np.linalg.eigh(moved.T @ moved)[1]
        moved = (moved @ self.axes).astype(np.float32)
        self.order = _leaf_order(moved, np.arange(len(Z)))
        moved = moved[self.order]
        starts = np.arange(0, len(Z), LEAF)
        self.leaves = _blocks(moved)
        self.low = _blocks(np.minimum.reduceat(moved, starts))
        self.high = _blocks(np.maximum.reduceat(moved, starts))

    def search(self, Q: Array, k: int) -> Neighbors:
        """Give distances and indices, each (len(Q), k), for 1 <= k <= n."""
        moved = (self.frame.move(Q) @ self.axes).astype(np.float32)
        squared = np.full((len(Q), k), np.inf)
        indices = np.zeros((len(Q), k), dtype=np.intp)
        tree = self.Z, self.order, self.leaves, self.low, self.high
        Q = np.array(Q, dtype=np.float64, order="C")
        search_leaves(*tree, Q, moved, squared, indices)
        return np.sqrt(squared), indices


def _leaf_order(points: Array, rows: Array) -> Array:
    """Order the rows as a k-d tree does, so that only the last leaf is not full."""
    if len(rows) <= LEAF:
        return rows
    own = points[rows]
    half = -(-len(rows) // (2 * LEAF)) * LEAF
    rows = rows[np.argpartition(own[:, own.var(axis=0).argmax()], half)]
    return np.r_[_leaf_order(points, rows[:half]), _leaf_order(points, rows[half:])]


def _blocks(points: Array) -> Array:
    """Lay (n, d) points out as (blocks, d, LEAF) on cache lines, padded with inf."""
    padded = np.pad(points, [(0, -len(points) % LEAF), (0, 0)], constant_values=np.inf)
    memory = np.empty(padded.size + 16, dtype=np.float32)
    start = -memory.ctypes.data % 64 // 4
    blocks = memory[start : start + padded.size].reshape(-1, points.shape[1], LEAF)
    blocks[:] = padded.reshape(-1, LEAF, points.shape[1]).transpose(0, 2, 1)
    return blocks
