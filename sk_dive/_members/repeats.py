"""Pass its samples' weights to a member: as they are, or as repeated rows."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from sk_dive._data.memory import check_memory
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.kinds import counts_rows, takes_weights
from sk_dive._members.trainer import MemberError

#: A member that takes weights gets repeats in their place, up to about this many rows.
_MAX_REPEATS = 100_000
#: A repeated value is a float64, and most members copy it.
_BYTES_PER_CELL = 16


def ways_to_weigh(
    member: Estimator, own: TrainingSet, most: int | None
) -> Iterator[tuple[Array, Array | None]]:
    """Yield at ``most`` so many rows to fit on, with their weights or None.

    A later way is for a member that failed on the one before: it may name
    ``sample_weight``, and yet hand it to a model that takes none.
    """
    given = own.without_class_weight(own.weight)
    if takes_weights(member):
        copies = np.ones(len(own), dtype=np.intp)
        if counts_rows(member):
            copies = _copies(own, given, min(_MAX_REPEATS, most or _MAX_REPEATS))
        rows = np.repeat(np.arange(len(own)), copies)
        weight = (own.weight / copies)[rows]
        yield rows, weight if (weight != 1).any() else None
        n_rows = len(own) if own.copies is None else own.copies.sum()
        too_many = given.sum() > max(_MAX_REPEATS, 2 * n_rows)
        if (weight == 1).all() or (given % 1).any() or too_many:
            return
    yield as_rows(own, most), None


def check_repeats(member: Estimator, data: TrainingSet) -> None:
    """Raise if a member takes no weights and they cannot be given as repeats."""
    if takes_weights(member):
        return
    name = type(member).__name__
    repeats = data.weight.sum() / data.class_factor.min()
    shape = getattr(data.X, "shape", len(data))
    cells = data.X.nnz if sparse.issparse(data.X) else np.prod(shape)
    if repeats > len(data):
        check_memory(
            _BYTES_PER_CELL * repeats * (cells / len(data) + 2),
            f"Repeating samples {repeats:,.0f} times in all for {name}, which takes no "
            "sample_weight,",
            "pass smaller weights, or a member that takes them",
        )
    given = data.without_class_weight(data.weight)
    fractional = given[given % 1 != 0]
    if len(fractional):
        raise MemberError(
            f"{name} takes no sample_weight, and a weight of {fractional[0]} cannot be "
            "given to it as repeated samples; pass whole-number weights, or a member "
            "that takes them (a Pipeline does if its last step does, and under "
            "metadata routing requests them)."
        )


def _copies(own: TrainingSet, weight: Array, most: int) -> Array:
    """Count the rows that each sample stands for. Only whole weights are repeats."""
    if (weight % 1).any():
        weight = np.ones(len(own)) if own.copies is None else own.copies
    share = np.clip((most - len(own)) / max(weight.sum() - len(own), 1), 0, 1)
    return 1 + ((weight - 1) * share).astype(np.intp)


def as_rows(own: TrainingSet, most: int | None) -> Array:
    """Turn weights into repeated rows, of which the lightest class has its own number.

    If they would be more than ``most``, all are scaled down. What is left over of a
    whole number is carried to the next sample of the class.
    """
    order = np.argsort(own.y, kind="stable") if own.y.ndim == 1 else np.arange(len(own))
    total = np.cumsum(own.weight[order] / own.class_factor.min())
    total = (total * min(1, (most or np.inf) / total[-1])).round()
    return np.sort(np.repeat(order, np.diff(total, prepend=0).astype(np.intp)))
