"""How much memory a fit's own arrays will take, beside X and the members."""

from typing import Any

from sk_dive._data.memory import check_memory
from sk_dive._data.training_set import TrainingSet
from sk_dive._ensemble.base import n_aggregator_samples

#: Bytes for each (sample, member) pair: losses, rewards and the solver's heap.
_PER_PAIR = 80
#: Bytes for each entry of the similarity graph, with its copies while it is built.
_PER_EDGE = 48
#: Bytes for each member output that an aggregator learns from, with one copy.
_PER_OUTPUT = 16


def check_footprint(ensemble: Any, data: TrainingSet, aggregator: Any) -> None:
    """Refuse a fit that is too large, naming its largest part."""
    n, m = len(data), ensemble.n_estimators
    cells = m * data.task.n_outputs
    n_neighbors = getattr(ensemble, "n_neighbors", 0)
    parts = [
        (
            _PER_PAIR * n * m,
            f"{n:,} samples by n_estimators={m}",
            "pass fewer members, or fewer samples at a time to partial_fit",
        ),
        (
            _PER_EDGE * n * (n if n_neighbors is None else min(n_neighbors, n)),
            f"the similarity of {n:,} samples with n_neighbors={n_neighbors}",
            "pass a small n_neighbors, such as 16",
        ),
        (
            _PER_OUTPUT * cells * n_aggregator_samples(aggregator, n, cells),
            f"the {data.task.n_outputs:,} outputs of each of n_estimators={m} members",
            "pass fewer members",
        ),
    ]
    _, largest, way_out = max(parts)
    total = sum(size for size, _, _ in parts)
    check_memory(total, f"This fit, mostly for {largest},", way_out)
