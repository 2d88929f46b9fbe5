"""The aggregators' names."""

from difflib import get_close_matches
from typing import Any

from sklearn.base import clone

from sk_dive.aggregation._base import BaseAggregator
from sk_dive.aggregation._bayesian import BayesianAverage, BayesianCombination
from sk_dive.aggregation._learned import Gate, LossPredict
from sk_dive.aggregation._local_accuracy import KNORAE, KNORAU, LCA, OLA
from sk_dive.aggregation._local_loss import DCSKNN, LocalLoss
from sk_dive.aggregation._meta import Arbiter, Stacking
from sk_dive.aggregation._simple import Average, Confidence, RandomK
from sk_dive.aggregation._voting import Vote, WeightedVote

AGGREGATORS: dict[str, type[BaseAggregator]] = {
    "average": Average,
    "random": RandomK,
    "confidence": Confidence,
    "dcs_knn": DCSKNN,
    "local_loss": LocalLoss,
    "loss_predict": LossPredict,
    "gate": Gate,
    "vote": Vote,
    "weighted_vote": WeightedVote,
    "stacking": Stacking,
    "arbiter": Arbiter,
    "bayesian_average": BayesianAverage,
    "bayesian_combination": BayesianCombination,
    "knora_u": KNORAU,
    "knora_e": KNORAE,
    "ola": OLA,
    "lca": LCA,
}


def make_aggregator(aggregator: Any) -> BaseAggregator:
    """Return a fresh, unfitted aggregator for a name or an aggregator object."""
    if isinstance(aggregator, BaseAggregator):
        return clone(aggregator)
    if isinstance(aggregator, str) and aggregator in AGGREGATORS:
        return AGGREGATORS[aggregator]()
    names = ["auto", *AGGREGATORS]
    hint = ""
    if isinstance(aggregator, str):
        close = get_close_matches(aggregator.lower(), names, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
    elif isinstance(aggregator, type) and issubclass(aggregator, BaseAggregator):
        hint = f" Did you mean {aggregator.__name__}()?"
    raise ValueError(
        f"aggregator={aggregator!r} is not valid; pass an instance of a subclass of "
        f"sk_dive.aggregation.BaseAggregator, or one of {', '.join(map(repr, names))}."
        + hint
    )
