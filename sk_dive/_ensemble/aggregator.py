"""The ``aggregator`` parameter: check it, fit it, and answer through it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sk_dive._data.params import derive_seed
from sk_dive._data.types import Array
from sk_dive._ensemble.seeds import AGGREGATOR
from sk_dive._members.kinds import params_named
from sk_dive.aggregation import BaseAggregator
from sk_dive.aggregation._mixing import shares
from sk_dive.aggregation._registry import make_aggregator

#: An aggregator learns from at most this many member outputs (800 MB).
_MAX_OUTPUTS = 10**8
#: But it is given this many samples, if there are, however wide their outputs.
_FEWEST_SAMPLES = 1000


def new_aggregator(spec: Any, seed: int, *, labels: bool = True) -> BaseAggregator:
    """Return a checked and seeded copy of an aggregator or of its name."""
    aggregator = make_aggregator(spec)
    aggregator._check_params()
    if not (labels or aggregator.supports_regression):
        raise ValueError(
            f"aggregator={spec!r} needs class labels; for regression pass one such "
            "as 'auto', 'local_loss' or 'average'."
        )
    seed = derive_seed(seed, AGGREGATOR)
    seeds = params_named(aggregator, "random_state")
    return aggregator.set_params(**{k: seed for k in seeds if seeds[k] is None})


def n_aggregator_samples(aggregator: BaseAggregator, n: int, cells: int) -> int:
    """Return how many of n samples an aggregator gets, at ``cells`` outputs each."""
    wanted = getattr(aggregator, "max_samples", None) or n
    affordable = _MAX_OUTPUTS // cells if aggregator.needs_outputs else 0
    return min(n, max(min(wanted, affordable), _FEWEST_SAMPLES))


def aggregator_rows(aggregator: BaseAggregator, n: int, cells: int, seed: int) -> Array:
    """Pick the sorted samples that an aggregator is shown."""
    most = n_aggregator_samples(aggregator, n, cells)
    if most == n:
        return np.arange(n)
    rng = np.random.default_rng(derive_seed(seed, AGGREGATOR))
    return np.sort(rng.choice(n, most, False))


def route(
    aggregator: BaseAggregator, Z: Array, m: int, ask: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Return the outputs and the shares of m members, for the embedded samples Z.

    ``ask(asked)`` runs the members on the (n_samples, m) pairs that are selected.
    """
    weights = _checked_shares(aggregator, aggregator.select(Z), (len(Z), m))
    outputs = ask(weights > 0)
    revised = aggregator.reweight(Z, outputs, weights)
    return outputs, _checked_shares(aggregator, revised, weights.shape)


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
