"""How much memory a fit's own arrays will take, beside X and the members."""

from sk_dive._data.memory import check_memory
from sk_dive._data.training_set import TrainingSet
from sk_dive._ensemble.aggregator import n_aggregator_samples, reads_shortlists
from sk_dive._ensemble.recipes import N_MEMBERS, Recipe
from sk_dive.aggregation import BaseAggregator, LocalLoss


def check_footprint(
    data: TrainingSet,
    recipe: Recipe,
    aggregator: BaseAggregator | None,
    bound: int | None,
) -> None:
    """Refuse a recipe that is too large, naming its largest part."""
    n, m, curriculum = len(data), len(recipe.places), recipe.curriculum
    n_neighbors = curriculum.n_neighbors if curriculum else 0
    aggregator, width = aggregator or LocalLoss(), m
    if curriculum and bound:
        width = min(m, max(N_MEMBERS, *curriculum.estimators_per_sample))
    cells = (width if reads_shortlists(aggregator) else m) * data.task.n_outputs
    parts = [
        (
            80 * n * width,  # bytes of losses, rewards and the solver's heap
            f"{n:,} samples by n_estimators={m}",
            "pass fewer members, or fewer samples at a time to partial_fit",
        ),
        (
            # bytes for each edge, with its copies while the graph is built
            48 * n * (n if n_neighbors is None else min(n_neighbors, n)),
            f"the similarity of {n:,} samples with n_neighbors={n_neighbors}",
            "pass a small n_neighbors, such as 16",
        ),
        (
            # bytes for each output, with one copy
            16 * cells * n_aggregator_samples(aggregator, n, cells),
            f"the {data.task.n_outputs:,} outputs of each of n_estimators={m} members",
            "pass fewer members",
        ),
    ]
    _, largest, way_out = max(parts)
    total = sum(size for size, _, _ in parts)
    check_memory(total, f"This fit, mostly for {largest},", way_out)
