"""Aggregators as graphs. Every member is run, and one that is not selected weighs 0."""

import copy
from typing import Any

import numpy as np

from sk_dive._data.types import Array
from sk_dive.aggregation import Average, Gate, LocalLoss, LossPredict
from sk_dive.aggregation._mixing import MIN_PROBABILITY
from sk_dive.export._graph import Value, hstack

#: Distances that differ by less than this share may come in either order.
_TIE = 1e-5


def check_supported(aggregator: Any) -> None:
    """Raise unless the aggregator has a graph. A subclass may answer otherwise."""
    if type(aggregator) not in (Average, LocalLoss, Gate, LossPredict):
        raise ValueError(
            "only 'average', 'local_loss', 'gate' and 'loss_predict' have an ONNX "
            "form; with_aggregator puts the same members under one of those."
        )


def aggregate(aggregator: Any, Z: Value | None, outputs: list[Value]) -> Value:
    """Compute the answer from the embedding and from each member's outputs."""
    stacked = hstack([output.op("Unsqueeze", [1]) for output in outputs])
    weights: Value | Array
    if Z is None:
        shares = aggregator.select(np.empty((1, 0)))
        shares = np.ones((1, len(outputs))) if shares is None else shares
        weights = (shares / shares.sum())[:, None]
    else:
        weights = _weights(aggregator, Z).op("Unsqueeze", [1])

    def mean(values: Value) -> Value:
        return values.graph.op("MatMul", weights, values).op("Squeeze", [1])

    scale, offset = getattr(aggregator, "scale", 1), getattr(aggregator, "offset", 0)
    if aggregator.is_regression_:
        return mean(stacked) * scale + offset
    if aggregator.mixing == "logit":
        logits = mean(stacked.op("Max", MIN_PROBABILITY).op("Log"))
        proba = (logits / aggregator.temperature).op("Softmax")
    else:
        proba = mean(stacked).op("Max", 0.0)
        proba = (proba / proba.op("ReduceMax", [1])) ** (1 / aggregator.temperature)
    return ((proba * scale).shares() + offset).shares()


def searching_exactly(aggregator: Any) -> Any:
    """Return the aggregator with an exact neighbour search, as its graph has."""
    if not isinstance(aggregator, LocalLoss):
        return aggregator
    aggregator = copy.copy(aggregator)
    aggregator.index_ = copy.copy(aggregator.index_)
    aggregator.index_.partition = None
    return aggregator


def tied(aggregator: Any, Z: Array) -> Array | bool:
    """Mark the samples whose last neighbour is no nearer than the first left out."""
    if not isinstance(aggregator, LocalLoss):
        return False
    k = aggregator.n_neighbors
    distances, _ = aggregator.index_.query(Z, k + 1)
    if distances.shape[1] <= k:
        return False
    return np.isclose(distances[:, k - 1], distances[:, k], _TIE, 1e-12)


def _stored_losses(router: LocalLoss, near: Value) -> tuple[Value, Value | None]:
    """Look up the (n_samples, n_neighbors, width) losses, as `Neighborhood.read` does.

    Beside them are each sample's candidates, or None if those are all the members.
    """
    losses = near.graph.op("Gather", router.losses_, near).astype(np.float64)
    if router.candidates_ is None:
        return losses, None
    theirs = near.graph.op("Gather", router.candidates_.astype(np.int64), near)
    own = theirs.take([0])
    same = own.op("Unsqueeze", [3]).op("Equal", theirs.op("Unsqueeze", [2]))
    losses = losses.op("Unsqueeze", [2])
    found = same.op("Where", losses, losses.op("ReduceMax", [3]))
    return found.op("ReduceMin", [3], keepdims=0), own.op("Squeeze", [1])


def _weights(router: Any, Z: Value) -> Value:
    """Compute each member's share in each sample's answer."""
    fixed, ranking = np.zeros(router.n_members_), np.arange(router.n_members_)
    candidates = None
    if isinstance(router, LocalLoss):
        (scores, candidates), sharpness = _local_scores(router, Z), router.sharpness
        ranking = router.ranking_
        if router.candidates_ is not None:
            ranking = np.arange(router.candidates_.shape[1])
        if router.fixed_shares is not None:
            fixed = np.asarray(router.fixed_shares, dtype=float)
    elif isinstance(router, Gate):
        scores, sharpness = _network(router.network_, Z), 1
    else:
        scores, sharpness = _network(router.network_, Z) * -1, 0
    weights = Z.repeat(fixed)
    routed = ranking[fixed[ranking] == 0].astype(np.int64)
    if not len(routed):
        return weights.shares()
    # As in `top_mask`: the scores are rounded, and a tie goes to the first in rank.
    rounded = (scores.take(routed) * 1e9).op("Round")
    top_k = min(router.top_k or len(routed), len(routed))
    best, places = Z.graph.ops("TopK", 2, rounded, [int(top_k)])
    shares = (best * (sharpness / 1e9)).op("Softmax") * max(1 - fixed.sum(), 0)
    members = Z.graph.op("Gather", routed, places)
    if candidates is not None:
        members = candidates.op("GatherElements", members, axis=1)
    return weights.op("ScatterElements", members, shares, axis=1)


def _local_scores(router: LocalLoss, Z: Value) -> tuple[Value, Value | None]:
    squares, near = _neighbors(router.index_.Z, Z, router.n_neighbors)
    farthest = squares.op("ReduceMax", [1]).op("Max", 1e-300)
    squares = squares / farthest + 1e-6
    closeness = (squares.op("ReduceMin", [1]) / squares) ** (router.distance_power / 2)
    weights = closeness * Z.graph.op("Gather", router.sample_weight_, near)
    losses, candidates = _stored_losses(router, near)
    mean = weights.shares().op("Unsqueeze", [1]) @ losses
    return mean.op("Squeeze", [1]) * -1, candidates


def _neighbors(stored: Array, Z: Value, n_neighbors: int) -> tuple[Value, Value]:
    """Find the squared distances to the nearest stored samples, and their places."""
    graph, center = Z.graph, np.median(stored, axis=0).astype(np.float64)
    stored, Z = stored - center, Z - center
    # One product finds them. It loses digits, so their distances are measured anew.
    # In float32 it would be far quicker, but miss some if the columns are not scaled.
    norms = np.einsum("nd,nd->n", stored, stored)
    order = Z.op("Gemm", stored, norms, alpha=-2.0, transB=1)
    k = min(int(n_neighbors), len(stored))
    _, near = graph.ops("TopK", 2, order, [k], largest=0)
    gaps = graph.op("Gather", stored, near) - Z.op("Unsqueeze", [1])
    return (gaps * gaps).op("ReduceSum", [2], keepdims=0), near


def _network(network: Any, Z: Value) -> Value:
    # A vector, since onnxruntime would fold one number into the product as float32.
    X = (Z - network.center) / np.full_like(network.center, network.scale)
    layers = list(zip(network.layers[::2], network.layers[1::2], strict=True))
    for matrix, bias in layers[:-1]:
        X = (X @ matrix + bias).op("Max", 0.0)
    return X @ layers[-1][0] + layers[-1][1]
