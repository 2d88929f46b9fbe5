"""An aggregator over any list of models."""

import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from sk_dive._data.checks import encode
from sk_dive._data.params import check_number, derive_seed
from sk_dive._data.rows import chunks, n_rows, take_rows
from sk_dive._data.splits import contested, deal_folds
from sk_dive._data.task import Classification
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._ensemble.base import BaseEnsemble
from sk_dive._ensemble.routing import route
from sk_dive._ensemble.seeds import FOLDS, MEMBERS
from sk_dive._ensemble.tasks import EnsembleClassifierMixin
from sk_dive._ensemble.validation import Rows, check_cv, user_folds
from sk_dive._members.alone import fit_alone, numbered
from sk_dive._members.fitting import Recipe
from sk_dive._members.kinds import holds_net, is_frozen
from sk_dive._members.pool import member_outputs
from sk_dive._members.spec import listed_estimators, templates
from sk_dive._members.workers import Workers
from sk_dive.aggregation import DCSKNN, KNORAE, KNORAU, LCA, OLA, LocalLoss

#: These search for neighbours, and only weigh the members.
_NEIGHBOR_ROUTERS = KNORAU, KNORAE, OLA, LCA, LocalLoss, DCSKNN


class DynamicSelectionClassifier(EnsembleClassifierMixin, BaseEnsemble):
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
        "auto" chooses an average or a router by validation, and calibrates it.
    embedding : {"auto", "passthrough", "last_layer"} or transformer, default="auto"
        The space in which the aggregator sees samples. "auto" is learned from the
        labels, and takes gaps, sparse matrices and text. "passthrough" is X itself.
    cv : int, splitter or iterable of (train, test) indices, default=5
        The folds. An integer makes that many shuffled, stratified folds, or one for
        each sample if there are fewer. Otherwise every sample must be in a test set.
        Unused if all members are frozen, or the aggregator learns nothing.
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
    aggregator_ : aggregator
        The fitted aggregator.
    aggregator_samples_ : ndarray of shape (n_aggregator_samples,)
        The positions in X of the samples that the aggregator was given.
    embedding_ : transformer or None
        The fitted embedding, if the aggregator needs one.
    validation_score_ : float
        The chosen candidate's score on the validation samples, or NaN if there were
        none. They also chose it, so it is slightly optimistic.
    selection_ : dict of lists
        One entry a candidate: its name ``candidate``, the ``score`` that chose (greater
        is better), ``score_se``, ``chosen``, ``validation_score`` and ``stage``.
    n_features_in_ : int
        The number of features seen in :meth:`fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sk_dive import DynamicSelectionClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> pool = [GaussianNB(), DecisionTreeClassifier()]
    >>> model = DynamicSelectionClassifier(pool, aggregator="ola", random_state=0)
    >>> model.fit(X, y).predict(X[[0, 149]])
    array([0, 2])
    """

    _spec_name = "estimators"

    def __init__(
        self,
        estimators: Any,
        *,
        aggregator: Any = "auto",
        embedding: Any = "auto",
        cv: Any = 5,
        scoring: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimators = estimators
        self.aggregator = aggregator
        self.embedding = embedding
        self.cv = cv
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
        parts = chunks(n_rows(X), len(self.estimators_) * max(len(self.classes_), 16))
        best = [self._route_disputed(take_rows(X, part)) for part in parts]
        return self.classes_[np.concatenate(best)]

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
            Class labels.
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
            self._fit(
                X, y, sample_weight, groups, self._with_groups(fit_params, groups)
            )
        return self

    def _fit(
        self,
        X: Samples,
        y: Any,
        sample_weight: Any,
        groups: Any,
        fit_params: Mapping[str, Any],
    ) -> None:
        self._check_params()
        m = len(listed_estimators(self.estimators))
        pool = templates(self.estimators, m, labels=True, name="estimators")
        data = self._prepare(pool, X, y, sample_weight, groups, fit_params)
        data = self._with_frozen_classes(data, pool)
        checksum, data = _label_checksum(data), self._class_weighted(data)
        params = self._route_fit_params(fit_params, data, len(pool)) or [{}] * len(pool)
        recipes = [
            Recipe(i, model, derive_seed(self._seed, MEMBERS, i), params=params[i])
            for i, model in enumerate(pool)
            if not is_frozen(model)
        ]
        given = self._given_aggregator()
        learns = given is None or given.needs_outputs
        folds = self._folds(data, X, y, groups) if recipes and learns else []
        # Nets in threads would share torch's generator.
        nets = any(map(holds_net, pool))
        with Workers(data, self.n_jobs) as workers:
            tasks: list[Any] = [(recipe,) for recipe in recipes]
            fitted = iter(workers.map(fit_alone, tasks, processes_only=nets))
            tasks = [(recipe, fold) for recipe in recipes for fold in folds]
            answers = workers.map(_answer_held_out, tasks, processes_only=nets)
        self._set_members([m if is_frozen(m) else next(fitted) for m in pool])
        self._trained_on = checksum if recipes else None
        unseen: dict[int, Array] = {}
        for (recipe, (_, test)), answer in zip(tasks, answers, strict=True):
            if recipe.index not in unseen:
                unseen[recipe.index] = np.zeros((len(data), data.task.n_outputs))
            unseen[recipe.index][test] = answer
        outputs_of = self._fair_outputs(data, unseen)
        # The user's own folds say which samples must be kept apart, for a router too.
        own_folds = None if isinstance(self.cv, Integral) else folds or None
        aggregator = self._choose_aggregator(data, outputs_of, own_folds)
        self._fit_aggregator(aggregator, data, outputs_of)

    def _labelled(self, X: Samples, y: Any, sample_weight: Any = None) -> TrainingSet:
        data = super()._labelled(X, y, sample_weight)
        if _label_checksum(data) == self._trained_on:
            warnings.warn(
                "These seem to be the samples that the members were trained on, where "
                "one that memorises looks perfect; only fit has out-of-fold outputs. "
                "Pass samples that fit did not see.",
                UserWarning,
                stacklevel=3,
            )
        return data

    def _check_params(self) -> None:
        if not isinstance(self.estimators, list | tuple):
            raise ValueError(
                f"estimators={self.estimators!r} is not valid; pass a list of "
                "classifiers or of (name, classifier) pairs. For the members of a "
                "fitted ensemble, pass [FrozenEstimator(m) for m in its estimators_]."
            )
        check_cv(self.cv)
        check_number("n_jobs", self.n_jobs, -np.inf, integer=True, also=[None])

    def _with_frozen_classes(
        self, data: TrainingSet, pool: list[Estimator]
    ) -> TrainingSet:
        """Add to the task the classes that only frozen members know."""
        own = classes = self.classes_
        for index, member in enumerate(pool):
            if is_frozen(member) and hasattr(member, "classes_"):
                known = np.asarray(member.classes_)
                _check_labels(index, known, own)
                if not set(known.tolist()) <= set(classes.tolist()):
                    classes = np.union1d(classes, known)
        self.classes_, self._task = classes, Classification(classes)
        return replace(data, y=encode(own, self._task)[data.y], task=self._task)

    def _folds(self, data: TrainingSet, X: Samples, y: Any, groups: Any) -> list[Rows]:
        """Give folds in which no sample that can be memorised is on both sides."""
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

    def _fair_outputs(
        self, data: TrainingSet, unseen: Mapping[int, Array]
    ) -> Callable[[Array], Array]:
        """Answer for training samples from ``unseen``, or else by asking the member."""

        def outputs_of(rows: Array) -> Array:
            asked = np.ones((len(rows), len(self.estimators_)), dtype=bool)
            for index, answers in unseen.items():
                asked[:, index] = ~answers[rows].any(axis=1)
            outputs = self._outputs(take_rows(data.X, rows), asked)
            for index, answers in unseen.items():
                outputs[:, index] += answers[rows]
            return outputs

        return outputs_of

    def _training_method(self, member: Estimator) -> str:
        return "fit"


def _keeps_unanimity(aggregator: Any) -> bool:
    """Tell whether a class that all members name is sure to be the answer."""
    corrections = (getattr(aggregator, name, 0) for name in ("scale", "offset"))
    return type(aggregator) in _NEIGHBOR_ROUTERS and not any(map(np.ptp, corrections))


def _answer_held_out(data: TrainingSet, recipe: Recipe, fold: Rows) -> Array:
    train, test = fold
    member = fit_alone(data, recipe, train)
    with numbered(recipe.index):
        X = take_rows(data.X, test)
        return member_outputs([member], X, data.task, may_abstain=True)[:, 0]


def _label_checksum(data: TrainingSet) -> int:
    """Recognise a training set by its labels, in the order that its samples set."""
    return zlib.crc32(data.y.astype("<i8").tobytes())


def _check_labels(index: int, known: Array, classes: Array) -> None:
    """Catch a frozen member that was trained on another coding of the labels."""
    theirs, ours = known.tolist(), classes.tolist()
    message = (
        f"Frozen member {index} knows the classes {theirs}, and y holds {ours}. The "
        "members of scikit-learn's forests and Bagging predict class indices; encode y "
        "as the member saw it, for example with LabelEncoder."
    )
    if isinstance(theirs[0], str) != isinstance(ours[0], str):
        raise ValueError(message)
    if theirs == list(range(len(ours))) != ours:
        warnings.warn(message, UserWarning, stacklevel=5)
