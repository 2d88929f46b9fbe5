"""Neighbour search: where the exact one loses, and growth with size.

    python benchmarks/neighbors.py [crossover] [growth]

Times are CPU seconds on one thread, and each measurement of growth has a fresh process.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from common import best_time, peak_gb, publish
from sklearn.datasets import make_classification
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from sk_dive._geometry.approximate import CellSearch, partition
from sk_dive._geometry.exact import ExactSearch
from sk_dive._geometry.neighbors import NeighborIndex

K = 16


def samples(n):
    """Return n standardised samples of 32 features, 10 of them pure noise."""
    Z, _ = make_classification(
        n, 32, n_informative=12, n_redundant=10, n_classes=10, random_state=0
    )
    Z -= Z.mean(axis=0)
    Z /= Z.std(axis=0)
    return Z


def recall(indices, Q, Z):
    true = NearestNeighbors(algorithm="brute").fit(Z).kneighbors(Q, K)[1]
    return f"{(indices[:, :, None] == true[:, None]).any(axis=2).mean():.2f}"


def measure_growth(n):
    Z = samples(n + 500)
    Z, Q = Z[:n], Z[n:]
    start = time.process_time()
    index = NeighborIndex(Z)
    indices = index.graph(K)[1]
    seconds = time.process_time() - start
    peak = peak_gb()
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
    "crossover": (
        ["Stored samples", "Exact, µs", "Approximate, µs", "Recall"],
        on_one_thread,
        measure_crossover,
        [20_000, 40_000, 80_000],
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
        publish(f"neighbors_{name}", header, rows)
