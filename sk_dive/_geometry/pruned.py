"""Exact neighbours for large batches: a compiled search that skips distant leaves.

Samples are rotated to their principal axes and cut into leaves of equal size. Float32
only rules out leaves and samples that are provably too far. The rest are measured in
float64, so the answers equal the brute-force search's to the last bit.

Importing this module imports numba.
"""

import numpy as np

from sk_dive._data.types import Array
from sk_dive._geometry.frame import Frame
from sk_dive.assignment._compile import compiled, inner

_LEAF = 64  # samples in a leaf
_EPS = float(np.finfo(np.float32).eps)
_FAR = np.float32(1e37)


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
        starts = np.arange(0, len(Z), _LEAF)
        self.leaves = _blocks(moved)
        self.low = _blocks(np.minimum.reduceat(moved, starts))
        self.high = _blocks(np.maximum.reduceat(moved, starts))

    def search(self, Q: Array, k: int) -> tuple[Array, Array]:
        """Return distances and indices, each (len(Q), k), for 1 <= k <= n."""
        moved = (self.frame.move(Q) @ self.axes).astype(np.float32)
        squared = np.full((len(Q), k), np.inf)
        indices = np.zeros((len(Q), k), dtype=np.intp)
        tree = self.Z, self.order, self.leaves, self.low, self.high
        Q = np.array(Q, dtype=np.float64, order="C")
        _search_leaves(*tree, Q, moved, squared, indices)
        return np.sqrt(squared), indices


def _leaf_order(points: Array, rows: Array) -> Array:
    """Order the rows as a k-d tree does, so that only the last leaf is not full."""
    if len(rows) <= _LEAF:
        return rows
    own = points[rows]
    half = -(-len(rows) // (2 * _LEAF)) * _LEAF
    rows = rows[np.argpartition(own[:, own.var(axis=0).argmax()], half)]
    return np.r_[_leaf_order(points, rows[:half]), _leaf_order(points, rows[half:])]


def _blocks(points: Array) -> Array:
    """Lay (n, d) points out as (blocks, d, _LEAF), padded with inf."""
    padded = np.pad(points, [(0, -len(points) % _LEAF), (0, 0)], constant_values=np.inf)
    return padded.reshape(-1, _LEAF, points.shape[1]).transpose(0, 2, 1).copy()


@compiled
def _search_leaves(
    Z: Array,
    order: Array,
    leaves: Array,
    low: Array,
    high: Array,
    Q: Array,
    moved: Array,
    squared: Array,
    indices: Array,
) -> None:
    """Fill in ``squared`` and ``indices``; ``moved`` is Q in the leaves' frame."""
    n_leaves, width, k = len(leaves), Z.shape[1], squared.shape[1]
    gaps = np.empty(len(low) * _LEAF, dtype=np.float32)
    near = np.empty(_LEAF, dtype=np.float32)
    best = np.zeros(k + 1, dtype=np.float32)  # 0, then the k least rough distances
    found = np.empty(len(Z), dtype=np.intp)
    rough = np.empty(len(Z), dtype=np.float32)
    # Rounding moves a distance by a share of itself, and a share of the query's norm.
    stretch = 1 + 4 * (width + 8) * _EPS
    for row in range(len(Q)):
        query, norm = moved[row], 0.0
        for j in range(width):
            norm += query[j] * query[j]
        margin = 4 * _EPS * np.sqrt(norm) + 1e-17
        _box_distances(low, high, query, gaps)
        home = gaps[:n_leaves].argmin()
        best[1:] = _FAR
        limit, count = _FAR, 0

        # Outwards from the nearest leaf, since leaves close in order lie close.
        for step in range(2 * max(home + 1, n_leaves - home)):
            leaf = home + ((step + 1) >> 1 if step & 1 else -(step >> 1))
            if leaf < 0 or leaf >= n_leaves or gaps[leaf] > limit:
                continue
            if not _leaf_distances(leaves, leaf, query, limit, near):
                continue
            for slot in range(_LEAF):
                distance = near[slot]
                if distance > limit:
                    continue
                found[count], rough[count] = leaf * _LEAF + slot, distance
                count += 1
                if distance < best[k]:
                    place = k
                    while best[place - 1] > distance:
                        best[place] = best[place - 1]
                        place -= 1
                    best[place] = distance
            limit = np.float32((np.sqrt(best[k]) * stretch + margin) ** 2)

        for candidate in range(count):
            if rough[candidate] <= limit:
                _keep_if_near(Z, order[found[candidate]], Q, row, squared, indices)


@inner
def _box_distances(low: Array, high: Array, query: Array, out: Array) -> None:
    """Put in ``out`` the squared distance from the query to every leaf's box."""
    out[:] = 0
    for block in range(len(low)):
        for j in range(len(query)):
            value = query[j]
            for slot in range(low.shape[2]):
                gap = max(min(value, high[block, j, slot]), low[block, j, slot]) - value
                out[block * _LEAF + slot] += gap * gap


@inner
def _leaf_distances(
    leaves: Array, leaf: int, query: Array, limit: float, out: Array
) -> bool:
    """Put a leaf's squared distances in ``out``; tell if any is within ``limit``."""
    out[:] = 0
    for j in range(len(query)):
        value = query[j]
        for slot in range(len(out)):
            gap = leaves[leaf, j, slot] - value
            out[slot] += gap * gap
    within = False
    for slot in range(len(out)):
        within |= out[slot] <= limit
    return within


@inner
def _keep_if_near(
    Z: Array, sample: int, Q: Array, row: int, squared: Array, indices: Array
) -> None:
    """Measure a sample in float64, and insert it among the row's sorted neighbours."""
    total = 0.0
    for j in range(Z.shape[1]):
        total += (Z[sample, j] - Q[row, j]) ** 2
    place = k = squared.shape[1]
    while place and (total, sample) < (
        squared[row, place - 1],
        indices[row, place - 1],
    ):
        place -= 1
        if place + 1 < k:
            squared[row, place + 1] = squared[row, place]
            indices[row, place + 1] = indices[row, place]
    if place < k:
        squared[row, place], indices[row, place] = total, sample
