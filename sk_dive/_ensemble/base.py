"""Fitted members under an aggregator: the part that every ensemble shares."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.metaestimators import available_if

from sk_dive._data.checks import check_fitted, check_samples
from sk_dive._data.class_weight import class_factors
from sk_dive._data.pairs import Pairs
from sk_dive._data.params import derive_seed, draw_seed, is_auto
from sk_dive._data.rows import chunks, n_rows, take_rows
from sk_dive._data.task import Classification, Task
from sk_dive._data.training_set import TrainingSet, training_set
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._ensemble.aggregator import (
    Shown,
    aggregator_rows,
    fit_aggregator,
    new_aggregator,
)
from sk_dive._ensemble.candidates import FoldOutputs
from sk_dive._ensemble.embedding import check_embedding, fit_embedding
from sk_dive._ensemble.nested import MetaEstimator
from sk_dive._ensemble.routing import Routed, route, width_of
from sk_dive._ensemble.scoring import Scorer, check_scorer
from sk_dive._ensemble.seeds import EMBEDDING, FOLDS
from sk_dive._ensemble.selection import (
    Choice,
    Selection,
    default_aggregator,
    mean_params,
    select_aggregator,
)
from sk_dive._ensemble.validation import Fold, Rows, automatic_folds
from sk_dive._members.aims import aim_of, warn_of_resampling
from sk_dive._members.kinds import needs_of
from sk_dive._members.pool import member_outputs
from sk_dive._members.spec import kept_entries, listed_estimators
from sk_dive.aggregation import BaseAggregator, LocalLoss
from sk_dive.aggregation._registry import make_aggregator

#: A fit may leave these out, so those of an earlier fit must go.
_NOT_ALWAYS_SET = (
    "n_features_in_",
    "feature_names_in_",
    "best_stage_",
    "kept_members_",
    "_replay",
)

#: Returns all members' outputs for some rows of a training set.
OutputsOf = Callable[[Array], Array]


def _has_member_weights(ensemble: "BaseEnsemble") -> bool:
    aggregator = getattr(ensemble, "aggregator_", ensemble.aggregator)
    if isinstance(aggregator, str) and not is_auto(aggregator):
        try:
            aggregator = make_aggregator(aggregator)
        except ValueError:
            return True  # fit reports the bad name
    return getattr(aggregator, "has_member_weights", True)


class BaseEnsemble(MetaEstimator):
    """Checks input, fits the embedding and the aggregator, and routes samples.

    A subclass writes ``fit``, which calls ``_prepare``, trains the members, and ends
    with ``_set_members`` and ``_fit_aggregator``.
    """

    # Groups are requested by default, as scikit-learn's group splitters request them.
    __metadata_request__fit: ClassVar = {"groups": True}

    aggregator: Any
    embedding: Any
    scoring: Any
    random_state: Seed
    estimators_: list[Estimator]
    _task: Task
    #: Whether the members trained on different regions, and so must not be averaged.
    _specialists = False

    def _prepare(
        self,
        templates: list[Estimator],
        X: Samples,
        y: Any,
        sample_weight: Any,
        groups: Any,
        fit_params: Mapping[str, Any],
        task: Task | None = None,
    ) -> TrainingSet:
        """Check the shared parameters and the input, and record what was seen."""
        self._seed = draw_seed(self.random_state)
        self._check_parts(templates)
        self._forget(*_NOT_ALWAYS_SET)
        self._needs = needs_of(templates)
        data = training_set(
            self,
            check_samples(self, X, self._needs, reset=True),
            y,
            sample_weight,
            labels=is_classifier(self),
            task=task,
            fit_params=fit_params,
            groups=groups,
        )
        self._task = data.task
        if isinstance(data.task, Classification):
            self.classes_ = data.task.classes
        self.embedding_ = None
        return data

    def _check_parts(self, templates: list[Estimator]) -> None:
        self._check_names()
        check_embedding(self.embedding, templates)
        check_scorer(self.scoring)
        self._given_aggregator()

    def _given_aggregator(self) -> BaseAggregator | None:
        """Return a seeded copy of the user's aggregator, or None for "auto"."""
        if is_auto(self.aggregator):
            return None
        return new_aggregator(self.aggregator, self._seed, labels=is_classifier(self))

    def _class_weighted(self, data: TrainingSet) -> TrainingSet:
        """Apply the ensemble's class weights, or else those that its members share."""
        class_weight = getattr(self, "class_weight", None)
        members = listed_estimators(self._spec)
        if class_weight is None and is_classifier(self):
            class_weight = aim_of(members).class_weight
            if (
                class_weight is None
                and self.scoring is None
                and is_auto(self.aggregator)
            ):
                warn_of_resampling(members)
        return data.with_class_weight(class_factors(class_weight, data))

    def _set_members(
        self, members: list[Estimator], trained: Array | None = None
    ) -> None:
        """Keep the fitted members. One that is not ``trained`` is never asked."""
        self.estimators_ = members
        self._active = (
            np.arange(len(members)) if trained is None else trained.nonzero()[0]
        )

    def _keep_members(self, kept: Array) -> None:
        """Drop all but these trained members. The aggregator must be fitted anew."""
        self.kept_members_ = kept
        self._set_members([self.estimators_[index] for index in kept])
        if isinstance(spec := self._spec, list | tuple):
            spec = kept_entries(spec)
            places = kept % len(spec)
            if len(set(places)) < len(places):  # a name may not stand twice
                spec = listed_estimators(spec)
            setattr(self, self._spec_name, [spec[place] for place in places])

    def _set_selection(self, selection: Selection) -> None:
        self.selection_ = selection.table()
        chosen = selection.chosen
        self.validation_score_ = chosen.validation_score if chosen else np.nan

    def _fit_aggregator(
        self,
        spec: Any,
        data: TrainingSet,
        outputs_of: OutputsOf | None = None,
    ) -> None:
        """Fit an aggregator on ``data``, and the embedding if there is none yet.

        ``spec`` is what "auto" chose, or else an aggregator or its name.
        """
        given = spec.aggregator if isinstance(spec, Choice) else spec
        embedding = None
        if make_aggregator(given).needs_embedding:
            embedding = self.embedding_ = self.embedding_ or self._new_embedding(data)
        everything = np.arange(len(data))
        self._set_aggregator(
            spec, data, partial(self._shown, data, everything, embedding, outputs_of)
        )

    def _set_aggregator(
        self, spec: Any, data: TrainingSet, shown_to: Callable[[BaseAggregator], Shown]
    ) -> None:
        keeps_mean = isinstance(spec, Choice) and spec.keeps_mean
        spec = spec.aggregator if isinstance(spec, Choice) else spec
        aggregator = new_aggregator(spec, self._seed)
        shown = shown_to(LocalLoss() if keeps_mean else aggregator)
        if keeps_mean:
            aggregator.set_params(**mean_params(aggregator, shown))
        fit_aggregator(aggregator, shown)
        self.aggregator_ = aggregator
        self.aggregator_samples_ = data.source[shown.rows]

    def _shown(
        self,
        data: TrainingSet,
        rows: Array,
        embedding: Estimator,
        outputs_of: OutputsOf | None,
        aggregator: BaseAggregator,
    ) -> Shown:
        """Return as many of these rows as the aggregator takes."""
        cells = len(self.estimators_) * self._task.n_outputs
        rows = rows[aggregator_rows(aggregator, len(rows), cells, self._seed)]
        Z = np.empty((len(rows), 0))
        Z = Z if embedding is None else embedding.transform(take_rows(data.X, rows))
        outputs = self._active_outputs(data, rows, outputs_of)
        pairs = Pairs.complete(len(self._active))
        return Shown(rows, Z, outputs, data.y[rows], data.weight[rows], pairs)

    def _choose_aggregator(
        self,
        data: TrainingSet,
        outputs_of: OutputsOf | None = None,
        folds: list[Rows] | None = None,
    ) -> Any:
        """Return what to fit over members that are fitted, and record the choice.

        Their outputs must be as on new samples. Only routers and embeddings learn, so
        only those are fitted in each fold.
        """
        selection, given = Selection(), self._given_aggregator()
        if given is None and folds is None:
            folds = automatic_folds(data, derive_seed(self._seed, FOLDS))
        if given is None and folds:
            members = listed_estimators(self._spec)
            selection = select_aggregator(
                [self._fold_outputs(data, *rows, outputs_of) for rows in folds],
                Scorer([Fold.of(data, rows) for rows in folds], self.scoring, members),
                specialists=self._specialists,
            )
        self._set_selection(selection)
        default = default_aggregator(None, specialists=self._specialists)
        return selection.chosen or given or default

    def _fold_outputs(
        self, data: TrainingSet, train: Array, test: Array, outputs_of: OutputsOf | None
    ) -> FoldOutputs:
        train = np.setdiff1d(train, test)
        embedding = self.embedding_ or self._new_embedding(data.subset(train))
        return FoldOutputs(
            self._shown(data, train, embedding, outputs_of, LocalLoss()),
            embedding.transform(take_rows(data.X, test)),
            lambda *_: self._active_outputs(data, test, outputs_of),
        )

    def _new_embedding(self, data: TrainingSet) -> Estimator:
        seed = derive_seed(self._seed, EMBEDDING)
        return fit_embedding(self.embedding, self.estimators_, data, seed)

    def _active_outputs(
        self, data: TrainingSet, rows: Array, outputs_of: OutputsOf | None
    ) -> Array:
        """Return the trained members' outputs, by default by asking them."""
        n_outputs = self._task.n_outputs
        ask = outputs_of or (lambda own: self._outputs(take_rows(data.X, own)))
        outputs = np.zeros((len(rows), len(self._active), n_outputs))
        for part in chunks(len(rows), len(self.estimators_) * n_outputs):
            outputs[part] = ask(rows[part])[:, self._active]
        return outputs

    def with_aggregator(
        self, aggregator: Any, X: Samples, y: Any, sample_weight: Any = None
    ) -> Self:
        """Give a new fitted ensemble on the same members, under another aggregator.

        Parameters
        ----------
        aggregator : str or aggregator
            "auto" judges the members on X, so give it samples that they did not train
            on. Any other may be fitted on the training samples.
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples that the aggregator learns from.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        ensemble : object
            A copy, so training either one later leaves the other as it is.
        """
        check_fitted(self, "aggregator_")
        data = self._class_weighted(self._labelled(X, y, sample_weight))
        return self._copy_under(aggregator, data)

    def _copy_under(
        self, aggregator: Any, data: TrainingSet, chosen: Any = None
    ) -> Self:
        """Return a copy with this ``aggregator`` parameter, fitted on ``data``.

        If what it stands for is already ``chosen``, nothing is validated.
        """
        other = copy.deepcopy(self)
        other.aggregator = aggregator
        other._set_selection(Selection())
        other._fit_aggregator(chosen or other._choose_aggregator(data), data)
        return other

    def embed(self, X: Samples) -> Array:
        """Place samples in the space where regions are drawn and neighbours found.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        Z : ndarray of shape (n_samples, n_dimensions)
            It has no columns if the fit needed no embedding.
        """
        return self._embed(self._checked(X))

    @available_if(_has_member_weights)
    def member_weights(self, X: Samples) -> Array:
        """Give each member's share in each sample's answer.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        weights : ndarray of shape (n_samples, n_estimators)
            Each row sums to 1, with 0 for a member that was not asked.
        """
        routes = self._routed(self._checked(X))
        active = np.vstack([routed.pairs.dense(routed.weights) for _, routed in routes])
        weights = np.zeros((len(active), len(self.estimators_)))
        weights[:, self._active] = active
        return weights

    def _checked(self, X: Samples) -> Samples:
        check_fitted(self, "aggregator_")
        return check_samples(self, X, self._needs, reset=False)

    def _labelled(self, X: Samples, y: Any, sample_weight: Any = None) -> TrainingSet:
        """Check more labelled samples against what the fit saw."""
        X = check_samples(self, X, self._needs, reset=False)
        labels = is_classifier(self)
        return training_set(self, X, y, sample_weight, labels=labels, task=self._task)

    def _embed(self, X: Samples, aggregator: BaseAggregator | None = None) -> Array:
        if self.embedding_ is None or not getattr(aggregator, "needs_embedding", True):
            return np.empty((n_rows(X), 0))
        return self.embedding_.transform(X)

    def _outputs(
        self, X: Samples, asked: Array | None = None, pairs: Pairs | None = None
    ) -> Array:
        features = getattr(self, "estimators_features_", None)
        return member_outputs(
            self.estimators_, X, self._task, asked, features, pairs, may_abstain=True
        )

    def _routed(self, X: Samples) -> Iterator[tuple[Samples, Routed]]:
        """Yield chunks of checked X, each routed among the active members."""
        aggregator, m = self.aggregator_, len(self._active)
        cells = width_of(aggregator, m) * max(self._task.n_outputs, 16)
        parts = chunks(n_rows(X), cells)
        for part in parts:
            own = X if len(parts) == 1 else take_rows(X, part)
            Z = self._embed(own, aggregator)
            yield own, route(aggregator, Z, m, partial(self._ask, own))

    def _ask(self, X: Samples, pairs: Pairs, asked: Array) -> Array:
        return self._outputs(X, asked, self._among_all(pairs))

    def _among_all(self, pairs: Pairs) -> Pairs:
        """Return pairs of the active members by their places in ``estimators_``."""
        return Pairs(self._active[pairs.members], len(self.estimators_))

    def _answer(self, X: Samples) -> Array:
        return np.vstack([self._combined(routed) for _, routed in self._routed(X)])

    def _combined(self, routed: Routed) -> Array:
        """Return the aggregator's answer, or own up where no member has one."""
        answer = self.aggregator_.combine(routed.outputs, routed.weights)
        if routed.unanswered.any():
            labels = isinstance(self._task, Classification)
            answer[routed.unanswered] = 1 / answer.shape[1] if labels else np.nan
            warnings.warn(
                f"Every member answered NaN for {routed.unanswered.sum()} samples, "
                f"which get {'equal probabilities' if labels else 'NaN'}; they may lie "
                "far from all the training samples.",
                UserWarning,
                stacklevel=2,
            )
        return answer
