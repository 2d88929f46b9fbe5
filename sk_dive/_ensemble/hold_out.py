"""Samples kept from the members for a while, so that "auto" can judge them fairly."""

import numpy as np

from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array
from sk_dive._members.team import Team
from sk_dive.aggregation import BaseAggregator
from sk_dive.aggregation._auto import choose_aggregator

_SHARE, _MOST, _FEWEST = 0.15, 1000, 10
#: A class keeps at least this many samples in sight.
_KEPT_PER_CLASS = 5
#: The router that is judged consults at most this many samples.
_MAX_STORED = 30_000


def hold_out(data: TrainingSet, seed: int) -> Array:
    """Mark the samples to hide: none if there are too few to tell anything."""
    n = len(data)
    order = np.random.default_rng(seed).permutation(n)
    if data.y.ndim == 1:
        order = order[np.argsort(data.y[order], kind="stable")]
        labels = data.y[order]
        order = order[np.arange(n) - np.searchsorted(labels, labels) >= _KEPT_PER_CLASS]
    size = min(int(_SHARE * n), _MOST, len(order))
    hidden = np.zeros(n, dtype=bool)
    if size >= _FEWEST:
        hidden[order[np.arange(size) * len(order) // size]] = True
    return hidden


def judging_stage(team: Team, n_stages: int) -> int:
    """Give the stage after which the hidden samples are judged, and then taught.

    A refitted member can take them in at the very end. One that learns step by step
    needs some of its steps for them.
    """
    return max(0, round(0.6 * n_stages) - 1) if team.incremental else n_stages - 1


def judge(team: Team, Z: Array, hidden: Array) -> BaseAggregator:
    """Choose the aggregator that does best on the hidden samples."""
    data = team.data
    shown = np.flatnonzero(~hidden)
    shown = shown[:: -(-len(shown) // _MAX_STORED)]
    rows = np.concatenate([shown, np.flatnonzero(hidden)])
    outputs = team.outputs(rows)[:, team.trained]
    return choose_aggregator(
        Z[rows], outputs, data.y[rows], data.weight[rows], hidden[rows]
    )
