"""Refuse to write training samples into a file, unless the user allows it."""

from typing import Any

from sk_dive._data.holders import sample_holders
from sk_dive.aggregation import LocalLoss
from sk_dive.export._graph import Graph


def check_samples_allowed(graph: Graph, part: Any) -> None:
    """Raise if a router, or a model or any model inside it, holds training samples."""
    if graph.allow_samples or not (holders := sample_holders(part)):
        return
    holder = holders[0]
    way_out = f"fit with another model than {type(holder).__name__}"
    if isinstance(holder, LocalLoss):
        way_out = "fit with aggregator='gate', or switch to it with with_aggregator"
    raise ValueError(
        "it holds training samples, which anyone with the file could read; "
        f"{way_out}, or pass allow_samples=True."
    )
