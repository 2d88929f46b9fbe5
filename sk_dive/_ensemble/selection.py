"""Candidates: trained members under a calibrated aggregator, with their score."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from sk_dive._data.types import Array
from sk_dive._ensemble.scoring import Scorer, standard_error
from sk_dive.aggregation import BaseAggregator
from sk_dive.aggregation._calibration import (
    calibrated,
    fit_mean,
    fit_quantile,
    fit_temperature,
)

#: An unfitted aggregator, and its uncalibrated answers for the validation samples.
Answered = tuple[BaseAggregator, Array]

#: Of like aggregators, only this many of the best are calibrated and compared again.
_FINALISTS = 4
SKIPPED = "skipped, since max_time had passed"


@dataclass(frozen=True, eq=False)
class Candidate:
    """An unfitted aggregator, and its ``raw`` and its calibrated validation ``answer``.

    A blend has ``shares``, by the entries' positions in the list.
    """

    aggregator: BaseAggregator
    raw: Array
    answer: Array
    score: float
    jackknife: Array
    validation_score: float
    shares: dict[int, float] = field(default_factory=dict)
    name: str = ""

    @classmethod
    def of(
        cls, aggregator: BaseAggregator, raw: Array, answer: Array, scorer: Scorer
    ) -> "Candidate":
        scores = scorer.score(answer), scorer.jackknife(answer)
        return cls(aggregator, raw, answer, *scores, scorer.validation_score(answer))

    def named(self, members: str) -> "Candidate":
        """Name the candidate for its members and its aggregator."""
        kind = "blend" if self.shares else type(self.aggregator).__name__
        return replace(self, name=f"{members}, {kind}")

    def beats(self, other: "Candidate", errors: float = 1.0) -> bool:
        """Tell whether this leads by so many standard errors of the difference.

        The best of many tries looks better than it is, so a candidate must lead by one
        to replace a simpler one. One that could not be scored loses to all others.
        """
        if np.isnan(self.score) or np.isnan(other.score):
            return not np.isnan(self.score)
        noise = np.nan_to_num(standard_error(self.jackknife - other.jackknife))
        return round(self.score - other.score - errors * noise, 9) > 0

    def row(self, stage: int = 0, fit_time: float = 0.0) -> dict[str, Any]:
        """Return the candidate's row of ``selection_``."""
        unscored = "the scorer is undefined for its answers" * bool(
            np.isnan(self.score)
        )
        return noted(self.name, unscored, fit_time) | {
            "score": self.score,
            "score_se": standard_error(self.jackknife),
            "validation_score": self.validation_score,
            "stage": stage,
        }


def noted(name: str, note: str, fit_time: float = 0.0) -> dict[str, Any]:
    """Return the row of ``selection_`` for a candidate that has no score."""
    return {
        "candidate": name,
        "score": np.nan,
        "score_se": np.nan,
        "chosen": False,
        "validation_score": np.nan,
        "stage": 0,
        "weight": 0.0,
        "fit_time": fit_time,
        "note": note,
    }


def leaderboard(
    rows: Sequence[dict[str, Any]], chosen: str, weights: dict[str, float]
) -> dict[str, list[Any]]:
    """Return ``selection_``. The final model is made of the rows in ``weights``."""
    table = {key: [row[key] for row in rows] for key in noted("", "")}
    return table | {
        "chosen": [name == chosen for name in table["candidate"]],
        "weight": [weights.get(name, 0.0) for name in table["candidate"]],
    }


def simplest(candidates: Sequence[Candidate]) -> Candidate:
    """Return the winner among candidates that are listed from the simplest on."""
    best = candidates[0]
    for candidate in candidates[1:]:
        best = candidate if candidate.beats(best) else best
    return best


def best_of(answered: Sequence[Answered], scorer: Scorer) -> Candidate:
    """Calibrate the best of like aggregators, unless that harms the user's score."""

    def score(answer: Array) -> float:
        return np.nan_to_num(round(scorer.score(answer), 9), nan=-np.inf)

    if len(answered) > _FINALISTS:
        answered = sorted(answered, key=lambda pair: -score(pair[1]))[:_FINALISTS]
    tries = [(own, raw, *_calibration(own, raw, scorer)) for own, raw in answered]
    aggregator, raw, params, answer = max(tries, key=lambda own: score(own[-1]))
    if scorer.is_users:
        plain = Candidate.of(aggregator, raw, raw, scorer)
        corrected = calibrated(raw, scorer.y, **params)
        if plain.beats(Candidate.of(aggregator, raw, corrected, scorer), 2):
            return plain
    return Candidate.of(clone(aggregator).set_params(**params), raw, answer, scorer)


def _calibration(
    aggregator: BaseAggregator, raw: Array, scorer: Scorer
) -> tuple[dict[str, Any], Array]:
    """Return the parameters that calibrate an answer, and the answer to score.

    The final members get their mean from their own samples. So a mean is scored
    uncorrected: its miss on these samples may be the drift that validation must show.
    """
    y, weight = scorer.y, scorer.calibration_weight
    if not weight.any():
        return {}, raw
    if (loss := scorer.task.loss) is None:
        params = fit_temperature(raw, y, weight, scorer.n_samples)
    elif loss.level is None:
        return fit_mean(raw, y, weight, aggregator), raw
    else:
        params = fit_quantile(raw, y, weight, loss.level)
    return params, calibrated(raw, y, **params)
