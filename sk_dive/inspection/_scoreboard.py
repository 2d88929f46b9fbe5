"""The scores in the table of ``compare``, and their standard errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import root_mean_squared_error

from sk_dive._data.checks import encode, task_of
from sk_dive._data.rows import take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Samples
from sk_dive._ensemble.scoring import Scoring, standard_error
from sk_dive._ensemble.validation import Fold, Rows
from sk_dive.inspection._answers import true_proba
from sk_dive.inspection._controls import Outcome


class Scoreboard:
    """Scores a method on the test samples of all folds together.

    The tests of one ``unit`` are not independent, so they count as one draw. A unit is
    the number of a sample's group, or if there are none, the sample itself.
    """

    def __init__(
        self,
        X: Samples,
        y: Array,
        unit: Array | None,
        folds: Sequence[Rows],
        scoring: Any,
        *,
        labels: bool,
    ) -> None:
        rows, task = np.hstack([test for _, test in folds]), task_of(y, labels=labels)
        self._truth = encode(y, task)[rows]
        self._unit = rows if unit is None else unit[rows]
        tested = TrainingSet(
            take_rows(X, rows), self._truth, np.ones(len(rows)), task, group=self._unit
        )
        wanted = {"score": scoring, "r2": None if labels else "r2"}
        self._scorers = {
            name: Scoring(scorer).on([Fold(tested, tested)])
            for name, scorer in wanted.items()
            if scorer is not None
        }

    def row(self, outcomes: Sequence[Outcome]) -> dict[str, float]:
        """Return a method's figures, from its outcome in each fold."""
        answer, row = np.vstack([outcome.answer for outcome in outcomes]), {}
        for name, scorer in self._scorers.items():
            row[name] = scorer.score(answer)
            row[f"{name}_se"] = standard_error(scorer.jackknife(answer))
        if self._truth.ndim == 1:
            row |= self._label_scores(answer)
        else:
            row["rmse"] = float(root_mean_squared_error(self._truth, answer))
        return row | {
            "fit_time": float(np.median([o.fit_time for o in outcomes])),
            "predict_time": float(np.median([o.predict_time for o in outcomes])),
        }

    def _label_scores(self, proba: Array) -> dict[str, float]:
        right = proba.argmax(axis=1) == self._truth
        deviations = np.bincount(self._unit, right - right.mean())
        # The floor is scikit-learn's, so the figure compares with its log_loss.
        likelihood = np.maximum(true_proba(proba, self._truth), np.finfo(float).eps)
        return {
            "accuracy": float(right.mean()),
            "accuracy_se": float(np.linalg.norm(deviations) / len(right)),
            "log_loss": float(-np.log(likelihood).mean()),
        }
