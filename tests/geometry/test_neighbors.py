import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.spatial.distance import cdist, pdist
from threadpoolctl import threadpool_info, threadpool_limits

from sk_dive._geometry import neighbors
from sk_dive._geometry.neighbors import NeighborIndex, similarity_graph


def normal(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def grid(n, d, seed=0):
    return np.random.default_rng(seed).integers(4, size=(n, d)).astype(float)


@pytest.fixture
def approximate(monkeypatch):
    monkeypatch.setattr(neighbors, "MAX_EXACT", 0)


@pytest.fixture(params=["exact", "approximate"])
def n(request):
    """A number of samples, searched in either way."""
    if request.param == "exact":
        return 1000
    request.getfixturevalue("approximate")
    return 7000


AWKWARD = {
    "plain": lambda Z: Z,
    "float32": lambda Z: Z.astype(np.float32),
    "far from the origin": lambda Z: Z + 1e9,
    "huge": lambda Z: Z * 1e100,
    "tiny": lambda Z: Z * 1e-100,
    "unlike scales": lambda Z: Z * np.logspace(-6, 6, Z.shape[1]),
    "distant clusters": lambda Z: Z + 1e7 * (Z[:, :1] > 0),
    "outliers": lambda Z: np.where(Z > 3, Z * 1e12, Z),
    "ties": np.round,
}


@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_exact_search_equals_sorting_all_distances(change):
    Z, Q = change(normal(700, 6)), change(normal(50, 6, seed=1))
    Q[:10] = Z[:10]
    expected = cdist(Q, Z)
    order = expected.argsort(kind="stable")
    for k in (1, 9, 100):
        distances, indices = NeighborIndex(Z).query(Q, k)
        assert_allclose(distances, np.sort(expected)[:, :k], rtol=1e-14)
        assert_array_equal(indices, order[:, :k])


@pytest.mark.parametrize("shape", [(1, 3), (5, 1), (33, 2), (4, 0), (20, 5000)])
def test_more_neighbours_than_samples_gives_them_all(shape):
    Z = normal(*shape)
    distances, indices = NeighborIndex(Z).graph(50)
    assert_array_equal(indices[:, 0], np.arange(len(Z)))
    assert_array_equal(np.sort(indices), np.indices(indices.shape)[1])
    assert_allclose(distances, np.sort(cdist(Z, Z)), rtol=1e-12)


def test_a_query_beyond_float32_gets_its_true_distance(n):
    distances, indices = NeighborIndex(normal(n, 2)).query([[3e60, 4e60]], 3)
    assert_allclose(distances, 5e60)
    assert len(set(indices[0])) == 3


@pytest.mark.parametrize("draw", [normal, grid])
def test_an_answer_does_not_depend_on_the_other_queries(n, draw):
    index, Q = NeighborIndex(draw(n, 8) / 3), draw(200, 8, seed=1) / 3
    together = np.stack(index.query(Q, 7))
    assert_array_equal(np.hstack([index.query([q], 7) for q in Q]), together)
    assert_array_equal(index.query(np.asfortranarray(Q[::-1]), 7), together[:, ::-1])


def test_no_queries_give_empty_answers(n):
    answer = NeighborIndex(normal(n, 2)).query(np.empty((0, 2)), 3)
    assert np.shape(answer) == (2, 0, 3)


@pytest.mark.parametrize("d", [1, 3, 6])
def test_the_graph_starts_with_the_sample_itself_even_among_duplicates(n, d):
    Z = grid(n, d)
    distances, indices = NeighborIndex(Z).graph(5)
    assert_array_equal(indices[:, 0], np.arange(n))
    assert (np.diff(np.sort(indices)) > 0).all()
    assert (np.diff(distances) >= 0).all()
    assert_array_equal(distances, np.linalg.norm(Z[indices] - Z[:, None], axis=2))


def test_a_pickle_holds_plain_arrays_and_gives_the_same_answers(n):
    Z, Q = normal(n, 8), normal(50, 8, seed=1)
    index = NeighborIndex(Z)
    before = index.query(Q, 5)
    dump = pickle.dumps(index)
    assert b"faiss" not in dump
    assert len(dump) < Z.nbytes + 33 * n  # the samples, and eight cells for each
    assert_equal(pickle.loads(dump).query(Q, 5), before)


def test_read_only_samples_work_and_later_changes_to_them_do_not_show(n):
    Z = normal(n, 3)
    view, Q = Z.view(), Z[:5].copy()
    view.flags.writeable = Q.flags.writeable = False
    index = NeighborIndex(view)
    Z[:] = 0
    assert_equal(index.query(Q, 1), (np.zeros((5, 1)), np.arange(5)[:, None]))


def test_threads_can_share_a_fresh_index(n):
    Z, batches = normal(n, 8), np.split(normal(400, 8, seed=1), 8)
    shared, alone = NeighborIndex(Z), NeighborIndex(Z)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(shared.query, batches, [5] * 8))
    assert_equal(answers, [alone.query(Q, 5) for Q in batches])


def test_one_seed_gives_one_graph_at_any_thread_count_and_leaves_the_count(n):
    Z, graphs = grid(n, 12) / 3, []
    NeighborIndex(Z)  # Loads the libraries whose threads are limited below.
    for threads in (1, 2):
        with threadpool_limits(threads):
            before = threadpool_info()
            graphs.append(NeighborIndex(Z, seed=3).graph(5))
            assert threadpool_info() == before
    assert_equal(*graphs)


def test_memory_stays_far_below_the_table_of_all_distances():
    Z = normal(8000, 4)
    tracemalloc.start()
    NeighborIndex(Z).graph(4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(Z) ** 2 / 20


def recall(indices, Q, Z):
    true = cdist(Q, Z).argsort()[:, : indices.shape[1]]
    return (indices[:, :, None] == true[:, None]).any(axis=2).mean()


@pytest.mark.usefixtures("approximate")
@pytest.mark.parametrize("kind", ["plain", "far from the origin", "huge", "tiny"])
def test_approximate_search_finds_most_true_neighbours(kind):
    Z, Q = AWKWARD[kind](normal(12000, 6)), AWKWARD[kind](normal(50, 6, seed=1))
    index = NeighborIndex(Z)
    distances, indices = index.query(Q, 10)
    assert recall(indices, Q, Z) > 0.95
    assert_allclose(distances, np.take_along_axis(cdist(Q, Z), indices, 1), rtol=1e-14)
    if kind == "plain":
        assert recall(index.graph(10)[1][:50], Z[:50], Z) > 0.9


@pytest.mark.usefixtures("approximate")
@pytest.mark.parametrize("k", [300, 7000])
def test_approximate_search_gives_enough_neighbours_when_cells_hold_too_few(k):
    # All cells but one lie among the 200 samples that differ.
    Z = np.vstack([np.zeros((8000, 2)), 100 + normal(200, 2)])
    index = NeighborIndex(Z)
    cells = np.r_[np.zeros(8000, int), 1 + np.arange(200) % 19][:, None]
    index.partition = np.vstack([Z[:1], Z[-19:]]), cells
    assert_allclose(index.query(Z[-2:], k)[0], np.sort(cdist(Z[-2:], Z))[:, :k])


@pytest.mark.usefixtures("approximate")
def test_the_approximate_graph_is_whole_when_cells_are_small_or_empty():
    Z = np.r_[0:3, 100:120][:, None] ** 1.5
    index = NeighborIndex(Z)
    index.partition = Z[[0, 1, 9]], np.r_[[0] * 3, [2] * 20][:, None]
    assert_allclose(index.graph(5)[0], np.sort(cdist(Z, Z))[:, :5])


def test_the_size_of_the_data_decides_between_exact_and_approximate():
    Z = normal(neighbors.MAX_EXACT + 1, 2)
    assert NeighborIndex(Z[:-1]).partition is None
    assert NeighborIndex(Z).partition is not None


def test_small_data_does_not_import_faiss(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert NeighborIndex([[0], [1]]).graph(2)[1].tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("Z", "Q", "k", "message"),
    [
        ([[np.nan]], [[0]], 1, "holds nan"),
        ([[0]], [[-np.inf]], 1, "holds -inf"),
        ([[0]], [[1e200]], 1, r"holds 1e\+200"),
        ([0, 1], [[0]], 1, r"shape \(2,\)"),
        (np.empty((0, 1)), [[0]], 1, "no samples"),
        ([[0]], [[0, 1]], 1, "has 2 columns, and had 1"),
        ([[0]], [[0]], 0, "n_neighbors=0"),
    ],
)
def test_bad_input_is_named(Z, Q, k, message):
    with pytest.raises(ValueError, match=message):
        NeighborIndex(Z).query(Q, k)


def test_similarity_is_the_gaussian_kernel_on_each_columns_neighbours():
    Z = normal(60, 3)
    distances = cdist(Z, Z)
    kernel = np.exp(-(distances**2) / (2 * pdist(Z).mean() ** 2))
    near = distances <= np.sort(distances, axis=0)[4]
    assert (near != near.T).any()
    similarity = similarity_graph(Z, NeighborIndex(Z).graph(5), 0)
    assert similarity.format == "csr"
    assert_allclose(similarity.toarray(), kernel * near)
    assert_allclose(similarity_graph(Z, None, 0).toarray(), kernel)


def test_the_kernel_width_from_a_sample_is_close_to_the_mean_distance():
    Z = np.sort(normal(2000, 3), axis=0)
    distances, indices = graph = NeighborIndex(Z).graph(2)
    entry = similarity_graph(Z, graph, 0)[indices[0, 1], 0]
    sigma = distances[0, 1] / np.sqrt(-2 * np.log(entry))
    assert_allclose(sigma, pdist(Z).mean(), rtol=0.1)


@pytest.mark.parametrize("size", [1, 9])
def test_identical_samples_are_fully_similar(size):
    Z = np.ones((size, 2))
    for graph in (None, NeighborIndex(Z).graph(size)):
        assert_array_equal(similarity_graph(Z, graph, 0).toarray(), 1)
