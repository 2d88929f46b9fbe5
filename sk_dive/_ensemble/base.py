"""Fitted members under an aggregator: the part that every ensemble shares."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.metaestimators import available_if

from sk_dive._data.checks import check_fitted, check_samples
from sk_dive._data.params import derive_seed, draw_seed
from sk_dive._data.rows import chunks, n_rows, take_rows
from sk_dive._data.task import Classification, Task
from sk_dive._data.training_set import TrainingSet, training_set
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._ensemble.embedding import check_embedding, fit_embedding
from sk_dive._ensemble.nested import MetaEstimator
from sk_dive._members.kinds import needs_of, params_named
from sk_dive._members.pool import member_outputs
from sk_dive._members.spec import listed_estimators
from sk_dive.aggregation import BaseAggregator, LocalLoss
from sk_dive.aggregation._auto import Evidence, choose_aggregator
from sk_dive.aggregation._mixing import shares
from sk_dive.aggregation._registry import make_aggregator

#: An aggregator learns from at most this many member outputs (800 MB).
_MAX_OUTPUTS = 10**8
#: But it is given this many samples, if there are, however wide their outputs.
_FEWEST_SAMPLES = 1000

#: A fit may leave these out, so those of an earlier fit must go.
_NOT_ALWAYS_SET = (
    "n_features_in_",
    "feature_names_in_",
    "best_stage_",
    "kept_members_",
    "_replay",
)

#: The uses of an ensemble's seed.
MEMBERS, EMBEDDING, AGGREGATOR, SCHEDULE, HOLD_OUT, VALIDATION, REPLAY = range(7)


def is_auto(value: Any) -> bool:
    """Tell whether a parameter, which may be any object, is "auto"."""
    return isinstance(value, str) and value == "auto"


def n_aggregator_samples(aggregator: BaseAggregator, n: int, cells: int) -> int:
    """Give how many of n samples an aggregator is shown, at ``cells`` outputs each."""
    wanted = getattr(aggregator, "max_samples", None) or n
    affordable = _MAX_OUTPUTS // cells if aggregator.needs_outputs else 0
    return min(n, max(min(wanted, affordable), _FEWEST_SAMPLES))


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

    A subclass writes ``_fit``, which calls ``_prepare``, trains the members, and ends
    with ``_set_members`` and ``_fit_aggregator``.
    """

    aggregator: Any
    embedding: Any
    random_state: Seed
    estimators_: list[Estimator]
    _task: Task

    def fit(
        self, X: Samples, y: Any, sample_weight: Any = None, **fit_params: Any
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
        **fit_params : dict
            Passed to the members that request them by metadata routing.

        Returns
        -------
        self : object
        """
        with self._draft() as draft:
            draft._fit(X, y, sample_weight, fit_params)
        return self

    def _fit(
        self, X: Samples, y: Any, sample_weight: Any, fit_params: Mapping[str, Any]
    ) -> None:
        raise NotImplementedError

    def _prepare(
        self,
        templates: list[Estimator],
        X: Samples,
        y: Any,
        sample_weight: Any,
        fit_params: Mapping[str, Any],
        task: Task | None = None,
    ) -> TrainingSet:
        """Check the shared parameters and the input, and record what was seen."""
        self._seed = draw_seed(self.random_state)
        self._check_parts(templates)
        for name in _NOT_ALWAYS_SET:
            self.__dict__.pop(name, None)
        self._needs = needs_of(templates)
        X = check_samples(self, X, self._needs, reset=True)
        labels = is_classifier(self)
        data = training_set(
            self, X, y, sample_weight, labels=labels, task=task, fit_params=fit_params
        )
        self._task = data.task
        if isinstance(data.task, Classification):
            self.classes_ = data.task.classes
        self.embedding_ = None
        return data

    def _check_parts(self, templates: list[Estimator]) -> None:
        self._check_names()
        check_embedding(self.embedding, templates)
        if not is_auto(self.aggregator):
            self._new_aggregator(self.aggregator)

    def _new_aggregator(self, spec: Any) -> BaseAggregator:
        """Give a checked and seeded copy of an aggregator or of its name."""
        aggregator = make_aggregator(spec)
        aggregator._check_params()
        if not (is_classifier(self) or aggregator.supports_regression):
            raise ValueError(
                f"aggregator={spec!r} needs class labels; for regression pass one such "
                "as 'auto', 'local_loss' or 'average'."
            )
        seed = derive_seed(self._seed, AGGREGATOR)
        seeds = params_named(aggregator, "random_state")
        return aggregator.set_params(**{k: seed for k in seeds if seeds[k] is None})

    def _fit_embedding(self, data: TrainingSet, members: list[Estimator]) -> None:
        seed = derive_seed(self._seed, EMBEDDING)
        self.embedding_ = fit_embedding(self.embedding, members, data, seed)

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
        state, spec = self.__dict__, self._spec
        if isinstance(spec, list | tuple):
            places = kept % len(spec)
            if len(set(places)) < len(places):  # a name may not stand twice
                spec = listed_estimators(spec)
            state[self._spec_name] = [spec[place] for place in places]
        if "n_estimators" in state:
            state["n_estimators"] = len(kept)
        if "assignment_" in state:
            state["assignment_"] = state["assignment_"][:, kept]
        if features := state.get("estimators_features_"):
            state["estimators_features_"] = [features[index] for index in kept]

    def _fit_aggregator(
        self,
        spec: Any,
        data: TrainingSet,
        outputs_of: Callable[[Array], Array] | None = None,
        Z: Array | None = None,
    ) -> None:
        """Fit an aggregator on ``data``, and the embedding if there is none yet.

        ``outputs_of(rows)`` gives all members' outputs on those samples, by default by
        asking them. "auto" takes these outputs to be from members that did not train
        on the samples. ``Z`` is the embedded data, if it is at hand.
        """
        aggregator = self._new_aggregator(LocalLoss() if is_auto(spec) else spec)
        cells = len(self.estimators_) * self._task.n_outputs
        most = n_aggregator_samples(aggregator, len(data), cells)
        rows = np.arange(len(data))
        if most < len(data):
            rng = np.random.default_rng(derive_seed(self._seed, AGGREGATOR))
            rows = np.sort(rng.choice(rows, most, False))
        if aggregator.needs_embedding and self.embedding_ is None:
            self._fit_embedding(data, self.estimators_)
        if Z is None or not aggregator.needs_embedding:
            Z = self._embed(take_rows(data.X, rows), aggregator)
        else:
            Z = Z[rows]
        outputs = np.zeros((len(rows), len(self._active), self._task.n_outputs))
        ask = outputs_of or (lambda own: self._outputs(take_rows(data.X, own)))
        for part in chunks(len(rows), cells):
            outputs[part] = ask(rows[part])[:, self._active]
        y, weight = data.y[rows], data.weight[rows]
        if is_auto(spec):
            chosen, _ = choose_aggregator(Evidence(Z, outputs, y, weight))
            aggregator = self._new_aggregator(chosen)
        aggregator.fit(Z, outputs, y, sample_weight=weight)
        self.aggregator_ = aggregator
        self.aggregator_samples_ = data.source[rows]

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
        data = self._labelled(X, y, sample_weight)
        other = copy.deepcopy(self)
        other.aggregator = aggregator
        other._fit_aggregator(aggregator, data)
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
        active = np.vstack([weights for _, weights in self._routed(self._checked(X))])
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

    def _outputs(self, X: Samples, asked: Array | None = None) -> Array:
        features = getattr(self, "estimators_features_", None)
        return member_outputs(self.estimators_, X, self._task, asked, features)

    def _routed(self, X: Samples) -> Iterator[tuple[Array, Array]]:
        """Yield the active members' outputs and shares, by chunks of checked X."""
        aggregator, active, m = self.aggregator_, self._active, len(self.estimators_)
        parts = chunks(n_rows(X), m * max(self._task.n_outputs, 16))
        for part in parts:
            own = X if len(parts) == 1 else take_rows(X, part)
            Z = self._embed(own, aggregator)
            weights = _shares(aggregator, aggregator.select(Z), (len(Z), len(active)))
            asked = np.zeros((len(Z), m), dtype=bool)
            asked[:, active] = weights > 0
            outputs = self._outputs(own, asked)
            outputs = outputs if len(active) == m else outputs[:, active]
            revised = aggregator.reweight(Z, outputs, weights)
            yield outputs, _shares(aggregator, revised, weights.shape)

    def _answer(self, X: Samples) -> Array:
        return np.vstack([self.aggregator_.combine(*step) for step in self._routed(X)])


def _shares(aggregator: BaseAggregator, weights: Any, shape: tuple[int, ...]) -> Array:
    weights = np.ones(shape) if weights is None else np.asarray(weights, dtype=float)
    if weights.shape != shape or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            f"{type(aggregator).__name__} gave weights of shape {weights.shape} from "
            f"{weights.min()} to {weights.max()}; it must give finite weights >= 0 of "
            f"shape {shape}, or None."
        )
    return shares(weights)
