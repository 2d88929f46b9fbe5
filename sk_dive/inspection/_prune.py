"""A smaller ensemble from the members that complete each other best."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from sk_dive._data.pairs import Pairs
from sk_dive._data.params import check_number
from sk_dive._data.task import member_losses
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Estimator, Samples
from sk_dive._geometry.neighbors import NeighborIndex
from sk_dive.aggregation import (
    Average,
    BayesianAverage,
    LocalLoss,
    RandomK,
    WeightedVote,
)
from sk_dive.aggregation._neighbors import Neighborhood
from sk_dive.inspection._answers import check_ensemble, trained_members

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
    """Give a smaller ensemble that keeps the most complementary members.

    Members are added one at a time, and then exchanged, for as long as that lowers the
    log loss of their mixture on X. A copy of a kept member therefore gains nothing,
    and an expert in what the others miss gains most. If the aggregator routes by the
    embedding, the mixture trusts each member as far as it does well on a sample's
    neighbours; otherwise it is the plain average. No member is trained.

    Parameters
    ----------
    ensemble : fitted ensemble classifier
        It is left as it is.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The samples that choose the members, and on which the aggregator is then fitted
        afresh. A router needs many, so the training samples suit it, unless the
        members memorise them. Measure the result on other samples.
    y : array-like of shape (n_samples,)
        Their labels.
    n_estimators : int, default=None
        How many members to keep. None keeps half of them, rounded up.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each sample counts.

    Returns
    -------
    pruned : fitted ensemble classifier
        Of the same class. Its ``kept_members_`` are its members' positions in
        ``ensemble``, and its ``history_``, if any, is that of the whole ensemble.
    """
    check_ensemble(ensemble)
    trained = trained_members(ensemble)
    if n_estimators is None:
        n_estimators = (len(trained) + 1) // 2
    check_number("n_estimators", n_estimators, 1, len(trained), integer=True)
    data = ensemble._class_weighted(ensemble._labelled(X, y, sample_weight))
    loss_of = _mixture_loss(ensemble, data)
    chosen = _search(loss_of, len(trained), n_estimators)
    aggregator = _narrowed(ensemble.aggregator_, chosen)
    pruned = copy.copy(ensemble)
    pruned._keep_members(trained[chosen])
    pruned = pruned.with_aggregator(aggregator, X, y, sample_weight)
    given = ensemble.aggregator
    pruned.aggregator = given if isinstance(given, str) else _narrowed(given, chosen)
    return pruned


def _mixture_loss(
    ensemble: Estimator, data: TrainingSet
) -> Callable[[list[int]], float]:
    """Give the log loss of a set of the trained members, as a function."""
    outputs = ensemble.member_proba(data.X)[:, trained_members(ensemble)]
    losses = member_losses(outputs, data.y)
    trust = np.ones(losses.shape)
    aggregator = ensemble.aggregator_
    routes = aggregator.needs_embedding and not isinstance(aggregator, RandomK)
    if routes and len(data) > 1:
        # Column 0 is the sample itself, which would tell the router the answer.
        distances, near = NeighborIndex(ensemble.embed(data.X)).graph(_N_NEIGHBORS + 1)
        others = distances[:, 1:], near[:, 1:], Pairs.complete(losses.shape[1])
        scores = Neighborhood.of(*others).scores(losses, data.weight)
        trust = np.exp(_SHARPNESS * scores)
    credit = trust * np.exp(-losses)

    def loss_of(members: list[int]) -> float:
        likelihood = credit[:, members].sum(axis=1) / trust[:, members].sum(axis=1)
        return -float(np.average(np.log(likelihood), weights=data.weight))

    return loss_of


def _search(loss_of: Callable[[list[int]], float], m: int, size: int) -> list[int]:
    """Choose ``size`` of m members greedily, then make exchanges while they help."""

    def completed(members: list[int]) -> list[int]:
        sets = (sorted([*members, new]) for new in range(m) if new not in members)
        return min(sets, key=loss_of)

    chosen: list[int] = []
    for _ in range(size):
        chosen = completed(chosen)
    while True:
        exchanges = (completed([i for i in chosen if i != out]) for out in chosen)
        best = min(exchanges, key=loss_of)
        if loss_of(best) > loss_of(chosen) - 1e-9:
            return chosen
        chosen = best


def _narrowed(aggregator: Any, chosen: list[int]) -> Any:
    """Give an unfitted copy of an aggregator that suits the chosen members."""
    params = {
        name: np.asarray(getattr(aggregator, name))[chosen].tolist()
        for kind, name in _PER_MEMBER.items()
        if isinstance(aggregator, kind) and getattr(aggregator, name) is not None
    }
    return clone(aggregator).set_params(**params)
