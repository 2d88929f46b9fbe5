"""Choose an aggregator from samples that the members did not train on."""

from sk_dive._data.types import Array
from sk_dive.aggregation._base import BaseAggregator
from sk_dive.aggregation._local_loss import LocalLoss


def choose_aggregator(
    Z: Array, outputs: Array, y: Array, weight: Array, hidden: Array | None = None
) -> BaseAggregator:
    """Give the unfitted aggregator that "auto" stands for."""
    return LocalLoss()
