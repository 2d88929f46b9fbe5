"""How much memory a fit's own arrays will take, beside X and the members."""

from sk_dive._data.memory import check_memory
from sk_dive._data.training_set import TrainingSet
from sk_dive._ensemble.aggregator import n_aggregator_samples, reads_candidates
from sk_dive._ensemble.curriculum import CurriculumParams
from sk_dive._ensemble.shortlist import N_GENERALISTS
from sk_dive.aggregation import BaseAggregator

#: Bytes for each (sample, member) pair: losses, rewards and the solver's heap.
_PER_PAIR = 80
#: Bytes for each entry of the similarity graph, with its copies while it is built.
_PER_EDGE = 48
#: Bytes for each member output that an aggregator learns from, with one copy.
_PER_OUTPUT = 16


def check_footprint(
    data: TrainingSet,
    m: int,
    curriculum: CurriculumParams | None,
    aggregator: BaseAggregator,
) -> None:
    """Refuse a fit of m members that is too large, naming its largest part."""
    n, width, n_neighbors = len(data), m, curriculum.n_neighbors if curriculum else 0
    if curriculum and curriculum.bound:
        width = min(m, max(N_GENERALISTS, *curriculum.estimators_per_sample))
    cells = (width if reads_candidates(aggregator) else m) * data.task.n_outputs
    parts = [
        (
            _PER_PAIR * n * width,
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
