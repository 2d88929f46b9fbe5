"""Refuse to write training samples into a file, unless the user allows it."""

from typing import Any

from sklearn.impute import KNNImputer

from sk_dive.aggregation import LocalLoss
from sk_dive.export._graph import Graph

#: The fitted attributes by which scikit-learn's models show that they keep samples.
_KEPT = (
    "X_",
    "X_fit_",
    "X_train_",
    "component_indices_",
    "n_samples_fit_",
    "support_vectors_",
)


def check_samples_allowed(graph: Graph, part: Any) -> None:
    """Raise if a router, or a model or any model inside it, holds training samples."""
    if graph.allow_samples or (holder := _holder(part)) is None:
        return
    way_out = f"fit with another model than {type(holder).__name__}"
    if isinstance(holder, LocalLoss):
        way_out = "fit with aggregator='gate', or switch to it with with_aggregator"
    raise ValueError(
        "it holds training samples, which anyone with the file could read; "
        f"{way_out}, or pass allow_samples=True."
    )


def _holder(part: Any) -> Any:
    if isinstance(part, LocalLoss | KNNImputer):
        return part
    inside = part.values() if isinstance(part, dict) else part
    if not isinstance(part, dict | list | tuple):
        if not any(hasattr(part, name) for name in ("fit", "predict_proba")):
            return None
        inside = getattr(part, "__dict__", {})
        if not isinstance(part, type) and any(name in inside for name in _KEPT):
            return part
        inside = () if isinstance(part, type) else inside.values()
    return next((own for own in map(_holder, inside) if own is not None), None)
