"""The ordinary ensembles, on the same members and aggregators."""

import warnings
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from sk_dive._data.params import check_number, derive_seed, is_auto
from sk_dive._data.rows import is_slice_container
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Seed
from sk_dive._ensemble.path import Path, ending_anywhere, plain_steps, with_opening
from sk_dive._ensemble.run import Run
from sk_dive._ensemble.seeds import SUBSETS
from sk_dive._ensemble.staged import StagedEnsemble
from sk_dive._ensemble.state import FitState
from sk_dive._ensemble.tasks import EnsembleClassifierMixin
from sk_dive._ensemble.validation import Split
from sk_dive._ensemble.warm_start import EarlierFit


class PlainEnsemble(StagedEnsemble):
    """Keeps each member on the samples of its start, which ``_start`` names."""

    def _start(self) -> tuple[str, float]:
        """Return the start and its size."""
        raise NotImplementedError

    def _path(
        self,
        members: list[Estimator],
        n_samples: int,
        earlier: EarlierFit | None,
        *,
        whole: bool = False,
    ) -> Path:
        steps = plain_steps(*self._start(), self.n_stages)
        free = is_auto(self.aggregator) and is_auto(self.steps_per_cycle)
        epochs = self._epochs(members, n_samples)
        if free and epochs is not None and not (whole or earlier):
            steps = ending_anywhere(with_opening(steps, epochs))
        return Path.of(steps)


class RandInitEnsembleClassifier(EnsembleClassifierMixin, PlainEnsemble):
    """An ensemble whose members train on all samples and differ only in their seed.

    Parameters
    ----------
    estimator : classifier, list or "tabular", default=None
        The member: any scikit-learn compatible classifier, pipeline or skorch net. None
        means :class:`sk_dive.nets.DefaultNetClassifier`. A list of classifiers or of
        (name, classifier) pairs is cycled, and pairs are searched as ``name__param``.
        "tabular" is a list of those nets and of histogram boosting, for raw tables.
    n_estimators : int, default=10
        The number of members.
    n_stages : int, default=4
        The parts into which the fit is cut, for validation and checkpoints.
    steps_per_cycle : int or "auto", default="auto"
        The mini-batch steps that a member which learns step by step takes in a stage.
        "auto" spreads over the fit as many as it would take alone on all samples.
    embedding : {"auto", "passthrough", "last_layer"} or transformer, default="auto"
        The space in which neighbours are found. "auto" is learned from the targets, and
        takes gaps, sparse matrices, text and images. "passthrough" is X itself.
        "last_layer" is what a briefly trained net feeds its last layer.
    aggregator : str or aggregator, default="average"
        How the members' outputs become one answer; see :mod:`sk_dive.aggregation`.
        "auto" chooses an average or a router by validation, and calibrates it.
    engine : {"auto", "stacked", "separate"}, default="auto"
        Whether nets train as one tensor program, or one by one. "auto" stacks where
        that is correct and faster.
    reset_weights : bool or None, default=None
        For a net whose module is an instance: True gives each member new weights, False
        keeps the given ones, and None keeps them with a warning.
    devices : list, default=None
        Torch devices over which nets are spread. None leaves each net's own.
    cv : "auto", int, splitter or list of (train, test) positions, default="auto"
        The folds on which choices are validated. "auto" takes the cheapest that are
        reliable at this size, and none if there is nothing to choose.
    scoring : str or callable, default=None
        The scikit-learn scorer, or its name, that the choices and early stopping raise.
        With None the choices go by log loss, or by the Brier score if no member has
        probabilities. All else goes by accuracy.
    class_weight : dict or "balanced", default=None
        Multiplies each sample's weight by that of its class, throughout the fit.
    validation_fraction : float, default=None
        The share of the samples that is never trained on, and that validates in place
        of ``cv``. Every stage is then scored. Ignored if :meth:`fit` gets ``X_val``.
    early_stopping : bool, default=False
        Whether to stop when the validation score stalls, and restore the best stage.
        Without ``X_val``, ``validation_fraction`` or ``cv``, a tenth is set aside.
    n_iter_no_change : int, default=3
        Early stopping ends the fit after this many stages without a better score.
    checkpoint_dir : str or path, default=None
        A folder in which each stage is saved, so that the same :meth:`fit` call
        resumes.
    replay_size : int, default=5000
        The most samples that :meth:`partial_fit` keeps from earlier batches.
    n_jobs : int, default=None
        How many members are trained at once, through joblib. The model is the same.
    warm_start : bool, default=False
        Whether :meth:`fit` runs the stages again from copies of the fitted members.
    random_state : int, RandomState instance or None, default=None
        Seeds everything. Each member's own ``random_state`` is replaced by a seed from
        it.
    verbose : int, default=0
        Above 0, shows a progress bar.

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted members. A constant predictor stands in for one that had one class or
        no samples. Nets take float32 and predict indices into ``classes_``.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    assignment_ : ndarray of bool, shape (n_samples, n_estimators)
        Which member held which row of X at the end.
    aggregator_ : aggregator
        The fitted aggregator.
    aggregator_samples_ : ndarray of shape (n_aggregator_samples,)
        The positions in X of the samples that the aggregator was given.
    embedding_ : transformer or None
        The fitted embedding, if one was needed; see :meth:`embed`.
    engine_ : {"stacked", "separate", "mixed"}
        How the members were trained.
    validation_score_ : float
        The chosen candidate's score on the validation samples, or NaN if there were
        none. They also chose it, so it is slightly optimistic.
    selection_ : dict of lists
        One entry a candidate: its name ``candidate``, the ``score`` that chose (greater
        is better), ``score_se``, ``chosen``, ``validation_score`` and ``stage``.
    history_ : dict of lists
        One entry a stage: ``stage``, ``steps``, ``rows_trained``, ``train_time`` in
        seconds, and with validation ``validation_score``.
    best_stage_ : int
        The stage that early stopping restored, counted from 0. Absent without it.
    n_features_in_ : int
        The number of features seen in :meth:`fit`, if X had columns.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had names that are all strings.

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

    def _set_run(self, run: Run, state: FitState, split: Split) -> None:
        super()._set_run(run, state, split)
        if twins := run.members.twins():
            warnings.warn(
                "Members {} and {} came out alike, since they differ only in a seed "
                "that has no effect; use a member with randomness, or "
                "BaggingEnsembleClassifier.".format(*twins),
                UserWarning,
                stacklevel=4,
            )


class BaggingEnsembleClassifier(EnsembleClassifierMixin, PlainEnsemble):
    """An ensemble whose members each train on samples drawn with replacement.

    Parameters
    ----------
    estimator : classifier, list or "tabular", default=None
        The member: any scikit-learn compatible classifier, pipeline or skorch net. None
        means :class:`sk_dive.nets.DefaultNetClassifier`. A list of classifiers or of
        (name, classifier) pairs is cycled, and pairs are searched as ``name__param``.
        "tabular" is a list of those nets and of histogram boosting, for raw tables.
    n_estimators : int, default=10
        The number of members.
    max_samples : int or float, default=1.0
        The draws for each member: a number, or a share of the samples.
    max_features : int or float, default=1.0
        The columns that each member sees, drawn without replacement: a number, or a
        share.
    n_stages : int, default=4
        The parts into which the fit is cut, for validation and checkpoints.
    steps_per_cycle : int or "auto", default="auto"
        The mini-batch steps that a member which learns step by step takes in a stage.
        "auto" spreads over the fit as many as it would take alone on all samples.
    embedding : {"auto", "passthrough", "last_layer"} or transformer, default="auto"
        The space in which neighbours are found. "auto" is learned from the targets, and
        takes gaps, sparse matrices, text and images. "passthrough" is X itself.
        "last_layer" is what a briefly trained net feeds its last layer.
    aggregator : str or aggregator, default="average"
        How the members' outputs become one answer; see :mod:`sk_dive.aggregation`.
        "auto" chooses an average or a router by validation, and calibrates it.
    engine : {"auto", "stacked", "separate"}, default="auto"
        Whether nets train as one tensor program, or one by one. "auto" stacks where
        that is correct and faster.
    reset_weights : bool or None, default=None
        For a net whose module is an instance: True gives each member new weights, False
        keeps the given ones, and None keeps them with a warning.
    devices : list, default=None
        Torch devices over which nets are spread. None leaves each net's own.
    cv : "auto", int, splitter or list of (train, test) positions, default="auto"
        The folds on which choices are validated. "auto" takes the cheapest that are
        reliable at this size, and none if there is nothing to choose.
    scoring : str or callable, default=None
        The scikit-learn scorer, or its name, that the choices and early stopping raise.
        With None the choices go by log loss, or by the Brier score if no member has
        probabilities. All else goes by accuracy.
    class_weight : dict or "balanced", default=None
        Multiplies each sample's weight by that of its class, throughout the fit.
    validation_fraction : float, default=None
        The share of the samples that is never trained on, and that validates in place
        of ``cv``. Every stage is then scored. Ignored if :meth:`fit` gets ``X_val``.
    early_stopping : bool, default=False
        Whether to stop when the validation score stalls, and restore the best stage.
        Without ``X_val``, ``validation_fraction`` or ``cv``, a tenth is set aside.
    n_iter_no_change : int, default=3
        Early stopping ends the fit after this many stages without a better score.
    checkpoint_dir : str or path, default=None
        A folder in which each stage is saved, so that the same :meth:`fit` call
        resumes.
    replay_size : int, default=5000
        The most samples that :meth:`partial_fit` keeps from earlier batches.
    n_jobs : int, default=None
        How many members are trained at once, through joblib. The model is the same.
    warm_start : bool, default=False
        Whether :meth:`fit` runs the stages again from copies of the fitted members.
    random_state : int, RandomState instance or None, default=None
        Seeds everything. Each member's own ``random_state`` is replaced by a seed from
        it.
    verbose : int, default=0
        Above 0, shows a progress bar.

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted members. A constant predictor stands in for one that had one class or
        no samples. Nets take float32 and predict indices into ``classes_``.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    estimators_features_ : list of ndarray, or None
        Each member's columns of X, or None if ``max_features=1.0``.
    assignment_ : ndarray of bool, shape (n_samples, n_estimators)
        Which member held which row of X at the end.
    aggregator_ : aggregator
        The fitted aggregator.
    aggregator_samples_ : ndarray of shape (n_aggregator_samples,)
        The positions in X of the samples that the aggregator was given.
    embedding_ : transformer or None
        The fitted embedding, if one was needed; see :meth:`embed`.
    engine_ : {"stacked", "separate", "mixed"}
        How the members were trained.
    validation_score_ : float
        The chosen candidate's score on the validation samples, or NaN if there were
        none. They also chose it, so it is slightly optimistic.
    selection_ : dict of lists
        One entry a candidate: its name ``candidate``, the ``score`` that chose (greater
        is better), ``score_se``, ``chosen``, ``validation_score`` and ``stage``.
    history_ : dict of lists
        One entry a stage: ``stage``, ``steps``, ``rows_trained``, ``train_time`` in
        seconds, and with validation ``validation_score``.
    best_stage_ : int
        The stage that early stopping restored, counted from 0. Absent without it.
    n_features_in_ : int
        The number of features seen in :meth:`fit`, if X had columns.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had names that are all strings.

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

    def _features(self, data: TrainingSet, *, warm: bool) -> list[Array] | None:
        if not warm:
            self.estimators_features_ = self._draw_features(data)
        return self.estimators_features_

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
        rng = np.random.default_rng(derive_seed(self._seed, SUBSETS, 1))
        return [np.sort(rng.choice(d, count, False)) for _ in range(self.n_estimators)]
