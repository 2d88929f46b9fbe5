"""Approximate neighbours, through faiss's inverted file.

k-means splits the samples into cells of about equal size, and a query scans its few
nearest cells. So a query costs nearly the same at any number of samples.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from sk_dive._data.types import Array
from sk_dive._geometry.exact import ExactSearch, Neighbors, nearest
from sk_dive._geometry.frame import Frame

_CELL_SIZE = 640
_PROBES = 8  # cells scanned for a query
_CROWD = 8 * _CELL_SIZE  # identical samples share a cell, and must not make a scan long
_TRAINING_SIZE = 16  # samples a cell that k-means sees
_BLOCK = 2**18  # numbers handed to faiss at once


def partition(Z: Array, seed: int) -> tuple[Array, Array]:
    """Return the cells' centres, and each sample's nearest cells, its own first."""
    n, d = Z.shape
    n_cells = max(1, n // _CELL_SIZE)
    frame = Frame(Z)
    rng = np.random.default_rng(seed)
    sample = rng.choice(n, min(n, _TRAINING_SIZE * n_cells), replace=False)
    cells = np.empty((n, min(_PROBES, n_cells)), dtype=np.int32)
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

    def search(self, Q: Array, k: int) -> Neighbors:
        """Return k near samples for each query, for 1 <= k <= n."""
        if k > _CELL_SIZE:  # So many neighbours reach well beyond a few cells.
            return self._exact.search(Q, k)
        index = self._inverted_file
        cells = self.centres.search(Q, index.nprobe)[1]
        found = np.empty((len(Q), k), dtype=np.intp)
        # Queries of one cell scan much the same samples, which then stay in the cache.
        order = np.argsort(cells[:, 0], kind="stable")
        with _one_thread():
            for part in _parts(len(Q), max(k, Q.shape[1])):
                rows = order[part]
                block, probes = _single(self.frame, Q[rows]), cells[rows]
                unused = np.zeros(probes.shape, dtype=np.float32)
                found[rows] = index.search_preassigned(block, k, probes, unused)[1]
        return self._measure(Q, found)

    def search_stored(self, k: int) -> Neighbors:
        """Return k near samples for each stored sample.

        The batch is always the same, so each cell can meet all the samples that scan
        it in one matrix product, which is faster than :meth:`search`.
        """
        if k > _CELL_SIZE:
            return self._exact.search(self.Z, k)
        Z, centres, scale = self.Z, self.centres.Z, self.frame.scale
        residents = _by_cell(self.cells[:, :1], len(centres))
        visitors = _by_cell(self.cells, len(centres))
        with _one_thread() as faiss, threadpool_limits(1, "blas"):
            best = faiss.ResultHeap(len(Z), k)
            for centre, own, guests in zip(centres, residents, visitors, strict=True):
                if not len(own):
                    continue
                own = own[:_CROWD].astype(np.int64)
                # (x, |x|², 1) times (-2y, 1, |y|²) is the squared distance.
                cell = _lifted((Z[own] - centre) * scale)
                cell = np.c_[-2 * cell[:, :-2], cell[:, -1], cell[:, -2]].T
                for part in _parts(len(guests), max(cell.shape)):
                    block = _lifted((Z[guests[part]] - centre) * scale)
                    best.add_result_subset(guests[part], block @ cell, own)
        return self._measure(Z, best.I)

    def _measure(self, Q: Array, found: Array) -> Neighbors:
        """Measure and sort ``found``, in which -1 means that the cells held too few."""
        k = found.shape[1]
        if (short := (found < 0).any(axis=1)).any():
            found[short] = self._exact.search(Q[short], k)[1]
        distances = np.empty(found.shape)
        for part in _parts(len(Q), 64 * k):
            pairs = np.arange(len(Q[part])).repeat(k), found[part].ravel()
            distances[part], found[part] = nearest(self.Z, Q[part], *pairs, k)
        return distances, found

    @cached_property
    def _inverted_file(self) -> Any:
        (n, d), n_cells = self.Z.shape, len(self.centres.Z)
        with _one_thread() as faiss:
            from faiss.contrib.ivf_tools import add_preassigned

            index = faiss.IndexIVFFlat(faiss.IndexFlatL2(d), d, n_cells)
            index.is_trained = True
            for part in _parts(n, d):
                own = self.cells[part, 0].astype(np.int64)
                add_preassigned(index, _single(self.frame, self.Z[part]), own)
        index.nprobe = min(_PROBES, n_cells)
        index.max_codes = _PROBES * _CROWD
        return index

    @cached_property
    def _exact(self) -> ExactSearch:
        return ExactSearch(self.Z)


@contextmanager
def _one_thread() -> Iterator[Any]:
    """Import faiss, and keep it to the calling thread.

    Its k-means then rounds alike at any thread count, and its own OpenMP library
    starts no threads beside torch's.
    """
    if sys.platform == "darwin":
        import torch  # noqa: F401  There, loading it after faiss can crash the process.
    import faiss

    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield faiss
    finally:
        faiss.omp_set_num_threads(threads)


def _by_cell(cells: Array, n_cells: int) -> list[Array]:
    """Return, for each cell, the rows of ``cells`` that name it."""
    n, width = cells.shape
    starts = np.arange(0, cells.size + 1, width)
    parts = np.ones(cells.size, dtype=bool), cells.ravel(), starts
    table = sparse.csr_array(parts, shape=(n, n_cells)).tocsc()
    return np.split(table.indices, table.indptr[1:-1])


def _lifted(Z: Array) -> Array:
    """Return the float32 rows (z, |z|², 1)."""
    lifted = np.ones((len(Z), Z.shape[1] + 2), dtype=np.float32)
    lifted[:, :-2], lifted[:, -2] = Z, np.einsum("ij,ij->i", Z, Z)
    return lifted


def _single(frame: Frame, Z: Array) -> Array:
    return frame.move(Z).astype(np.float32)


def _parts(n: int, width: int) -> Iterator[slice]:
    step = max(1, _BLOCK // width)
    return (slice(start, start + step) for start in range(0, n, step))
