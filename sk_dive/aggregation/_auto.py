"""Choose an aggregator from samples that the members did not train on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sk_dive._data.task import error_unit, member_losses
from sk_dive._data.types import Array
from sk_dive._geometry.neighbors import NeighborIndex
from sk_dive.aggregation._base import BaseAggregator
from sk_dive.aggregation._local_loss import LocalLoss
from sk_dive.aggregation._mixing import mix, rank_members, shares, temper, top_weights
from sk_dive.aggregation._neighbors import local_scores
from sk_dive.aggregation._simple import Average

#: An aggregator, and its error on each judged sample.
Trial = tuple[BaseAggregator, Array]

#: Neighbourhoods, from narrow to wide, as (n_neighbors, distance_power).
_NEIGHBORHOODS = (16, 6.0), (32, 3.0), (32, 0.0)
#: How many members answer and how unequally, as (top_k, sharpness).
_SELECTIONS = (5, 1.0), (3, 3.0), (None, 0.5)
_TEMPERATURES = 2 ** np.linspace(-1.5, 3, 10)
#: The best of many tries looks better than it is. So a router replaces the first in
#: these lists, and routing replaces averaging, only by this many standard errors.
_MARGIN = 1.0
#: Three standard deviations of a target, squared, in the unit of ``error_unit``.
_MAX_ERROR = 15.0**2
#: At most this many samples, and this many of their outputs, are judged.
_MAX_JUDGED, _MAX_OUTPUTS = 3000, 2 * 10**6


class Evidence(NamedTuple):
    """What one team answered. The first four are as for :meth:`BaseAggregator.fit`.

    ``hidden`` marks the samples that are new to the members: these are judged, and a
    router consults the others. With None all are new, and each is judged by a router
    that consults all but itself.
    """

    Z: Array
    outputs: Array
    y: Array
    weight: Array
    hidden: Array | None = None


def choose_aggregator(*folds: Evidence) -> tuple[BaseAggregator, float]:
    """Give the unfitted aggregator that "auto" stands for, and its mean error.

    Several folds are teams that each had another part of the same samples hidden.
    """
    y = folds[0].y
    if len(y) < 3:
        return Average(), np.inf
    judged = [_judged(fold) for fold in folds]
    pairs = list(zip(folds, judged, strict=True))
    truth = np.concatenate([fold.y[rows] for fold, rows in pairs])
    share = shares(np.concatenate([fold.weight[rows] for fold, rows in pairs]))
    unit = error_unit(y) if y.ndim == 2 else None

    def calibrated(by_fold: Sequence[tuple[BaseAggregator, Array]]) -> Trial:
        answer = np.vstack([answer for _, answer in by_fold])
        temperature = _temperature(answer, truth, share)
        errors = answer_errors(temper(answer, temperature), truth, unit)
        return by_fold[0][0].set_params(temperature=temperature), errors

    finalists = []
    for family in _averages, _routers:
        candidates = zip(*(family(fold, rows) for fold, rows in pairs), strict=True)
        finalists.append(_surest(list(map(calibrated, candidates)), share))
    aggregator, errors = _surest(finalists, share)
    return aggregator, float(errors @ share)


def _judged(fold: Evidence) -> Array:
    rows = np.arange(len(fold.y)) if fold.hidden is None else fold.hidden.nonzero()[0]
    most = min(_MAX_JUDGED, max(_MAX_OUTPUTS // fold.outputs[0].size, 100))
    return rows[:: -(-len(rows) // most)]


def _surest(trials: list[Trial], share: Array) -> Trial:
    """Give the first trial, or the one that most surely has less error."""
    gains = trials[0][1] - np.array([errors for _, errors in trials])
    mean = gains @ share
    noise = np.linalg.norm(share * (gains - mean[:, None]), axis=1)
    return trials[np.argmax((mean - _MARGIN * noise).round(9))]


def answer_errors(answer: Array, y: Array, unit: Array | None) -> Array:
    """Give each sample's squared error: for probabilities, the Brier score.

    Unlike accuracy it tells near ties apart on few samples, and unlike the log loss
    it is not decided by one confident mistake. For the same reason the error in a
    number is capped: a linear specialist answers an outlier wildly.
    """
    if y.ndim == 2:
        return np.minimum((answer - y) ** 2 / unit, _MAX_ERROR).mean(axis=1)
    return (answer**2).sum(axis=1) - 2 * answer[np.arange(len(y)), y] + 1


def _mixings(y: Array) -> list[str]:
    return ["logit", "proba"] if y.ndim == 1 else ["proba"]


def _averages(fold: Evidence, judged: Array) -> Iterator[tuple[BaseAggregator, Array]]:
    """Yield each plain average with its answers for the judged samples."""
    for mixing in reversed(_mixings(fold.y)):
        yield Average(mixing=mixing), mix(fold.outputs[judged], None, mixing)


def _routers(fold: Evidence, judged: Array) -> Iterator[tuple[BaseAggregator, Array]]:
    """Yield each router with its answers for the judged samples."""
    Z, outputs, y, weight, hidden = fold
    answers = outputs[judged]
    stored = np.ones(len(y), dtype=bool) if hidden is None else ~hidden
    losses, weight = member_losses(outputs[stored], y[stored]), weight[stored]
    ranking = rank_members(losses, weight)
    widest = max(n_neighbors for n_neighbors, _ in _NEIGHBORHOODS)
    distances, near = NeighborIndex(Z[stored]).query(Z[judged], widest + 1)
    if hidden is None:  # itself, and any copy with another target, count least
        distances = np.where(distances > 0, distances, 2 * distances.max())
        last = np.where(near == judged[:, None], np.inf, distances)
        others = np.argsort(last, axis=1, kind="stable")[:, :-1]
        distances, near = (np.take_along_axis(a, others, 1) for a in (distances, near))
    for n_neighbors, power in _NEIGHBORHOODS:
        nearest = distances[:, :n_neighbors], near[:, :n_neighbors]
        scores = local_scores(*nearest, losses, weight, power)
        for top_k, sharpness in _SELECTIONS:
            weights = top_weights(scores, top_k, sharpness, ranking)
            for mixing in _mixings(y):
                router = LocalLoss(
                    top_k,
                    n_neighbors=n_neighbors,
                    distance_power=power,
                    sharpness=sharpness,
                    mixing=mixing,
                )
                yield router, mix(answers, weights, mixing)


def _temperature(answer: Array, y: Array, share: Array) -> float:
    """Give the temperature of least log loss; numbers have none.

    As in Platt scaling, one more sample is supposed to be a mistake. Otherwise a few
    samples that are all right would ask for certainty.
    """
    if y.ndim == 2 or answer.shape[1] == 1:
        return 1.0
    rows = np.arange(len(y))
    logits = np.log(np.maximum(answer, 1e-30))
    logits -= logits.max(axis=1, keepdims=True)
    rivals = logits.copy()
    rivals[rows, y] = -np.inf
    slip = 1 / (len(y) + 2)
    # A class with no probability at all gains none at any temperature.
    rival = np.where(rivals.max(axis=1) > -60, rivals.max(axis=1), logits[rows, y])
    wanted = (1 - slip) * logits[rows, y] + slip * rival
    wanted = np.where(answer[rows, y] > 1e-30, wanted, 0)
    losses = [
        share @ (np.log(np.exp(logits / t).sum(axis=1)) - wanted / t)
        + 1e-4 * np.log(t) ** 2
        for t in _TEMPERATURES
    ]
    return round(float(_TEMPERATURES[np.argmin(losses)]), 2)
