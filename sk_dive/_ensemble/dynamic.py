"""An aggregator over any list of models."""

import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier

from sk_dive._data.checks import encode
from sk_dive._data.clock import Clock, OutOfTime
from sk_dive._data.params import check_number, derive_seed
from sk_dive._data.rows import in_chunks, take_rows
from sk_dive._data.seen import sketch, surely_new
from sk_dive._data.splits import contested, deal_folds
from sk_dive._data.task import Classification
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._ensemble.base import BaseEnsemble
from sk_dive._ensemble.routing import route
from sk_dive._ensemble.seeds import FOLDS, MEMBERS
from sk_dive._ensemble.selection import SKIPPED
from sk_dive._ensemble.tasks import EnsembleClassifier, EnsembleRegressor
from sk_dive._ensemble.validation import (
    FEWEST_SAMPLES,
    Rows,
    automatic_folds,
    check_cv,
    user_folds,
)
from sk_dive._members.aims import training_by
from sk_dive._members.alone import fit_alone, numbered, seconds_alone
from sk_dive._members.answers import member_outputs
from sk_dive._members.fitting import MemberConfig, stand_in
from sk_dive._members.kinds import holds_net, is_frozen
from sk_dive._members.spec import entry_names, templates
from sk_dive._members.workers import Workers
from sk_dive.aggregation import DCSKNN, KNORAE, KNORAU, LCA, OLA, LocalLoss

#: These search for neighbours, and only weigh the members.
_NEIGHBOR_ROUTERS = KNORAU, KNORAE, OLA, LCA, LocalLoss, DCSKNN


class _Trained(NamedTuple):
    """A member, its answers for the samples that folds ``held_out``, and its time."""

    member: Estimator
    answers: Array
    held_out: Array
    seconds: float


class DynamicSelection(BaseEnsemble):
    """The fit that classifier and regressor share."""

    _spec_name = "estimators"
    _members_name = "all members"
    estimators: Any
    cv: Any
    max_time: float | None
    n_jobs: int | None

    def fit(
        self,
        X: Samples,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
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
        groups : array-like of shape (n_samples,), default=None
            Each sample's person, site or other group. No group is on both sides of a
            fold.
        **fit_params : dict
            Passed to the members that request them by metadata routing.

        Returns
        -------
        self : object
        """
        with self._restored_on_error():
            members, clock = self._templates(), Clock(self.max_time)
            fit_params = self._with_groups(fit_params, groups)
            data = self._prepare(
                members, X, y, sample_weight, groups=groups, fit_params=fit_params
            )
            data = self._class_weighted(self._with_frozen_classes(data, members))
            configs = self._configs(members, data, fit_params)
            param = self._aggregator_param()
            learns = param.given is None or param.given.needs_outputs
            folds = self._folds(data, X, y, groups) if configs and learns else []
            trained = _train(configs, data, folds, self.n_jobs, clock)
            self._set_trained(members, trained, data)
            self._seen = sketch(data) if configs else None

            # The user's own folds keep samples apart for a router too.
            if isinstance(self.cv, Integral) or not folds:
                folds = automatic_folds(data, derive_seed(self._seed, FOLDS))
            outputs_of = partial(self._out_of_fold, data, trained)
            scoring = self._scoring(fit_params, data)
            chosen, validated = self._choose_aggregator(
                param, scoring, data, folds, outputs_of
            )
            self._fit_aggregator(chosen, data, outputs_of, keeps_mean=param.calibrates)
            if validated and not is_classifier(self):  # Intervals read its features.
                self.embedding_ = self.embedding_ or self._new_embedding(data)
            self._fit_intervals(data, validated)
            self._record_members(trained)
        return self

    def _configs(
        self, members: list[Estimator], data: TrainingSet, fit_params: Mapping[str, Any]
    ) -> list[MemberConfig]:
        """Return what it takes to train each member that is not frozen."""
        params = self._member_params(fit_params, data, len(members))
        return [
            MemberConfig(i, own, derive_seed(self._seed, MEMBERS, i), params=params[i])
            for i, own in enumerate(members)
            if not is_frozen(own)
        ]

    def _set_trained(
        self,
        members: list[Estimator],
        trained: Mapping[int, _Trained],
        data: TrainingSet,
    ) -> None:
        """Keep the members, with a constant for one that ``max_time`` skipped."""
        ready = {i: own for i, own in enumerate(members) if is_frozen(own)}
        ready |= {i: own.member for i, own in trained.items()}
        constant = stand_in(data, data.weight)
        self.estimators_ = [ready.get(i, constant) for i in range(len(members))]
        self._active = np.array(sorted(ready))

    def _record_members(self, trained: Mapping[int, _Trained]) -> None:
        """Add to the leaderboard each member's time, or that it was skipped."""
        self._note_left_out()
        table = self.selection_
        for index, name in enumerate(entry_names(self._member_entries())):
            if index not in self._active:
                self._note(name, SKIPPED)
            elif index in trained and name in table["candidate"]:
                row = table["candidate"].index(name)
                table["fit_time"][row] = trained[index].seconds

    def _labelled(self, X: Samples, y: Any, sample_weight: Any = None) -> TrainingSet:
        data = super()._labelled(X, y, sample_weight)
        new = surely_new(data, self._seen)
        if new is not None and not len(new) and len(data) >= FEWEST_SAMPLES:
            warnings.warn(
                "These seem to be the samples that the members were trained on, where "
                "one that memorises looks perfect; only fit has out-of-fold outputs. "
                "Pass samples that fit did not see.",
                UserWarning,
                stacklevel=3,
            )
        return data

    def _templates(self) -> list[Estimator]:
        """Check the parameters, and return a template a member."""
        if not isinstance(self.estimators, list | tuple):
            raise ValueError(
                f"estimators={self.estimators!r} is not valid; pass a list of "
                "estimators or of (name, estimator) pairs. For the members of a "
                "fitted ensemble, pass [FrozenEstimator(m) for m in its estimators_]."
            )
        check_cv(self.cv)
        check_number("max_time", self.max_time, above=True, also=[None])
        check_number("n_jobs", self.n_jobs, -np.inf, integer=True, also=[None])
        self._check_usable()
        spec, labels = self._usable, is_classifier(self)
        members = templates(spec, len(spec), labels=labels, name="estimators")
        return [training_by(member, self._loss) for member in members]

    def _with_frozen_classes(
        self, data: TrainingSet, members: list[Estimator]
    ) -> TrainingSet:
        return data

    def _folds(self, data: TrainingSet, X: Samples, y: Any, groups: Any) -> list[Rows]:
        """Return folds in which no sample that can be memorised is on both sides."""
        everything = np.arange(len(data))
        if isinstance(self.cv, Integral):
            dealt = deal_folds(data, int(self.cv), derive_seed(self._seed, FOLDS))
            folds = [(everything, test) for test in dealt]
        else:
            folds = [
                (data.position[train], np.setdiff1d(data.position[test], -1))
                for train, test in user_folds(self.cv, data, X, y, groups)
            ]
            missed = np.setdiff1d(everything, np.hstack([[], *(f[1] for f in folds)]))
            if len(missed):
                raise ValueError(
                    f"cv={self.cv!r:.200} leaves {len(missed)} samples out of every "
                    "test set; pass folds that cover all samples, such as KFold's."
                )
        always = np.flatnonzero(contested(data))
        folds = [
            (np.union1d(np.setdiff1d(train, np.r_[test, -1]), always), test)
            for train, test in folds
        ]
        return [(train, test) for train, test in folds if len(train) and len(test)]

    def _out_of_fold(
        self, data: TrainingSet, trained: Mapping[int, _Trained], rows: Array
    ) -> Array:
        """Answer for training samples out of fold, or else by asking the member."""
        asked = np.ones((len(rows), len(self.estimators_)), dtype=bool)
        for index, own in trained.items():
            asked[:, index] = ~own.held_out[rows]
        outputs = self._outputs(take_rows(data.X, rows), asked)
        for index, own in trained.items():
            outputs[:, index] += own.answers[rows]
        return outputs

    def _training_method(self, member: Estimator) -> str:
        return "fit"


class DynamicSelectionClassifier(EnsembleClassifier, DynamicSelection):
    """Put an aggregator over any list of classifiers, fitted or not.

    A member wrapped in :class:`~sklearn.frozen.FrozenEstimator` is used as it is, so
    give :meth:`fit` samples that it did not train on. Any other member is copied and
    trained on all samples, and the aggregator learns from its out-of-fold outputs, so
    that a member that memorises does not look perfect.

    Parameters
    ----------
    estimators : list of classifiers or of (name, classifier) pairs
        The members. They may know different classes. Pairs are searched as
        ``name__param``.
    aggregator : str or aggregator, default="auto"
        How the members' outputs become one answer; see :mod:`sk_dive.aggregation`.
        "auto" chooses an average, a blend or a router by validation, and calibrates it.
    embedding : {"auto", "passthrough", "last_layer"} or transformer, default="auto"
        The space in which the aggregator sees samples. "auto" is learned from the
        labels, and takes gaps, sparse matrices and text. "passthrough" is X itself.
    cv : int, splitter or iterable of (train, test) indices, default=5
        The folds. An integer makes that many shuffled, stratified folds, or one for
        each sample if there are fewer. Otherwise every sample must be in a test set.
        Unused if all members are frozen, or the aggregator learns nothing.
    max_time : float, default=None
        The seconds after which :meth:`fit` trains no further member. The cheapest come
        first, and one always finishes.
    scoring : str or callable, default=None
        The scikit-learn scorer, or its name, by which "auto" chooses. With None it
        chooses by a proper loss, and reports accuracy.
    class_weight : dict or "balanced", default=None
        Multiplies each sample's weight by that of its class, throughout the fit.
    n_jobs : int, default=None
        How many members are trained at once, through joblib.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds, the embedding, and any member or aggregator that has no seed
        of its own.

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted members.
    classes_ : ndarray of shape (n_classes,)
        The classes of ``y``, with any others that a frozen member knows.
    selection_ : dict of lists
        The leaderboard: each member alone, and then "all members" under each
        aggregator that was tried.

    See Also
    --------
    DiverseEnsembleClassifier : Describes the columns of ``selection_``, and the other
        attributes: ``aggregator_``, ``aggregator_samples_``, ``embedding_``,
        ``validation_score_``, ``n_features_in_`` and ``feature_names_in_``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sk_dive import DynamicSelectionClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> members = [GaussianNB(), DecisionTreeClassifier()]
    >>> model = DynamicSelectionClassifier(members, aggregator="ola", random_state=0)
    >>> model.fit(X, y).predict(X[[0, 149]])
    array([0, 2])
    """

    def __init__(
        self,
        estimators: Any,
        *,
        aggregator: Any = "auto",
        embedding: Any = "auto",
        cv: Any = 5,
        max_time: float | None = None,
        scoring: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimators = estimators
        self.aggregator = aggregator
        self.embedding = embedding
        self.cv = cv
        self.max_time = max_time
        self.scoring = scoring
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict(self, X: Samples) -> Array:
        """Predict the most probable class.

        Linear members cost less to ask than neighbours do to find. So they are asked
        first, and only a sample on which they differ is routed.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        X = self._checked(X)
        linear = all(hasattr(member, "coef_") for member in self.estimators_)
        if not linear or not _keeps_unanimity(self.aggregator_):
            return self.classes_[self._proba(X).argmax(axis=1)]
        cells = len(self.estimators_) * max(len(self.classes_), 16)
        return self.classes_[in_chunks(self._route_disputed, X, cells)]

    def _route_disputed(self, X: Samples) -> Array:
        """Return class indices, asking the aggregator only where members differ."""
        outputs = self._outputs(X)[:, self._active]
        votes = outputs.argmax(axis=2)
        best = votes[:, 0].copy()
        disputed = np.flatnonzero((votes != best[:, None]).any(axis=1))
        if len(disputed):
            Z, m = self._embed(take_rows(X, disputed)), len(self._active)
            routed = route(self.aggregator_, Z, m, lambda *_: outputs[disputed])
            best[disputed] = self._combined(routed).argmax(axis=1)
        return best

    def _with_frozen_classes(
        self, data: TrainingSet, members: list[Estimator]
    ) -> TrainingSet:
        """Add to the task the classes that only frozen members know."""
        own = classes = self.classes_
        for index, member in enumerate(members):
            if is_frozen(member) and hasattr(member, "classes_"):
                known = np.asarray(member.classes_)
                _check_labels(index, known, own)
                if not set(known.tolist()) <= set(classes.tolist()):
                    classes = np.union1d(classes, known)
        self.classes_, self._task = classes, Classification(classes)
        return replace(data, y=encode(own, self._task)[data.y], task=self._task)


class DynamicSelectionRegressor(EnsembleRegressor, DynamicSelection):
    """Put an aggregator over any list of regressors, fitted or not.

    Parameters
    ----------
    estimators : list of regressors or of (name, regressor) pairs
        The members. Pairs are searched as ``name__param``.
    loss : str, default="auto"
        As in :class:`DiverseEnsembleRegressor`.
    quantile : float, default=None
        The quantile that ``loss="quantile"`` predicts, between 0 and 1.
    scoring : str or callable, default=None
        The scikit-learn scorer, or its name, by which "auto" chooses. With None it
        chooses by ``loss``, and reports R².

    See Also
    --------
    DynamicSelectionClassifier : Describes the fit, and all the other parameters and
        attributes. Only ``class_weight`` and ``classes_`` are missing here.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> from sk_dive import DynamicSelectionRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> members = [Ridge(0.1), KNeighborsRegressor(1)]
    >>> DynamicSelectionRegressor(members, random_state=0).fit(X, y).predict(X).shape
    (442,)
    """

    def __init__(
        self,
        estimators: Any,
        *,
        loss: str = "auto",
        quantile: float | None = None,
        aggregator: Any = "auto",
        embedding: Any = "auto",
        cv: Any = 5,
        max_time: float | None = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimators = estimators
        self.loss = loss
        self.quantile = quantile
        self.aggregator = aggregator
        self.embedding = embedding
        self.cv = cv
        self.max_time = max_time
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state


def _train(
    configs: list[MemberConfig],
    data: TrainingSet,
    folds: list[Rows],
    n_jobs: int | None,
    clock: Clock,
) -> dict[int, _Trained]:
    """Fit members on all the samples and in the folds, for as long as there is time."""
    rounds, trained = [configs], {}
    if clock.limited:
        cheapest_first = sorted(configs, key=lambda c: seconds_alone(data, c.template))
        rounds = [[config] for config in cheapest_first]
    # Nets in threads would share torch's generator.
    nets = any(holds_net(config.template) for config in configs)
    with Workers(data, n_jobs, clock) as workers, suppress(OutOfTime):
        for some in rounds:
            tasks = [(config, fold) for config in some for fold in (None, *folds)]
            results = iter(workers.map(_fit_once, tasks, processes_only=nets))
            for config in some:
                member, seconds = next(results)
                answers = np.zeros((len(data), data.task.n_outputs))
                held_out = np.zeros(len(data), dtype=bool)
                for _, test in folds:
                    answers[test], more = next(results)
                    held_out[test], seconds = True, seconds + more
                trained[config.index] = _Trained(member, answers, held_out, seconds)
            clock.enforced = True
    return trained


def _fit_once(
    data: TrainingSet, config: MemberConfig, fold: Rows | None
) -> tuple[Any, float]:
    """Return the member, or in a fold its held-out answers, and the seconds taken."""
    began = time.perf_counter()
    result = fit_alone(data, config, fold and fold[0])
    if fold:
        with numbered(config.index):
            X = take_rows(data.X, fold[1])
            result = member_outputs([result], X, data.task, may_fail=True)[:, 0]
    return result, time.perf_counter() - began


def _keeps_unanimity(aggregator: Any) -> bool:
    """Tell whether a class that all members name is sure to be the answer."""
    corrections = (getattr(aggregator, name, 0) for name in ("scale", "offset"))
    return type(aggregator) in _NEIGHBOR_ROUTERS and not any(map(np.ptp, corrections))


def _check_labels(index: int, known: Array, classes: Array) -> None:
    """Catch a frozen member that was trained on another coding of the labels."""
    theirs, ours = known.tolist(), classes.tolist()
    indices = theirs == list(range(len(ours))) != ours
    if indices or isinstance(theirs[0], str) != isinstance(ours[0], str):
        raise ValueError(
            f"Frozen member {index} knows the classes {theirs}, and y holds {ours}. "
            "The members of scikit-learn's forests and Bagging predict class indices; "
            "encode y as the member saw it, for example with LabelEncoder."
        )
