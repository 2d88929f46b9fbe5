"""Neighbour search: the choice of library, the size rule, and growth with size.

    python benchmarks/neighbors.py [libraries] [crossover] [growth]

``libraries`` needs ``pip install usearch pynndescent``. Times are CPU seconds on one
thread, and each measurement of a library or of growth has a fresh process.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from common import best_time, rst_table
from sklearn.datasets import make_classification
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from sk_dive._geometry.approximate import CellSearch, partition
from sk_dive._geometry.exact import ExactSearch
from sk_dive._geometry.neighbors import NeighborIndex

K = 16


def samples(n):
    """Give n standardised samples of 32 features, 10 of them pure noise."""
    Z, _ = make_classification(
        n, 32, n_informative=12, n_redundant=10, n_classes=10, random_state=0
    )
    Z -= Z.mean(axis=0)
    Z /= Z.std(axis=0)
    return Z


def recall(indices, Q, Z):
    true = NearestNeighbors(algorithm="brute").fit(Z).kneighbors(Q, K)[1]
    return f"{(indices[:, :, None] == true[:, None]).any(axis=2).mean():.2f}"


def faiss_cells(Z, threads):
    return CellSearch(Z, *partition(Z, 0)).search_stored(K)[1]


def faiss_hnsw(Z, threads):
    import faiss

    faiss.omp_set_num_threads(threads)
    index = faiss.IndexHNSWFlat(Z.shape[1], 12)
    index.hnsw.efConstruction, index.hnsw.efSearch = 24, K
    index.add(Z)
    return index.search(Z, K)[1]


def usearch_hnsw(Z, threads):
    from usearch.index import Index

    index = Index(
        ndim=Z.shape[1],
        metric="l2sq",
        dtype="f32",
        connectivity=12,
        expansion_add=24,
        expansion_search=K,
    )
    index.add(np.arange(len(Z)), Z, threads=threads)
    return index.search(Z, K, threads=threads).keys


def pynndescent(Z, threads):
    from pynndescent import NNDescent

    return NNDescent(Z, n_neighbors=K, random_state=0, n_jobs=threads).neighbor_graph[0]


def measure_library(graph, n=40_000):
    Z = samples(n).astype(np.float32)
    start_up = best_time(lambda: graph(Z[:1000], 1), 1)
    start = time.process_time()
    indices = graph(Z, 1)
    seconds = time.process_time() - start
    alone = graph(Z[:5000], 1)
    with threadpool_limits(2):
        same = np.array_equal(alone, graph(Z[:5000], 2))
    times = (f"{t:.1f}" for t in (start_up, seconds, start_up + seconds))
    found = recall(indices[:500], Z[:500], Z)
    return graph.__name__.replace("_", " "), *times, found, "yes" if same else "no"


def measure_growth(n):
    Z = samples(n + 500)
    Z, Q = Z[:n], Z[n:]
    start = time.process_time()
    index = NeighborIndex(Z)
    indices = index.graph(K)[1]
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    answer = index.query(Q, K)[1]
    recalls = recall(indices[:500], Z[:500], Z), recall(answer, Q, Z)
    return f"{n:,}", f"{seconds:.1f}", f"{peak:.2f}", *recalls


def measure_crossover(n):
    Z = samples(n + 1000)
    Z, Q = Z[:n], Z[n:]
    exact, cells = ExactSearch(Z), CellSearch(Z, *partition(Z, 0))
    times = [best_time(lambda s=s: s.search(Q, K), 2) for s in (exact, cells)]
    found = recall(cells.search(Q, K)[1], Q, Z)
    return f"{n:,}", *(f"{1000 * t:.0f}" for t in times), found


def on_one_thread(measure, case):
    with threadpool_limits(1):
        return measure(case)


def in_fresh_process(measure, case):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(on_one_thread, measure, case).result()


TABLES = {
    "libraries": (
        ["Library", "Start-up, s", "Graph, s", "Total, s", "Recall", "Reproducible"],
        in_fresh_process,
        measure_library,
        [faiss_cells, faiss_hnsw, usearch_hnsw, pynndescent],
    ),
    "crossover": (
        ["Samples", "Exact, µs", "Approximate, µs", "Recall"],
        on_one_thread,
        measure_crossover,
        [10_000, 20_000, 40_000, 80_000],
    ),
    "growth": (
        ["Samples", "Graph, s", "Peak memory, GB", "Graph recall", "Query recall"],
        in_fresh_process,
        measure_growth,
        [100_000, 1_000_000],
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    for name in parser.parse_args().tables:
        header, runner, measure, cases = TABLES[name]
        rows = [runner(measure, case) for case in cases]
        print(rst_table(header, rows), end="\n\n", flush=True)
