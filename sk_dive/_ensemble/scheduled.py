"""The fit of every ensemble that trains its members stage by stage."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from tqdm.auto import trange

from sk_dive._data.params import check_choice, check_number, derive_seed
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._ensemble.base import HOLD_OUT, MEMBERS, SCHEDULE, BaseEnsemble, is_auto
from sk_dive._ensemble.hold_out import hold_out, judge, judging_stage
from sk_dive._ensemble.schedule import Clock, Record, Schedule
from sk_dive._members.spec import templates
from sk_dive._members.team import Setup, Team
from sk_dive._members.trainer import Budget, MemberError
from sk_dive.aggregation import LocalLoss


class ScheduledEnsemble(BaseEnsemble):
    """Runs a schedule. A subclass says which, in ``_schedule``."""

    estimator: Any
    n_estimators: int
    n_stages: int
    steps_per_cycle: int | str
    engine: str
    reset_weights: bool | None
    devices: Any
    n_jobs: int | None
    warm_start: bool
    verbose: int

    #: Whether the schedule needs the embedding, whatever the aggregator.
    _draws_regions = False

    def _fit(
        self, X: Samples, y: Any, sample_weight: Any, fit_params: Mapping[str, Any]
    ) -> None:
        self._check_params()
        members = templates(
            self.estimator, self.n_estimators, labels=is_classifier(self)
        )
        before = dict(vars(self)) if self.warm_start and self._is_fitted() else None
        data = self._prepare(members, X, y, sample_weight, fit_params)
        fitted = self._warm_members(before) if before else None
        setup = self._setup(data, fit_params, warm=bool(before))
        aggregator, hidden = self.aggregator, np.zeros(len(data), dtype=bool)
        if is_auto(aggregator) and before:  # the members have seen every sample
            aggregator = clone(before["aggregator_"])
        elif is_auto(aggregator):
            hidden = hold_out(data, derive_seed(self._seed, HOLD_OUT))
            aggregator = LocalLoss()
        with Team(
            members, data, derive_seed(self._seed, MEMBERS), setup, fitted
        ) as team:
            Z = self._embed_training_set(team, hidden, aggregator)
            seed = derive_seed(self._seed, SCHEDULE)
            schedule = self._schedule(team, Z, seed)
            records: list[Record] = []
            for stage in trange(self.n_stages, unit="stage", disable=not self.verbose):
                try:
                    records += schedule.run_stage(team, stage, hidden)
                    if hidden.any() and stage == judging_stage(team, self.n_stages):
                        aggregator = judge(team, Z, hidden)
                        hidden = np.zeros_like(hidden)
                        schedule.finish(team, records[-1])
                except MemberError as error:
                    error.args = (f"In stage {stage}, {error}",)
                    raise
            self._set_members(team.export(), team.trained)
            self._fit_aggregator(aggregator, data, team.outputs, Z)
        self.engine_ = team.engine
        self.assignment_ = schedule.assignment[data.position]
        self.assignment_[data.position < 0] = False
        self.history_ = {key: [record[key] for record in records] for key in records[0]}

    def _schedule(self, team: Team, Z: Array, seed: int) -> Schedule:
        raise NotImplementedError

    def _clock(self) -> Clock:
        return Clock(self.n_stages)

    def _is_fitted(self) -> bool:
        return hasattr(self, "aggregator_")

    def _check_params(self) -> None:
        check_number("n_estimators", self.n_estimators, 1, integer=True)
        check_number("n_stages", self.n_stages, 1, integer=True)
        check_number(
            "steps_per_cycle", self.steps_per_cycle, 1, integer=True, also=["auto"]
        )
        check_choice("engine", self.engine, ["auto", "stacked", "separate"])
        check_choice("reset_weights", self.reset_weights, [None, True, False])
        check_choice("warm_start", self.warm_start, [True, False])
        if not isinstance(self.verbose, bool | np.bool_):
            check_number("verbose", self.verbose, 0, integer=True)
        n_jobs = self.n_jobs
        if n_jobs is not None and not (isinstance(n_jobs, int | np.integer) and n_jobs):
            raise ValueError(
                f"n_jobs={n_jobs!r} is not valid; pass None, a number of workers, or "
                "-1 for all cores."
            )
        devices = self.devices
        if devices is not None and not (isinstance(devices, list | tuple) and devices):
            raise ValueError(
                f"devices={devices!r} is not valid; pass None, or a list such as "
                "['cuda:0', 'cuda:1']."
            )

    def _setup(
        self, data: TrainingSet, fit_params: Mapping[str, Any], *, warm: bool
    ) -> Setup:
        steps = None if isinstance(self.steps_per_cycle, str) else self.steps_per_cycle
        return Setup(
            Budget(self._clock().n_cycles, steps),
            self.engine,
            self.n_jobs,
            self.reset_weights,
            self.devices,
            params=self._route_fit_params(fit_params, data, self.n_estimators),
        )

    def _warm_members(self, before: Mapping[str, Any]) -> list[Estimator | None]:
        """Give the members to go on from, if they suit the new fit."""
        members = before["estimators_"]
        old = {"n_estimators": len(members), "n_outputs": before["_task"].n_outputs}
        new = {"n_estimators": self.n_estimators, "n_outputs": self._task.n_outputs}
        for name in "classes_", "n_features_in_", "feature_names_in_":
            old[name] = np.asarray(before.get(name)).tolist()
            new[name] = np.asarray(getattr(self, name, None)).tolist()
        for name in sorted(old):
            if old[name] != new[name]:
                raise ValueError(
                    f"warm_start=True goes on from the fitted members, but {name} "
                    f"changed from {old[name]} to {new[name]}; pass warm_start=False "
                    "to start again."
                )
        return [m if i in before["_active"] else None for i, m in enumerate(members)]

    def _embed_training_set(self, team: Team, hidden: Array, aggregator: Any) -> Array:
        data = team.data
        if self._draws_regions or self._new_aggregator(aggregator).needs_embedding:
            shown = data.subset(np.flatnonzero(~hidden)) if hidden.any() else data
            self._fit_embedding(shown, team.members())
        return self._embed(data.X)
