"""The ensembles that train their members into complementary experts."""

from collections.abc import Mapping
from os import PathLike
from types import MappingProxyType
from typing import Any

from sk_dive._data.types import Array, Seed
from sk_dive._ensemble.base import is_auto
from sk_dive._ensemble.curriculum import Curriculum
from sk_dive._ensemble.plan import check_curriculum, plan_of
from sk_dive._ensemble.schedule import Clock, Schedule
from sk_dive._ensemble.scheduled import ScheduledEnsemble
from sk_dive._ensemble.tasks import EnsembleClassifier, EnsembleRegressor
from sk_dive._members.kinds import is_incremental
from sk_dive._members.spec import listed_estimators
from sk_dive._members.team import Team

#: The published method, with every addition of this library switched off.
PAPER_PARAMS: Mapping[str, Any] = MappingProxyType(
    {
        "n_estimators": 10,
        "n_stages": 200,
        "cycles_per_stage": 10,
        "init": None,
        "estimators_per_sample": (6, 1),
        "capacity": (0.5, 3.0),
        "intra_diversity": 0.5,
        "inter_diversity": 0.5,
        "diversity_decay": 0.02,
        "loss_smoothing": 0.0,
        "background": 0.0,
        "embedding": "last_layer",
    }
)


class DiverseEnsemble(ScheduledEnsemble):
    """The parameters and the schedule that classifier and regressor share."""

    init_: str | None
    _draws_regions = True

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        n_stages: int = 5,
        cycles_per_stage: int = 1,
        steps_per_cycle: int | str = "auto",
        init: str | None = "auto",
        estimators_per_sample: int | tuple[int, int] | str = "auto",
        capacity: float | tuple[float, float] | str = "auto",
        intra_diversity: float = 0.1,
        inter_diversity: float = 0.1,
        diversity_decay: float = 0.2,
        loss_smoothing: float | str = "auto",
        background: float | str = "auto",
        embedding: Any = "auto",
        n_neighbors: int | None = 16,
        aggregator: Any = "auto",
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
        self.cycles_per_stage = cycles_per_stage
        self.steps_per_cycle = steps_per_cycle
        self.init = init
        self.estimators_per_sample = estimators_per_sample
        self.capacity = capacity
        self.intra_diversity = intra_diversity
        self.inter_diversity = inter_diversity
        self.diversity_decay = diversity_decay
        self.loss_smoothing = loss_smoothing
        self.background = background
        self.embedding = embedding
        self.n_neighbors = n_neighbors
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
        check_curriculum(self)

    def _clock(self) -> Clock:
        return Clock(self.n_stages, self.cycles_per_stage)

    def _tries_starts(self) -> bool:
        # Trying a start and going back is free only for members that are refitted.
        members = listed_estimators(self.estimator)
        refitted = bool(members) and not any(map(is_incremental, members))
        return is_auto(self.init) and refitted

    def _schedule(self, team: Team, Z: Array, seed: int) -> Schedule:
        starts = ["kmeans" if is_auto(self.init) else self.init]
        if self._tries_starts():
            warm = self.warm_start and hasattr(self, "init_")
            starts = [self.init_] if warm else ["bootstrap", "cells"]
        plans = {init: plan_of(self, init) for init in starts}
        given = (
            None if is_auto(self.aggregator) else self._new_aggregator(self.aggregator)
        )
        return Curriculum(plans, Z, self._clock(), seed, given)


class DiverseEnsembleClassifier(DiverseEnsemble, EnsembleClassifier):
    """An ensemble of classifiers trained into complementary experts."""


class DiverseEnsembleRegressor(DiverseEnsemble, EnsembleRegressor):
    """An ensemble of regressors trained into complementary experts."""
