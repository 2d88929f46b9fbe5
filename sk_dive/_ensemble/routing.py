"""Ask the members that an aggregator selects, and weigh what they answer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sk_dive._data.pairs import Pairs
from sk_dive._data.types import Array
from sk_dive.aggregation import BaseAggregator
from sk_dive.aggregation._mixing import shares
from sk_dive.aggregation._neighbors import NeighborRouter

#: Runs the members on the pairs in an (n_samples, width) mask, and gives their outputs.
Ask = Callable[[Pairs, Array], Array]


class Routed(NamedTuple):
    """Each sample's shortlist, with its members' outputs and shares of its answer.

    No member has an answer for the samples ``unanswered``, whose outputs are filled in.
    """

    pairs: Pairs
    outputs: Array
    weights: Array
    unanswered: Array


def width_of(aggregator: BaseAggregator, m: int) -> int:
    """Return the length of a sample's shortlist among m members."""
    return aggregator._pairs.width if isinstance(aggregator, NeighborRouter) else m


def route(aggregator: BaseAggregator, Z: Array, m: int, ask: Ask) -> Routed:
    """Route the embedded samples Z among m members."""
    if isinstance(aggregator, NeighborRouter) and aggregator.candidates_ is not None:
        near = aggregator._near(Z)
        routed = _asked(near.pairs, shares(aggregator._weigh(near)), ask)
        revised = aggregator._reweigh(near, routed.outputs, routed.weights)
    else:
        weights = _checked_shares(aggregator, aggregator.select(Z), (len(Z), m))
        routed = _asked(Pairs.complete(m), weights, ask)
        revised = aggregator.reweight(Z, routed.outputs, routed.weights)
    shape = routed.weights.shape
    return routed._replace(weights=_checked_shares(aggregator, revised, shape))


def filled(outputs: Array, asked: Array | bool = True) -> Array:
    """Put the mean of those that answered where an ``asked`` member gave NaN.

    If none answered for a sample, it gets the mean answer for the other samples.
    """
    if not (silent := np.isnan(outputs[:, :, 0])).any():
        return outputs
    answered = (asked & ~silent)[:, :, None]
    total, count = np.where(answered, outputs, 0).sum(axis=1), answered.sum(axis=1)
    overall = total.sum(axis=0) / max(count.sum(), 1)
    mean = np.where(count > 0, total / np.maximum(count, 1), overall)
    return np.where(silent[:, :, None], mean[:, None], outputs)


def _asked(pairs: Pairs, weights: Array, ask: Ask) -> Routed:
    """Ask the selected members, and leave no share to one that has no answer.

    Where none that was selected has one, the rest of the shortlist is asked.
    """
    asked = weights > 0
    outputs = ask(pairs, asked)
    if not np.isnan(outputs[:, :, 0]).any():
        return Routed(pairs, outputs, weights, np.zeros(len(asked), dtype=bool))
    lost = ~(asked & ~np.isnan(outputs[:, :, 0])).any(axis=1, keepdims=True)
    if (others := lost & ~asked).any():
        outputs = np.where(others[:, :, None], ask(pairs, others), outputs)
    weights = np.where(lost, 1.0, weights) * ~np.isnan(outputs[:, :, 0])
    outputs = filled(outputs, asked | others)
    return Routed(pairs, outputs, shares(weights), weights.sum(axis=1) == 0)


def _checked_shares(
    aggregator: BaseAggregator, weights: Any, shape: tuple[int, ...]
) -> Array:
    weights = np.ones(shape) if weights is None else np.asarray(weights, dtype=float)
    if weights.shape != shape or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            f"{type(aggregator).__name__} gave weights of shape {weights.shape} from "
            f"{weights.min()} to {weights.max()}; it must give finite weights >= 0 of "
            f"shape {shape}, or None."
        )
    return shares(weights)
