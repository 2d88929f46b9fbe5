"""Compare KNORA-U, KNORA-E, OLA and LCA with DESlib's, on the same pools and rows.

DESlib 0.3.7 needs scikit-learn 1.5, so this script runs its half in another Python:
the one given by --deslib-python, or else a temporary environment that it makes.

    OMP_NUM_THREADS=1 python benchmarks/dynamic_selection.py --data DIR
"""

import argparse
import subprocess
import sys
import tempfile
import time
import venv
from itertools import product
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

METHODS = "KNORAU", "KNORAE", "OLA", "LCA"
POOLS = {
    "10 trees": (10, DecisionTreeClassifier),
    "10 logistic": (10, LogisticRegression),
    "100 trees": (100, DecisionTreeClassifier),
}
K = 7


def train_pool(name, X, y):
    """Bag seeded members. Both halves do this, since pickles do not cross versions."""
    size, kind = POOLS[name]
    params = {"solver": "newton-cg", "tol": 1e-8} if kind is LogisticRegression else {}
    pool = []
    for seed in range(size):
        rows = np.random.RandomState(seed).randint(len(y), size=len(y))
        pool.append(kind(random_state=seed, **params).fit(X[rows], y[rows]))
    return pool


def labels_of(pool, X):
    return np.column_stack([member.predict(X) for member in pool])


def timed_predict(model, X):
    """Return the labels, and the least CPU time of five calls."""
    times = []
    for _ in range(5):
        start = time.process_time()
        labels = model.predict(X)
        times.append(time.process_time() - start)
    return labels, min(times)


def run_deslib(path, pool_name):
    """Be the other half: read the rows at ``path``, and leave the results there."""
    from deslib import dcs, des

    np.seterr(invalid="ignore")  # its KNORAU divides 0 by 0 where nobody has a vote
    data = dict(np.load(path))
    pool = train_pool(pool_name, data["X_pool"], data["y_pool"])
    results = {"labels": labels_of(pool, np.vstack([data["X_dsel"], data["X_test"]]))}
    for method in METHODS:
        kind = getattr(des if method.startswith("KNORA") else dcs, method)
        model = kind(pool, k=K, random_state=0).fit(data["X_dsel"], data["y_dsel"])
        results[method], results[f"{method} time"] = timed_predict(
            model, data["X_test"]
        )
    np.savez(path, **results)


def find_ties(pool, X_dsel, y_dsel, X_test):
    """Mark, for each method, the test rows on which its definition leaves a choice."""
    distances = cdist(X_test, X_dsel)
    near = np.argpartition(distances, range(K + 1), axis=1)[:, : K + 1]
    level = np.diff(np.take_along_axis(distances, near, axis=1), axis=1) < 1e-9
    # Which of two copies of a row comes first makes no difference...
    copies = np.unique(np.c_[X_dsel, y_dsel], axis=0, return_inverse=True)[1].ravel()
    swappable = level & (np.diff(copies[near], axis=1) != 0)
    # ...unless they straddle the region's edge along with another row.
    at_edge = np.logical_and.accumulate(level[:, ::-1], axis=1)[:, ::-1]
    edge = (swappable & at_edge).any(axis=1)

    near, said = near[:, :K], labels_of(pool, X_test)
    right = (labels_of(pool, X_dsel) == y_dsel[:, None])[near]
    named = y_dsel[near][:, :, None] == said[:, None]
    ballots = said[:, :, None] == np.unique(y_dsel)

    def best(scores):
        return scores == scores.max(axis=1, keepdims=True)

    def tied(votes):
        return best(np.einsum("nm,nmc->nc", votes.astype(int), ballots)).sum(axis=1) > 1

    def split(members):
        return (ballots & members[:, :, None]).any(axis=1).sum(axis=1) > 1

    hits, streak = right.sum(axis=1), right.cumprod(axis=1).sum(axis=1)
    by_class = (right & named).sum(axis=1) / np.maximum(named.sum(axis=1), 1)
    return {
        "KNORAU": edge | tied(hits),
        "KNORAE": swappable.any(axis=1) | tied(best(streak)),
        "OLA": edge | split(best(hits)),
        "LCA": edge | split(best(by_class)),
    }


def compare(folder, table, pool_name, python, scratch):
    # The other half has none of these.
    from common import load_table, split
    from sklearn.frozen import FrozenEstimator

    from sk_dive import DynamicSelectionClassifier, aggregation

    X, y = load_table(folder, table)
    X, X_test, y, y_test = split(X, np.unique(y, return_inverse=True)[1], seed=0)
    X_pool, X_dsel, y_pool, y_dsel = train_test_split(
        X, y, test_size=0.5, random_state=0, stratify=y
    )
    path = scratch / "exchange.npz"
    np.savez(
        path, X_pool=X_pool, y_pool=y_pool, X_dsel=X_dsel, y_dsel=y_dsel, X_test=X_test
    )
    subprocess.run([python, __file__, "--as-deslib", path, pool_name], check=True)
    theirs = dict(np.load(path))
    pool = train_pool(pool_name, X_pool, y_pool)
    if (labels_of(pool, np.vstack([X_dsel, X_test])) != theirs["labels"]).any():
        sys.exit(f"The two versions of scikit-learn trained different {pool_name}.")

    ties = find_ties(pool, X_dsel, y_dsel, X_test)
    for method in METHODS:
        model = DynamicSelectionClassifier(
            [FrozenEstimator(member) for member in pool],
            aggregator=getattr(aggregation, method)(n_neighbors=K),
            embedding="passthrough",
            random_state=0,
        )
        ours, seconds = timed_predict(model.fit(X_dsel, y_dsel), X_test)
        clear = ~ties[method]
        yield [
            table,
            pool_name,
            method,
            f"{(ours != theirs[method])[clear].sum()} of {clear.sum()}",
            f"{100 * (theirs[method] == y_test).mean():.1f}",
            f"{100 * (ours == y_test).mean():.1f}",
            f"{theirs[f'{method} time'] / seconds:.1f}",
        ]


def make_environment(folder):
    venv.create(folder, with_pip=True)
    python = folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    packages = "deslib==0.3.7", "scikit-learn==1.5.*"
    subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return python


def main():
    from common import publish

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder of CSV tables")
    parser.add_argument("--deslib-python", help="a Python that has DESlib 0.3.7")
    parser.add_argument("--tables", nargs="+", default=["letter", "satellite"])
    parser.add_argument("--pools", nargs="+", default=list(POOLS), choices=list(POOLS))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        python = args.deslib_python or make_environment(scratch / "deslib")
        rows = []
        for pool, table in product(args.pools, args.tables):
            for row in compare(args.data, table, pool, python, scratch):
                print(*row, sep=" | ", file=sys.stderr)
                rows.append(row)
    header = "Data", "Pool", "Method", "Differ", "DESlib, %", "Ours, %", "Speed-up"
    publish("deslib", header, rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as-deslib"]:
        run_deslib(*sys.argv[2:])
    else:
        main()
