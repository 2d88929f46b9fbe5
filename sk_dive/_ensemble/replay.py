"""What ``partial_fit`` remembers of earlier batches: a bounded random sample.

Members train on it again, so that a batch which misses classes does not erase them, and
the aggregator learns from it how the members do now.
"""

from dataclasses import dataclass, replace

import numpy as np

from sk_dive._data.rows import stack_rows
from sk_dive._data.training_set import TrainingSet, weighted_set
from sk_dive._data.types import Array

#: A batch is joined by as many remembered samples as it has, or by this many.
_FEWEST_REPLAYED = 500


@dataclass(frozen=True, eq=False)
class Replay:
    """The samples of lowest random ``priority`` among the ``n_seen`` so far.

    The ``source`` of ``data`` counts rows through all batches.
    """

    data: TrainingSet
    priority: Array
    n_seen: int


@dataclass(frozen=True, eq=False)
class Round:
    """One call of ``partial_fit``.

    Members train on ``training``, which is traced to the batch. The aggregator learns
    from ``known``. ``new`` holds the rows of the batch that are not remembered ones.
    """

    training: TrainingSet
    new: Array
    known: TrainingSet
    replay: Replay


def next_round(old: Replay | None, batch: TrainingSet, size: int, seed: int) -> Round:
    """Merge a batch with the remembered samples, and keep ``size`` for the next."""
    rng = np.random.default_rng(seed)
    n_seen, n_old = (old.n_seen, len(old.data)) if old else (0, 0)
    batch = replace(batch, source=batch.source + n_seen)
    parts = [old.data, batch] if old else [batch]
    y = np.concatenate([part.y for part in parts])
    weight = np.concatenate([part.weight for part in parts])
    known = weighted_set(stack_rows([part.X for part in parts]), y, weight, batch.task)
    remembered, arrived = np.split(known.position, [n_old])
    known = replace(
        known,
        source=np.concatenate([part.source for part in parts])[known.source],
        position=np.r_[arrived, -1][batch.position],
    )
    priority = rng.random(len(known))
    if old:
        priority[remembered] = old.priority
    replayed = rng.permutation(remembered)[: max(len(batch), _FEWEST_REPLAYED)]
    rows = np.union1d(arrived, replayed)
    kept = np.sort(np.argsort(priority)[:size])
    memory = replace(known.subset(kept), source=known.source[kept])
    return Round(
        known.subset(rows, traced=True),
        np.flatnonzero(np.isin(known.position, np.setdiff1d(arrived, remembered))),
        known,
        Replay(memory, priority[kept], n_seen + len(batch.position)),
    )
