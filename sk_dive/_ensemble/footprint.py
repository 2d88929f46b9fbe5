"""How much memory a fit's own arrays will take, beside X and the members."""

from sk_dive._data.memory import check_memory
from sk_dive._data.training_set import TrainingSet
from sk_dive._ensemble.aggregator import n_aggregator_samples
from sk_dive.aggregation import BaseAggregator

#: Bytes for each (sample, member) pair: losses, rewards and the solver's heap.
_PER_PAIR = 80
#: Bytes for each entry of the similarity graph, with its copies while it is built.
_PER_EDGE = 48
#: Bytes for each member output that an aggregator learns from, with one copy.
_PER_OUTPUT = 16


def check_footprint(
    data: TrainingSet, m: int, n_neighbors: int | None, aggregator: BaseAggregator
) -> None:
    """Refuse a fit that of m members that is too large, naming its largest part."""
    n = len(data)
    cells = m * data.task.n_outputs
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
