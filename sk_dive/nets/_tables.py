"""How the default nets read a table: through an encoder, and then through ramps."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from sk_dive._data.rows import holds_numbers, is_slice_container
from sk_dive._data.types import Array, Samples
from sk_dive.nets._features import MAX_INPUTS
from sk_dive.preprocessing._parts import quantiles

#: The most ramps for a column and for a table, and the fewest samples for a ramp.
_MAX_BINS, _MAX_RAMPS, _MIN_BIN_SIZE = 16, 256, 400
#: A wider sparse matrix holds counts of words or the like, and is never made dense.
_MAX_SPARSE_WIDTH = 256


class Encoded(np.ndarray):
    """Samples that a net's encoder has already read, and must not read again."""


def is_table(X: Samples) -> bool:
    """Tell a table, or a list of texts, from what is read as bare numbers."""
    if is_slice_container(X):
        return False
    if sparse.issparse(X):
        return X.shape[1] <= _MAX_SPARSE_WIDTH
    shape = X.shape if hasattr(X, "shape") else np.array(X[:1], dtype=object).shape
    if len(shape) == 1:
        return not holds_numbers(np.fromiter(X, dtype=object))
    return len(shape) == 2 and shape[1] <= MAX_INPUTS


def fit_ramps(Z: Array, continuous: Array, weight: Array) -> Array:
    """Cut the continuous columns into ramps, and return them as (4, n_ramps).

    Each has a column, a start, an end and a mean. With them one weight bends a
    column's effect, much as one split does in a tree.
    """
    columns = np.flatnonzero(continuous)
    n_bins = min(_MAX_BINS, _MAX_RAMPS // max(len(columns), 1), len(Z) // _MIN_BIN_SIZE)
    ramps = []
    for column in columns if n_bins > 1 else []:
        for start, end in pairwise(_edges(Z[:, column], weight, n_bins)):
            height = np.clip(Z[:, column] - start, 0, end - start) / (end - start)
            ramps.append([column, start, end, np.average(height, weights=weight)])
    return np.reshape(ramps, (-1, 4)).T.copy()


def _edges(values: Array, weight: Array, n_bins: int) -> Array:
    """Return distinct quantiles, of which a common value such as 0 takes only few."""
    levels, codes = np.unique(values, return_inverse=True)
    mass = np.bincount(codes, weight)
    for _ in range(3):  # Each cut lowers the total, and so the share of a bin.
        mass = np.minimum(mass, mass.sum() / n_bins)
    return np.unique(quantiles(levels, mass, np.linspace(0, 1, n_bins + 1).tolist()))
