"""Aggregators, which turn the members' outputs into one answer."""

from sk_dive.aggregation._base import BaseAggregator
from sk_dive.aggregation._local_loss import DCSKNN, LocalLoss
from sk_dive.aggregation._simple import Average, Confidence, RandomK

__all__ = ["DCSKNN", "Average", "BaseAggregator", "Confidence", "LocalLoss", "RandomK"]
