"""Pick the samples that are kept out of training."""

import numpy as np

from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array


def set_aside(data: TrainingSet, size: int, seed: int, keep: int = 1) -> Array:
    """Pick up to ``size`` sorted samples, stratified, leaving ``keep`` a class."""
    order = np.random.default_rng(seed).permutation(len(data))
    strata = data.y if data.y.ndim == 1 else np.zeros(len(data))
    order = order[np.argsort(strata[order], kind="stable")]
    rank = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    spare = order[rank >= keep]
    size = min(size, len(spare))
    return np.sort(spare[(2 * np.arange(size) + 1) * len(spare) // max(2 * size, 1)])
