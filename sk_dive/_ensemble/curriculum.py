"""The DivE² schedule: assign samples by the members' losses, train, and repeat."""

import math
import time
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sk_dive._data.params import derive_seed
from sk_dive._data.task import MAX_LOSS
from sk_dive._data.types import Array
from sk_dive._ensemble.hold_out import hidden_error
from sk_dive._ensemble.plan import Plan
from sk_dive._ensemble.schedule import Clock, Record, Schedule
from sk_dive._ensemble.starts import bootstrap, cells, regions
from sk_dive._geometry.neighbors import NeighborIndex, similarity_graph
from sk_dive._members.members import Members
from sk_dive._members.trainer import Span
from sk_dive.aggregation import BaseAggregator
from sk_dive.assignment import assign, objective

#: A reward is this minus a loss, so every pair is worth something.
_BETA = MAX_LOSS + 0.1
#: Losses are smoothed over this many neighbours when the kernel is dense.
_DENSE_SMOOTHING_NEIGHBORS = 16
#: A class under this share of the mean class size is too rare to divide.
_RARE = 0.1
_TIES, _BACKGROUND = 2**20, 2**20 + 1


class Curriculum(Schedule):
    """Hands each member the samples that it is good at, under a plan's limits.

    ``plans`` maps each start that may be tried to the plan that follows it. Of
    several, the one that does best on the hidden samples under ``aggregator`` goes on
    (None stands for "auto").
    """

    def __init__(
        self,
        plans: Mapping[str | None, Plan],
        Z: Array,
        clock: Clock,
        seed: int,
        aggregator: BaseAggregator | None = None,
    ) -> None:
        super().__init__(np.empty((0, 0)), clock, seed)
        self.Z = Z
        self.held = np.empty((0, 0), dtype=bool)
        self.init = next(iter(plans))
        self._plans = plans
        self._aggregator = aggregator

    @property
    def plan(self) -> Plan:
        return self._plans[self.init]

    @property
    def assignment(self) -> Array:
        return self.held

    def summary(self) -> dict[str, Any]:
        return {"init_": self.init}

    def openings(self, team: Members) -> Iterator[tuple[dict[str, Any], Array]]:
        for init in self._plans:
            yield {"init": init}, self._first(init, team)

    def run_stage(self, team: Members, stage: int, hidden: Array) -> list[Record]:
        records = []
        for cycle in range(self.clock.cycles_per_stage):
            span, opening = self.clock.span(stage, cycle), {}
            if stage == cycle == 0 and self.init and not team.trained.all():
                middle = span.stop / 2
                opening = self._open(team, hidden, Span(span.start, middle))
                span = Span(middle, span.stop)
            limits = self.plan.at(stage, self.clock.n_stages, len(self.Z), len(team))
            record = {"stage": stage, **limits}
            record |= self._reassign(team, limits, hidden, compete=cycle > 0)
            record |= self.teach(team, self.weights, hidden, span)
            record["steps"] += opening.get("steps", 0)
            record["train_time"] += opening.get("train_time", 0)
            records.append(record)
            if not (record["accepted"] or team.stepwise.any()):
                break  # no member has changed, so the next proposal would not either
        return records

    def _open(self, team: Members, hidden: Array, span: Span) -> Record:
        """Train the members on their first samples, choosing the start if need be."""
        began = time.perf_counter()
        if len(self._plans) > 1 and hidden.any():
            errors = {}
            for init in self._plans:
                self.teach(team, self._first(init, team), hidden, span)
                errors[init] = hidden_error(team, self.Z, hidden, self._aggregator)
            self.init = min(errors, key=lambda init: round(errors[init], 9))
        record = self.teach(team, self._first(self.init, team), hidden, span)
        return record | {"train_time": time.perf_counter() - began}

    def _first(self, init: str | None, team: Members) -> Array:
        data, m = team.data, len(team)
        if init == "bootstrap":
            return bootstrap(data.weight, m, 1.0, self.seed)
        k = self._plans[init].estimators_per_sample[0]
        if init == "cells":
            return cells(self.Z, data.y, m, k, self.seed) * data.weight[:, None]
        return regions(self.Z, m, k, self.seed) * data.weight[:, None]

    def _reassign(
        self, team: Members, limits: Record, hidden: Array, *, compete: bool
    ) -> Record:
        """Propose an assignment. If it must ``compete``, keep it only if it is better.

        A stage's first proposal does not, as the last one may break the new limits.
        """
        start = time.perf_counter()
        losses = team.losses()
        reward = _BETA - self._smoothed(losses, team.data.weight * ~hidden)
        terms = self._diversity_terms(limits, len(team))
        measured = time.perf_counter()
        ties = derive_seed(self.seed, _TIES)
        proposal = assign(reward, limits["k"], limits["p"], random_state=ties, **terms)
        value = objective(proposal, reward, **terms)
        current = objective(self.held, reward, **terms) if compete else -math.inf
        if value > current:
            self.held = proposal
            self.weights = self._with_background(proposal, team)
        return {
            "objective": max(value, current),
            "accepted": bool(value > current),
            "assigned_loss": float(losses[self.held].mean()),
            "loss_time": measured - start,
            "assign_time": time.perf_counter() - measured,
        }

    def _smoothed(self, losses: Array, weight: Array) -> Array:
        """Blend each sample's losses with its neighbours' weighted mean.

        A hidden sample has weight 0 here, and is known only by its neighbours.
        """
        smoothing = np.where(weight > 0, self.plan.smoothing, 1.0)[:, None]
        if not smoothing.any():
            return losses.astype(np.float64)
        total = (self._neighbors @ weight)[:, None]
        own = np.where(weight[:, None] > 0, losses, MAX_LOSS).astype(np.float64)
        nearby = self._neighbors @ (losses * weight[:, None])
        nearby = np.divide(nearby, total, out=own.copy(), where=total > 0)
        return own + smoothing * (nearby - own)

    def _diversity_terms(self, limits: Record, m: int) -> Record:
        """Scale the two weights so that 1 is worth about one unit of loss a pair.

        A sample in untouched ground covers the kernel's mass around it, once for its
        member and once in each of that member's m - 1 pairs.
        """
        if not (limits["intra"] or limits["inter"]):
            return {}
        similarity, mass = self._similarity
        return {
            "similarity": similarity,
            "intra": limits["intra"] / mass,
            "inter": limits["inter"] / (mass * max(m - 1, 1)),
        }

    def _with_background(self, held: Array, team: Members) -> Array:
        """Weigh each member's own samples, and its background, which never changes.

        A member that learns step by step draws on all other samples, less often than
        on its own. A refitted one may take no weights, so it gets a part of them.
        """
        data, share = team.data, self.plan.background
        if share and not team.stepwise.all():
            rng = np.random.default_rng(derive_seed(self.seed, _BACKGROUND))
            drawn = rng.random(held.shape, np.float32) < share
            held = held | (drawn & ~team.stepwise)
        if self.plan.shares_rare_classes and data.y.ndim == 1:
            sizes = np.bincount(data.y)
            held = held | (sizes < _RARE * sizes[sizes > 0].mean())[data.y, None]
        return np.where(held, 1.0, share * team.stepwise) * data.weight[:, None]

    @cached_property
    def _graph(self) -> tuple[Array, Array]:
        n_neighbors = self.plan.n_neighbors or _DENSE_SMOOTHING_NEIGHBORS
        return NeighborIndex(self.Z, self.seed).graph(n_neighbors)

    @cached_property
    def _neighbors(self) -> sparse.csr_array:
        """The (n, n) indicator of each sample's neighbours, itself left out."""
        others = self._graph[1][:, 1:]
        n, width = others.shape
        parts = np.ones(others.size), others.ravel(), np.arange(n + 1) * width
        return sparse.csr_array(parts, shape=(n, n))

    @cached_property
    def _similarity(self) -> tuple[sparse.csr_array, float]:
        graph = None if self.plan.n_neighbors is None else self._graph
        similarity = similarity_graph(self.Z, graph, self.seed)
        return similarity, float(similarity.sum()) / len(self.Z)
