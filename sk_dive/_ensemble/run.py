"""The members of one training set, on their way along a path."""

import time
from functools import cached_property
from typing import Any, Self

import numpy as np

from sk_dive._data.params import derive_seed
from sk_dive._data.rows import n_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Samples
from sk_dive._ensemble.aggregator import aggregator_rows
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
from sk_dive._ensemble.starts import start_weights
from sk_dive._ensemble.state import FitParams, RunState
from sk_dive._members.kinds import takes_validation
from sk_dive._members.members import Members
from sk_dive._members.pool import member_outputs
from sk_dive._members.trainer import MemberError
from sk_dive._members.widening import has_known_categories
from sk_dive.aggregation import LocalLoss


class Run:
    """Takes steps on ``data``, from ``state``. As a context, it owns the workers.

    Its members and its embedding see no other samples.
    """

    def __init__(self, params: FitParams, data: TrainingSet, state: RunState) -> None:
        self.params, self.data = params, data
        self.position, self.records = state.position, list(state.records)
        self.embedding, self.assignment = state.embedding, state.assignment
        self._seed = derive_seed(params.seed, SUBSETS)
        seed, fitted = derive_seed(params.seed, MEMBERS), state.members
        self.members = Members(
            params.templates, data, seed, params.setup, fitted or params.warm_members
        )
        if state.measured is not None:
            self.members.resume(state.measured)
        if self.embedding is None and self._needs_embedding():
            seed, members = (
                derive_seed(params.seed, EMBEDDING),
                self.members.estimators(),
            )
            self.embedding = fit_embedding(params.embedding, members, data, seed)
        self.Z = self._embed(data.X)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.members.__exit__(*error)

    def take(self, step: Step) -> None:
        """Train the members through one step."""
        try:
            if step.assigns:
                self.assignment, new = self._curriculum.run_stage(
                    step.stage, step.cycles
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

    def outputs(self, step: Step, X_val: Samples) -> FoldOutputs:
        """Ask the members about X_val, and about what an aggregator learns from."""
        data, trained = self.data, self.members.trained
        aggregator = self.params.aggregator or LocalLoss()
        cells = len(trained) * data.task.n_outputs
        rows = aggregator_rows(aggregator, len(data), cells, self.params.seed)
        return FoldOutputs(
            self.Z[rows],
            self.members.outputs(rows)[:, trained],
            data.y[rows],
            data.weight[rows],
            self._embed(X_val),
            self._validation_outputs(X_val)[:, trained],
            self.fixed_members(step),
        )

    def fixed_members(self, step: Step) -> Array | None:
        """Mark the refitted generalists of a list that has members of both kinds."""
        refitted = ~self.members.stepwise[self.members.trained]
        curriculum = self.params.path.curriculum
        general = curriculum.only_stepwise if curriculum else not step.specialists
        return refitted if general and 0 < refitted.sum() < len(refitted) else None

    def _start_weights(self, init: str, size: float) -> Array:
        data, m = self.data, len(self.members)
        weights = start_weights(init, size, data, self.Z, m, self._seed)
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
            record |= unassigned_record(assignment)
            if step.specialists:
                shared = self._curriculum.shared[:, None]
                weights = np.where(shared, data.weight[:, None], weights)
        steps = self.members.fit(weights, step.span, self._seed)
        return assignment, [record | training_record(weights, steps, began)]

    def _validation_outputs(self, X: Samples) -> Array:
        """Ask the members. Where one refuses a new category, answer the mean target."""
        members, data = self.members, self.data

        def ask(rows: Array) -> Array:
            asked = rows[:, None] & members.trained
            features = self.params.setup.features
            return member_outputs(members.estimators(), X, data.task, asked, features)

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
        return Curriculum(params, self.members, self.Z, self._seed, fixed)
