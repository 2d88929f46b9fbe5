"""Ramps: inputs that rise by 1 over a part of a column's range and are flat elsewhere.

With them one weight bends a column's effect, much as one split does in a tree.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from sk_dive._data.types import Array
from sk_dive.preprocessing._parts import quantiles


def fit_ramps(Z: Array, columns: Array, weight: Array, n_bins: int) -> Array:
    """Cut the columns at quantiles, and return each ramp's column, ends and mean.

    The result has shape (4, n_ramps).
    """
    ramps = []
    for column in columns if n_bins > 1 else []:
        for start, end in pairwise(_edges(Z[:, column], weight, n_bins)):
            height = np.clip(Z[:, column] - start, 0, end - start) / (end - start)
            ramps.append([column, start, end, np.average(height, weights=weight)])
    return np.reshape(ramps, (-1, 4)).T.copy()


def ramp_heights(Z: Any, ramps: Any) -> Any:
    """Compute the centred (n_samples, n_ramps) heights, from arrays or tensors."""
    column, start, end, mean = ramps
    values = Z[:, list(map(int, column.tolist()))]
    return ((values - start) / (end - start)).clip(0, 1) - mean


def _edges(values: Array, weight: Array, n_bins: int) -> Array:
    """Return distinct quantiles, of which a common value such as 0 takes only few."""
    levels, codes = np.unique(values, return_inverse=True)
    mass = np.bincount(codes, weight)
    for _ in range(3):  # Each cut lowers the total, and so the share of a bin.
        mass = np.minimum(mass, mass.sum() / n_bins)
    return np.unique(quantiles(levels, mass, np.linspace(0, 1, n_bins + 1).tolist()))
