"""Approximate neighbours, through faiss's inverted file.

k-means splits the samples into cells of about equal size, and a query scans its few
nearest cells. So a query costs nearly the same at any number of samples.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from sk_dive._data.types import Array
from sk_dive._geometry.exact import ExactSearch, Frame, Neighbors, nearest

_CELL_SIZE = 400
_GRAPH_PROBES = 6  # cells scanned for a stored sample
_QUERY_PROBES = 12  # and for a new one, where a miss can change a prediction
_TRAINING_SIZE = 16  # samples a cell that k-means sees
_BLOCK = 2**18  # numbers handed to faiss at once


def partition(Z: Array, seed: int) -> tuple[Array, Array]:
    """Give the cells' centres, and each sample's nearest cells, its own first."""
    n, d = Z.shape
    n_cells = max(1, n // _CELL_SIZE)
    frame = Frame(Z)
    rng = np.random.default_rng(seed)
    sample = rng.choice(n, min(n, _TRAINING_SIZE * n_cells), replace=False)
    cells = np.empty((n, min(_GRAPH_PROBES, n_cells)), dtype=np.int32)
    with _one_thread() as faiss:
        kmeans = faiss.Kmeans(d, n_cells, niter=4, min_points_per_centroid=1)
        kmeans.train(_single(frame, Z[sample]))
        for part in _parts(n, d):
            cells[part] = kmeans.index.search(_single(frame, Z[part]), cells.shape[1])[
                1
            ]
    return kmeans.centroids.astype(np.float64) / frame.scale + frame.centre, cells


class CellSearch:
    """Search among the samples ``Z``, split by :func:`partition`."""

    def __init__(self, Z: Array, centres: Array, cells: Array) -> None:
        self.Z = Z
        self.cells = cells
        self.frame = Frame(Z)
        # faiss would choose a query's cells by a product that rounds with the batch.
        self.centres = ExactSearch(centres)
        n, d = Z.shape
        with _one_thread() as faiss:
            from faiss.contrib.ivf_tools import add_preassigned

            self.index = faiss.IndexIVFFlat(faiss.IndexFlatL2(d), d, len(centres))
            self.index.is_trained = True
            for part in _parts(n, d):
                own = cells[part, 0].astype(np.int64)
                add_preassigned(self.index, _single(self.frame, Z[part]), own)
        self.index.nprobe = min(_QUERY_PROBES, len(centres))
        # Crowds of identical samples share a cell, and must not make a scan long.
        self.index.max_codes = 8 * _QUERY_PROBES * _CELL_SIZE

    def search(self, Q: Array, k: int) -> Neighbors:
        """Give k near samples for each query, for 1 <= k <= n."""
        return self._scan(Q, self.centres.search(Q, self.index.nprobe)[1], k)

    def search_stored(self, k: int) -> Neighbors:
        """Give k near samples for each stored sample, from its known cells."""
        return self._scan(self.Z, self.cells, k)

    def _scan(self, Q: Array, cells: Array, k: int) -> Neighbors:
        if k > _CELL_SIZE:  # So many neighbours reach well beyond a few cells.
            return self._exact.search(Q, k)
        distances = np.empty((len(Q), k))
        indices = np.empty((len(Q), k), dtype=np.intp)
        # Queries of one cell scan much the same samples, which then stay in the cache.
        order = np.argsort(cells[:, 0], kind="stable")
        for part in _parts(len(Q), max(k, Q.shape[1])):
            rows = order[part]
            block = Q[rows]
            found = self._find(block, cells[rows], k)
            if (short := (found < 0).any(axis=1)).any():
                found[short] = self._exact.search(block[short], k)[1]
            pairs = np.arange(len(rows)).repeat(k), found.ravel()
            distances[rows], indices[rows] = nearest(self.Z, block, *pairs, k)
        return distances, indices

    def _find(self, Q: Array, cells: Array, k: int) -> Array:
        """Give the (len(Q), k) nearest in ``cells``, padded by -1 where too few."""
        # faiss reads a fixed number of cells a query, and skips those named -1.
        probes = np.full((len(Q), self.index.nprobe), -1)
        probes[:, : cells.shape[1]] = cells
        with _one_thread():
            single, unused = _single(self.frame, Q), np.zeros(probes.shape, np.float32)
            return self.index.search_preassigned(single, k, probes, unused)[1]

    @cached_property
    def _exact(self) -> ExactSearch:
        return ExactSearch(self.Z)


@contextmanager
def _one_thread() -> Iterator[Any]:
    """Import faiss, and keep it to the calling thread.

    Its k-means then rounds alike at any thread count, and its own OpenMP library
    starts no threads beside torch's.
    """
    import faiss

    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield faiss
    finally:
        faiss.omp_set_num_threads(threads)


def _single(frame: Frame, Z: Array) -> Array:
    return frame.move(Z).astype(np.float32)


def _parts(n: int, width: int) -> Iterator[slice]:
    step = max(1, _BLOCK // width)
    return (slice(start, start + step) for start in range(0, n, step))
