"""A binary max-heap of (key, tag) pairs in two arrays, for compiled loops."""

from typing import Any

import numpy as np

from sk_dive._data.types import Array
from sk_dive.assignment._compile import inner


@inner
def ahead(key: float, tag: int, other_key: float, other_tag: int) -> bool:
    """Say whether the first pair leaves the heap before the other."""
    return (key > other_key) | ((key == other_key) & (tag > other_tag))


@inner
def push(keys: Array, tags: Array, at: int, key: float, tag: int) -> None:
    """Insert a pair, starting from the free leaf ``at``."""
    while at:
        parent = (at - 1) >> 1
        if not ahead(key, tag, keys[parent], tags[parent]):
            break
        keys[at], tags[at] = keys[parent], tags[parent]
        at = parent
    keys[at], tags[at] = key, tag


@inner
def pop(keys: Array, tags: Array, size: int) -> None:
    """Remove the top pair, leaving ``size`` of them."""
    at: Any = np.int64(0)  # A literal 0 would compile ``push`` twice.
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += ahead(keys[child + 1], tags[child + 1], keys[child], tags[child])
        child = min(child, size - 1)
        keys[at], tags[at] = keys[child], tags[child]
        at = child
    push(keys, tags, at, keys[size], tags[size])
