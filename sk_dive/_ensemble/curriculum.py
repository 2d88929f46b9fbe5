"""The DivE² curriculum: assign samples by the members' losses, train, and repeat."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sk_dive._data.pairs import Pairs
from sk_dive._data.params import derive_seed
from sk_dive._data.task import MAX_LOSS
from sk_dive._data.types import Array
from sk_dive._geometry.neighbors import NeighborIndex, similarity_graph
from sk_dive._members.members import Members
from sk_dive._members.trainer import Span
from sk_dive.assignment import assign, objective

#: One cycle's entry in ``history_``.
Record = dict[str, Any]

#: A reward is this minus a loss, so every pair is worth something.
_BETA = MAX_LOSS + 0.1
#: Losses are smoothed over this many neighbours when the kernel is dense.
_DENSE_SMOOTHING_NEIGHBORS = 16
#: A class under this share of the mean class size is too rare to divide.
_RARE = 0.1


@dataclass(frozen=True)
class CurriculumParams:
    """A curriculum's settings. Pairs hold the first and the last stage's value."""

    n_stages: int
    estimators_per_sample: tuple[int, int]
    capacity: tuple[float, float]
    intra: float
    inter: float
    decay: float
    smoothing: float
    background: float
    shares_rare_classes: bool
    n_neighbors: int | None

    def at(self, stage: int, n: int, m: int) -> tuple[int, int, float, float]:
        """Return a stage's k, p, intra and inter, for n samples and m members."""
        progress = stage / (self.n_stages - 1) if self.n_stages > 1 else 1
        k = np.interp(progress, [0, 1], np.minimum(self.estimators_per_sample, m))
        p = np.interp(progress, [0, 1], self.capacity) * n / m
        fade = (1 - self.decay) ** stage
        limits = int(k + 0.5), max(1, math.ceil(min(p, n) - 1e-9))
        return *limits, self.intra * fade, self.inter * fade


class Curriculum:
    """Hands each member the samples that it is good at. Z is their embedding."""

    def __init__(
        self, params: CurriculumParams, members: Members, Z: Array, seed: int
    ) -> None:
        self.params, self.members, self.Z, self.seed = params, members, Z, seed
        self.pairs = members.pairs

    def run_stage(
        self, stage: int, cycles: Sequence[Span]
    ) -> tuple[Array, list[Record]]:
        """Return the stage's (n_samples, width) assignment, and a record a cycle.

        A sample goes to at most k members, and a member takes at most p samples.
        """
        members, pairs = self.members, self.pairs
        k, p, intra, inter = self.limits(stage)
        diversity = self._diversity_terms(intra, inter)
        assignment, records = np.empty(0, dtype=bool), list[Record]()
        for span in cycles:
            began = time.perf_counter()
            losses = members.losses()
            reward = pairs.matrix(self.rewards(losses))

            measured = time.perf_counter()
            proposal = assign(reward, k, p, random_state=self.seed, **diversity)
            proposed = objective(proposal, reward, **diversity)
            # The first proposal has no rival: the last stage's may break the limits.
            held = -math.inf
            if records:
                held = objective(pairs.matrix(assignment), reward, **diversity)
            if accepted := bool(proposed > held):
                assignment = pairs.pick(proposal)

            assigned = time.perf_counter()
            weights = self.weights(assignment)
            steps = members.fit(weights, replace(span, stage=stage), self.seed)

            records.append(
                {"stage": stage, "k": k, "p": p, "intra": intra, "inter": inter}
                | {"objective": max(proposed, held), "accepted": accepted}
                | {"assigned_loss": _mean_of_known(losses[assignment])}
                | {"loss_time": measured - began, "assign_time": assigned - measured}
                | trained(weights, steps, assigned)
            )
            if not (accepted or members.stepwise.any()):
                break  # No member has changed, so the next proposal would not either.
        return assignment, records

    def limits(self, stage: int) -> tuple[int, int, float, float]:
        """Return a stage's k, p, intra and inter."""
        return self.params.at(stage, len(self.Z), self.pairs.n_members)

    def rewards(self, losses: Array) -> Array:
        """Return what each pair of a sample and a member is worth."""
        return _BETA - self._smoothed(losses)

    def weights(self, assignment: Array) -> Array:
        """Weigh each member's own samples, and its background, which never changes.

        A member that learns step by step draws on all other samples, less often than
        on its own. A refitted one may take no weights, so it gets a part of them.
        """
        stepwise = self.members.stepwise[self.pairs.members]
        share = self.params.background
        held = assignment | self.rare[:, None]
        if share and not stepwise.all():
            rng = np.random.default_rng(derive_seed(self.seed, len(self.members)))
            held |= (rng.random(held.shape, np.float32) < share) & ~stepwise
        return np.where(held, 1.0, share * stepwise) * self.members.data.weight[:, None]

    @cached_property
    def rare(self) -> Array:
        """Mark the samples that every member gets: those of a rare class."""
        y = self.members.data.y
        if not self.params.shares_rare_classes or y.ndim == 2:
            return np.zeros(len(y), dtype=bool)
        sizes = np.bincount(y)
        return (sizes < _RARE * sizes[sizes > 0].mean())[y]

    def _smoothed(self, losses: Array) -> Array:
        """Blend each sample's losses with its neighbours' weighted mean.

        One that was not measured takes that mean, or else the greatest loss.
        """
        known, pairs = ~np.isnan(losses), self.pairs
        own = np.where(known, losses.astype(np.float64), MAX_LOSS)
        if known.all() and not self.params.smoothing:
            return own
        weight = known * self.members.data.weight[:, None]
        total, nearby = (
            pairs.spread(self._neighbors, a) for a in (weight, own * weight)
        )
        nearby = np.divide(nearby, total, out=own.copy(), where=total > 0)
        return own + np.where(known, self.params.smoothing, 1) * (nearby - own)

    def _diversity_terms(self, intra: float, inter: float) -> dict[str, Any]:
        """Scale the two weights so that 1 is worth about one unit of loss a pair.

        A sample in untouched ground covers the kernel's mass, for its member and in its
        m - 1 pairs. A dense kernel leaves no ground untouched, so its unit is 1.
        """
        if not (intra or inter):
            return {}
        mass = self._similarity.sum() / len(self.Z) if self.params.n_neighbors else 1
        return {
            "similarity": self._similarity,
            "intra": intra / mass,
            "inter": inter / (mass * max(self.pairs.n_members - 1, 1)),
        }

    @cached_property
    def _graph(self) -> tuple[Array, Array]:
        n_neighbors = self.params.n_neighbors or _DENSE_SMOOTHING_NEIGHBORS
        return NeighborIndex(self.Z, self.seed).graph(n_neighbors)

    @cached_property
    def _neighbors(self) -> sparse.csr_array:
        """The (n, n) indicator of each sample's neighbours, itself left out."""
        others = self._graph[1][:, 1:]
        n, width = others.shape
        parts = np.ones(others.size), others.ravel(), np.arange(n + 1) * width
        return sparse.csr_array(parts, shape=(n, n))

    @cached_property
    def _similarity(self) -> sparse.csr_array:
        graph = None if self.params.n_neighbors is None else self._graph
        return similarity_graph(self.Z, graph, self.seed)


def _mean_of_known(losses: Array) -> float:
    known = losses[~np.isnan(losses)]
    return float(known.mean()) if len(known) else math.nan


def trained(weights: Array, steps: int, began: float) -> Record:
    """Describe the training on ``weights`` that began at this time."""
    return {
        "steps": steps,
        "rows_trained": int(np.count_nonzero(weights)),
        "train_time": time.perf_counter() - began,
    }


def start_record(stage: int, held: Array, pairs: Pairs) -> Record:
    """Describe, as a cycle would be, members that hold only the samples of a start."""
    k, p = int(held.sum(axis=1).max()), int(pairs.sums(held).max())
    return (
        {"stage": stage, "k": k, "p": p}
        | {"intra": 0.0, "inter": 0.0, "objective": np.nan, "accepted": True}
        | {"assigned_loss": np.nan, "loss_time": 0.0, "assign_time": 0.0}
    )
