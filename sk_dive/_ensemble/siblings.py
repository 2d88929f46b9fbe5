"""The ordinary ensembles, on the same members and aggregators."""

import warnings
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from sk_dive._data.checks import check_max_features
from sk_dive._data.params import check_number, derive_seed, is_auto
from sk_dive._data.task import member_losses
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Seed
from sk_dive._ensemble.assemble import Model
from sk_dive._ensemble.incremental import EarlierFit
from sk_dive._ensemble.plans import Plan
from sk_dive._ensemble.recipes import Recipe, plain, stopping
from sk_dive._ensemble.seeds import SUBSETS
from sk_dive._ensemble.staged import StagedEnsemble
from sk_dive._ensemble.tasks import EnsembleClassifier
from sk_dive._ensemble.train import Context
from sk_dive._members.kinds import is_default_net, is_frozen

#: A member with no greater loss on any training sample has memorised them.
_MEMORISED = 0.05


class PlainEnsemble(StagedEnsemble):
    """Keeps each member on the samples of its start, which ``_start`` names."""

    def _start(self) -> tuple[str, float]:
        """Return the start and its size."""
        raise NotImplementedError

    def _plan(self, context: Context, earlier: EarlierFit | None) -> Plan:
        """Let validation stop members if the aggregator or their epochs are "auto"."""
        whole, members = self._batch_recipe(context), context.entries
        epochs = [member.max_epochs for member in members if is_default_net(member)]
        may_stop = is_auto(self.aggregator) or any(map(is_auto, epochs))
        if may_stop and is_auto(self.steps_per_cycle):
            return Plan(whole, [stopping(whole, members, context.n_samples)])
        return Plan.of(whole)

    def _batch_recipe(self, context: Context) -> Recipe:
        places = range(self._n_members(context.n_samples))
        return plain(places, *self._start(), self.n_stages)

    def _set_model(self, model: Model, *, warm: bool) -> None:
        super()._set_model(model, warm=warm)
        kept = "stage", "steps", "rows_trained", "train_time", "validation_score"
        self.history_ = {k: v for k, v in self.history_.items() if k in kept}


class RandInitEnsembleClassifier(EnsembleClassifier, PlainEnsemble):
    """An ensemble whose members train on all samples and differ only in their seed.

    Parameters
    ----------
    estimator : classifier, list or "tabular", default=None
        The member: any scikit-learn compatible classifier, pipeline or skorch net. None
        means :class:`sk_dive.nets.DefaultNetClassifier`. A list of classifiers or of
        (name, classifier) pairs is cycled, and pairs are searched as ``name__param``.
        "tabular" is the list for raw tables in :mod:`sk_dive.presets`.
    n_estimators : int, default=10
        The number of members.
    n_stages : int, default=4
        The parts into which the fit is cut, for validation and checkpoints.
    aggregator : str or aggregator, default="average"
        How the members' outputs become one answer; see :mod:`sk_dive.aggregation`.
        "auto" chooses an average or a router by validation, and calibrates it.

    Attributes
    ----------
    history_ : dict of lists
        One entry a stage: ``stage``, ``steps``, ``rows_trained``, ``train_time`` in
        seconds, and with validation ``validation_score``.

    See Also
    --------
    DiverseEnsembleClassifier : Describes all the other parameters and attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import ExtraTreeClassifier
    >>> from sk_dive import RandInitEnsembleClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandInitEnsembleClassifier(ExtraTreeClassifier(), random_state=0)
    >>> model.fit(X, y).predict(X[[0, 50]])
    array([0, 1])
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        n_stages: int = 4,
        steps_per_cycle: int | str = "auto",
        embedding: Any = "auto",
        aggregator: Any = "average",
        engine: str = "auto",
        reset_weights: bool | None = None,
        devices: Any = None,
        cv: Any = "auto",
        max_time: float | None = None,
        scoring: Any = None,
        class_weight: Any = None,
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
        self.cv = cv
        self.max_time = max_time
        self.scoring = scoring
        self.class_weight = class_weight
        self.validation_fraction = validation_fraction
        self.early_stopping = early_stopping
        self.n_iter_no_change = n_iter_no_change
        self.checkpoint_dir = checkpoint_dir
        self.replay_size = replay_size
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def _start(self) -> tuple[str, float]:
        return "all", 1.0

    def _set_model(self, model: Model, *, warm: bool) -> None:
        """Warn of copies of one model that answer alike, though not without fault.

        Members that have memorised the samples answer alike here, and may yet differ.
        """
        super()._set_model(model, warm=warm)
        some = model.lead.data.subset(np.arange(min(len(model.lead.data), 1000)))
        outputs, entries = self._outputs(some.X), self._member_entries()
        errs = member_losses(outputs, some.y).max(axis=0) > _MEMORISED
        first_with: dict[tuple[int, bytes], int] = {}
        for index in np.flatnonzero(errs).tolist():
            key = id(entries[index]), outputs[:, index].tobytes()
            first = first_with.setdefault(key, index)
            if first != index and not is_frozen(model.members[index]):
                warnings.warn(
                    f"Members {first} and {index} came out alike, since they "
                    "differ only in a seed that has no effect; use a member with "
                    "randomness, or BaggingEnsembleClassifier.",
                    UserWarning,
                    stacklevel=4,
                )
                return


class BaggingEnsembleClassifier(EnsembleClassifier, PlainEnsemble):
    """An ensemble whose members each train on samples drawn with replacement.

    Parameters
    ----------
    estimator : classifier, list or "tabular", default=None
        The member, or a list that is cycled, as in :class:`RandInitEnsembleClassifier`.
    n_estimators : int, default=10
        The number of members.
    max_samples : int or float, default=1.0
        The draws for each member: a number, or a share of the samples.
    max_features : int or float, default=1.0
        The columns that each member sees, drawn without replacement: a number, or a
        share.

    Attributes
    ----------
    estimators_features_ : list of ndarray, or None
        Each member's columns of X, or None if ``max_features=1.0``.

    See Also
    --------
    RandInitEnsembleClassifier : Has all the other parameters and attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sk_dive import BaggingEnsembleClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BaggingEnsembleClassifier(DecisionTreeClassifier(), random_state=0)
    >>> model.fit(X, y).predict(X[[0, 50]])
    array([0, 1])
    """

    estimators_features_: list[Array] | None

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float = 1.0,
        max_features: float = 1.0,
        n_stages: int = 4,
        steps_per_cycle: int | str = "auto",
        embedding: Any = "auto",
        aggregator: Any = "average",
        engine: str = "auto",
        reset_weights: bool | None = None,
        devices: Any = None,
        cv: Any = "auto",
        max_time: float | None = None,
        scoring: Any = None,
        class_weight: Any = None,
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
        self.cv = cv
        self.max_time = max_time
        self.scoring = scoring
        self.class_weight = class_weight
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

    def _start(self) -> tuple[str, float]:
        size = self.max_samples
        return "bagging", int(size) if isinstance(size, Integral) else float(size)

    def _keep_members(self, kept: Array) -> None:
        super()._keep_members(kept)
        if features := self.estimators_features_:
            self.estimators_features_ = [features[index] for index in kept]

    def _features(self, data: TrainingSet, m: int, *, warm: bool) -> list[Array] | None:
        if warm:
            return self.estimators_features_
        self.estimators_features_ = None
        if count := check_max_features(self.max_features, data.X):
            rng = np.random.default_rng(derive_seed(self._seed, SUBSETS, 1))
            draws = (rng.choice(data.X.shape[1], count, False) for _ in range(m))
            self.estimators_features_ = list(map(np.sort, draws))
        return self.estimators_features_
