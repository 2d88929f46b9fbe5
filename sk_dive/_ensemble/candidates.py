"""The aggregators that "auto" tries, and what each answers for validation samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone

from sk_dive._data.task import member_losses
from sk_dive._data.types import Array
from sk_dive._ensemble.aggregator import route
from sk_dive._geometry.neighbors import NeighborIndex
from sk_dive.aggregation import Average, BaseAggregator, LocalLoss
from sk_dive.aggregation._mixing import mix, rank_members, weights_beside
from sk_dive.aggregation._neighbors import local_scores

#: An unfitted aggregator, and its answers for the validation samples of all folds.
Trial = tuple[BaseAggregator, Array]

#: Neighbourhoods, from narrow to wide, as (n_neighbors, distance_power).
_NEIGHBORHOODS = (16, 6.0), (32, 3.0), (32, 0.0)
#: How many members answer and how unequally, as (top_k, sharpness).
_SELECTIONS = (5, 1.0), (3, 3.0), (None, 0.5)
#: How much of the answer may go to the members whose share is fixed.
_FIXED_TOTALS = 0.5, 0.3, 0.7, 0.1, 0.9


@dataclass(frozen=True, eq=False)
class FoldOutputs:
    """What the members of one fold answer.

    The first four are training samples, as for :meth:`BaseAggregator.fit`. The others
    are the validation samples, which trained neither the members nor the embedding.
    The members marked ``fixed`` are to have the same share of every answer.
    """

    Z: Array
    outputs: Array
    y: Array
    weight: Array
    Z_val: Array
    outputs_val: Array
    fixed: Array | None = None

    @property
    def training(self) -> tuple[Array, Array, Array, Array]:
        return self.Z, self.outputs, self.y, self.weight

    @property
    def fixed_shares(self) -> list[tuple[float, ...] | None]:
        if self.fixed is None:
            return [None]
        each = self.fixed / self.fixed.sum()
        return [tuple((total * each).round(6).tolist()) for total in _FIXED_TOTALS]

    @property
    def mixings(self) -> list[str]:
        return ["proba", "logit"] if self.y.ndim == 1 else ["proba"]


def given(aggregator: BaseAggregator, folds: Sequence[FoldOutputs]) -> Trial:
    """Fit the user's aggregator in each fold, and answer through it."""
    return aggregator, np.vstack([_answer(clone(aggregator), fold) for fold in folds])


def averages(folds: Sequence[FoldOutputs]) -> Iterator[Trial]:
    """Yield each plain average, that of the outputs themselves first."""
    for fixed, mixing in product(folds[0].fixed_shares, folds[0].mixings):
        average = Average(mixing=mixing, fixed_shares=fixed)
        answers = [mix(f.outputs_val, average.select(f.Z_val), mixing) for f in folds]
        yield average, np.vstack(answers)


def routers(folds: Sequence[FoldOutputs]) -> Iterator[Trial]:
    """Yield each router by local loss."""
    for trials in zip(*map(_routers, folds), strict=True):
        yield trials[0][0], np.vstack([answer for _, answer in trials])


def training_answers(
    aggregator: Any, Z: Array, outputs: Array, y: Array, weight: Array
) -> Array:
    """Return an average's or a router's uncalibrated answers for training samples.

    Each is routed as a new sample would be, by its neighbours and not by itself. But
    samples with the same features do meet each other.
    """
    if isinstance(aggregator, Average) or len(y) == 1:
        average = Average(fixed_shares=aggregator.fixed_shares)
        return mix(outputs, average.select(Z), aggregator.mixing)
    losses = member_losses(outputs, y).astype(np.float32)
    distances, near = NeighborIndex(Z).graph(aggregator.n_neighbors + 1)
    twinned = distances[:, [1]] == 0
    distances, near = (
        np.where(twinned, a[:, :-1], a[:, 1:]) for a in (distances, near)
    )
    scores = local_scores(distances, near, losses, weight, aggregator.distance_power)
    choice = aggregator.top_k, aggregator.sharpness, rank_members(losses, weight)
    weights = weights_beside(aggregator.fixed_shares, scores, *choice)
    return mix(outputs, weights, aggregator.mixing)


def _answer(aggregator: BaseAggregator, fold: FoldOutputs) -> Array:
    columns = slice(None if aggregator.needs_embedding else 0)
    aggregator.fit(fold.Z[:, columns], fold.outputs, fold.y, sample_weight=fold.weight)
    outputs, weights = route(
        aggregator,
        fold.Z_val[:, columns],
        fold.outputs.shape[1],
        lambda asked: fold.outputs_val * asked[:, :, None],
    )
    return aggregator.combine(outputs, weights)


def _routers(fold: FoldOutputs) -> Iterator[Trial]:
    """Answer as each router would, with one search for neighbours between them."""
    losses = member_losses(fold.outputs, fold.y).astype(np.float32)
    ranking = rank_members(losses, fold.weight)
    widest = max(n_neighbors for n_neighbors, _ in _NEIGHBORHOODS)
    distances, near = NeighborIndex(fold.Z).query(fold.Z_val, widest)
    for n_neighbors, power in _NEIGHBORHOODS:
        nearest = distances[:, :n_neighbors], near[:, :n_neighbors]
        scores = local_scores(*nearest, losses, fold.weight, power)
        for (top_k, sharpness), fixed in product(_SELECTIONS, fold.fixed_shares):
            weights = weights_beside(fixed, scores, top_k, sharpness, ranking)
            for mixing in fold.mixings:
                router = LocalLoss(
                    top_k,
                    n_neighbors=n_neighbors,
                    distance_power=power,
                    sharpness=sharpness,
                    mixing=mixing,
                    fixed_shares=fixed,
                )
                yield router, mix(fold.outputs_val, weights, mixing)
