"""The ensembles that train their members into complementary experts."""

from collections.abc import Mapping
from os import PathLike
from types import MappingProxyType
from typing import Any

from sk_dive._data.params import check_choice, check_number
from sk_dive._data.types import Array, Seed
from sk_dive._ensemble.curriculum import Curriculum, Plan
from sk_dive._ensemble.schedule import Clock, Schedule, bootstrap, regions
from sk_dive._ensemble.scheduled import ScheduledEnsemble
from sk_dive._ensemble.tasks import EnsembleClassifier, EnsembleRegressor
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

    _draws_regions = True

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        n_stages: int = 8,
        cycles_per_stage: int = 1,
        steps_per_cycle: int | str = "auto",
        init: str | None = "auto",
        estimators_per_sample: int | tuple[int, int] | str = (4, 3),
        capacity: float | tuple[float, float] | str = (5.0, 4.0),
        intra_diversity: float = 0.1,
        inter_diversity: float = 0.1,
        diversity_decay: float = 0.2,
        loss_smoothing: float | str = 0.8,
        background: float | str = 0.1,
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
        check_number("cycles_per_stage", self.cycles_per_stage, 1, integer=True)
        check_choice("init", self.init, ["auto", "bootstrap", "kmeans", None])
        for k in _ends("estimators_per_sample", self.estimators_per_sample):
            check_number("estimators_per_sample", k, 1, integer=True)
        for p in _ends("capacity", self.capacity):
            check_number("capacity", p, above=True)
        check_number("intra_diversity", self.intra_diversity)
        check_number("inter_diversity", self.inter_diversity)
        check_number("diversity_decay", self.diversity_decay, 0, 1)
        check_number("loss_smoothing", self.loss_smoothing, 0, 1)
        check_number("background", self.background, 0, 1)
        check_number("n_neighbors", self.n_neighbors, 1, integer=True, also=[None])

    def _clock(self) -> Clock:
        return Clock(self.n_stages, self.cycles_per_stage)

    def _schedule(self, team: Team, Z: Array, seed: int) -> Schedule:
        plan = Plan(
            _ends("estimators_per_sample", self.estimators_per_sample),
            _ends("capacity", self.capacity),
            self.intra_diversity,
            self.inter_diversity,
            self.diversity_decay,
            self.loss_smoothing,
            self.background,
            self.n_neighbors,
        )
        weight, m = team.data.weight, len(team)
        if self.init is None or team.trained.all():
            first = None
        elif self.init == "bootstrap":
            first = bootstrap(weight, m, 1.0, seed)
        else:
            first = regions(Z, m, plan.estimators_per_sample[0], seed) * weight[:, None]
        return Curriculum(plan, first, Z, self._clock(), seed)


def _ends(name: str, value: Any) -> tuple[Any, Any]:
    """Give a setting's value in the first stage and in the last."""
    if not isinstance(value, tuple | list):
        return value, value
    if len(value) != 2:
        raise ValueError(
            f"{name}={value!r} is not valid; pass one number, or a pair (first stage, "
            "last stage)."
        )
    return value[0], value[1]


class DiverseEnsembleClassifier(DiverseEnsemble, EnsembleClassifier):
    """An ensemble of classifiers trained into complementary experts."""


class DiverseEnsembleRegressor(DiverseEnsemble, EnsembleRegressor):
    """An ensemble of regressors trained into complementary experts."""
