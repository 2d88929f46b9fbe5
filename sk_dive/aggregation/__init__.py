"""Aggregators, which turn the members' outputs into one answer."""

from sk_dive._data.saving import publish
from sk_dive.aggregation._base import BaseAggregator
from sk_dive.aggregation._bayesian import BayesianAverage, BayesianCombination
from sk_dive.aggregation._learned import Gate, LossPredict
from sk_dive.aggregation._local_accuracy import KNORAE, KNORAU, LCA, OLA
from sk_dive.aggregation._local_loss import DCSKNN, LocalLoss
from sk_dive.aggregation._meta import Arbiter, Stacking
from sk_dive.aggregation._simple import Average, Confidence, RandomK
from sk_dive.aggregation._voting import Vote, WeightedVote

__all__ = [
    "DCSKNN",
    "KNORAE",
    "KNORAU",
    "LCA",
    "OLA",
    "Arbiter",
    "Average",
    "BaseAggregator",
    "BayesianAverage",
    "BayesianCombination",
    "Confidence",
    "Gate",
    "LocalLoss",
    "LossPredict",
    "RandomK",
    "Stacking",
    "Vote",
    "WeightedVote",
]

publish(__name__)
