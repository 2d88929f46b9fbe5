"""Under a bound on each member's samples: which few members a sample may go to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sk_dive._data.pairs import Pairs
from sk_dive._data.task import MAX_LOSS
from sk_dive._data.types import Array
from sk_dive._ensemble.curriculum import Curriculum
from sk_dive._ensemble.starts import MOST_CLUSTERED
from sk_dive._geometry.neighbors import NeighborIndex

#: A sample's shortlist has at least this many members, if there are that many.
SHORTEST_LIST = 6
#: An answer may cost as much as a sample trained on, so losses are measured on a
#: quarter of the samples, but on at least this many. Generalists need no more.
_FEWEST_MEASURED = 2000


@dataclass(frozen=True, eq=False)
class Regions:
    """Each sample's shortlist of members, which hold no more than ``bound`` samples.

    ``home`` marks the pairs that come before all others, since they fit into the bound
    and give each sample a member. ``distance`` tells how much farther a member is
    than the sample's nearest. Losses are taken on the samples ``measured``.
    """

    pairs: Pairs
    bound: int
    home: Array
    distance: Array
    measured: Array

    def start(self, init: str, size: int, y: Array, seed: int) -> Array:
        """Mark the pairs of a start, in which a sample has at most ``size`` members."""
        rng, members = np.random.default_rng(seed), self.pairs.members
        if init == "subsets":
            return self.home
        if init == "bootstrap":
            priority = rng.random(self.home.shape)
        elif init == "cells" and y.ndim == 1:
            by_class = rng.random((y.max() + 1, self.pairs.n_members))
            priority = by_class[y[:, None], members]
        else:
            priority = -self.distance
        priority = np.where(self.home, np.inf, priority)
        rank = np.argsort(np.argsort(-priority, axis=1, kind="stable"), axis=1)
        return self.pairs.at_most(self.bound, rank < size, priority)


class BoundedCurriculum(Curriculum):
    """The curriculum, with every sample kept at home and every member in its bound."""

    def __init__(self, regions: Regions, *args: Any) -> None:
        super().__init__(*args)
        self.regions = regions

    def limits(self, stage: int) -> tuple[int, int, float, float]:
        k, p, intra, inter = super().limits(stage)
        return k, min(p, self.regions.bound), intra, inter

    def rewards(self, losses: Array) -> Array:
        return super().rewards(losses) + 100 * MAX_LOSS * self.regions.home

    def weights(self, assignment: Array) -> Array:
        weights = super().weights(assignment)  # Background takes the room that is left.
        kept = self.pairs.at_most(self.regions.bound, weights > 0, 1 * assignment)
        return weights * kept


def capped(weights: Array, bound: int | None, seed: int) -> Array:
    """Leave each member at most ``bound`` of its (n_samples, n_members) weights."""
    if bound is None:
        return weights
    chance = np.random.default_rng(seed).random(weights.shape)
    pairs = Pairs.complete(weights.shape[1])
    return weights * pairs.at_most(bound, weights > 0, chance)


def random_subsets(n: int, width: int, bound: int, seed: int) -> Regions:
    """Draw a random subset for each member; they overlap only if they must."""
    order = np.random.default_rng(seed).permutation(n)
    home = np.zeros((n, width), dtype=bool)
    for member in range(width):
        home[np.roll(order, -(member * n // width))[:bound], member] = True
    measured = np.sort(order[:: max(n // _FEWEST_MEASURED, 1)])
    return Regions(Pairs.complete(width), bound, home, np.zeros(width), measured)


def nearest_cells(
    Z: Array, n_members: int, width: int, bound: int, seed: int
) -> Regions:
    """Cut the embedded samples into cells of equal size, and list the nearest cells."""
    rng, n = np.random.default_rng(seed), len(Z)
    cells = _equal_cells(Z, np.arange(n), min(n_members, n), rng)
    own = np.empty(n, dtype=np.intp)
    for member, rows in enumerate(cells):
        own[rows] = member
    centers = np.array([Z[rows].mean(axis=0) for rows in cells])
    distance, members = NeighborIndex(centers, seed).query(Z, max(width, SHORTEST_LIST))
    away = (members != own[:, None]).all(axis=1)
    members[away, -1] = own[away]
    order = np.argsort(members, axis=1)
    members = np.take_along_axis(members, order, axis=1).astype(np.int32)
    distance = np.take_along_axis(distance**2 - distance[:, :1] ** 2, order, axis=1)
    pairs = Pairs(members, len(cells))
    n_measured = max(n // 4, _FEWEST_MEASURED)
    return Regions(
        Pairs.complete(len(cells)) if pairs.width == len(cells) else pairs,
        bound,
        members == own[:, None],
        distance,
        np.sort(rng.permutation(n)[:n_measured]),
    )


def _equal_cells(
    Z: Array, rows: Array, n_cells: int, rng: np.random.Generator
) -> list[Array]:
    """Cut the rows in two as 2-means would, but to given sizes, and each half again."""
    if n_cells == 1:
        return [rows]
    n_low = n_cells // 2
    some = Z[rng.permutation(rows)[:MOST_CLUSTERED]]
    some = some - some.mean(axis=0)
    direction = some[np.einsum("nd,nd->n", some, some).argmax()]
    for _ in range(5):
        order = np.argsort(some @ direction)
        direction = some[order[len(some) * n_low // n_cells :]].mean(axis=0)
    order = np.argsort(Z[rows] @ direction, kind="stable")
    low, high = np.split(rows[order], [len(rows) * n_low // n_cells])
    cells = _equal_cells(Z, low, n_low, rng)
    return cells + _equal_cells(Z, high, n_cells - n_low, rng)
