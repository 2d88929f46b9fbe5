"""Score answers on the validation samples, by the user's scorer or a proper loss."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring, r2_score
from sklearn.utils.metadata_routing import get_routing_for_object

from sk_dive._data.loss import weighted_quantile
from sk_dive._data.rows import stack_rows, take_rows
from sk_dive._data.splits import fold_numbers, units
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._ensemble.digest import digest
from sk_dive._ensemble.validation import Fold
from sk_dive._members.fitting import PerSample
from sk_dive.aggregation._mixing import shares

#: Standard errors come from leaving out each of this many blocks of samples in turn.
_BLOCKS = 20
#: An uncalibrated answer may be exactly 0, and must not cost an infinite loss.
_LEAST_PROBABILITY = 1e-5


def check_scorer(scoring: Any) -> Any:
    """Return the one scorer that the parameter stands for, or None."""
    if scoring is None:
        return None
    try:
        if isinstance(scoring, str) or callable(scoring):
            return check_scoring(scoring=scoring)
    except ValueError as error:
        raise ValueError(
            f"scoring={scoring!r} is not valid; pass a name from "
            "sklearn.metrics.get_scorer_names(), or wrap a metric in make_scorer."
        ) from error
    raise ValueError(
        f"scoring={scoring!r} is not valid; pass None, one scorer, or its name."
    )


@dataclass(frozen=True, eq=False)
class Scoring:
    """The ``scoring`` parameter, the listed members, and the scorer's ``params``."""

    scoring: Any = None
    members: Sequence[Estimator] = ()
    params: Mapping[str, Any] = field(default_factory=dict)

    def on(self, folds: Sequence[Fold]) -> "Scorer":
        return Scorer(folds, self)


class Scorer:
    """Scores (n_samples, n_outputs) answers for the validation samples of all folds.

    Greater is better. The user's scorer states an aim of its own, so it gets the sample
    weights and not the class weights, as it would in a grid search. Without one,
    numbers get the task's loss. If none of the members has probabilities, the
    logarithm of those that are made up for them says little, so they get the Brier
    score.
    """

    def __init__(self, folds: Sequence[Fold], scoring: Scoring) -> None:
        self.folds, parts = folds, [fold.validation for fold in folds]
        self.task = parts[0].task
        self.y = np.concatenate([part.y for part in parts])
        self.weight = np.concatenate([part.weight for part in parts])
        self.calibration_weight = np.concatenate(list(map(_calibration_weight, folds)))
        self.n_samples = sum(part.n_repeated for part in parts)
        has_proba = [hasattr(member, "predict_proba") for member in scoring.members]
        self._brier = bool(has_proba) and not any(has_proba)
        self._scorer = check_scorer(scoring.scoring)
        self.is_users = self._scorer is not None
        self._fold = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        unit = np.concatenate([units(part) for part in parts])
        self._block = fold_numbers(self.y, unit, _BLOCKS, 0)
        if self.task.loss:
            targets = np.vstack([folds[0].training.y, self.y])
            self._range = targets.min(axis=0), targets.max(axis=0)
            self._baseline = self.task.loss.baseline(targets)
        if self._scorer:
            self._X, self._rows, self._own_weight = _unmerged(parts)
            self._params = _scorer_params(scoring.params, parts)
            self._check_scorer(scoring.scoring)

    def score(self, answer: Array) -> float:
        """Return the score that chooses: the scorer's, or else minus the loss."""
        if not self._scorer:
            return -self.loss(answer)
        return self._by_fold(partial(self._ask_scorer, answer))

    def loss(self, answer: Array) -> float:
        """Return the mean of a proper loss."""
        return float(np.average(self.losses(answer), weights=self.weight))

    def jackknife(self, answer: Array) -> Array:
        """Return the score without each block, for :func:`standard_error`."""
        blocks = np.unique(self._block)
        if len(blocks) < 2:
            return np.array([np.nan])
        if self._scorer:
            scores = [self._ask_scorer(answer, self._block != b) for b in blocks]
            return np.array(scores)
        weights = self.weight * self.losses(answer), self.weight
        loss, weight = (np.bincount(self._block, own)[blocks] for own in weights)
        return (loss - loss.sum()) / (weight.sum() - weight)

    def validation_score(self, answer: Array) -> float:
        """Return the score that is reported: the scorer's, or else accuracy or R²."""
        if self._scorer:
            return self.score(answer)
        if self.y.ndim == 1:
            right = answer.argmax(axis=1) == self.y
            return float(np.average(right, weights=self.weight))

        def r2(kept: Array) -> float:
            y, weight = self.y[kept], self.weight[kept]
            if not np.ptp(y) and not kept.all():
                return np.nan
            return float(r2_score(y, answer[kept], sample_weight=weight))

        return self._by_fold(r2)

    def constant_score(self) -> float:
        """Return the reported score of a guess made from the training targets alone."""
        guesses = np.array([_constant(fold.training) for fold in self.folds])
        with suppress(ArithmeticError):  # A user's scorer may divide by their spread.
            return self.validation_score(guesses[self._fold])
        return np.nan

    def _by_fold(self, score: Callable[[Array], float]) -> float:
        """Average the folds' scores, or pool their samples if one has no score.

        Pooled, the trend between the folds of a time series would pass for skill.
        """
        scores = []
        for fold in range(self._fold[-1] + 1):
            scores.append(score(self._fold == fold))
            if np.isnan(scores[-1]):
                return score(np.ones(len(self.y), dtype=bool))
        return float(np.average(scores, weights=np.bincount(self._fold, self.weight)))

    def _check_scorer(self, scoring: Any) -> None:
        """Raise if the scorer fails on a harmless answer, before any member trains."""
        if self.y.ndim == 2:
            answer = (self.y[::-1] + self.y.mean(axis=0)) / 2
        else:
            shape = len(self.y), self.task.n_outputs
            answer = shares(np.random.default_rng(0).random(shape))
        try:
            score = self._call_scorer(answer, np.ones(len(answer), dtype=bool))
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(
                f"scoring={self._scorer!r} failed on the validation samples, "
                f"{self._describe()}, with {type(error).__name__}: {error}"
            ) from error
        if np.isnan(score):
            raise ValueError(
                f"scoring={scoring!r} is undefined on the validation samples, "
                f"{self._describe()}; pass more of them, or another scorer."
            )

    def _describe(self) -> str:
        if self.y.ndim == 2:
            return f"of which there are {len(self.y)}"
        return f"which hold the classes {self.task.decode(np.unique(self.y)).tolist()}"

    def losses(self, answer: Array) -> Array:
        """Return the proper loss of each sample."""
        if (loss := self.task.loss) is None:
            truth = answer[np.arange(len(answer)), self.y]
            if self._brier:
                return (answer**2).sum(axis=1) - 2 * truth + 1
            return -np.log(np.maximum(truth, _LEAST_PROBABILITY))
        # Within the targets' range, so that no wild answer to an outlier decides alone.
        answer = np.clip(answer, *self._range)
        return (loss(self.y, answer) / self._baseline).mean(axis=1)

    def _ask_scorer(self, answer: Array, kept: Array) -> float:
        """Return NaN for an answer that has no score, such as a deviance below 0."""
        try:
            return self._call_scorer(answer, kept)
        except ValueError:
            return np.nan

    def _call_scorer(self, answer: Array, kept: Array) -> float:
        rows, weight = self._rows[kept[self._rows]], self._own_weight[kept[self._rows]]
        X, y = take_rows(self._X, rows), self.task.decode(self.y[rows])
        params = {
            name: take_rows(value, rows) if per_sample else value
            for name, (value, per_sample) in self._params.items()
        }
        # Not every scorer takes weights, so it gets none that the user did not give.
        if np.ptp(self._own_weight) and not _refuses_weights(self._scorer):
            params["sample_weight"] = weight
        ask = partial(self._scorer, **params)
        answered = X, answer[rows], self.task
        with warnings.catch_warnings(action="ignore"):  # They would come for every try.
            if self.y.ndim == 2:
                return float(ask(_Regressor(*answered), X, y))
            # Metrics refuse a column for a class that y lacks, unless given its label.
            if 1 < len(present := np.unique(self.y[rows])) < self.task.n_outputs:
                with suppress(ValueError):
                    return float(ask(_Classifier(*answered, present), X, y))
            return float(ask(_Classifier(*answered), X, y))


def _constant(data: TrainingSet) -> Array:
    """Return the classes' shares, or the constant that has the least loss."""
    if (loss := data.task.loss) is None:
        return shares(np.bincount(data.y, data.weight, data.task.n_outputs))
    if loss.level is None:
        return np.average(data.y, axis=0, weights=data.weight)
    return np.array([weighted_quantile(y, data.weight, loss.level) for y in data.y.T])


def _refuses_weights(scorer: Any) -> bool:
    requests = getattr(get_routing_for_object(scorer), "score", None)
    return getattr(requests, "requests", {}).get("sample_weight") is False


def _scorer_params(
    params: Mapping[str, Any], parts: Sequence[TrainingSet]
) -> dict[str, tuple[Any, bool]]:
    """Return each routed parameter's value, and whether it has an item a sample."""
    found = {}
    for name, value in params.items():
        if not isinstance(value, PerSample):
            found[name] = value, False
        elif value.name in parts[0].metadata:  # X_val comes with none.
            found[name] = np.concatenate([p.metadata[value.name] for p in parts]), True
    return found


def _calibration_weight(fold: Fold) -> Array:
    """Weigh validation samples so that their classes are as common as in training.

    A class that the fold never trained on counts for nothing, since the final members
    will know it.
    """
    training, validation = fold.training, fold.validation
    if validation.y.ndim == 2:
        return validation.weight
    wanted, actual = (
        shares(np.bincount(own.y, own.weight, own.task.n_outputs))[validation.y]
        for own in (training, validation)
    )
    return validation.weight * wanted / actual * (np.ptp(training.y) > 0)


def standard_error(jackknife: Array) -> float:
    """Return the standard error of a score, or of a difference, from its jackknife."""
    known = jackknife[np.isfinite(jackknife)]
    return float(known.std() * np.sqrt(len(known) - 1)) if len(known) else np.nan


def _unmerged(parts: Sequence[TrainingSet]) -> tuple[Samples, Array, Array]:
    """Return the samples, and the sample and the weight of each of the user's rows."""
    X = stack_rows([part.X for part in parts]) if len(parts) > 1 else parts[0].X
    weight = np.concatenate([part.without_class_weight(part.weight) for part in parts])
    copies = np.concatenate(
        [np.ones(len(p), np.intp) if p.copies is None else p.copies for p in parts]
    )
    rows = np.repeat(np.arange(len(copies)), copies)
    return X, rows, (weight / copies)[rows]


class _Answered(BaseEstimator):
    """Stands for a candidate before a scorer, with the answers that it gave for X."""

    def __init__(
        self, X: Samples, answer: Array, task: Any, present: Any = slice(None)
    ) -> None:
        self.X = X
        self.present = present
        self.answer = answer
        self.task = task

    def _recall(self, X: Samples) -> Array:
        if X is not self.X and digest(X) != digest(self.X):
            raise ValueError("a candidate answers only for the X that the scorer gets")
        return self.answer


class _Classifier(ClassifierMixin, _Answered):
    """Has probabilities for the classes that are ``present``."""

    @property
    def classes_(self) -> Array:
        return self.task.decode(self.present)

    def predict_proba(self, X: Samples) -> Array:
        return np.minimum(shares(self._recall(X)[:, self.present]), 1)

    def predict(self, X: Samples) -> Array:
        return self.task.decode(self._recall(X).argmax(axis=1))


class _Regressor(RegressorMixin, _Answered):
    def predict(self, X: Samples) -> Array:
        return self.task.decode(np.maximum(self._recall(X), self.task.loss.floor))
