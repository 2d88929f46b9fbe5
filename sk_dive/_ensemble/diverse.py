"""The ensembles that train their members into complementary experts."""

import math
from collections.abc import Mapping
from os import PathLike
from types import MappingProxyType
from typing import Any

from sk_dive._data.params import check_number, is_auto
from sk_dive._data.types import Estimator, Seed
from sk_dive._ensemble import plans
from sk_dive._ensemble.assemble import Model
from sk_dive._ensemble.incremental import EarlierFit
from sk_dive._ensemble.plans import Plan
from sk_dive._ensemble.recipes import Recipe, check_curriculum, curriculum, is_free
from sk_dive._ensemble.staged import StagedEnsemble
from sk_dive._ensemble.starts import N_FOLDS
from sk_dive._ensemble.tasks import EnsembleClassifier, EnsembleRegressor
from sk_dive._ensemble.train import Context
from sk_dive._members.aims import training_by
from sk_dive._members.spec import listed_estimators
from sk_dive._members.stopping import stopping_early

#: Under a bound, ``n_estimators="auto"`` gives each sample this many members.
_MEMBERS_A_SAMPLE = 3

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


class DiverseEnsemble(StagedEnsemble):
    """The recipes that classifier and regressor share."""

    samples_per_estimator: int | None
    init_: str | None

    def _check_params(self) -> None:
        super()._check_params()
        bound = self.samples_per_estimator
        check_number("samples_per_estimator", bound, 2, integer=True, also=[None])
        check_curriculum(self.get_params(deep=False))
        if bound and self.warm_start:
            raise ValueError(
                f"samples_per_estimator={bound} draws the members' regions anew in "
                "each fit, so none can go on; pass warm_start=False."
            )

    def _n_members(self, n_samples: int) -> int:
        bound = self.samples_per_estimator or math.inf
        if is_auto(self.n_estimators):
            enough = math.ceil(_MEMBERS_A_SAMPLE * n_samples / bound)
            one_a_fold = N_FOLDS * len(listed_estimators(self._usable))
            return max(enough, one_a_fold, super()._n_members(n_samples))
        if self.n_estimators < (needed := math.ceil(n_samples / bound)):
            raise ValueError(
                f"n_estimators={self.n_estimators} members of samples_per_estimator="
                f"{bound} cannot cover {n_samples} samples; pass n_estimators={needed} "
                "or more, or 'auto'."
            )
        return self.n_estimators

    def _plan(self, context: Context, earlier: EarlierFit | None) -> Plan:
        args = self.get_params(deep=False), context, self._n_members(context.n_samples)
        if earlier:
            return plans.diverse_going_on(*args, specialists=earlier.specialists)
        return plans.diverse(*args)

    def _batch_recipe(self, context: Context) -> Recipe:
        places = range(self._n_members(context.n_samples))
        params, members = self.get_params(deep=False), context.templates(places)
        return curriculum(params, places, members, opens=not context.warm)

    def _as_trained(self, entries: list[Estimator]) -> list[Estimator]:
        entries = [training_by(entry, self._loss) for entry in entries]
        free = is_free(self.get_params(deep=False), entries)
        return list(map(stopping_early, entries)) if free else entries

    def _goes_on(self, warm: Mapping[int, Estimator]) -> bool:
        """Under a set curriculum, refitted members pass on their losses too."""
        members = [member for member in warm.values() if member is not None]
        if is_free(self.get_params(deep=False), members):
            return super()._goes_on(warm)
        return bool(members)

    def _set_model(self, model: Model, *, warm: bool) -> None:
        super()._set_model(model, warm=warm)
        if not warm:
            self.init_ = model.lead.recipe.init


class DiverseEnsembleClassifier(EnsembleClassifier, DiverseEnsemble):
    """An ensemble of classifiers trained into complementary experts.

    Stage by stage, each sample goes to the members that are best at it, under limits
    and rewards that keep them diverse. To predict, an aggregator asks the members that
    are good near the sample.

    Parameters
    ----------
    estimator : classifier, list or "tabular", default=None
        The member: any scikit-learn compatible classifier, pipeline or skorch net. None
        means :class:`sk_dive.nets.DefaultNetClassifier`. A list of classifiers or of
        (name, classifier) pairs is blended, and pairs are searched as ``name__param``.
        "tabular" is the list for raw tables in :mod:`sk_dive.presets`.
    n_estimators : int or "auto", default="auto"
        The number of members. "auto" is 10 for one model, and five an entry for a list,
        less those that the blend drops. Under ``samples_per_estimator`` it is enough
        for each sample to have about three.
    samples_per_estimator : int, default=None
        No member is ever fitted on more samples than this, and the fit's cost grows
        only in line with ``n_samples``. It lets a slow model learn from a big table;
        see :doc:`/big_tables`. It rules out ``warm_start`` and :meth:`partial_fit`.
    n_stages : int, default=4
        The most stages. The limits and the diversity weights move between them.
    cycles_per_stage : int, default=1
        The most cycles in a stage. A cycle measures the members' losses, proposes an
        assignment, keeps it if it is better, and trains the members on their samples.
    steps_per_cycle : int or "auto", default="auto"
        The mini-batch steps that a member which learns step by step takes in a cycle.
        "auto" spreads over the fit as many as it would take alone on all samples.
    init : {"auto", "kmeans", "cells", "bootstrap"} or None, default="auto"
        The members' samples before any loss is measured: regions of the embedding,
        each region's classes dealt to different members, or draws with replacement.
        None starts from untrained nets. "auto" lets validation choose between
        generalists and specialists. The curriculum runs to its end if you
        set this, ``estimators_per_sample``, ``capacity`` or ``steps_per_cycle``.
    estimators_per_sample : int, pair of int or "auto", default="auto"
        The most members that hold one sample, as (first stage, last stage) or one
        number for both. Capped at ``n_estimators``. "auto" follows from the start.
    capacity : float, pair of float or "auto", default="auto"
        The most samples that one member holds, in multiples of ``n_samples /
        n_estimators``, given in the same way. "auto" is ``estimators_per_sample + 1``.
    intra_diversity : float, default=0.1
        The reward for a member whose samples are not redundant. At 1, a sample in
        ground that the member has not covered is worth about one unit of loss.
    inter_diversity : float, default=0.1
        The reward for pairs of members that cover the data between them, on the same
        scale.
    diversity_decay : float, default=0.2
        Both rewards are multiplied by ``1 - diversity_decay`` after each stage.
    loss_smoothing : float or "auto", default="auto"
        The share of a sample's loss that is taken from its neighbours, so that members
        divide the samples by region. 0 is the paper. "auto" follows from the start and
        the kind of member.
    background : float or "auto", default="auto"
        How much each member trains on the other samples: their weight if it learns
        step by step, or else the share of them that it gets. 0 is the paper. "auto"
        follows from the start and the kind of member, and adds any rare class.
    embedding : {"auto", "passthrough", "last_layer"} or transformer, default="auto"
        The space in which neighbours are found. "auto" is learned from the targets, and
        takes gaps, sparse matrices, text and images. "passthrough" is X itself.
        "last_layer" is what a briefly trained net feeds its last layer.
    n_neighbors : int or None, default=16
        The neighbours of each sample in the similarity graph. None is the dense kernel,
        whose memory grows with the square of ``n_samples``.
    aggregator : str or aggregator, default="auto"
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
    max_time : float, default=None
        The seconds after which :meth:`fit` ends with the best model that it finished.
        The first candidate always finishes, and so does one member's own ``fit``.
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
        It raises if the classes, the features, ``n_estimators``, ``devices`` or
        ``class_weight`` changed, or the parameters of a member that learns by steps.
    random_state : int, RandomState instance or None, default=None
        Seeds everything. Each member's own ``random_state`` is replaced by a seed from
        it.
    verbose : int, default=0
        Above 0, prints which members and fold are training, with the time and score.

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted members. A constant predictor stands in for one that had one class or
        no samples. Nets take float32 and predict indices into ``classes_``.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_estimators_ : int
        The number of members.
    init_ : str or None
        The start of the members that were kept. Generalists have "folds" if each was
        blind to one, and "subsets" under ``samples_per_estimator``.
    assignment_ : ndarray of bool, shape (n_samples, n_estimators)
        Which member held which row of X at the end. It is a sparse array if
        ``samples_per_estimator`` is less than ``n_samples``.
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
        The leaderboard: each ``candidate``, the ``score`` that chose (greater is
        better), ``score_se``, ``chosen``, ``validation_score``, ``stage``, its
        ``weight`` in the model, its ``fit_time``, and a ``note`` if it has no score.
    history_ : dict of lists
        One entry a cycle that was kept, or with samples set aside one for each that
        ran: ``stage``, the limits ``k`` and ``p``, the weights ``intra``
        and ``inter``, ``objective``, ``accepted``, ``assigned_loss``, ``steps``,
        ``rows_trained``, and the seconds ``loss_time``, ``assign_time`` and
        ``train_time``. With validation, ``validation_score`` is NaN but in a stage's
        last cycle.
    best_stage_ : int
        The stage that early stopping restored, counted from 0. Absent without it.
    n_features_in_ : int
        The number of features seen in :meth:`fit`, if X had columns.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had names that are all strings.

    References
    ----------
    Zhou, Wang and Bilmes, "Diverse Ensemble Evolution: Curriculum Data-Model Marriage",
    NeurIPS 2018. ``sk_dive.PAPER_PARAMS`` holds its settings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sk_dive import DiverseEnsembleClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = DiverseEnsembleClassifier(GaussianNB(), random_state=0)
    >>> model.fit(X, y).predict(X[[0, 50]])
    array([0, 1])
    >>> model.member_weights(X).shape
    (150, 10)
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int | str = "auto",
        *,
        samples_per_estimator: int | None = None,
        n_stages: int = 4,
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
        self.samples_per_estimator = samples_per_estimator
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


class DiverseEnsembleRegressor(EnsembleRegressor, DiverseEnsemble):
    """An ensemble of regressors trained into complementary experts.

    It follows the curriculum of :class:`DiverseEnsembleClassifier`, for one target or
    several. A member's loss is the logarithm of 1 plus its scaled ``loss``.

    Parameters
    ----------
    estimator : regressor, list or "tabular", default=None
        The member: any scikit-learn compatible regressor, pipeline or skorch net. None
        means :class:`sk_dive.nets.DefaultNetRegressor`. A list of regressors or of
        (name, regressor) pairs is blended, and pairs are searched as ``name__param``.
        "tabular" is the list for raw tables in :mod:`sk_dive.presets`.
    loss : str, default="auto"
        "squared_error", "absolute_error", "poisson", "gamma" or "quantile". The default
        nets and the presets train by it, and the assignment, the router, the blend and
        the choices go by it. "auto" is the loss that all the members state, and
        otherwise the squared error. See :doc:`/decisions`.
    quantile : float, default=None
        The quantile that ``loss="quantile"`` predicts, between 0 and 1.
    scoring : str or callable, default=None
        The scikit-learn scorer, or its name, that the choices and early stopping raise.
        With None the choices go by ``loss``, and all else by R².

    Attributes
    ----------
    estimators_ : list of regressors
        The fitted members. A constant predictor stands in for one that had no samples.

    See Also
    --------
    DiverseEnsembleClassifier : Describes all the other parameters and attributes.
        Only ``class_weight`` and ``classes_`` are missing here, and ``init="cells"``
        means "kmeans".

    Examples
    --------
    Lines that each keep to a region follow a curve:

    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from sk_dive import DiverseEnsembleRegressor
    >>> X = np.linspace(-3, 3, 300)[:, None]
    >>> y = np.abs(X[:, 0])
    >>> model = DiverseEnsembleRegressor(LinearRegression(), random_state=0)
    >>> model.fit(X, y).score(X, y) > 0.9
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int | str = "auto",
        *,
        loss: str = "auto",
        quantile: float | None = None,
        samples_per_estimator: int | None = None,
        n_stages: int = 4,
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
        cv: Any = "auto",
        max_time: float | None = None,
        scoring: Any = None,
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
        self.loss = loss
        self.quantile = quantile
        self.samples_per_estimator = samples_per_estimator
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
        self.cv = cv
        self.max_time = max_time
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.early_stopping = early_stopping
        self.n_iter_no_change = n_iter_no_change
        self.checkpoint_dir = checkpoint_dir
        self.replay_size = replay_size
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
