"""Fitted members under an aggregator: the part that every ensemble shares."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.metaestimators import available_if

from sk_dive._data.checks import check_fitted
from sk_dive._data.class_weight import class_factors
from sk_dive._data.loss import Loss
from sk_dive._data.pairs import Pairs
from sk_dive._data.params import derive_seed, draw_seed, is_auto
from sk_dive._data.rows import chunks, n_rows, take_rows
from sk_dive._data.seen import surely_new
from sk_dive._data.task import Classification
from sk_dive._data.training_set import TrainingSet, training_set
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._display.notebook import NotebookMixin
from sk_dive._ensemble.aggregator import (
    AggregatorParam,
    Shown,
    aggregator_rows,
    fit_aggregator,
    new_aggregator,
    reader_for,
)
from sk_dive._ensemble.blend import average, member_shares
from sk_dive._ensemble.candidates import FoldOutputs, candidates
from sk_dive._ensemble.embedding import check_embedding, fit_embedding
from sk_dive._ensemble.nested import MetaEstimator
from sk_dive._ensemble.routing import Routed, route, width_of
from sk_dive._ensemble.scoring import Scoring, check_scorer
from sk_dive._ensemble.seeds import EMBEDDING, FOLDS
from sk_dive._ensemble.selection import leaderboard, noted, simplest
from sk_dive._ensemble.validation import (
    FEWEST_SAMPLES,
    Fold,
    Rows,
    Validated,
    automatic_folds,
)
from sk_dive._members.aims import members_class_weight, members_loss
from sk_dive._members.answers import member_outputs, read_in_parts
from sk_dive._members.spec import (
    entry_names,
    estimator_of,
    kept_entries,
    listed_estimators,
)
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


class BaseEnsemble(NotebookMixin, MetaEstimator):
    """Checks input, fits the embedding and the aggregator, and routes samples.

    A subclass writes ``fit``, which calls ``_prepare``, and sets ``estimators_``,
    ``_active`` and ``aggregator_``.
    """

    # Groups are requested by default, as scikit-learn's group splitters request them.
    __metadata_request__fit: ClassVar = {"groups": True}

    aggregator: Any
    embedding: Any
    scoring: Any
    random_state: Seed
    estimators_: list[Estimator]
    #: The positions of the members that were trained. No other is ever asked.
    _active: Array
    #: Whether the members trained on different regions, and so must not be averaged.
    _specialists = False
    #: Whether those specialists aim away from the mean, without saying so.
    _lean = False
    #: A sketch that tells new samples from those that the members trained on.
    _seen: Array | None = None
    #: What a constant guess scored on the samples of ``validation_score_``.
    _constant_score = np.nan

    def _prepare(
        self,
        templates: list[Estimator],
        X: Samples,
        y: Any,
        sample_weight: Any,
        **options: Any,
    ) -> TrainingSet:
        """Check the shared parameters, forget any earlier fit, and read the input."""
        self._seed = draw_seed(self.random_state)
        self._check_parts(templates)
        self._forget(*_NOT_ALWAYS_SET)
        self.embedding_, loss = None, self._loss
        if loss == Loss() and not is_classifier(self):
            loss = members_loss(templates)
        return self._read(templates, X, y, sample_weight, loss=loss, **options)

    @property
    def _loss(self) -> Loss:
        """The loss that the parameters ask for."""
        return Loss.of(getattr(self, "loss", "auto"), getattr(self, "quantile", None))

    @property
    def _members_name(self) -> str:
        """What ``selection_`` calls the fitted members as a whole."""
        return "specialists" if self._specialists else "generalists"

    def _check_usable(self) -> None:
        """Raise if every member would be left out."""
        members = listed_estimators(self._spec)
        if members and all(map(self._why_left_out, members)):
            raise ValueError(
                f"{members[0]!r} is of no use, since {self._why_left_out(members[0])}; "
                "pass another member."
            )

    def _note_left_out(self) -> None:
        entries = kept_entries(self._spec)
        for name, entry in zip(entry_names(entries), entries, strict=True):
            if reason := self._why_left_out(estimator_of(entry)):
                self._note(name, f"left out, since {reason}")

    def _note(self, name: str, note: str) -> None:
        """Add to the leaderboard a member that was not fitted."""
        for key, value in noted(name, note).items():
            self.selection_[key].append(value)

    def _fit_intervals(self, data: TrainingSet, validated: Validated | None) -> None:
        """Learn a regressor's intervals from the answers for validation samples."""

    def _check_parts(self, templates: list[Estimator]) -> None:
        self._check_names()
        check_embedding(self.embedding, templates)
        check_scorer(self.scoring)
        self._aggregator_param()

    def _aggregator_param(self, earlier: Any = None) -> AggregatorParam:
        labels = is_classifier(self)
        return AggregatorParam.of(self.aggregator, self._seed, earlier, labels=labels)

    def _scoring(self, fit_params: Mapping[str, Any], data: TrainingSet) -> Scoring:
        routed = self._routed_params(fit_params, data)
        params = routed.get("scorer", {}).get("score", {})
        return Scoring(self.scoring, listed_estimators(self._spec), params)

    def _class_weighted(self, data: TrainingSet) -> TrainingSet:
        """Apply the ensemble's class weights, or else those that its members share."""
        class_weight = getattr(self, "class_weight", None)
        members = listed_estimators(self._spec)
        if class_weight is None and is_classifier(self):
            class_weight = members_class_weight(members, data, self._seed)
        return data.with_class_weight(class_factors(class_weight, data))

    def _member_entries(self) -> list[Any]:
        """Return the entry of the list that each member is a copy of."""
        return self._usable

    def _keep_members(self, kept: Array) -> None:
        """Drop all but these trained members. The aggregator must be fitted anew."""
        if isinstance(self._spec, list | tuple):
            listed = self._member_entries()
            entries = [listed[index] for index in kept]
            if len(set(map(id, entries))) < len(entries):  # A name may not stand twice.
                entries = listed_estimators(entries)
            setattr(self, self._spec_name, entries)
        self.kept_members_ = kept
        self.estimators_ = [self.estimators_[index] for index in kept]
        self._active = np.arange(len(kept))
        self._forget_validation()

    def _forget_validation(self) -> None:
        self.selection_, self.validation_score_ = leaderboard([], "", {}), np.nan

    def _fit_aggregator(
        self,
        aggregator: BaseAggregator,
        data: TrainingSet,
        outputs_of: OutputsOf | None = None,
        *,
        keeps_mean: bool,
    ) -> None:
        """Fit a copy of an aggregator, and the embedding if there is none yet."""
        aggregator, embedding = new_aggregator(aggregator, self._seed), None
        if aggregator.needs_embedding:
            embedding = self.embedding_ = self.embedding_ or self._new_embedding(data)
        reader = reader_for(aggregator, keeps_mean=keeps_mean)
        shown = self._shown(data, np.arange(len(data)), embedding, outputs_of, reader)
        lean = self._lean if self._specialists else shown.members_lean()
        fit_aggregator(aggregator, shown, keeps_mean=keeps_mean, lean=lean)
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
        if embedding is not None:
            Z = embedding.transform(take_rows(data.X, rows))
        outputs = self._active_outputs(data, rows, outputs_of)
        return Shown.of(data, rows, Z, outputs, Pairs.complete(len(self._active)))

    def _choose_aggregator(
        self,
        param: AggregatorParam,
        scoring: Scoring,
        data: TrainingSet,
        folds: list[Rows],
        outputs_of: OutputsOf | None = None,
    ) -> tuple[BaseAggregator, Validated | None]:
        """Record the choice over fitted members, and return it with its answers.

        Their outputs must be as on new samples. Only routers and embeddings learn, so
        only those are fitted in each fold.
        """
        self._forget_validation()
        if not (param.calibrates and folds):
            return param.unvalidated(specialists=self._specialists), None
        parts = [self._fold_outputs(data, *rows, outputs_of) for rows in folds]
        scorer = scoring.on([Fold.of(data, rows) for rows in folds])
        entries, names = self._active_entries()
        tried, outputs = candidates(
            parts, scorer, param, None if self._specialists else entries
        )
        tried = [candidate.named(self._members_name) for candidate in tried]
        best = simplest(tried)
        rows = []
        if outputs is not None and len(names) > 1:  # Each entry is also scored alone.
            for entry, name in enumerate(names):
                alone = average(outputs[:, entries == entry], scorer)
                rows.append(replace(alone, name=name).row())
        rows += [candidate.row() for candidate in tried]
        weights = {names[entry]: share for entry, share in best.shares.items()}
        self.selection_ = leaderboard(rows, best.name, weights or {best.name: 1.0})
        self.validation_score_ = best.validation_score
        self._constant_score = scorer.constant_score()
        if best.shares:
            fixed = tuple(member_shares(best.shares, entries).tolist())
            best.aggregator.set_params(fixed_shares=fixed)
        return best.aggregator, Validated(scorer.folds, best.raw)

    def _active_entries(self) -> tuple[Array, list[str]]:
        """Return the number of each trained member's entry, and the entries' names."""
        listed = self._member_entries()
        distinct = {id(listed[index]): listed[index] for index in self._active}
        numbers = [list(distinct).index(id(listed[index])) for index in self._active]
        return np.array(numbers), entry_names(list(distinct.values()))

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
        """Return a new fitted ensemble on the same members, under another aggregator.

        Parameters
        ----------
        aggregator : str or aggregator
            "auto" chooses and calibrates on the samples of X that the members did not
            train on. If there are too few, the earlier choice stands.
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
        other = copy.deepcopy(self)
        other.aggregator = aggregator
        param = other._aggregator_param(self.aggregator_)
        new, folds = surely_new(data, self._seen), []
        unseen = data if new is None else data.subset(new, traced=True)
        if new is None or len(new) >= FEWEST_SAMPLES:
            folds = automatic_folds(unseen, derive_seed(self._seed, FOLDS))
        scoring = self._scoring({}, data)
        chosen, validated = other._choose_aggregator(param, scoring, unseen, folds)
        other._fit_aggregator(chosen, data, keeps_mean=param.calibrates)
        other._fit_intervals(data, validated)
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
        """Return each member's share in each sample's answer.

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

    def _labelled(self, X: Samples, y: Any, sample_weight: Any = None) -> TrainingSet:
        """Check more labelled samples against what the fit saw."""
        X, labels = self._checked(X), is_classifier(self)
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
        for own in read_in_parts(X, cells, self.estimators_):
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
        if self._task.loss:
            answer = np.maximum(answer, self._task.loss.floor)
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
