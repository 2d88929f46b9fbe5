"""The aggregators that "auto" tries, and what each answers for validation samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone

from sk_dive._data.task import member_losses
from sk_dive._data.types import Array
from sk_dive._ensemble.aggregator import Shown, fit_aggregator
from sk_dive._ensemble.routing import Ask, filled, route
from sk_dive._geometry.neighbors import NeighborIndex
from sk_dive.aggregation import Average, BaseAggregator, LocalLoss
from sk_dive.aggregation._mixing import mix, rank_members, weights_beside
from sk_dive.aggregation._neighbors import Neighborhood

#: An unfitted aggregator, and its answers for the validation samples of all folds.
Trial = tuple[BaseAggregator, Array]

#: Neighbourhoods, from narrow to wide, as (n_neighbors, distance_power).
_NEIGHBORHOODS = (16, 6.0), (32, 3.0), (32, 0.0)
#: How many members answer and how unequally, as (top_k, sharpness).
_SELECTIONS = (5, 1.0), (3, 3.0), (None, 0.5)
#: The same under a bound on their samples, which is for members that are slow to ask.
_SELECTIONS_OF_SLOW = (2, 1.0), (2, 3.0)
#: How much of the answer may go to the members whose share is fixed.
_FIXED_TOTALS = 0.5, 0.3, 0.7, 0.1, 0.9


@dataclass(frozen=True, eq=False)
class FoldOutputs:
    """What the members of one fold answer.

    An aggregator learns from the ``training`` samples. The members can be asked about
    the validation samples, which trained neither them nor the embedding. The members
    marked ``fixed`` are to have the same share of every answer.
    """

    training: Shown
    Z_val: Array
    ask: Ask
    fixed: Array | None = None

    @cached_property
    def near(self) -> Neighborhood:
        """The validation samples' neighbours, enough for every router."""
        widest = max(n_neighbors for n_neighbors, _ in _NEIGHBORHOODS)
        found = NeighborIndex(self.training.Z).query(self.Z_val, widest)
        return Neighborhood.of(*found, self.training.pairs)

    @cached_property
    def outputs_val(self) -> Array:
        """The outputs of all the validation samples' candidates."""
        pairs = self.training.pairs if self.training.pairs.shared else self.near.pairs
        return filled(self.ask(pairs, np.ones((len(self.Z_val), pairs.width), bool)))

    @property
    def fixed_shares(self) -> list[tuple[float, ...] | None]:
        if self.fixed is None:
            return [None]
        each = self.fixed / self.fixed.sum()
        return [tuple((total * each).round(6).tolist()) for total in _FIXED_TOTALS]

    @property
    def mixings(self) -> list[str]:
        return ["proba", "logit"] if self.training.y.ndim == 1 else ["proba"]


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


def training_answers(aggregator: Any, shown: Shown) -> Array:
    """Return an average's or a router's uncalibrated answers for training samples.

    Each is routed as a new sample would be, by its neighbours and not by itself. But
    samples with the same features do meet each other.
    """
    outputs = filled(shown.outputs)
    if isinstance(aggregator, Average) or len(outputs) == 1:
        average = Average(fixed_shares=aggregator.fixed_shares)
        return mix(outputs, average.select(shown.Z), aggregator.mixing)
    distances, indices = NeighborIndex(shown.Z).graph(aggregator.n_neighbors + 1)
    twinned = distances[:, [1]] == 0
    others = (np.where(twinned, a[:, :-1], a[:, 1:]) for a in (distances, indices))
    near = Neighborhood.of(next(others), next(others), shown.pairs, shown.pairs)
    losses, ranking = _record(shown)
    scores = near.scores(losses, shown.weight, aggregator.distance_power)
    choice = aggregator.top_k, aggregator.sharpness, near.order(ranking)
    weights = weights_beside(aggregator.fixed_shares, scores, *choice)
    return mix(outputs, weights, aggregator.mixing)


def _record(shown: Shown) -> tuple[Array, Array]:
    """Return the losses and the ranking that a router would keep."""
    losses = member_losses(shown.outputs, shown.y).astype(np.float32)
    return losses, rank_members(losses, shown.weight, shown.pairs)


def _answer(aggregator: BaseAggregator, fold: FoldOutputs) -> Array:
    fit_aggregator(aggregator, fold.training)
    Z = fold.Z_val if aggregator.needs_embedding else fold.Z_val[:, :0]
    routed = route(aggregator, Z, fold.training.pairs.n_members, fold.ask)
    return aggregator.combine(routed.outputs, routed.weights)


def _routers(fold: FoldOutputs) -> Iterator[Trial]:
    """Answer as each router would, with one search for neighbours between them."""
    losses, ranking = _record(fold.training)
    order = fold.near.order(ranking)
    selections = _SELECTIONS if fold.training.pairs.shared else _SELECTIONS_OF_SLOW
    for n_neighbors, power in _NEIGHBORHOODS:
        scores = fold.near.nearest(n_neighbors).scores(
            losses, fold.training.weight, power
        )
        for (top_k, sharpness), fixed in product(selections, fold.fixed_shares):
            weights = weights_beside(fixed, scores, top_k, sharpness, order)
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
