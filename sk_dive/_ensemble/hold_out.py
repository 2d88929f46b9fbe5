"""Samples kept from the members for a while, so that "auto" can judge them fairly."""

import numpy as np
from sklearn.base import clone

from sk_dive._data.splits import set_aside, spare_folds
from sk_dive._data.task import error_unit
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array
from sk_dive._members.members import Members
from sk_dive.aggregation import BaseAggregator
from sk_dive.aggregation._auto import Evidence, answer_errors, choose_aggregator
from sk_dive.aggregation._mixing import shares

_SHARE, _MOST, _FEWEST = 0.2, 1000, 10
#: Up to this many samples, one share is too few to choose on, and all take a turn.
_SMALL_TABLE, _FOLDS = 1000, 3
#: A class keeps this many samples in sight, or half of its own if that is fewer.
_KEPT_PER_CLASS = 5
#: Nothing is chosen if this share of the samples is alone in its class.
_MOST_UNJUDGED = 0.25
#: The router that is judged consults at most this many samples and outputs.
_MAX_STORED, _MAX_OUTPUTS = 30_000, 2 * 10**7


def hold_out(data: TrainingSet, seed: int) -> Array:
    """Mark the samples to hide: none if there are too few to tell anything."""
    rows = set_aside(data, min(int(_SHARE * len(data)), _MOST), seed, _KEPT_PER_CLASS)
    hidden = np.zeros(len(data), dtype=bool)
    alone = np.sum(np.bincount(data.y) == 1) if data.y.ndim == 1 else 0
    hidden[rows] = len(rows) >= _FEWEST and alone < _MOST_UNJUDGED * len(data)
    return hidden


def hold_out_in_turn(data: TrainingSet, seed: int) -> list[Array]:
    """Mark the samples to hide in each fold of a small table. A large one has none."""
    if len(data) > _SMALL_TABLE:
        return []
    folds = spare_folds(data, _FOLDS, seed, _KEPT_PER_CLASS)
    return [np.isin(np.arange(len(data)), rows) for rows in folds]


def judging_stage(team: Members, n_stages: int) -> int:
    """Give the stage after which the hidden samples are judged, and then taught.

    A refitted member can take them in at the very end. One that learns step by step
    needs half of its steps for them.
    """
    return max(0, n_stages // 2 - 1) if team.stepwise.any() else n_stages - 1


def judge(team: Members, Z: Array, hidden: Array) -> BaseAggregator:
    """Choose the aggregator that does best on the hidden samples."""
    return choose_aggregator(evidence(team, Z, hidden))[0]


def hidden_error(
    team: Members, Z: Array, hidden: Array, aggregator: BaseAggregator | None
) -> float:
    """Give the team's error on the hidden samples; None chooses the aggregator."""
    if aggregator is None:
        return choose_aggregator(evidence(team, Z, hidden))[1]
    Z, outputs, y, weight, _ = fold = evidence(team, Z, hidden)
    aggregator, hidden = clone(aggregator), np.asarray(fold.hidden)
    Z = Z if aggregator.needs_embedding else Z[:, :0]
    shown = ~hidden
    aggregator.fit(Z[shown], outputs[shown], y[shown], sample_weight=weight[shown])
    Z, outputs = Z[hidden], outputs[hidden]
    selected = aggregator.select(Z)
    selected = shares(np.ones(outputs.shape[:2]) if selected is None else selected)
    outputs = outputs * (selected > 0)[:, :, None]
    answer = aggregator.combine(
        outputs, shares(aggregator.reweight(Z, outputs, selected))
    )
    errors = answer_errors(answer, y[hidden], error_unit(y) if y.ndim == 2 else None)
    return float(np.average(errors, weights=weight[hidden]))


def evidence(team: Members, Z: Array, hidden: Array) -> Evidence:
    """Give what the team answers now, for a bounded number of samples."""
    data = team.data
    most = min(_MAX_STORED, _MAX_OUTPUTS // (len(team) * data.task.n_outputs) + 100)
    shown = np.flatnonzero(~hidden)
    rows = np.concatenate([shown[:: -(-len(shown) // most)], np.flatnonzero(hidden)])
    outputs = team.outputs(rows)[:, team.trained]
    return Evidence(Z[rows], outputs, data.y[rows], data.weight[rows], hidden[rows])
