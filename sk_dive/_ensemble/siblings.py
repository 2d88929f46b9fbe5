"""The ordinary ensembles, on the same members and aggregators."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from sk_dive._data.params import check_number, derive_seed
from sk_dive._data.rows import is_slice_container
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Seed
from sk_dive._ensemble.base import SCHEDULE
from sk_dive._ensemble.schedule import Schedule
from sk_dive._ensemble.scheduled import ScheduledEnsemble
from sk_dive._ensemble.starts import bootstrap, regions
from sk_dive._ensemble.tasks import EnsembleClassifier
from sk_dive._members.team import Setup, Team


class RandInitEnsembleClassifier(ScheduledEnsemble, EnsembleClassifier):
    """An ensemble whose members train on all samples and differ only in their seed."""

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        n_stages: int = 5,
        steps_per_cycle: int | str = "auto",
        embedding: Any = "auto",
        aggregator: Any = "average",
        engine: str = "auto",
        reset_weights: bool | None = None,
        devices: Any = None,
        validation_fraction: float | None = None,
        early_stopping: bool = False,
        n_iter_no_change: int = 3,
        checkpoint_dir: str | PathLike[str] | None = None,
        replay_size: int = 5000,
        n_jobs: int | None = None,
        warm_start: bool = False,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.n_stages = n_stages
        self.steps_per_cycle = steps_per_cycle
        self.embedding = embedding
        self.aggregator = aggregator
        self.engine = engine
        self.reset_weights = reset_weights
        self.devices = devices
        self.validation_fraction = validation_fraction
        self.early_stopping = early_stopping
        self.n_iter_no_change = n_iter_no_change
        self.checkpoint_dir = checkpoint_dir
        self.replay_size = replay_size
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def _schedule(self, team: Team, Z: Array, seed: int) -> Schedule:
        shape = len(team.data), len(team)
        weights = np.broadcast_to(team.data.weight[:, None], shape)
        return Schedule(weights, self._clock(), seed)


class RegionEnsembleClassifier(RandInitEnsembleClassifier):
    """A control: each sample goes to the members of its 2 nearest k-means centres."""

    _draws_regions = True

    def _schedule(self, team: Team, Z: Array, seed: int) -> Schedule:
        weights = regions(Z, len(team), 2, seed) * team.data.weight[:, None]
        return Schedule(weights, self._clock(), seed)


class BaggingEnsembleClassifier(ScheduledEnsemble, EnsembleClassifier):
    """An ensemble whose members each train on samples drawn with replacement."""

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float = 1.0,
        max_features: float = 1.0,
        n_stages: int = 5,
        steps_per_cycle: int | str = "auto",
        embedding: Any = "auto",
        aggregator: Any = "average",
        engine: str = "auto",
        reset_weights: bool | None = None,
        devices: Any = None,
        validation_fraction: float | None = None,
        early_stopping: bool = False,
        n_iter_no_change: int = 3,
        checkpoint_dir: str | PathLike[str] | None = None,
        replay_size: int = 5000,
        n_jobs: int | None = None,
        warm_start: bool = False,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.n_stages = n_stages
        self.steps_per_cycle = steps_per_cycle
        self.embedding = embedding
        self.aggregator = aggregator
        self.engine = engine
        self.reset_weights = reset_weights
        self.devices = devices
        self.validation_fraction = validation_fraction
        self.early_stopping = early_stopping
        self.n_iter_no_change = n_iter_no_change
        self.checkpoint_dir = checkpoint_dir
        self.replay_size = replay_size
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        for name in "max_samples", "max_features":
            value = getattr(self, name)
            if isinstance(value, Integral):
                check_number(name, value, 1, integer=True)
            else:
                check_number(name, value, 0, 1, above=True)

    def _setup(
        self, data: TrainingSet, fit_params: Mapping[str, Any], *, warm: bool
    ) -> Setup:
        if not warm:
            self.estimators_features_ = self._draw_features(data)
        setup = super()._setup(data, fit_params, warm=warm)
        return replace(setup, features=self.estimators_features_)

    def _draw_features(self, data: TrainingSet) -> list[Array] | None:
        size = self.max_features
        if size == 1 and not isinstance(size, Integral):
            return None
        if len(getattr(data.X, "shape", ())) != 2 or is_slice_container(data.X):
            raise ValueError(
                f"max_features={size} picks columns, but X is not a table; pass "
                "max_features=1.0."
            )
        d = data.X.shape[1]
        check_number("max_features", size, 0, d)
        count = int(size) if isinstance(size, Integral) else max(1, int(size * d))
        rng = np.random.default_rng(derive_seed(self._seed, SCHEDULE, 1))
        return [np.sort(rng.choice(d, count, False)) for _ in range(self.n_estimators)]

    def _schedule(self, team: Team, Z: Array, seed: int) -> Schedule:
        size = self.max_samples
        size = int(size) if isinstance(size, Integral) else float(size)
        counts = bootstrap(team.data.weight, len(team), size, seed)
        return Schedule(counts, self._clock(), seed)
