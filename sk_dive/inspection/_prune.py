"""A smaller ensemble from the members that complete each other best."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from sk_dive._data.pairs import Pairs
from sk_dive._data.params import check_number
from sk_dive._data.task import error_unit, member_losses
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._geometry.neighbors import NeighborIndex
from sk_dive.aggregation import (
    Average,
    BayesianAverage,
    LocalLoss,
    RandomK,
    WeightedVote,
)
from sk_dive.aggregation._neighbors import Neighborhood
from sk_dive.inspection._answers import outputs_of
from sk_dive.inspection._unwrap import rewrap, unwrap

_N_NEIGHBORS, _SHARPNESS = 16, 3.0

#: The aggregators' parameters that hold one number a member.
_PER_MEMBER = {
    Average: "fixed_shares",
    LocalLoss: "fixed_shares",
    WeightedVote: "weights",
    BayesianAverage: "prior",
}


def prune(
    ensemble: Estimator,
    X: Samples,
    y: Any,
    n_estimators: int | None = None,
    *,
    sample_weight: Any = None,
) -> Estimator:
    """Return a smaller ensemble that keeps the most complementary members.

    Members are added one at a time, and then exchanged, for as long as that lowers the
    log loss or the regressor's loss of their mixture on X. A copy of a kept member
    therefore gains nothing, and an expert in what the others miss gains most. If the
    aggregator routes by the embedding, the mixture trusts each member as far as it does
    well on a sample's neighbours; otherwise it is the plain average. No member is
    trained.

    Parameters
    ----------
    ensemble : fitted ensemble, or a Pipeline that ends in one
        It is left as it is.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The samples that choose the members, and on which the aggregator is then fitted
        afresh. A router needs many, so the training samples suit it, unless the
        members memorise them. Measure the result on other samples.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Their targets.
    n_estimators : int, default=None
        How many members to keep. None keeps half of them, rounded up.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each sample counts.

    Returns
    -------
    pruned : fitted ensemble or Pipeline
        Of the same class. The ensemble's ``kept_members_`` are its members' former
        positions, and its ``history_``, if any, is that of the whole ensemble.
    """
    model = ensemble
    ensemble, X = unwrap(model, X)
    trained = ensemble._active
    if n_estimators is None:
        n_estimators = (len(trained) + 1) // 2
    check_number("n_estimators", n_estimators, 1, len(trained), integer=True)
    data = ensemble._class_weighted(ensemble._labelled(X, y, sample_weight))
    chosen = _search(_mixture_losses(ensemble, data), n_estimators)
    pruned = copy.copy(ensemble)
    pruned._keep_members(trained[chosen])
    pruned = copy.deepcopy(pruned)
    if not isinstance(pruned.aggregator, str):
        pruned.aggregator = _narrowed(pruned.aggregator, chosen)
    calibrates = pruned._aggregator_param().calibrates
    aggregator = _narrowed(ensemble.aggregator_, chosen)
    pruned._fit_aggregator(aggregator, data, keeps_mean=calibrates)
    pruned._fit_intervals(data, None)
    return rewrap(model, pruned)


def _mixture_losses(
    ensemble: Estimator, data: TrainingSet
) -> Callable[[list[int]], Array]:
    """Return a function: the loss of some trained members, with each one more added."""
    outputs = outputs_of(ensemble, data.X)[:, ensemble._active]
    loss = data.task.loss
    losses = member_losses(outputs, data.y, loss)
    trust = _trust(ensemble, data, losses)[..., None]
    # What is mixed is the probability of the true class, or else the number.
    credit = trust * (outputs if loss else np.exp(-losses)[..., None])
    unit = error_unit(data.y, loss) if loss else 1

    def losses_with(members: list[int]) -> Array:
        mixed = credit + credit[:, members].sum(axis=1, keepdims=True)
        mixed /= trust + trust[:, members].sum(axis=1, keepdims=True)
        each = loss(data.y[:, None], mixed) / unit if loss else -np.log(mixed)
        return np.average(each.mean(axis=2), axis=0, weights=data.weight)

    return losses_with


def _trust(ensemble: Estimator, data: TrainingSet, losses: Array) -> Array:
    """Return each member's (n, m) weight in the mixture, before they are scaled."""
    aggregator = ensemble.aggregator_
    routes = aggregator.needs_embedding and not isinstance(aggregator, RandomK)
    if not routes or len(data) == 1:
        return np.ones(losses.shape)
    # Column 0 is the sample itself, which would tell the router the answer.
    distances, near = NeighborIndex(ensemble.embed(data.X)).graph(_N_NEIGHBORS + 1)
    others = distances[:, 1:], near[:, 1:], Pairs.complete(losses.shape[1])
    return np.exp(_SHARPNESS * Neighborhood.of(*others).scores(losses, data.weight))


def _search(losses_with: Callable[[list[int]], Array], size: int) -> list[int]:
    """Choose ``size`` members greedily, then make exchanges while they help."""

    def completed(members: list[int]) -> tuple[float, list[int]]:
        losses = losses_with(members).round(9)
        losses[members] = np.inf
        return losses.min(), sorted([*members, int(losses.argmin())])

    loss, chosen = completed([])
    while len(chosen) < size:
        loss, chosen = completed(chosen)
    while True:
        best = min(completed([i for i in chosen if i != out]) for out in chosen)
        if best[0] >= loss:
            return chosen
        loss, chosen = best


def _narrowed(aggregator: Any, chosen: list[int]) -> Any:
    """Return an unfitted copy of an aggregator that suits the chosen members."""
    params = {
        name: np.asarray(getattr(aggregator, name))[chosen].tolist()
        for kind, name in _PER_MEMBER.items()
        if isinstance(aggregator, kind) and getattr(aggregator, name) is not None
    }
    if (fixed := params.get("fixed_shares")) and all(fixed):  # None takes the rest.
        params["fixed_shares"] = (np.array(fixed) / sum(fixed)).tolist()
    return clone(aggregator).set_params(**params)
