"""The fit of every ensemble that trains its members stage by stage."""

import copy
import warnings
from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.metaestimators import available_if
from tqdm.auto import trange

from sk_dive._data.checks import declared_task
from sk_dive._data.params import derive_seed
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._ensemble.base import (
    HOLD_OUT,
    MEMBERS,
    REPLAY,
    SCHEDULE,
    BaseEnsemble,
    is_auto,
)
from sk_dive._ensemble.checkpoint import Checkpoint
from sk_dive._ensemble.footprint import check_footprint
from sk_dive._ensemble.hold_out import hold_out, hold_out_in_turn
from sk_dive._ensemble.progress import Progress
from sk_dive._ensemble.rehearsal import rehearse
from sk_dive._ensemble.replay import Replay, next_round
from sk_dive._ensemble.schedule import Clock, Schedule
from sk_dive._ensemble.settings import check_settings, recipes_of, warm_members
from sk_dive._ensemble.validation import Watch, given_validation, set_watch
from sk_dive._members.kinds import is_frozen, is_incremental
from sk_dive._members.members import Members, Setup
from sk_dive._members.spec import listed_estimators, templates
from sk_dive._members.trainer import Budget
from sk_dive.aggregation import LocalLoss

#: The metric is learned again if this share of the samples was hidden from it.
_WORTH_EMBEDDING = 0.1


def _learns_in_batches(ensemble: "ScheduledEnsemble") -> bool:
    members = listed_estimators(ensemble.estimator)
    return all(is_incremental(member) or is_frozen(member) for member in members)


class ScheduledEnsemble(BaseEnsemble):
    """Runs a schedule. A subclass says which, in ``_schedule``."""

    estimator: Any
    n_estimators: int
    n_stages: int
    steps_per_cycle: int | str
    engine: str
    reset_weights: bool | None
    devices: Any
    checkpoint_dir: str | PathLike[str] | None
    replay_size: int
    n_jobs: int | None
    warm_start: bool
    verbose: int

    #: Whether the schedule needs the embedding, whatever the aggregator.
    _draws_regions = False

    def fit(
        self,
        X: Samples,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Samples = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Train the members and the aggregator.

        If this fails or is interrupted, the ensemble is as it was before the call.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Or anything else that the members take: texts, images, ``SliceDict``.
        y : array-like of shape (n_samples,)
            Class labels or numbers. A regressor also takes (n_samples, n_targets).
        sample_weight : array-like of shape (n_samples,), default=None
            For numbers and texts, a weight of 2 equals a repeated sample. A sample of
            weight 0 has no influence.
        X_val : like X, of shape (n_validation_samples, n_features), default=None
            Samples on which each stage is scored, in place of ``validation_fraction``.
            A pipeline transforms them only if it has ``transform_input=["X_val"]``.
        y_val : like y, of shape (n_validation_samples,), default=None
            Their targets.
        sample_weight_val : array-like of shape (n_validation_samples,), default=None
            Their weights.
        **fit_params : dict
            Passed to the members that request them by metadata routing.

        Returns
        -------
        self : object
        """
        with self._draft() as draft:
            validation = X_val, y_val, sample_weight_val
            draft._fit(X, y, sample_weight, fit_params, validation)
        return self

    @available_if(_learns_in_batches)
    def partial_fit(
        self, X: Samples, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train on one more batch, if the members learn step by step.

        Each call runs every stage, on the batch and on some of the ``replay_size``
        samples kept from earlier ones. It neither validates nor saves checkpoints.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The batch, which may miss classes.
        y : array-like of shape (n_samples,)
            Class labels or numbers. A regressor also takes (n_samples, n_targets).
        classes : array-like of shape (n_classes,), default=None
            Every label that will ever come. A classifier needs it in the first call,
            and a regressor ignores it.
        sample_weight : array-like of shape (n_samples,), default=None
            The samples' weights.

        Returns
        -------
        self : object
        """
        with self._draft() as draft:
            draft._partial_fit(X, y, classes, sample_weight)
        return self

    def _fit(
        self,
        X: Samples,
        y: Any,
        sample_weight: Any,
        fit_params: Mapping[str, Any],
        validation: tuple[Any, Any, Any] = (None, None, None),
    ) -> None:
        members = self._templates()
        before = dict(vars(self)) if self.warm_start and self._is_fitted() else None
        data = self._prepare(members, X, y, sample_weight, fit_params)
        fitted = warm_members(before, self, "warm_start=True") if before else None
        given = given_validation(self, *validation)
        checkpoint = progress = None
        if self.checkpoint_dir is not None:
            checkpoint = Checkpoint(self, [data, given, fit_params, fitted])
            progress = checkpoint.load()
            self._seed = progress.seed if progress else self._seed
        data, watch = set_watch(self, data, given)
        setup = self._setup(data, fit_params, warm=bool(before))
        progress = progress or self._start(data, fitted, hide=not before)
        self._run(members, data, setup, progress, watch=watch, checkpoint=checkpoint)

    def _partial_fit(
        self, X: Samples, y: Any, classes: Any, sample_weight: Any
    ) -> None:
        members, fitted = self._templates(), None
        old: Replay | None = getattr(self, "_replay", None)
        known = getattr(self, "_task", None)
        task = declared_task(classes, known) if is_classifier(self) else None
        if self._is_fitted():
            self._check_parts(members)
            batch = self._labelled(X, y, sample_weight)
            fitted = warm_members(vars(self), self, "partial_fit")
            self._seed, self.embedding_ = derive_seed(self._seed, REPLAY), None
            if old is None and self.aggregator_.needs_outputs:
                warnings.warn(
                    "fit keeps none of its samples, so from now on the aggregator "
                    "knows only the batches. To keep some, give the first samples to "
                    "partial_fit too.",
                    UserWarning,
                    stacklevel=4,
                )
        else:
            batch = self._prepare(members, X, y, sample_weight, {}, task)
        self.__dict__.pop("best_stage_", None)
        seed = derive_seed(self._seed, REPLAY, 1)
        now = next_round(old, batch, self.replay_size, seed)
        setup = self._setup(now.lesson, {}, warm=fitted is not None)
        # Judged on the batch alone, "auto" would suit only the classes that it holds.
        progress = self._start(now.lesson, fitted, hide=True)
        self._run(members, now.lesson, setup, progress, pool=now.pool)
        self._replay = now.replay

    def _start(
        self, data: TrainingSet, fitted: list[Estimator | None] | None, *, hide: bool
    ) -> Progress:
        """Begin a run. "auto" judges the members on samples that it may ``hide``."""
        aggregator, hidden = self.aggregator, np.zeros(len(data), dtype=bool)
        chooses = is_auto(aggregator)
        if hide and (chooses or self._tries_starts()):
            hidden = hold_out(data, derive_seed(self._seed, HOLD_OUT))
        if chooses:
            aggregator = clone(self.aggregator_) if fitted else LocalLoss()
        return Progress(self._seed, aggregator, hidden, fitted, chooses)

    def _tries_starts(self) -> bool:
        """Tell whether the schedule needs hidden samples for a choice of its own."""
        return False

    def _ends_as_it_starts(self) -> bool:
        """Tell whether an aggregator that suits the first members suits the last."""
        return True

    def _rehearse(
        self,
        members: list[Estimator],
        data: TrainingSet,
        setup: Setup,
        progress: Progress,
    ) -> None:
        """Make the choices of "auto" ahead of the fit, where that is worth its time."""
        if not (progress.chooses and progress.hidden.any()):
            return
        if any(map(is_incremental, members)) or not self._ends_as_it_starts():
            return
        folds = hold_out_in_turn(data, derive_seed(self._seed, HOLD_OUT))
        if not folds:
            return

        def prepare(team: Members, hidden: Array) -> tuple[Array, Schedule]:
            self._fit_embedding(data.subset(np.flatnonzero(~hidden)), team.estimators())
            Z = self._embed(data.X)
            return Z, self._schedule_so_far(team, Z, progress)

        new_team = partial(
            Members, members, data, derive_seed(self._seed, MEMBERS), setup
        )
        progress.aggregator, progress.schedule = rehearse(folds, new_team, prepare)
        progress.hidden, self.embedding_ = np.zeros_like(progress.hidden), None

    def _run(
        self,
        members: list[Estimator],
        data: TrainingSet,
        setup: Setup,
        progress: Progress,
        *,
        watch: Watch | None = None,
        checkpoint: Checkpoint | None = None,
        pool: TrainingSet | None = None,
    ) -> None:
        """Run the stages that are left, and fit the aggregator on ``pool`` or data."""
        check_footprint(self, data, self._new_aggregator(progress.aggregator))
        if not progress.stage:
            self._rehearse(members, data, setup, progress)
        seed = derive_seed(self._seed, MEMBERS)
        with Members(members, data, seed, setup, progress.members) as team:
            Z = self._embed_training_set(team, progress)
            if progress.team is not None:
                team.resume(progress.team)
            schedule = self._schedule_so_far(team, Z, progress)
            first, last, quiet = progress.stage, self.n_stages, not self.verbose
            with trange(
                first, last, initial=first, total=last, unit="stage", disable=quiet
            ) as stages:
                for _ in stages:
                    if watch and watch.gives_up(progress):
                        break
                    n_hidden = progress.hidden.sum()
                    progress.advance(team, schedule, Z)
                    if self._worth_embedding(n_hidden - progress.hidden.sum(), data):
                        self._fit_embedding(data, team.estimators())
                        progress.embedding, Z = self.embedding_, self._embed(data.X)
                        schedule = self._schedule_so_far(team, Z, progress)
                    if watch:
                        so_far = copy.copy(self)._assemble(team, schedule, Z, progress)
                        stages.set_postfix(score=watch.look(so_far, progress))
                    if checkpoint:
                        checkpoint.save(progress)
            if progress.best:
                self.__dict__.update(progress.best)
            else:
                self._assemble(team, schedule, Z, progress, pool)
        self.__dict__.update(schedule.summary())
        self._recipes = recipes_of(self)
        self.engine_ = team.engine
        self.history_ = progress.history()

    def _assemble(
        self,
        team: Members,
        schedule: Schedule,
        Z: Array,
        progress: Progress,
        pool: TrainingSet | None = None,
    ) -> Self:
        """Put an aggregator over the members as they are now."""
        self._set_members(team.export(), team.trained)
        if pool is None:
            self._fit_aggregator(progress.aggregator, team.data, team.outputs, Z)
        else:
            self._fit_aggregator(progress.aggregator, pool)
        position = team.data.position
        self.assignment_ = schedule.assignment[position] & (position >= 0)[:, None]
        return self

    def _embed_training_set(self, team: Members, progress: Progress) -> Array:
        data, hidden = team.data, progress.hidden
        aggregator = self._new_aggregator(progress.aggregator)
        if progress.stage:
            self.embedding_ = progress.embedding
        elif self._draws_regions or aggregator.needs_embedding or hidden.any():
            shown = data.subset(np.flatnonzero(~hidden)) if hidden.any() else data
            self._fit_embedding(shown, team.estimators())
            progress.embedding = self.embedding_
        return self._embed(data.X)

    def _worth_embedding(self, n_revealed: int, data: TrainingSet) -> bool:
        """Tell whether our metric missed enough samples to be learned again."""
        ours = self.embedding_ is not None and self.embedding_.kind_ == "auto"
        return ours and n_revealed >= _WORTH_EMBEDDING * len(data)

    def _schedule_so_far(self, team: Members, Z: Array, progress: Progress) -> Schedule:
        schedule = self._schedule(team, Z, derive_seed(self._seed, SCHEDULE))
        vars(schedule).update(progress.schedule)
        return schedule

    def _schedule(self, team: Members, Z: Array, seed: int) -> Schedule:
        raise NotImplementedError

    def _clock(self) -> Clock:
        return Clock(self.n_stages)

    def _is_fitted(self) -> bool:
        return hasattr(self, "aggregator_")

    def _check_params(self) -> None:
        check_settings(self)

    def _templates(self) -> list[Estimator]:
        self._check_params()
        return templates(self.estimator, self.n_estimators, labels=is_classifier(self))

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
