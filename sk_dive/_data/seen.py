"""Tell new samples from those that a model has trained on, without keeping any."""

import zlib

import numpy as np

from sk_dive._data.keys import row_keys
from sk_dive._data.rows import any_columns, is_slice_container, numeric_view
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array

#: Bits for each training sample. With so few, a fifth of all possible samples look
#: seen, so the table cannot show that any one of them was.
_BITS = 4


def sketch(data: TrainingSet, earlier: Array | None = None) -> Array | None:
    """Return a table in which each sample has set one bit, or None if X has no hash.

    The bits of an ``earlier`` table stay set.
    """
    if (keys := _keys(data)) is None:
        return None
    size = _BITS * len(data)
    bits = np.zeros(size, dtype=bool)
    if earlier is not None:
        # Repeating the table keeps each of its keys on a bit that is set.
        bits = np.tile(earlier, -(-size // len(earlier)))
    bits[keys % np.uint64(len(bits))] = True
    return bits


def surely_new(data: TrainingSet, bits: Array | None) -> Array | None:
    """Return the samples that are not in a sketch, or None if there is no telling."""
    if bits is None or (keys := _keys(data)) is None:
        return None
    return np.flatnonzero(~bits[keys % np.uint64(len(bits))])


def _keys(data: TrainingSet) -> Array | None:
    """Hash each sample with its target, alike in whichever table it stands."""
    if is_slice_container(data.X):
        return None
    if (numbers := numeric_view(data.X)) is None:
        numbers = np.column_stack([_checksums(cells) for cells in any_columns(data.X)])
    return row_keys(numbers)[:, 0] + 3 * row_keys(data.y + 1.0)[:, 0]


def _checksums(cells: Array) -> Array:
    texts = (str(cell).encode(errors="replace") for cell in cells.tolist())
    return np.fromiter(map(zlib.crc32, texts), dtype=float)
