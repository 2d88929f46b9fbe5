"""The members of one training set, on their way along a path."""

import time
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from sk_dive._data.pairs import Pairs
from sk_dive._data.params import derive_seed
from sk_dive._data.rows import chunks, n_rows, take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._ensemble.aggregator import Shown, aggregator_rows, reads_candidates
from sk_dive._ensemble.candidates import FoldOutputs
from sk_dive._ensemble.curriculum import (
    Curriculum,
    Record,
    training_record,
    unassigned_record,
)
from sk_dive._ensemble.embedding import fit_embedding
from sk_dive._ensemble.path import Step
from sk_dive._ensemble.seeds import EMBEDDING, MEMBERS, SUBSETS
from sk_dive._ensemble.shortlist import (
    FEWEST_CANDIDATES,
    RANDOM_SUBSETS,
    Shortlist,
    generalists,
    specialists,
)
from sk_dive._ensemble.starts import start_weights
from sk_dive._ensemble.state import FitParams, RunState
from sk_dive._members.kinds import takes_validation
from sk_dive._members.members import Members
from sk_dive._members.pool import member_outputs
from sk_dive._members.trainer import MemberError
from sk_dive._members.widening import has_known_categories
from sk_dive.aggregation import BaseAggregator, LocalLoss


class Run:
    """Takes steps on ``data``, from ``state``. As a context, it owns the workers.

    Its members and its embedding see no other samples.
    """

    def __init__(self, params: FitParams, data: TrainingSet, state: RunState) -> None:
        self.params, self.data = params, data
        self.position, self.records = state.position, list(state.records)
        self.embedding, self.assignment = state.embedding, state.assignment
        self._seed = derive_seed(params.seed, SUBSETS)
        self.members = self._new_members(state.members or params.warm_members)
        if self.embedding is None and self._needs_embedding():
            seed, members = (
                derive_seed(params.seed, EMBEDDING),
                self.members.estimators(),
            )
            self.embedding = fit_embedding(params.embedding, members, data, seed)
        self.Z = self._embed(data.X)
        self._shortlist: Shortlist | None = None
        if state.measured is not None:
            self._draw_shortlist(self.last_step)
            self.members.resume(state.measured)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.members.__exit__(*error)

    def take(self, step: Step) -> None:
        """Train the members through one step."""
        if self._shortlist and step.init != self.last_step.init:
            self.members.__exit__(None, None, None)  # Specialists begin afresh.
            self.members, self._shortlist = self._new_members(None), None
        if self._shortlist is None:
            self._draw_shortlist(step)
        try:
            if step.assigns:
                self.assignment, new = self._curriculum.run_stage(
                    step.stage, step.cycles, self.assignment
                )
            else:
                self.assignment, new = self._train_on_start(step)
        except MemberError as error:
            error.args = (f"In stage {step.stage}, {error}",)
            raise
        if self.records and self.params.path.steps[step.index - 1].opening:
            opening = self.records.pop()  # It is a part of the first cycle.
            new[0] |= {
                key: new[0][key] + opening[key] for key in ("steps", "train_time")
            }
        self.records += new
        self.position = step.index + 1

    @property
    def last_step(self) -> Step:
        return self.params.path.steps[self.position - 1]

    def state(self) -> RunState:
        """Return what the run needs to go on. The members in it are not copies."""
        pairs = zip(self.members.estimators(), self.members.trained, strict=True)
        return RunState(
            self.position,
            [member if trained else None for member, trained in pairs],
            tuple(self.records),
            self.members.state(),
            self.embedding,
            self.assignment,
        )

    def shown_to(self, aggregator: BaseAggregator) -> Shown:
        """Ask the trained members about the samples that an aggregator learns from."""
        data, members, seed = self.data, self.members, self.params.seed
        local = members.pairs.shared or reads_candidates(aggregator)
        pairs = members.pairs if local else Pairs.complete(members.pairs.n_members)
        pool = members.measured
        cells = pairs.width * data.task.n_outputs
        rows = pool[aggregator_rows(aggregator, len(pool), cells, seed)]
        if local:
            parts = [members.outputs(rows[part]) for part in chunks(len(rows), cells)]
            outputs = parts[0] if len(parts) == 1 else np.concatenate(parts)
        else:
            everyone = np.ones((len(rows), pairs.width), dtype=bool)
            outputs = self._ask(take_rows(data.X, rows), pairs, everyone)
        if pairs.shared:
            outputs = outputs[:, members.trained[: pairs.width]]
            pairs = Pairs.complete(outputs.shape[1])
        y, weight = data.y[rows], data.weight[rows]
        return Shown(rows, self.Z[rows], outputs, y, weight, pairs.take(rows))

    def outputs(self, step: Step, X_val: Samples) -> FoldOutputs:
        """Return what the members answer, for a choice that is made on X_val."""
        return FoldOutputs(
            self.shown_to(self.params.aggregator or LocalLoss()),
            self._embed(X_val),
            partial(self._ask, X_val),
            self.fixed_members(step),
        )

    def users_assignment(self) -> Array | sparse.csr_array:
        """Return which member holds which of the user's rows: sparse, under a bound."""
        assert self.assignment is not None
        position = self.data.position
        held = self.assignment[position] & (position >= 0)[:, None]
        if self._shortlist is None:
            return held
        pairs = Pairs(self.members.pairs.take(position).members, len(self.members))
        matrix = pairs.matrix(held)
        matrix.eliminate_zeros()
        return matrix

    def fixed_members(self, step: Step) -> Array | None:
        """Mark the refitted generalists of a list that has members of both kinds."""
        refitted = ~self.members.stepwise[self.members.trained]
        curriculum = self.params.path.curriculum
        general = curriculum.only_stepwise if curriculum else not step.specialists
        return refitted if general and 0 < refitted.sum() < len(refitted) else None

    def _new_members(self, fitted: list[Estimator | None] | None) -> Members:
        params, seed = self.params, derive_seed(self.params.seed, MEMBERS)
        return Members(params.templates, self.data, seed, params.setup, fitted)

    def _draw_shortlist(self, step: Step) -> None:
        """Under a bound, restrict the members to the candidates of the step's start."""
        curriculum, m = self.params.path.curriculum, len(self.members)
        if not (curriculum and (bound := curriculum.bound)):
            return
        if step.init == RANDOM_SUBSETS:
            self._shortlist = generalists(len(self.data), m, bound, self._seed)
        else:
            width = max(FEWEST_CANDIDATES, *curriculum.estimators_per_sample)
            self._shortlist = specialists(self.Z, m, width, bound, self._seed)
        self.members.restrict(self._shortlist.pairs, self._shortlist.measured)

    def _start_weights(self, init: str, size: float) -> Array:
        data, m = self.data, len(self.members)
        if self._shortlist:
            held = self._shortlist.start(init, int(size), data.y, self._seed)
            return held * data.weight[:, None]
        weights = start_weights(init, size, data, self.Z, m, self._seed)
        if most := self.params.setup.budget.bound(len(data)):  # as for a control
            chance = np.random.default_rng(self._seed).random(weights.shape)
            return weights * self.members.pairs.at_most(most, weights > 0, chance)
        if init != "bootstrap":
            return weights
        # A member that stops early differs from the others by the fold it stops on.
        whole = [takes_validation(member) for member in self.params.templates]
        return np.where(whole, data.weight[:, None], weights)

    def _train_on_start(self, step: Step) -> tuple[Array, list[Record]]:
        assert step.init is not None
        began, data = time.perf_counter(), self.data
        weights = self._start_weights(step.init, step.size)
        assignment, record = weights > 0, {"stage": step.stage}
        if self.params.path.curriculum:
            record |= unassigned_record(assignment, self.members.pairs)
            if step.specialists:
                shared = self._curriculum.shared[:, None]
                weights = np.where(shared, data.weight[:, None], weights)
        steps = self.members.fit(weights, step.span, self._seed)
        return assignment, [record | training_record(weights, steps, began)]

    def _ask(self, X: Samples, pairs: Pairs, asked: Array) -> Array:
        """Ask trained members. Where one refuses a new category, answer the mean y."""
        members, data = self.members.estimators(), self.data
        features = self.params.setup.features
        pairs = Pairs(np.flatnonzero(self.members.trained)[pairs.members], len(members))

        def ask(rows: Array) -> Array:
            own = rows[:, None] & asked
            return member_outputs(
                members, X, data.task, own, features, pairs, may_abstain=True
            )

        try:
            return ask(np.ones(n_rows(X), dtype=bool))
        except MemberError:
            if (known := has_known_categories(X, data.X)).all():
                raise
        targets = data.y if data.y.ndim == 2 else np.eye(data.task.n_outputs)[data.y]
        mean = np.average(targets, axis=0, weights=data.weight)
        return np.where(known[:, None, None], ask(known), mean)

    def _needs_embedding(self) -> bool:
        path, aggregator = self.params.path, self.params.aggregator
        draws_regions = path.curriculum or path.steps[-1].specialists
        return bool(draws_regions or aggregator is None or aggregator.needs_embedding)

    def _embed(self, X: Samples) -> Array:
        if self.embedding is None:
            return np.empty((n_rows(X), 0))
        return self.embedding.transform(X)

    @cached_property
    def _curriculum(self) -> Curriculum:
        params = self.params.path.curriculum
        assert params is not None
        fixed = self._start_weights("bootstrap", 1) if params.only_stepwise else None
        return Curriculum(
            params, self.members, self.Z, self._seed, fixed, self._shortlist
        )
