"""Every choice that a fit makes: which members to keep, and under which aggregator.

A candidate is the members after one step of the fit, under one aggregator. Candidates
come in order, and each challenges the best so far on the same validation samples.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from sk_dive._data.types import Array
from sk_dive._ensemble.aggregator import Shown
from sk_dive._ensemble.calibration import (
    calibrated,
    fit_mean,
    fit_temperature,
    is_calibrated,
)
from sk_dive._ensemble.candidates import (
    FoldOutputs,
    Trial,
    averages,
    given,
    routers,
    training_answers,
)
from sk_dive._ensemble.path import Step
from sk_dive._ensemble.scoring import Scorer, standard_error
from sk_dive._members.trainer import Span
from sk_dive.aggregation import Average, BaseAggregator, LocalLoss

#: The best of many tries looks better than it is. So two candidates are tied, and the
#: simpler wins, within one standard error of their difference. A gain that is sure but
#: slight is no reason for a router either, so this share of the score's own is added.
_SLIGHT = 0.25
#: The search ends after this many steps without a better score, or as soon as
#: specialists fall behind the best score by this many standard errors.
_PATIENCE, _HOPELESS = 2, 2.0


@dataclass(frozen=True, eq=False)
class Choice:
    """An aggregator to fit, with its :func:`mean_params` if it ``keeps_mean``."""

    aggregator: BaseAggregator
    keeps_mean: bool

    @classmethod
    def again(cls, earlier: BaseAggregator) -> "Choice":
        """Carry what "auto" chose over to other members, who have another mean."""
        return cls(earlier, is_calibrated(earlier))


@dataclass(frozen=True, eq=False)
class Candidate(Choice):
    """The members after ``step`` under an aggregator, and how they scored."""

    step: Step
    score: float
    jackknife: Array
    validation_score: float

    @property
    def plain(self) -> bool:
        """Whether this is of the simplest kind: an average of generalists."""
        return isinstance(self.aggregator, Average) and not self.step.specialists

    def beats(self, other: "Candidate") -> bool:
        """Tell whether this should be kept, and not an earlier candidate."""
        lead = self.score - other.score
        if self.plain != other.plain:
            tie = self.noise(other) + _SLIGHT * _known(standard_error(other.jackknife))
            lead += tie if self.plain else -tie
        return round(lead, 9) > 0

    def noise(self, other: "Candidate") -> float:
        """Return the standard error of the difference between the two scores."""
        return _known(standard_error(self.jackknife - other.jackknife))


@dataclass(eq=False)
class Selection:
    """The candidates so far, and the one that is ``chosen``.

    With ``n_iter_no_change``, steps are compared as early stopping compares them: by
    their validation score alone. ``stage_scores`` holds that score for each stage. If
    stages are ``costly``, the search ends with the first that does not clearly gain.
    """

    n_iter_no_change: int | None = None
    costly: bool = False
    candidates: list[Candidate] = field(default_factory=list)
    chosen: Candidate | None = None
    stage_scores: dict[int, float] = field(default_factory=dict)

    def compare(
        self,
        step: Step,
        folds: Sequence[FoldOutputs],
        scorer: Scorer,
        aggregator: BaseAggregator | None,
    ) -> bool:
        """Score the members after a step, and tell whether they are now the choice.

        They answer through ``aggregator``. None stands for "auto".
        """
        if aggregator is None:
            candidates = _automatic(step, folds, scorer)
        else:
            candidates = [_candidate(step, *given(aggregator, folds), scorer)]
        best = candidates[-1] if candidates[-1].beats(candidates[0]) else candidates[0]
        if step.may_end:
            self.candidates += candidates
            self.chosen = best if self._improves(best) else self.chosen
        if self.chosen and self.chosen.step.stage == step.stage:
            best = self.chosen
        self.stage_scores[step.stage] = best.validation_score
        return self.chosen is not None and self.chosen.step == step

    def stops_before(self, step: Step, *, impatient: bool) -> bool:
        """Tell whether early stopping, or else an ``impatient`` search, is over."""
        if self.chosen is None:
            return False
        if self.n_iter_no_change:
            return step.stage - self.chosen.step.stage > self.n_iter_no_change
        last = self.candidates[-1]
        top = max(self.candidates, key=lambda candidate: round(candidate.score, 9))
        stalled = last.step.index - top.step.index >= _PATIENCE
        behind = round(top.score - last.score - _HOPELESS * top.noise(last), 9) > 0
        hopeless = last.step.specialists and behind
        fruitless = self.costly and last.step.assigns and last is not self.chosen
        return impatient and (stalled or hopeless or fruitless)

    def table(self) -> dict[str, list[Any]]:
        """Return the ``selection_`` attribute."""
        rows = self.candidates
        return {
            "candidate": [f"{c.step}, {type(c.aggregator).__name__}" for c in rows],
            "score": [c.score for c in rows],
            "score_se": [standard_error(c.jackknife) for c in rows],
            "chosen": [c is self.chosen for c in rows],
            "validation_score": [c.validation_score for c in rows],
            "stage": [c.step.stage for c in rows],
        }

    def _improves(self, candidate: Candidate) -> bool:
        if self.chosen is None:
            return True
        if self.n_iter_no_change:
            return candidate.validation_score > self.chosen.validation_score
        if self.costly and candidate.step.assigns and not self.chosen.plain:
            # A gain that is sure but slight does not pay for fitting all members twice.
            least = _known(standard_error(self.chosen.jackknife))
            lead = candidate.score - self.chosen.score
            return lead > max(least, candidate.noise(self.chosen))
        return candidate.beats(self.chosen)


def select_aggregator(
    folds: Sequence[FoldOutputs], scorer: Scorer, *, specialists: bool
) -> Selection:
    """Choose an aggregator for members that have finished their training."""
    selection = Selection()
    step = Step(0, (Span(),), None if specialists else "all", may_end=True)
    selection.compare(step, folds, scorer, None)
    return selection


def default_aggregator(
    earlier: BaseAggregator | None, *, specialists: bool, fixed: bool = False
) -> Any:
    """Return what "auto" stands for when nothing can be validated.

    An ``earlier`` choice for the same members stands, unless it would now average
    specialists, or give fixed shares though no member is ``fixed`` as a generalist.
    """
    if not fixed and getattr(earlier, "fixed_shares", None) is not None:
        earlier = None
    kind = LocalLoss if specialists else Average
    return earlier if type(earlier) in (LocalLoss, kind) else kind()


def mean_params(aggregator: BaseAggregator, shown: Shown) -> dict[str, Any]:
    """Return the parameters that keep the mean of the training samples."""
    return fit_mean(
        training_answers(aggregator, shown), shown.y, shown.weight, aggregator
    )


def _automatic(
    step: Step, folds: Sequence[FoldOutputs], scorer: Scorer
) -> list[Candidate]:
    """Return the best average of generalists and the best router, calibrated."""
    families = [averages] * (not step.specialists) + [routers] * step.may_route
    best = [_best_tempered(family(folds), scorer) for family in families]
    return [_calibrated(step, *trial, folds, scorer) for trial in best]


def _best_tempered(trials: Iterable[Trial], scorer: Scorer) -> Trial:
    """Return the best of like aggregators, each at its best temperature.

    Their means are not yet corrected: one that is good only then is fragile.
    """

    def score(trial: Trial) -> float:
        answer, y = trial[1], scorer.y
        if y.ndim == 1:
            params = fit_temperature(answer, y, scorer.weight, any_rates=False)
            answer = calibrated(answer, y, **params)
        return round(scorer.score(answer), 9)

    return max(trials, key=score)


def _calibrated(
    step: Step,
    aggregator: BaseAggregator,
    answer: Array,
    folds: Sequence[FoldOutputs],
    scorer: Scorer,
) -> Candidate:
    """Calibrate an aggregator, unless the user's own aim is clearly better without."""
    y, plain = scorer.y, _candidate(step, clone(aggregator), answer, scorer)
    if scorer.quantile is not None:
        return plain
    params = (
        fit_temperature(answer, y, scorer.weight, any_rates=True) if y.ndim == 1 else {}
    )
    aggregator.set_params(**params)
    parts = np.split(answer, np.cumsum([len(fold.Z_val) for fold in folds])[:-1])
    answers = [
        calibrated(part, y, **params | mean_params(aggregator, fold.training))
        for part, fold in zip(parts, folds, strict=True)
    ]
    own = _candidate(step, aggregator, np.vstack(answers), scorer, keeps_mean=True)
    harmed = (
        scorer.is_users and round(plain.score - own.score - 2 * plain.noise(own), 9) > 0
    )
    return plain if harmed else own


def _candidate(
    step: Step,
    aggregator: BaseAggregator,
    answer: Array,
    scorer: Scorer,
    *,
    keeps_mean: bool = False,
) -> Candidate:
    scores = scorer.score(answer), scorer.jackknife(answer)
    return Candidate(
        aggregator, keeps_mean, step, *scores, scorer.validation_score(answer)
    )


def _known(error: float) -> float:
    return float(np.nan_to_num(error))
