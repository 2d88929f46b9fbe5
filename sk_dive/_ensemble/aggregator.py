"""The ``aggregator`` parameter: check it, and fit it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sk_dive._data.pairs import Pairs
from sk_dive._data.params import derive_seed
from sk_dive._data.types import Array
from sk_dive._ensemble.routing import filled
from sk_dive._ensemble.seeds import AGGREGATOR
from sk_dive._members.kinds import params_named
from sk_dive.aggregation import BaseAggregator
from sk_dive.aggregation._neighbors import NeighborRouter
from sk_dive.aggregation._registry import AGGREGATORS, make_aggregator

#: An aggregator learns from at most this many member outputs (800 MB).
_MAX_OUTPUTS = 10**8
#: But it is given this many samples, if there are, however wide their outputs.
_FEWEST_SAMPLES = 1000


@dataclass(frozen=True, eq=False)
class Shown:
    """Some ``rows`` of a training set, with the outputs of their candidates."""

    rows: Array
    Z: Array
    outputs: Array
    y: Array
    weight: Array
    pairs: Pairs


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


def reads_candidates(aggregator: BaseAggregator) -> bool:
    """Tell whether an aggregator can do with the outputs of each sample's candidates.

    A subclass of a router may read its record as one of all the members.
    """
    return (
        isinstance(aggregator, NeighborRouter)
        and type(aggregator) in AGGREGATORS.values()
        and getattr(aggregator, "fixed_shares", None) is None
    )


def fit_aggregator(aggregator: BaseAggregator, shown: Shown) -> None:
    """Fit in place. Only a router learns where a member has no answer."""
    Z = shown.Z if aggregator.needs_embedding else shown.Z[:, :0]
    routes = isinstance(aggregator, NeighborRouter)
    outputs = shown.outputs if routes else filled(shown.outputs)
    if shown.pairs.shared:
        aggregator.fit(Z, outputs, shown.y, sample_weight=shown.weight)
    else:
        assert isinstance(aggregator, NeighborRouter)
        aggregator._fit_candidates(Z, outputs, shown.y, shown.weight, shown.pairs)
