"""The ensembles that train their members stage by stage: check the input, delegate."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone, is_classifier
from sklearn.utils.metaestimators import available_if

from sk_dive._data.checks import check_weights, declared_task
from sk_dive._data.clock import Clock
from sk_dive._data.params import derive_seed, is_auto
from sk_dive._data.progress_bar import showing_progress
from sk_dive._data.seen import sketch, surely_new
from sk_dive._data.shared_parts import share_frozen
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._ensemble import search
from sk_dive._ensemble.assemble import Model
from sk_dive._ensemble.base import BaseEnsemble
from sk_dive._ensemble.checkpoint import Checkpoint
from sk_dive._ensemble.footprint import check_footprint
from sk_dive._ensemble.incremental import EarlierFit
from sk_dive._ensemble.plans import Plan
from sk_dive._ensemble.progress import Progress, Rules, Search
from sk_dive._ensemble.recipes import N_MEMBERS, Recipe
from sk_dive._ensemble.replay import Replay, next_round
from sk_dive._ensemble.seeds import FOLDS, REPLAY, VALIDATION
from sk_dive._ensemble.settings import check_settings
from sk_dive._ensemble.train import Context
from sk_dive._ensemble.validation import (
    Split,
    batch_split,
    can_spare_a_fold,
    cv_split,
    fraction_split,
    given_split,
    user_folds,
)
from sk_dive._members.copies import fresh_copy
from sk_dive._members.kinds import (
    has_too_many_classes,
    is_frozen,
    is_incremental,
    is_net,
)
from sk_dive._members.members import Setup
from sk_dive._members.spec import (
    default_net,
    entry_names,
    listed_estimators,
    templates,
)
from sk_dive._members.trainer import Budget
from sk_dive.presets._tabular import tabular

#: The share that early stopping sets aside when it is given no validation samples.
_EARLY_STOPPING_FRACTION = 0.1
#: Fitted members cannot follow a change in these parameters.
_FIXED_WHILE_WARM = (
    "n_estimators",
    "max_features",
    "devices",
    "class_weight",
    "loss",
    "quantile",
)
_SEEN_BY_WARM_MEMBERS = (
    "with warm_start=True too few samples are surely new to the members. Those that "
    "had stopped early stay as they are, and others can overfit unnoticed; pass X_val "
    "and y_val, or set validation_fraction before the first fit."
)


def _learns_in_batches(ensemble: "StagedEnsemble") -> bool:
    if ensemble._most_samples is not None:
        raise AttributeError("partial_fit needs samples_per_estimator=None.")
    for member in listed_estimators(ensemble._spec):
        if not (is_incremental(member) or is_frozen(member)):
            raise AttributeError(
                "partial_fit needs members that learn step by step, and "
                f"{type(member).__name__} does not."
            )
    return True


class StagedEnsemble(BaseEnsemble):
    """Trains its members by recipes. A subclass says which, in ``_plan``."""

    estimator: Any
    n_estimators: Any
    n_stages: int
    steps_per_cycle: int | str
    engine: str
    reset_weights: bool | None
    devices: Any
    cv: Any
    max_time: float | None
    validation_fraction: float | None
    early_stopping: bool
    n_iter_no_change: int
    checkpoint_dir: str | PathLike[str] | None
    replay_size: int
    n_jobs: int | None
    warm_start: bool
    verbose: int
    assignment_: Any
    #: The share of its samples that the last fit set aside.
    _fraction: float | None
    #: The list as it was fitted, the name of its preset, and each member's place in it.
    _entries: list[Any]
    _preset: str | None
    _places: Array
    _settings: dict[str, Any]
    #: Whether validation stopped some members before their last step.
    _stopped: bool
    #: The samples that ``partial_fit`` collects before it trains members from ``fit``.
    _awaited: int

    @property
    def n_estimators_(self) -> int:
        """The number of members."""
        return len(self.estimators_)

    @property
    def _most_samples(self) -> int | None:
        return getattr(self, "samples_per_estimator", None)

    @property
    def _spec(self) -> Any:
        if isinstance(self.estimator, str) and self.estimator == "tabular":
            return tabular(labels=isinstance(self, ClassifierMixin))
        return self.estimator

    def _why_left_out(self, member: Estimator) -> str:
        n = len(getattr(self, "classes_", ()))
        if has_too_many_classes(member, n) and not all(
            has_too_many_classes(own, n) for own in listed_estimators(self._spec)
        ):
            return f"{n} classes are more than its max_classes={member.max_classes}"
        return super()._why_left_out(member)

    def fit(
        self,
        X: Samples,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Samples = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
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
            split, so the validation speaks of new groups.
        X_val : like X, of shape (n_validation_samples, n_features), default=None
            The validation samples, in place of ``validation_fraction`` and ``cv``.
            A pipeline transforms them only if it has ``transform_input=["X_val"]``.
        y_val : like y, of shape (n_validation_samples,), default=None
            Their targets.
        sample_weight_val : array-like of shape (n_validation_samples,), default=None
            Their weights.
        **fit_params : dict
            Passed to the members that request them by metadata routing.

        Returns
        -------
        self : object
        """
        with self._restored_on_error():
            members, clock = self._templates(), Clock(self.max_time)
            earlier = self._earlier_fit() if self.warm_start else None
            fit_params = self._with_groups(fit_params, groups)
            data = self._prepare(
                members, X, y, sample_weight, groups=groups, fit_params=fit_params
            )
            data = self._class_weighted(data)
            given = self._given_validation(data, X_val, y_val, sample_weight_val)
            warm = self._warm_members(data, earlier, "warm_start=True")
            earlier = earlier if warm else None

            cv, cv_is_used = self.cv, not (given or self.validation_fraction or earlier)
            if cv_is_used and not isinstance(cv, str | Integral):
                cv = user_folds(cv, data, X, y, groups)
            checkpoint = self._checkpoint(cv, [data, given, fit_params, warm])
            self._seed = checkpoint.seed if checkpoint else self._seed
            if earlier is None:  # Warm members must validate where they did before.
                self._split_seed = self._seed

            context = self._context(data, fit_params, warm, clock)
            plan = self._plan(context, earlier)
            plan = plan.going_on(stopped=earlier.stopped) if earlier else plan
            plan = plan.ending_after_any_stage() if self.early_stopping else plan
            rules = Rules(
                self._aggregator_param(earlier and earlier.aggregator),
                self._scoring(fit_params, data),
                self.n_iter_no_change if self.early_stopping else None,
            )
            chooses = plan.has_choice or rules.aggregator.calibrates
            weight = check_weights(sample_weight, len(data.position))
            split = self._split(data, given, cv, weight, earlier, chooses=chooses)
            self._search(plan, rules, context, split, earlier, checkpoint)
            self._awaited = min(self.replay_size, len(data))
        return self

    @available_if(_learns_in_batches)
    def partial_fit(
        self, X: Samples, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train on one more batch, if the members learn step by step.

        Each call runs every stage, on the batch and on some of the ``replay_size``
        samples kept from earlier ones. It saves no checkpoints. "auto" validates its
        router on a part of the batch, if that holds every class.

        :meth:`fit` keeps no samples. So after it, batches are only collected until they
        hold as many samples as it had, or ``replay_size``.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The batch, which may miss classes.
        y : array-like of shape (n_samples,)
            Class labels or numbers. A regressor also takes (n_samples, n_targets).
        classes : array-like of shape (n_classes,), default=None
            Every label that will ever come. A classifier needs it in the first call,
            and a regressor ignores it.
        sample_weight : array-like of shape (n_samples,), default=None
            The samples' weights.

        Returns
        -------
        self : object
        """
        with self._restored_on_error():
            members, earlier = self._templates(), self._earlier_fit()
            old: Replay | None = getattr(self, "_replay", None)
            task = getattr(self, "_task", None)
            task = declared_task(classes, task) if is_classifier(self) else None
            if earlier is None:
                batch = self._prepare(members, X, y, sample_weight, task=task)
                self._split_seed = self._seed
            else:
                self._check_parts(members)
                batch = self._labelled(X, y, sample_weight)
                self._seed = derive_seed(self._seed, REPLAY)
            warm = self._warm_members(batch, earlier, "partial_fit")
            seed = derive_seed(self._seed, REPLAY, 1)
            now = next_round(old, batch, self.replay_size, seed)
            self._replay = now.replay
            awaited = min(self._awaited, self.replay_size) if earlier else 0
            if len(now.known) < awaited:
                warnings.warn(
                    "fit keeps none of its samples, and so few new ones would undo it. "
                    f"The model stays as it is until the batches hold {awaited}; to "
                    "learn from each at once, give the first samples to partial_fit.",
                    UserWarning,
                    stacklevel=2,
                )
                return self

            known = self._class_weighted(now.known)
            data = known
            if not awaited:
                data = now.training.with_class_weight(known.class_weight)
            param = self._aggregator_param(earlier and earlier.aggregator)
            split = Split(data)
            if param.calibrates:
                new = np.setdiff1d(data.position[now.new], -1)
                split = batch_split(data, new, derive_seed(self._seed, FOLDS))
            context = self._context(data, {}, warm, Clock(self.max_time))
            plan = Plan.of(self._batch_recipe(context))
            rules = Rules(param, self._scoring({}, data))
            self._search(plan, rules, context, split, earlier)
            # Only an aggregator that was validated has its mean corrected.
            chosen, validated = self.aggregator_, bool(split.folds)
            if not validated:
                chosen = param.unvalidated(specialists=self._specialists)
            self._fit_aggregator(chosen, known, keeps_mean=validated)
            self._awaited, self._stopped = 0, False
        return self

    def _plan(self, context: Context, earlier: EarlierFit | None) -> Plan:
        """Return the recipes of :meth:`fit`."""
        raise NotImplementedError

    def _batch_recipe(self, context: Context) -> Recipe:
        """Return the recipe of :meth:`partial_fit`."""
        raise NotImplementedError

    def _search(
        self,
        plan: Plan,
        rules: Rules,
        context: Context,
        split: Split,
        earlier: EarlierFit | None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        """Find the best model, and set the fitted attributes from it."""
        for recipe in *plan.first, *plan.specialists.values():
            check_footprint(split.data, recipe, rules.aggregator.given, context.bound)
        if split.set_aside:
            setup = replace(context.setup, validation=split.folds[0].validation)
            context = replace(context, setup=setup, n_samples=len(split.data))
        progress = Progress(self._seed)
        if checkpoint:
            progress = checkpoint.resume(context, split.data)

        def save() -> None:
            if checkpoint:
                checkpoint.save(progress)

        with showing_progress(self.verbose):
            model = search.fit(Search(plan, rules, context, split, progress, save))
        self._seen = sketch(split.data, earlier.seen if earlier else None)
        self._set_model(model, warm=earlier is not None)
        self._share_backbones()
        for message in model.warnings:
            warnings.warn(message, UserWarning, stacklevel=3)

    def _set_model(self, model: Model, *, warm: bool) -> None:
        self.estimators_, self._active = model.members, np.flatnonzero(model.active)
        self._places, self._stopped = model.places, model.stopped
        self._specialists, self._lean = model.lead.recipe.specialists, model.lean
        self.embedding_, self.engine_ = model.embedding, model.engine
        self.aggregator_ = model.aggregator
        self.aggregator_samples_ = model.aggregator_samples
        self.assignment_, self.history_ = model.assignment, model.history()
        self.selection_ = model.selection
        self._note_left_out()
        self.validation_score_ = model.validation_score
        self._constant_score = model.constant_score
        self._fit_intervals(model.lead.data, model.validated)
        self._forget("best_stage_")
        if self.early_stopping and model.stage_scores:
            self.best_stage_ = model.lead.state.records[-1]["stage"]

    def _split(
        self,
        data: TrainingSet,
        given: TrainingSet | None,
        cv: Any,
        weight: Array,
        earlier: EarlierFit | None,
        *,
        chooses: bool,
    ) -> Split:
        """Pick the folds. ``cv`` and ``weight`` speak of the user's own rows."""
        fraction, before = self.validation_fraction, getattr(self, "_fraction", None)
        self._fraction, seed = None, derive_seed(self._seed, FOLDS)
        if given is not None:
            return given_split(data, given)
        if self.early_stopping and (earlier or is_auto(self.cv)):
            fraction = fraction or _EARLY_STOPPING_FRACTION
        if fraction:
            self._fraction = fraction
            if earlier and fraction != before:
                warnings.warn(
                    f"The earlier fit did not set this share of {fraction} aside. If X "
                    "is the same, the members have trained on the validation samples, "
                    "and the scores are too high; pass new samples as X_val.",
                    UserWarning,
                    stacklevel=3,
                )
            seed = derive_seed(self._split_seed, VALIDATION)
            return fraction_split(data, fraction, seed)
        if not earlier and (chooses or not is_auto(cv)):
            return cv_split(data, cv, weight, seed)
        if not (earlier and chooses and can_spare_a_fold(data)):
            return Split(data)
        new = surely_new(data, earlier.seen) if data.group is None else None
        split = Split(data) if new is None else batch_split(data, new, seed)
        return split if split.folds else Split(data, failure=_SEEN_BY_WARM_MEMBERS)

    def _given_validation(
        self, data: TrainingSet, X_val: Samples, y_val: Any, sample_weight_val: Any
    ) -> TrainingSet | None:
        """Check the validation samples that were passed to ``fit``, if any."""
        if X_val is None and y_val is None and sample_weight_val is None:
            return None
        if X_val is None or y_val is None:
            missing = "X_val" if X_val is None else "y_val"
            raise ValueError(
                f"{missing} is None; pass both X_val and y_val, or neither."
            )
        try:
            given = self._labelled(X_val, y_val, sample_weight_val)
        except ValueError as error:
            raise ValueError(f"X_val and y_val are not valid. {error}") from error
        return given.with_class_weight(data.class_weight)

    def _context(
        self,
        data: TrainingSet,
        fit_params: Mapping[str, Any],
        warm: Mapping[int, Estimator],
        clock: Clock,
    ) -> Context:
        if self._preset and data.y.ndim == 2 and data.y.shape[1] > 1:
            raise ValueError(
                f"estimator='tabular' takes one target, and y has {data.y.shape[1]}; "
                "wrap the ensemble in MultiOutputRegressor, or pass estimator=None."
            )
        m, most = self._n_members(len(data)), self._most_samples
        spec = self._entries if self._preset else self._usable
        entries = listed_estimators(spec) or [default_net(labels=is_classifier(self))]
        steps = None if isinstance(self.steps_per_cycle, str) else self.steps_per_cycle
        setup = Setup(
            Budget(steps_per_cycle=steps, most_samples=most),
            self.engine,
            self.n_jobs,
            self.reset_weights,
            self.devices,
            self._features(data, m, warm=bool(warm)),
            self._member_params(fit_params, data, len(entries)),
            clock=clock,
        )
        return Context(
            self._as_trained(entries),
            entry_names(self._entries),
            setup,
            self.embedding,
            self._seed,
            len(data),
            most if most and most < len(data) else None,
            None if is_auto(self.n_estimators) else m,
            warm,
        )

    def _as_trained(self, entries: list[Estimator]) -> list[Estimator]:
        """Return the templates, with whatever the fit sets in them."""
        return entries

    def _features(self, data: TrainingSet, m: int, *, warm: bool) -> list[Array] | None:
        """Return each member's columns of X, or None if all see all."""
        return None

    def _checkpoint(self, cv: Any, inputs: list[Any]) -> Checkpoint | None:
        if self.checkpoint_dir is None:
            return None
        # The folds themselves name the fit, since a splitter may draw others next time.
        params = fresh_copy(self.get_params(deep=False) | {"cv": cv})
        if self.random_state is not None:
            params["random_state"] = self._seed
        return Checkpoint(params, [type(self).__name__, inputs], self._seed)

    def _earlier_fit(self) -> EarlierFit | None:
        if not hasattr(self, "aggregator_"):
            return None
        routed = getattr(self.aggregator_, "fixed_shares", None) is None
        return EarlierFit(
            {int(self._places[i]): self.estimators_[i] for i in self._active},
            listed_estimators(self._entries),
            self._settings | self._data_settings(),
            self.aggregator_,
            self._specialists and routed,
            self._stopped,
            self._seen,
        )

    def _warm_members(
        self, data: TrainingSet, earlier: EarlierFit | None, call: str
    ) -> dict[int, Estimator]:
        """Record what the members begin as, and return any to go on from.

        A preset keeps the list that it stood for in the earlier fit.
        """
        preset = self.estimator if isinstance(self.estimator, str) else None
        if preset is None:
            spec = self._usable
            self._entries = fresh_copy(spec if isinstance(spec, list) else [spec])
        elif not (earlier and preset == self._preset):
            self._entries = self._usable[: self._n_members(len(data))]
        self._preset = preset
        self._settings = {
            name: clone(getattr(self, name, None), safe=False)
            for name in _FIXED_WHILE_WARM
        }
        if earlier is None:
            return {}
        settings = self._settings | self._data_settings()
        warm = earlier.members_for(listed_estimators(self._entries), settings, call)
        return warm if self._goes_on(warm) else {}

    def _goes_on(self, warm: Mapping[int, Estimator]) -> bool:
        """Tell whether the members keep anything. If not, all samples can validate."""
        return any(m is not None and is_incremental(m) for m in warm.values())

    def _data_settings(self) -> dict[str, Any]:
        names = "classes_", "n_features_in_", "feature_names_in_"
        seen = {name: np.asarray(getattr(self, name, None)).tolist() for name in names}
        return seen | {"n_outputs": self._task.n_outputs}

    def _member_entries(self) -> list[Any]:
        return [self._entries[place % len(self._entries)] for place in self._places]

    def _keep_members(self, kept: Array) -> None:
        super()._keep_members(kept)
        if isinstance(self.estimator, list):
            self._entries, self._preset = fresh_copy(self.estimator), None
            self._share_backbones()
        self.n_estimators, self._places = len(kept), np.arange(len(kept))
        self.assignment_ = self.assignment_[:, kept]
        self._settings = self._settings | {"n_estimators": len(kept)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if hasattr(self, "aggregator_"):
            self._share_backbones()

    def _share_backbones(self) -> None:
        templates = listed_estimators(self._entries)
        share_frozen(filter(is_net, [*self.estimators_, *templates]))

    def _check_params(self) -> None:
        check_settings(self.get_params(deep=False))

    def _n_members(self, n_samples: int) -> int:
        if is_auto(self.n_estimators):
            return max(N_MEMBERS, len(listed_estimators(self._usable)))
        return self.n_estimators

    def _templates(self) -> list[Estimator]:
        """Check the parameters, and return a template a member."""
        self._check_params()
        self._check_usable()
        spec, m = self._usable, self._n_members(1)
        if self._spec is not self.estimator:  # A preset is cut to fit, unlike a list.
            spec = spec[:m]
        return templates(spec, m, labels=is_classifier(self))
