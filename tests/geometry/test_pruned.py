import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sk_dive._geometry.exact import ExactSearch
from sk_dive._geometry.pruned import PrunedSearch

SHAPES = {
    "plain": lambda Z: Z,
    "ties": lambda Z: Z.round(),
    "identical": lambda Z: Z * 0 + 0.1,
    "tiny": lambda Z: Z * 1e-100,
    "float32": lambda Z: Z.astype(np.float32),
    "far clusters": lambda Z: Z * 1e-6 + 1e3 * np.sign(Z[:, :1]),
    "outliers": lambda Z: Z * np.where(np.abs(Z) > 2.5, 1e30, 1),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("n", "d", "k"), [(1, 1, 1), (70, 3, 70), (700, 64, 7), (4200, 5, 16)]
)
def test_the_pruned_search_equals_brute_force_to_the_last_bit(shape, n, d, k):
    both = SHAPES[shape](np.random.default_rng(0).normal(size=(n + 40, d)))
    Z, Q = both[:n], np.vstack([both[-60:], both[:2] + 1e25])
    for ours, expected in zip(
        PrunedSearch(Z).search(Q, k), ExactSearch(Z).search(Q, k), strict=True
    ):
        assert_array_equal(ours, expected)


def test_a_large_batch_gets_the_same_neighbours_as_small_ones():
    Z = np.random.default_rng(0).normal(size=(1500, 9)).round(1)
    index = ExactSearch(Z)
    small = index.search(Z[:20], 7)
    assert index.pruned is None
    large = index.search(Z, 7)
    assert index.pruned is not None
    for part, whole in zip(small, large, strict=True):
        assert_array_equal(part, whole[:20])
