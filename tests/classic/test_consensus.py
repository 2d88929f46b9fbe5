import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import normalize

from sk_dive.classic import ConsensusClustering, _consensus


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", ["moons", "rings"])
def test_k_means_members_separate_shapes_that_k_means_cannot(shape, seed):
    X, truth = {
        "moons": make_moons(500, noise=0.06, random_state=seed),
        "rings": make_circles(500, noise=0.05, factor=0.4, random_state=seed),
    }[shape]
    found = ConsensusClustering(2, random_state=seed).fit_predict(X)
    assert adjusted_rand_score(truth, found) > 0.98
    assert adjusted_rand_score(truth, KMeans(2, random_state=0).fit_predict(X)) < 0.5


@pytest.mark.parametrize("max_dense", [0, 100])
def test_the_embedding_is_that_of_the_full_co_association(max_dense, monkeypatch):
    monkeypatch.setattr(_consensus, "_MAX_DENSE", max_dense)
    labels = np.random.default_rng(0).integers(4, size=(5, 40))
    together = (labels[:, :, None] == labels[:, None]).mean(axis=0)
    scale = together.sum(axis=1) ** -0.5
    full = normalize(np.linalg.eigh(together * np.outer(scale, scale))[1][:, -3:])
    incidence = sparse.hstack(list(map(_consensus._incidence, labels)), format="csr")
    ours = _consensus._spectral_embedding(incidence, 3, 0)
    assert_allclose(ours @ ours.T, full @ full.T, atol=1e-8)


def test_memory_does_not_grow_with_the_square_of_the_samples():
    X, truth = make_moons(20_000, noise=0.05, random_state=0)
    tracemalloc.start()
    found = ConsensusClustering(n_estimators=8, random_state=0).fit_predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000**2 / 8  # one bit for each pair
    assert adjusted_rand_score(truth, found) > 0.98


def test_unlike_members_combine_and_shared_noise_stays_noise():
    X, truth = make_blobs(90, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    members = [FrozenEstimator(KMeans(3, random_state=0).fit(X)), GaussianMixture(3)]
    model = ConsensusClustering(3, estimator=members, n_estimators=4, random_state=0)
    assert adjusted_rand_score(truth, model.fit_predict(X)) == 1
    model.set_params(estimator=[DBSCAN(2), DBSCAN(3)]).fit(np.r_[X, [[99, 99]]])
    assert model.labels_[-1] == -1
    assert adjusted_rand_score(truth, model.labels_[:-1]) == 1
    with pytest.raises(ValueError, match="too few for n_clusters=3"):
        model.set_params(estimator=DBSCAN(1e-6)).fit(X)
