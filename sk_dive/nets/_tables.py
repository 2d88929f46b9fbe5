"""Which samples the default nets read as a table, through an encoder."""

import numpy as np
from scipy import sparse

from sk_dive._data.rows import holds_numbers, is_slice_container
from sk_dive._data.types import Samples
from sk_dive.nets._features import MAX_INPUTS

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
