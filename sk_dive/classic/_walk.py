"""The compiled walk through a decision graph. Importing this imports numba."""

import numpy as np

from sk_dive._data.types import Array
from sk_dive.assignment._compile import compiled


@compiled
def walk(
    X: Array,
    roots: Array,
    splits: Array,
    feature: Array,
    threshold: Array,
    missing_left: Array,
    leaves: Array,
) -> Array:
    """Add up, for each sample, the leaves that it reaches from the roots."""
    total = np.zeros((len(X), leaves.shape[1]))
    for root in roots:
        for row in range(len(X)):
            node = root
            while node >= 0:
                test = splits[node, 0]
                value = X[row, feature[test]]
                left = (
                    missing_left[test] if np.isnan(value) else value <= threshold[test]
                )
                node = splits[node, 1 if left else 2]
            for label in range(leaves.shape[1]):
                total[row, label] += leaves[~node, label]
    return total
