"""The ensembles that train their members stage by stage: check the input, delegate."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone, is_classifier
from sklearn.utils.metaestimators import available_if

from sk_dive._data.checks import check_weights, declared_task
from sk_dive._data.params import check_number, derive_seed, is_auto
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._ensemble.base import BaseEnsemble
from sk_dive._ensemble.checkpoint import Checkpoint, Probe
from sk_dive._ensemble.fit import Callback, fit_members
from sk_dive._ensemble.footprint import check_footprint
from sk_dive._ensemble.path import Path
from sk_dive._ensemble.progress_bar import ProgressBar
from sk_dive._ensemble.replay import Replay, next_round
from sk_dive._ensemble.run import Run
from sk_dive._ensemble.seeds import FOLDS, REPLAY, VALIDATION
from sk_dive._ensemble.selection import Choice, Selection, default_aggregator
from sk_dive._ensemble.settings import check_settings
from sk_dive._ensemble.state import FitParams, FitState, history
from sk_dive._ensemble.validation import (
    Split,
    batch_split,
    can_spare_a_fold,
    cv_split,
    fraction_split,
    given_split,
    user_folds,
)
from sk_dive._ensemble.warm_start import EarlierFit, origins_of
from sk_dive._members.copies import fresh_copy
from sk_dive._members.fitting import epochs_alone
from sk_dive._members.kinds import is_frozen, is_incremental
from sk_dive._members.members import Setup
from sk_dive._members.presets import tabular
from sk_dive._members.spec import listed_estimators, templates
from sk_dive._members.trainer import Budget
from sk_dive.aggregation import LocalLoss

#: The share that early stopping sets aside when it is given no validation samples.
_EARLY_STOPPING_FRACTION = 0.1
#: Fitted members cannot follow a change in these parameters.
_FIXED_WHILE_WARM = "n_estimators", "max_features", "devices", "class_weight"
_SEEN_BY_WARM_MEMBERS = (
    "with warm_start=True the members may have seen every sample. They can overfit "
    "unnoticed, and the aggregator keeps its earlier settings; pass X_val and y_val, "
    "or set validation_fraction before the first fit."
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
    """Trains its members along a path. A subclass says which, in ``_path``."""

    estimator: Any
    n_estimators: Any
    n_stages: int
    steps_per_cycle: int | str
    engine: str
    reset_weights: bool | None
    devices: Any
    cv: Any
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
    _origins: list[Estimator | None]
    _settings: dict[str, Any]

    @property
    def _most_samples(self) -> int | None:
        return None

    @property
    def _spec(self) -> Any:
        if not (isinstance(self.estimator, str) and self.estimator == "tabular"):
            return self.estimator
        n_members = self.n_estimators if isinstance(self.n_estimators, Integral) else 10
        return tabular(max(int(n_members), 1), labels=isinstance(self, ClassifierMixin))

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
            members = self._templates()
            earlier = self._earlier_fit() if self.warm_start else None
            fit_params = self._with_groups(fit_params, groups)
            data = self._prepare(members, X, y, sample_weight, groups, fit_params)
            data = self._class_weighted(data)
            members = list(islice(cycle(members), self._n_members(len(data))))
            given = self._given_validation(data, X_val, y_val, sample_weight_val)
            warm = self._warm_members(earlier, len(members), "warm_start=True")
            if warm and all(member is None for member in warm):
                # No member has seen a sample, so all can validate.
                earlier = warm = None

            cv, overridden = self.cv, given or self.validation_fraction or earlier
            if not (overridden or isinstance(cv, str | Integral)):
                cv = user_folds(cv, data, X, y, groups)

            checkpoint = self._checkpoint(cv, [data, given, fit_params, warm])
            saved = checkpoint and checkpoint.load()
            self._seed = saved[0].seed if saved else self._seed
            if earlier is None:  # Warm members must validate where they did before.
                self._split_seed = self._seed

            path = self._path(members, len(data), earlier)
            path = path.with_early_stopping() if self.early_stopping else path
            weight = check_weights(sample_weight, len(data.position))
            split = self._split(data, given, cv, weight, path, warm=earlier is not None)
            params = self._fit_params(members, split, path, fit_params, warm)

            patience = self.n_iter_no_change if self.early_stopping else None
            selection = Selection(patience, costly=bool(path.bound))
            state, callbacks = FitState(self._seed, selection), []
            if checkpoint:
                probe = Probe(params, split.data)
                state = saved[0] if saved and probe.confirms(*saved) else state
                callbacks.append(partial(checkpoint.save, probe))
            self._fit(params, split, state, callbacks, earlier)
        return self

    @available_if(_learns_in_batches)
    def partial_fit(
        self, X: Samples, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train on one more batch, if the members learn step by step.

        Each call runs every stage, on the batch and on some of the ``replay_size``
        samples kept from earlier ones. It saves no checkpoints. "auto" validates its
        router on a part of the batch, if that holds every class.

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
            known = getattr(self, "_task", None)
            task = declared_task(classes, known) if is_classifier(self) else None
            if earlier is None:
                batch = self._prepare(members, X, y, sample_weight, None, {}, task)
                self._split_seed = self._seed
            else:
                self._check_parts(members)
                batch = self._labelled(X, y, sample_weight)
                self._seed = derive_seed(self._seed, REPLAY)
            warm = self._warm_members(earlier, len(members), "partial_fit")
            if earlier and old is None and earlier.aggregator.needs_outputs:
                warnings.warn(
                    "fit keeps none of its samples, so from now on the aggregator "
                    "knows only the batches. To keep some, give the first samples to "
                    "partial_fit too.",
                    UserWarning,
                    stacklevel=2,
                )

            now = next_round(
                old, batch, self.replay_size, derive_seed(self._seed, REPLAY, 1)
            )
            pool = self._class_weighted(now.pool)
            data = now.training.with_class_weight(pool.class_weight)
            split = Split(data)
            if is_auto(self.aggregator):
                split = batch_split(data, now.new, derive_seed(self._seed, FOLDS))
            path = self._path(members, len(data), earlier, whole=True)
            params = self._fit_params(members, split, path, {}, warm)
            self._fit(
                params, split, FitState(self._seed, Selection()), [], earlier, pool
            )
            self._replay = now.replay
        return self

    def _fit(
        self,
        params: FitParams,
        split: Split,
        state: FitState,
        callbacks: Sequence[Callback],
        earlier: EarlierFit | None,
        pool: TrainingSet | None = None,
    ) -> None:
        """Train the members, and fit the aggregator on ``pool`` or on their samples."""
        with (
            ProgressBar(self.n_stages, self.verbose) as bar,
            fit_members(params, split, state, [bar, *callbacks]) as run,
        ):
            self._set_run(run, state, split)
            chosen = state.selection.chosen or params.aggregator
            default = default_aggregator(
                earlier.aggregator if earlier else None,
                specialists=self._specialists,
                fixed=run.fixed_members(run.last_step) is not None,
            )
            if pool is None:
                spec = chosen or Choice.again(default)
                self._set_aggregator(spec, run.data, run.shown_to)
            else:
                # A batch that validates nothing cannot tell the mean either.
                self._fit_aggregator(chosen or default, pool)
        if failure := state.failure or split.failure:
            warnings.warn(
                f"Nothing was validated, since {failure}", UserWarning, stacklevel=3
            )

    def _set_run(self, run: Run, state: FitState, split: Split) -> None:
        """Set the fitted attributes, but for the aggregator."""
        selection = state.selection
        self._set_members(run.members.export(), run.members.trained)
        self._set_selection(selection)
        self._specialists = run.last_step.specialists
        self.embedding_ = run.embedding
        self.engine_ = run.members.engine
        self.assignment_ = run.users_assignment()
        records = state.folds[0].records if split.set_aside else run.records
        self.history_ = history(records, selection.stage_scores)
        self._forget("best_stage_")
        if selection.n_iter_no_change:
            self.best_stage_ = run.last_step.stage

    def _path(
        self,
        members: list[Estimator],
        n_samples: int,
        earlier: EarlierFit | None,
        *,
        whole: bool = False,
    ) -> Path:
        """Return the steps of a fit. A ``whole`` path has no choice of where to end."""
        raise NotImplementedError

    def _epochs(self, members: list[Estimator], n_samples: int) -> float | None:
        """Return the epochs of the members that learn step by step, if any do."""
        distinct = {id(member): member for member in members}.values()
        epochs = [epochs_alone(m, n_samples) for m in distinct if is_incremental(m)]
        return min(epochs, default=None)

    def _split(
        self,
        data: TrainingSet,
        given: TrainingSet | None,
        cv: Any,
        weight: Array,
        path: Path,
        *,
        warm: bool,
    ) -> Split:
        """Pick the folds. ``cv`` and ``weight`` speak of the user's own rows."""
        fraction, before = self.validation_fraction, getattr(self, "_fraction", None)
        self._fraction = None
        if given is not None:
            return given_split(data, given)
        if self.early_stopping and (warm or is_auto(self.cv)):
            fraction = fraction or _EARLY_STOPPING_FRACTION
        if fraction:
            self._fraction = fraction
            if warm and fraction != before:
                warnings.warn(
                    f"The earlier fit did not set this share of {fraction} aside. If X "
                    "is the same, the members have trained on the validation samples, "
                    "and the scores are too high; pass new samples as X_val.",
                    UserWarning,
                    stacklevel=3,
                )
            return fraction_split(
                data, fraction, derive_seed(self._split_seed, VALIDATION)
            )
        has_choice = path.open_ended or is_auto(self.aggregator)
        if warm and has_choice and can_spare_a_fold(data):
            return Split(data, failure=_SEEN_BY_WARM_MEMBERS)
        if warm or (is_auto(self.cv) and not has_choice):
            return Split(data)
        split = cv_split(data, cv, weight, derive_seed(self._seed, FOLDS))
        # Under a bound, a member would get no more samples without the folds.
        return replace(split, optional=False) if path.bound else split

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

    def _fit_params(
        self,
        members: list[Estimator],
        split: Split,
        path: Path,
        fit_params: Mapping[str, Any],
        warm: list[Estimator | None] | None,
    ) -> FitParams:
        data, m, aggregator = split.data, len(members), self._given_aggregator()
        if isinstance(self.estimator, str) and data.y.ndim == 2 and data.y.shape[1] > 1:
            raise ValueError(
                f"estimator='tabular' takes one target, and y has {data.y.shape[1]}; "
                "wrap the ensemble in MultiOutputRegressor, or pass estimator=None."
            )
        check_footprint(data, m, path.curriculum, aggregator or LocalLoss())
        steps = None if isinstance(self.steps_per_cycle, str) else self.steps_per_cycle
        setup = Setup(
            Budget(path.n_stages * path.cycles_per_stage, steps, self._most_samples),
            self.engine,
            self.n_jobs,
            self.reset_weights,
            self.devices,
            self._features(data, warm=warm is not None),
            self._route_fit_params(fit_params, data, m),
            split.folds[0].validation if split.set_aside else None,
        )
        return FitParams(
            members,
            setup,
            path,
            self.embedding,
            aggregator,
            self.scoring,
            self._seed,
            warm,
        )

    def _features(self, data: TrainingSet, *, warm: bool) -> list[Array] | None:
        """Return each member's columns of X, or None if all see all."""
        return None

    def _checkpoint(self, cv: Any, inputs: list[Any]) -> Checkpoint | None:
        if self.checkpoint_dir is None:
            return None
        # The folds themselves name the fit, since a splitter may draw others next time.
        params = fresh_copy(self.get_params(deep=False) | {"cv": cv})
        if self.random_state is not None:
            params["random_state"] = self._seed
        return Checkpoint(params, [type(self).__name__, inputs])

    def _earlier_fit(self) -> EarlierFit | None:
        if not hasattr(self, "aggregator_"):
            return None
        return EarlierFit(
            [m if i in self._active else None for i, m in enumerate(self.estimators_)],
            self._origins,
            self._settings | self._seen(),
            self.aggregator_,
            self._specialists,
        )

    def _warm_members(
        self, earlier: EarlierFit | None, m: int, call: str
    ) -> list[Estimator | None] | None:
        """Record what the members begin as, and return those of ``earlier``, if any."""
        self._origins = origins_of(self.estimator, m)
        self._settings = {
            name: clone(getattr(self, name, None), safe=False)
            for name in _FIXED_WHILE_WARM
        }
        settings = self._settings | self._seen()
        return earlier.members_for(self._origins, settings, call) if earlier else None

    def _seen(self) -> dict[str, Any]:
        names = "classes_", "n_features_in_", "feature_names_in_"
        seen = {name: np.asarray(getattr(self, name, None)).tolist() for name in names}
        return seen | {"n_outputs": self._task.n_outputs}

    def _keep_members(self, kept: Array) -> None:
        preset = isinstance(self.estimator, str)
        origins = (
            origins_of(self._spec, len(self.estimators_)) if preset else self._origins
        )
        super()._keep_members(kept)
        self.n_estimators = len(kept)
        self.assignment_ = self.assignment_[:, kept]
        self._origins = [origins[index] for index in kept]
        self._settings = self._settings | {"n_estimators": len(kept)}

    def _check_params(self) -> None:
        check_number("n_estimators", self.n_estimators, 1, integer=True)
        check_settings(self.get_params(deep=False))

    def _n_members(self, n_samples: int) -> int:
        return self.n_estimators

    def _templates(self) -> list[Estimator]:
        self._check_params()
        return templates(self._spec, self._n_members(1), labels=is_classifier(self))
