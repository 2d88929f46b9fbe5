from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from sk_dive.assignment import assign, objective
from sk_dive.assignment._solve import tie_priority

WEIGHTS = [(0, 0), (0.5, 0), (0, 0.25), (0.25, 1), (8, 2)]


def slow_objective(held, reward, similarity, intra, inter):
    def coverage(samples):
        return similarity[samples].max(axis=0, initial=0).sum()

    members = list(held.T)
    return (
        reward[held].sum()
        + intra * sum(coverage(a) for a in members)
        + inter * sum(coverage(a | b) for a, b in combinations(members, 2))
    )


def slow_assign(reward, k, p, similarity, intra, inter, seed, allowed=None):
    allowed = np.ones(reward.shape, dtype=bool) if allowed is None else allowed
    priority = np.zeros(reward.shape)
    priority[allowed] = tie_priority(allowed.sum(), seed)
    held = np.zeros(reward.shape, dtype=bool)

    def merit(pair):
        trial = held.copy()
        trial[pair] = True
        return slow_objective(trial, reward, similarity, intra, inter), priority[pair]

    while True:
        free = ~held & (held.sum(axis=1) < k)[:, None] & (held.sum(axis=0) < p)
        if not (free := free & allowed).any():
            return held
        held[max(zip(*np.nonzero(free), strict=True), key=merit)] = True


def draw(rng, n, m, *, tied=False):
    """Give rewards and an asymmetric similarity; quarters add without rounding."""
    reward, similarity = rng.random((n, m)), rng.random((n, n))
    if tied:
        reward, similarity = reward.round(), np.ceil(4 * similarity) / 4
    return reward, similarity * (rng.random((n, n)) < rng.uniform(0.1, 1))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("intra", "inter"), WEIGHTS)
def test_assignment_equals_the_slow_twins(intra, inter, tied):
    rng = np.random.default_rng(0)
    shapes = [(1, 1), (1, 3), (9, 1), (24, 2), (14, 3), (10, 4), (9, 5), (4, 9)]
    for seed, (n, m) in enumerate(shapes):
        reward, similarity = draw(rng, n, m, tied=tied)
        k, p = rng.integers(1, m + 2), rng.integers(1, n + 2)
        terms = {"similarity": similarity, "intra": intra, "inter": inter}
        assert_array_equal(
            assign(reward, k, p, **terms, random_state=seed),
            slow_assign(reward, k, p, **terms, seed=seed),
        )


def stored(reward, allowed):
    return sparse.coo_array((reward[allowed], np.nonzero(allowed)), shape=reward.shape)


@pytest.mark.parametrize("density", [0.2, 0.6, 1])
@pytest.mark.parametrize(("intra", "inter"), WEIGHTS)
def test_a_sparse_reward_allows_only_its_stored_pairs(intra, inter, density):
    rng = np.random.default_rng(0)
    for seed, (n, m) in enumerate([(1, 3), (14, 3), (9, 5), (5, 9)]):
        reward, similarity = draw(rng, n, m, tied=True)  # Some stored rewards are 0.
        allowed = rng.random((n, m)) < density
        terms = {"similarity": similarity, "intra": intra, "inter": inter}
        held = assign(stored(reward, allowed), 2, 4, **terms, random_state=seed)
        expected = slow_assign(reward, 2, 4, **terms, seed=seed, allowed=allowed)
        assert sparse.issparse(held)
        assert_array_equal(held.toarray(), expected, strict=True)
        for form in held, expected:
            assert_allclose(
                objective(form, stored(reward, allowed), **terms),
                slow_objective(expected, reward, **terms),
            )


def test_a_sparse_reward_is_never_made_dense():
    n = 200_000  # As an array, n by n would take 320 GB.
    reward = sparse.eye_array(n, format="csr")
    terms = {"similarity": reward, "intra": 1, "inter": 1}
    held = assign(reward, 1, 1, **terms)
    assert held.nnz == n
    assert objective(held, reward, **terms) == n + n + n * (n - 1)


def test_a_pair_that_is_not_stored_has_no_value():
    with pytest.raises(ValueError, match="does not store"):
        objective(np.ones((2, 2)), sparse.eye_array(2))


@pytest.mark.parametrize("tied", [False, True])
def test_a_long_run_equals_a_greedy_that_measures_every_gain_at_every_step(tied):
    n, m, k, p, intra, inter = 40, 10, 3, 11, 0.5, 0.125
    reward, similarity = draw(np.random.default_rng(1), n, m, tied=tied)
    priority = tie_priority((n, m), 0)
    held, cover = np.zeros((n, m), dtype=bool), np.zeros((m, n))
    while True:
        free = ~held & (held.sum(axis=1) < k)[:, None] & (held.sum(axis=0) < p)
        if not free.any():
            break
        both = np.maximum(cover[:, None], cover)
        rise = np.maximum(similarity[:, None, None] - both, 0).sum(axis=3)
        gain = reward + (rise * np.where(np.eye(m), intra, inter)).sum(axis=2)
        best = np.lexsort((priority.ravel(), gain.ravel(), free.ravel()))[-1]
        u, i = divmod(best, m)
        held[u, i], cover[i] = True, np.maximum(cover[i], similarity[u])
    terms = {"similarity": similarity, "intra": intra, "inter": inter}
    assert_array_equal(assign(reward, k, p, **terms), held)


@pytest.mark.parametrize("skew", [1, 40])
def test_without_diversity_the_solver_is_one_sort(skew):
    n, m, k, p = 2000, 7, 3, 800
    reward = np.random.default_rng(0).random((n, m)) ** skew
    held = np.zeros((n, m), dtype=bool)
    for u, i in zip(*np.divmod(np.argsort(-reward, axis=None), m), strict=True):
        held[u, i] = held[u].sum() < k and held[:, i].sum() < p
    assert_array_equal(assign(reward, k, p), held)


@pytest.mark.parametrize(("intra", "inter"), WEIGHTS)
def test_objective_equals_its_definition(intra, inter):
    rng = np.random.default_rng(0)
    for m, share in product([1, 2, 6], [0, 0.1, 0.5, 1]):
        reward, similarity = draw(rng, 20, m)
        held = rng.random(reward.shape) < share
        terms = {"similarity": similarity, "intra": intra, "inter": inter}
        expected = slow_objective(held, reward, **terms)
        assert_allclose(objective(held, reward, **terms), expected, rtol=1e-12)


def optimum(reward, k, p, **terms):
    n, m = reward.shape
    every = np.array(list(product([False, True], repeat=n * m))).reshape(-1, n, m)
    feasible = (every.sum(axis=2) <= k).all(axis=1) & (every.sum(axis=1) <= p).all(1)
    return max(slow_objective(held, reward, **terms) for held in every[feasible])


@pytest.mark.parametrize(("intra", "inter"), WEIGHTS)
def test_value_is_within_the_bound_of_the_brute_force_optimum(intra, inter):
    rng = np.random.default_rng(0)
    bound = 1 / 3 if intra or inter else 1 / 2
    for (n, m), k, p in product([(3, 3), (5, 2)], [1, 2], [1, 2]):
        reward, similarity = draw(rng, n, m)
        terms = {"similarity": similarity, "intra": intra, "inter": inter}
        value = slow_objective(assign(reward, k, p, **terms), reward, **terms)
        best = optimum(reward, k, p, **terms)
        assert bound * best <= value <= best + 1e-12


def test_the_bound_of_one_half_is_tight():
    assert_array_equal(assign([[1.001, 1], [1, 0]], 1, 1), np.eye(2))


@pytest.mark.parametrize(("k", "p"), [(1, 3), (2, 3), (3, 1), (3, 2)])
def test_without_diversity_one_slack_limit_makes_the_greedy_optimal(k, p):
    reward = np.random.default_rng(0).random((3, 3))
    best = optimum(reward, k, p, similarity=np.eye(3), intra=0, inter=0)
    assert_allclose(reward[assign(reward, k, p)].sum(), best)


@pytest.mark.parametrize("weight", [0, 1])
def test_limits_hold_and_saturate_as_the_theory_says(weight):
    rng = np.random.default_rng(0)
    n, m, cases = 12, 5, set()
    for k, p, tied in product(range(1, m + 1), range(1, n + 1), [False, True]):
        reward, similarity = draw(rng, n, m, tied=tied)
        held = assign(reward, k, p, similarity=similarity, intra=weight, inter=weight)
        members, samples = held.sum(axis=1), held.sum(axis=0)
        assert members.max() <= k
        assert samples.max() <= p
        assert held[np.ix_(members < k, samples < p)].all()
        if k < (m * p + p) / (n + p - 1):
            cases.add("samples")
            assert (members == k).all()
        elif k > (m * p - p) / (n - p + 1):
            cases.add("members")
            assert (samples == p).all()
        else:
            cases.add("between")
            assert held.sum() >= min(k - 1 + (m - k + 1) * p, p - 1 + (n - p + 1) * k)
    assert len(cases) == 3


def test_with_centroids_as_members_the_loop_is_lloyds_k_means():
    X, _ = make_blobs(300, centers=4, cluster_std=3, random_state=0)
    centres = X[:5]
    lloyd = KMeans(5, init=centres, n_init=1, tol=0, algorithm="lloyd").fit(X)
    assert lloyd.n_iter_ > 3
    for _ in range(lloyd.n_iter_):
        loss = cdist(X, centres, "sqeuclidean")
        held = assign(loss.max() - loss, 1, len(X))
        centres = held.T @ X / held.sum(axis=0)[:, None]
    assert_array_equal(held.argmax(axis=1), lloyd.labels_)
    assert_allclose(centres, lloyd.cluster_centers_)


@pytest.mark.parametrize("weight", [0, 1])
def test_ties_spread_evenly_over_members_and_over_samples(weight):
    n, m = 3000, 10
    terms = {"similarity": sparse.eye_array(n), "intra": weight, "inter": weight}
    sizes = assign(np.ones((n, m)), 1, n, **terms).sum(axis=0)
    assert abs(sizes - 300).max() < 5 * np.sqrt(n * 0.1 * 0.9)
    thirds = assign(np.ones((n, m)), 1, 90, **terms).reshape(3, -1).sum(axis=1)
    assert abs(thirds - 300).max() < 5 * np.sqrt(900 * 2 / 9)


@pytest.mark.parametrize("value", [0, 7])
def test_identical_samples_get_a_full_assignment_that_follows_the_seed(value):
    reward = np.full((40, 4), value)
    terms = {"similarity": np.ones((40, 40)), "intra": 0.1, "inter": 0.3}
    held = assign(reward, 2, 30, **terms)
    assert (held.sum(axis=1) == 2).all()
    assert_array_equal(held, assign(reward, 2, 30, **terms))
    assert (held != assign(reward, 2, 30, **terms, random_state=1)).any()


def test_similarity_rows_are_the_samples_that_stand_for_others():
    similarity = np.eye(3)
    similarity[2, :] = 1
    held = assign([[0.1], [0.1], [0]], 1, 1, similarity=similarity, intra=1)
    assert_array_equal(held.ravel(), [False, False, True])
