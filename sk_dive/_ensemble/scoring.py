"""Score answers on the validation samples, by the user's scorer or a proper loss."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, check_scoring, r2_score

from sk_dive._data.rows import stack_rows, take_rows
from sk_dive._data.splits import fold_numbers, units
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._ensemble.digest import digest
from sk_dive._ensemble.validation import Fold
from sk_dive._members.aims import aim_of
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


class Scorer:
    """Scores (n_samples, n_outputs) answers for the validation samples of all folds.

    Greater is better. The user's scorer states an aim of its own, so it gets the sample
    weights and not the class weights, as it would in a grid search. Without one,
    the loss follows the ``members``. Numbers that aim at a quantile get its pinball
    loss. If no member has probabilities, the logarithm of those that are made up for
    them says little, so they get the Brier score.
    """

    def __init__(
        self, folds: Sequence[Fold], scoring: Any, members: Sequence[Estimator] = ()
    ) -> None:
        parts = [fold.validation for fold in folds]
        self.task = parts[0].task
        self.y = np.concatenate([part.y for part in parts])
        self.weight = np.concatenate([part.weight for part in parts])
        self.quantile = aim_of(members).quantile if self.y.ndim == 2 else None
        self._brier = bool(members) and not any(
            hasattr(m, "predict_proba") for m in members
        )
        self.is_users = scoring is not None
        self._scorer = check_scorer(scoring)
        unit = np.concatenate([units(part) for part in parts])
        self._block = fold_numbers(self.y, unit, _BLOCKS, 0)
        if self.y.ndim == 2:
            targets = np.vstack([folds[0].training.y, self.y])
            self._range = targets.min(axis=0), targets.max(axis=0)
            self._variance = np.where(targets.var(axis=0) > 0, targets.var(axis=0), 1)
        if self._scorer:
            self._X, self._rows, self._own_weight = _unmerged(parts)
            if np.isnan(self.score(self._any_answer())):
                raise ValueError(
                    f"scoring={scoring!r} is undefined on the validation samples, "
                    f"{self._describe()}; pass more of them, or another scorer."
                )

    def score(self, answer: Array) -> float:
        """Return the score that chooses: the scorer's, or else minus a proper loss."""
        return self._score(answer, np.ones(len(answer), dtype=bool))

    def jackknife(self, answer: Array) -> Array:
        """Return that score without each block, for :func:`standard_error`."""
        blocks = np.unique(self._block)
        if len(blocks) < 2:
            return np.array([np.nan])
        return np.array([self._score(answer, self._block != b) for b in blocks])

    def validation_score(self, answer: Array) -> float:
        """Return the score that is reported: the scorer's, or else accuracy or R²."""
        if self._scorer:
            return self.score(answer)
        if self.y.ndim == 2:
            return float(r2_score(self.y, answer, sample_weight=self.weight))
        labels = answer.argmax(axis=1)
        return float(accuracy_score(self.y, labels, sample_weight=self.weight))

    def _any_answer(self) -> Array:
        if self.y.ndim == 2:
            return self.y[::-1]
        answer = np.random.default_rng(0).random((len(self.y), self.task.n_outputs))
        return answer / answer.sum(axis=1, keepdims=True)

    def _describe(self) -> str:
        if self.y.ndim == 2:
            return f"of which there are {len(self.y)}"
        return f"which hold the classes {self.task.decode(np.unique(self.y)).tolist()}"

    def _score(self, answer: Array, kept: Array) -> float:
        if self._scorer:
            return self._ask_scorer(answer, kept[self._rows])
        return -float(np.average(self._losses(answer), weights=self.weight * kept))

    def _losses(self, answer: Array) -> Array:
        if self.y.ndim == 1:
            truth = answer[np.arange(len(answer)), self.y]
            if self._brier:
                return (answer**2).sum(axis=1) - 2 * truth + 1
            return -np.log(np.maximum(truth, _LEAST_PROBABILITY))
        # Within the targets' range, so that no wild answer to an outlier decides alone.
        errors = (self.y - np.clip(answer, *self._range)) / np.sqrt(self._variance)
        if self.quantile is None:
            return (errors**2).mean(axis=1)
        return (errors * (self.quantile - (errors < 0))).mean(axis=1)

    def _ask_scorer(self, answer: Array, kept: Array) -> float:
        rows, weight = self._rows[kept], self._own_weight[kept]
        X, y = take_rows(self._X, rows), self.task.decode(self.y[rows])
        kind = _Classifier if self.y.ndim == 1 else _Regressor
        model = kind(X, self.y[rows], answer[rows], self.task)
        # Not every scorer takes weights, so it gets none that the user did not give.
        params = {"sample_weight": weight} if np.ptp(self._own_weight) else {}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They would come for every candidate.
            try:
                return float(self._scorer(model, X, y, **params))
            except (AttributeError, TypeError, ValueError) as error:
                if not kept.all():  # The block held all of a class.
                    return np.nan
                raise ValueError(
                    f"scoring={self._scorer!r} failed on the validation samples, "
                    f"{self._describe()}, with "
                    f"{type(error).__name__}: {error}"
                ) from error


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

    def __init__(self, X: Samples, y: Array, answer: Array, task: Any) -> None:
        self.X = X
        self.y = y
        self.answer = answer
        self.task = task

    def _recall(self, X: Samples) -> Array:
        if X is not self.X and digest(X) != digest(self.X):
            raise ValueError("a candidate answers only for the X that the scorer gets")
        return self.answer


class _Classifier(ClassifierMixin, _Answered):
    """Has probabilities for the classes of y alone, since metrics refuse any more."""

    @property
    def _present(self) -> Array:
        present = np.unique(self.y)
        return present if len(present) > 1 else np.arange(self.task.n_outputs)

    @property
    def classes_(self) -> Array:
        return self.task.decode(self._present)

    def predict_proba(self, X: Samples) -> Array:
        return np.minimum(shares(self._recall(X)[:, self._present]), 1)

    def predict(self, X: Samples) -> Array:
        return self.task.decode(self._recall(X).argmax(axis=1))


class _Regressor(RegressorMixin, _Answered):
    def predict(self, X: Samples) -> Array:
        return self.task.decode(self._recall(X))
