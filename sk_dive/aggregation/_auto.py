"""Choose an aggregator from samples that the members did not train on."""

from collections.abc import Iterator

import numpy as np
from sklearn.base import clone

from sk_dive._data.task import error_unit, member_losses
from sk_dive._data.types import Array
from sk_dive._geometry.neighbors import NeighborIndex
from sk_dive.aggregation._base import BaseAggregator
from sk_dive.aggregation._local_loss import LocalLoss
from sk_dive.aggregation._mixing import mix, rank_members, temper, top_weights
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


def choose_aggregator(
    Z: Array, outputs: Array, y: Array, weight: Array, hidden: Array | None = None
) -> BaseAggregator:
    """Give the unfitted aggregator that "auto" stands for.

    Parameters
    ----------
    Z, outputs, y, weight : ndarray
        As for :meth:`BaseAggregator.fit`.
    hidden : ndarray of shape (n_samples,), optional
        Marks the samples that are new to the members: these are judged, and a router
        consults the others. With None all are new, and each is judged by a router
        that consults all but itself.
    """
    if len(y) < 3:
        return Average()
    judged = np.arange(len(y)) if hidden is None else np.flatnonzero(hidden)
    most = min(_MAX_JUDGED, max(_MAX_OUTPUTS // outputs[0].size, 100))
    judged = judged[:: -(-len(judged) // most)]
    answers, truth = outputs[judged], y[judged]
    share = weight[judged] / weight[judged].sum()
    unit = error_unit(y) if y.ndim == 2 else None

    def calibrated(
        aggregator: BaseAggregator, weights: Array | None, mixing: str
    ) -> Trial:
        answer = mix(answers, weights, mixing)
        temperature = _temperature(answer, truth, share)
        errors = answer_errors(temper(answer, temperature), truth, unit)
        return clone(aggregator).set_params(
            mixing=mixing, temperature=temperature
        ), errors

    mixings = ["logit", "proba"] if y.ndim == 1 else ["proba"]
    averages = [calibrated(Average(), None, mixing) for mixing in reversed(mixings)]
    routers = [
        calibrated(router, weights, mixing)
        for router, weights in _routers(Z, outputs, y, weight, hidden, judged)
        for mixing in mixings
    ]
    return _surest([_surest(averages, share), _surest(routers, share)], share)[0]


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


def _routers(
    Z: Array,
    outputs: Array,
    y: Array,
    weight: Array,
    hidden: Array | None,
    judged: Array,
) -> Iterator[tuple[BaseAggregator, Array]]:
    """Yield each router with the weights that it gives the judged samples."""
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
            router = LocalLoss(
                top_k,
                n_neighbors=n_neighbors,
                distance_power=power,
                sharpness=sharpness,
            )
            yield router, top_weights(scores, top_k, sharpness, ranking)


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
