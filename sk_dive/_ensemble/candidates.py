"""The aggregators that are tried over trained members, and their answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone

from sk_dive._data.task import member_losses
from sk_dive._data.types import Array
from sk_dive._ensemble.aggregator import AggregatorParam, Shown, fit_aggregator
from sk_dive._ensemble.blend import average, blend, mixings
from sk_dive._ensemble.routing import Ask, filled, route
from sk_dive._ensemble.scoring import Scorer
from sk_dive._ensemble.selection import Answered, Candidate, best_of
from sk_dive._geometry.exact import Neighbors
from sk_dive._geometry.neighbors import NeighborIndex
from sk_dive.aggregation import BaseAggregator, LocalLoss
from sk_dive.aggregation._mixing import mix, rank_members, top_weights
from sk_dive.aggregation._neighbors import Neighborhood

#: Neighbourhoods, from narrow to wide, as (n_neighbors, distance_power).
_NEIGHBORHOODS = (16, 6.0), (32, 3.0), (32, 0.0)
#: How many members answer and how unequally, as (top_k, sharpness), by whether every
#: member is on every sample's shortlist. If not, the members are slow to ask.
_SELECTIONS: dict[bool, list[tuple[int | None, float]]] = {
    True: [(5, 1.0), (3, 3.0), (None, 0.5)],
    False: [(2, 1.0), (2, 3.0)],
}


@dataclass(eq=False)
class FoldOutputs:
    """What the members of one fold answer.

    An aggregator learns from the ``training`` samples. The members can be asked about
    the validation samples, which trained neither them nor the embedding. Their
    ``neighbors`` can be taken over from earlier members of the same fold.
    """

    training: Shown
    Z_val: Array
    ask: Ask
    neighbors: Neighbors | None = None

    @cached_property
    def near(self) -> Neighborhood:
        """The validation samples' neighbours, enough for every router."""
        if self.neighbors is None:
            widest = max(n_neighbors for n_neighbors, _ in _NEIGHBORHOODS)
            self.neighbors = NeighborIndex(self.training.Z).query(self.Z_val, widest)
        return Neighborhood.of(*self.neighbors, self.training.pairs)

    @cached_property
    def outputs_val(self) -> Array:
        """The outputs of the validation samples' shortlists, with NaN for no answer."""
        pairs = self.training.pairs if self.training.pairs.shared else self.near.pairs
        return self.ask(pairs, np.ones((len(self.Z_val), pairs.width), dtype=bool))


def candidates(
    folds: Sequence[FoldOutputs],
    scorer: Scorer,
    param: AggregatorParam,
    entries: Array | None,
    *,
    routes: bool = True,
) -> tuple[list[Candidate], Array | None]:
    """Return the candidates from the simplest on, and any outputs that they averaged.

    Generalists, whose ``entries`` in the list are given, are averaged, blended, and if
    it ``routes`` routed. Specialists are only routed.
    """
    if param.given is not None:
        raw = np.vstack([_answer(clone(param.given), fold) for fold in folds])
        if param.calibrates:
            return [best_of([(param.given, raw)], scorer)], None
        return [Candidate.of(param.given, raw, raw, scorer)], None
    if entries is None:
        return [router(folds, scorer)], None
    width = min(fold.outputs_val.shape[1] for fold in folds)
    outputs = np.vstack([filled(fold.outputs_val[:, :width]) for fold in folds])
    found = [average(outputs, scorer)]
    if width == len(entries) and len(distinct := np.unique(entries).tolist()) > 1:
        found.append(blend({e: outputs[:, entries == e] for e in distinct}, scorer))
    if routes:
        found.append(router(folds, scorer))
    return found, outputs


def router(folds: Sequence[FoldOutputs], scorer: Scorer) -> Candidate:
    """Return the best router by local loss."""
    answered = []
    for by_fold in zip(*map(_routers, folds), strict=True):
        routers, answers = zip(*by_fold, strict=True)
        answered.append((routers[0], np.vstack(answers)))
    return best_of(answered, scorer)


def _answer(aggregator: BaseAggregator, fold: FoldOutputs) -> Array:
    fit_aggregator(aggregator, fold.training)
    Z = fold.Z_val if aggregator.needs_embedding else fold.Z_val[:, :0]
    routed = route(aggregator, Z, fold.training.pairs.n_members, fold.ask)
    return aggregator.combine(routed.outputs, routed.weights)


def _routers(fold: FoldOutputs) -> Iterator[Answered]:
    """Answer as each router would, with one search for neighbours between them."""
    shown, outputs = fold.training, filled(fold.outputs_val)
    losses = member_losses(shown.outputs, shown.y, shown.loss).astype(np.float32)
    order = fold.near.order(rank_members(losses, shown.weight, shown.pairs))
    ways = list(product(_SELECTIONS[shown.pairs.shared], mixings(shown.y)))
    for n_neighbors, power in _NEIGHBORHOODS:
        scores = fold.near.nearest(n_neighbors).scores(losses, shown.weight, power)
        near: dict[str, Any] = {"n_neighbors": n_neighbors, "distance_power": power}
        for (top_k, sharpness), mixing in ways:
            weights = top_weights(scores, top_k, sharpness, order)
            own = LocalLoss(top_k, **near, sharpness=sharpness, mixing=mixing)
            yield own, mix(outputs, weights, mixing)
