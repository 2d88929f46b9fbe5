"""One clustering from many, by how often samples share a cluster."""

import math
import warnings
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh
from sklearn.base import ClusterMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from sk_dive._data.checks import check_samples
from sk_dive._data.params import check_number, derive_seed
from sk_dive._data.rows import n_rows
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._members.copies import seeded
from sk_dive._members.kinds import is_frozen, needs_of
from sk_dive._members.spec import listed_estimators
from sk_dive._members.trainer import blame
from sk_dive.classic._base import ClassicEnsemble

#: Up to this many clusters in all, their overlaps are decomposed as a dense matrix.
_MAX_DENSE = 2500


class ConsensusClustering(ClusterMixin, ClassicEnsemble):
    """Combines many clusterings by how often they put two samples together.

    The result is the spectral clustering of that co-association matrix. It is found
    from the overlaps between the members' clusters, so memory grows with the number
    of samples and not with its square.

    Parameters
    ----------
    n_clusters : int, default=2
        The number of clusters to find.
    estimator : clusterer or list of clusterers, default=None
        The member; a list is cycled. None is k-means with many small clusters, a
        different number in each member, which lets the consensus follow any shape.
    n_estimators : int, default=30
        The number of members.
    random_state : int, RandomState instance or None, default=None
        Seeds the members and the final clustering.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each sample's cluster, or -1 if every member called it noise.
    n_features_in_ : int
        The number of features.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.metrics import adjusted_rand_score
    >>> from sk_dive.classic import ConsensusClustering
    >>> X, moon = make_moons(300, noise=0.05, random_state=0)
    >>> adjusted_rand_score(moon, ConsensusClustering(2, random_state=0).fit_predict(X))
    1.0
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        estimator: Any = None,
        n_estimators: int = 30,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.random_state = random_state

    def _default(self) -> Estimator:
        return KMeans()

    def fit(self, X: Samples, y: Any = None) -> Self:
        """Cluster the samples. If this fails, nothing changes.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Or anything else that the members take.
        y : None
            Ignored.

        Returns
        -------
        self : object
        """
        return self._fit_atomically(X)

    def _fit(self, X: Samples) -> None:
        listed = self._listed()
        X = check_samples(self, X, needs_of(listed), reset=True)
        if n_rows(X) < self.n_clusters:
            raise ValueError(
                f"n_clusters={self.n_clusters} is more than n_samples={n_rows(X)}; "
                "pass fewer clusters."
            )
        blocks = [
            _incidence(self._cluster(listed[index % len(listed)], X, index))
            for index in range(self.n_estimators)
        ]
        incidence = sparse.hstack(blocks, format="csr")
        placed = np.flatnonzero(np.diff(incidence.indptr))
        if min(len(placed), incidence.shape[1]) < self.n_clusters:
            raise ValueError(
                f"The members put {len(placed)} samples into {incidence.shape[1]} "
                f"clusters in all, too few for n_clusters={self.n_clusters}; pass "
                "members that find more."
            )
        embedding = _spectral_embedding(incidence[placed], self.n_clusters, self._seed)
        final = KMeans(self.n_clusters, n_init=10, random_state=self._seed)
        self.labels_ = np.full(n_rows(X), -1)
        self.labels_[placed] = final.fit_predict(embedding)

    def _listed(self) -> list[Estimator]:
        """Check the parameters, and give the members that were written down."""
        check_number("n_clusters", self.n_clusters, 1, integer=True)
        listed = listed_estimators(self._spec)
        check_number("n_estimators", self.n_estimators, len(listed), integer=True)
        if not listed or not all(
            not isinstance(m, type) and hasattr(m, _method(m)) for m in listed
        ):
            raise ValueError(
                f"estimator={self.estimator!r} is not valid; pass a clusterer with "
                "fit_predict, a frozen one with predict, or a list of them."
            )
        return listed

    def _cluster(self, template: Estimator, X: Samples, index: int) -> Array:
        seed = derive_seed(self._seed, index)
        member = seeded(template, seed)
        with blame(index, member), warnings.catch_warnings():
            if self.estimator is None:
                # Rough cells will do, and their boundaries differ more.
                size = _n_cells(n_rows(X), self.n_clusters, seed)
                member.set_params(n_clusters=size, max_iter=5)
                warnings.simplefilter("ignore", ConvergenceWarning)
            return np.asarray(getattr(member, _method(member))(X))


def _method(member: Estimator) -> str:
    return "predict" if is_frozen(member) else "fit_predict"


def _n_cells(n_samples: int, n_clusters: int, seed: int) -> int:
    """Draw a default member's number of clusters."""
    fewest = max(min(math.isqrt(n_samples), 30), 2 * n_clusters)
    fewest = max(min(fewest, n_samples // 4), n_clusters)
    most = max(min(2 * fewest, n_samples // 2), fewest)
    return int(np.random.default_rng(seed).integers(fewest, most + 1))


def _incidence(labels: Array) -> sparse.csr_array:
    """Return the (n_samples, n_found) cluster indicators; noise has none."""
    rows = np.flatnonzero(labels != -1)
    found, columns = np.unique(labels[rows], return_inverse=True)
    cells = np.ones(len(rows)), (rows, columns)
    return sparse.csr_array(cells, shape=(len(labels), len(found)))


def _spectral_embedding(incidence: sparse.csr_array, size: int, seed: int) -> Array:
    """Return unit rows of the leading eigenvectors of the normalised co-association.

    That matrix is B Bᵀ for a scaled incidence B. So if v is an eigenvector of the
    small matrix Bᵀ B, then B v is one of B Bᵀ.
    """
    degree = incidence @ incidence.sum(axis=0)
    scaled = sparse.diags_array(degree**-0.5) @ incidence
    overlap = scaled.T @ scaled
    count = overlap.shape[0]
    if count <= max(_MAX_DENSE, size + 1):
        values, vectors = linalg.eigh(overlap.toarray(), driver="evd")
        values, vectors = values[-size:], vectors[:, -size:]
    else:
        start = np.random.default_rng(seed).random(count)
        values, vectors = eigsh(overlap, size, which="LA", v0=start)
    real = values > 1e-10
    return normalize(scaled @ (vectors[:, real] / np.sqrt(values[real])))
