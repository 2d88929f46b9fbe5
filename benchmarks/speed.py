"""Speed and memory, each as a ratio to a peer in the same run.

    python benchmarks/speed.py --data DIR [--only solver nets fit scale workers import]

Work runs on one thread and is timed in CPU seconds, except for "workers", which needs
two idle cores. "scale" takes a few minutes and about 3 GB.
"""

import argparse
import importlib
import multiprocessing
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import best_time, load_table, rst_table, split
from joblib.externals.loky import get_reusable_executor
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from threadpoolctl import threadpool_limits

from sk_dive import DiverseEnsembleClassifier, RandInitEnsembleClassifier


def row(work, ours, peer, target, unit="s"):
    cells = [f"{value:.3g} {unit}" for value in (ours, peer)]
    return work, *cells, f"{ours / peer:.2f}", target


def warm_up():
    """Import and compile what a fit needs, and keep it all on one thread."""
    import torch

    torch.set_num_threads(1)
    X, y = make_classification(3000, 16, random_state=0)
    DiverseEnsembleClassifier(steps_per_cycle=1, random_state=0).fit(X, y)
    threadpool_limits(1)


def default_fit(data):
    warm_up()
    X, X_test, y, _ = split(*load_table(data, "letter"), seed=0)
    ours, plain = DiverseEnsembleClassifier(), RandInitEnsembleClassifier()
    times = [  # in turns, since a shared machine's speed drifts
        best_time(lambda model=model: model.set_params(random_state=0).fit(X, y), 1)
        for model in (ours, plain, ours, plain)
    ]
    fit, peer = np.mean(times[::2]), np.mean(times[1::2])
    assigning = sum(ours.history_["assign_time"])
    yield row("Default fit on letter / RandInit", fit, peer, "<= 1.5")
    yield row("Its assignment / the whole fit", assigning, fit, "<= 0.1")
    forest = RandomForestClassifier(random_state=0).fit(X, y)
    one = [
        1000 * best_time(lambda model=model: model.predict_proba(X_test[:1]), 30)
        for model in (ours, forest)
    ]
    yield row("predict_proba, one sample / a random forest", *one, "<= 1", "ms")
    iris = best_time(
        lambda: DiverseEnsembleClassifier().fit(*load_iris(return_X_y=True))
    )
    yield "Default fit on iris", f"{iris:.2f} s", "", "", "< 1 s"


def large_fit(n):
    """Give the seconds and the peak gigabytes of a default fit on n samples."""
    warm_up()
    X, y = make_classification(n, 32, n_informative=16, n_classes=5, random_state=0)
    seconds = best_time(lambda: DiverseEnsembleClassifier(random_state=0).fit(X, y), 1)
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def scale(data):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        small, large = pool.map(large_fit, [100_000, 1_000_000])
    work = "1,000,000 / 100,000 samples of 32 features"
    yield row(f"Fit, {work}", large[0], small[0], "<= 13")
    yield row(f"Peak memory, {work}", large[1], small[1], "< 4 GB", "GB")


def workers(data):
    X, _, y, _ = split(*load_table(data, "phoneme"), seed=0)
    member = GradientBoostingClassifier(n_estimators=200)

    def seconds(kind, n_jobs):
        ensemble = kind(member, n_jobs=n_jobs, random_state=0)
        return best_time(lambda: ensemble.fit(X, y), 1, time.perf_counter)

    def one_round():
        get_reusable_executor().shutdown()  # joblib keeps its workers between fits
        ours = [seconds(DiverseEnsembleClassifier, n_jobs) for n_jobs in (1, 2, 2)]
        return *ours, seconds(BaggingClassifier, 1), seconds(BaggingClassifier, 2)

    DiverseEnsembleClassifier(RandomForestClassifier(1)).fit(X, y)  # loads the solver
    with threadpool_limits(1):
        alone, first, later, *bagged = np.min([one_round() for _ in range(2)], axis=0)
    work = "Boosted members, n_jobs=1 / n_jobs=2"
    yield row(f"{work}, starting the workers", alone, first, ">= 1.6")
    yield row(f"{work}, workers running", alone, later, ">= 1.6")
    yield row("The same for scikit-learn's Bagging, workers running", *bagged, "")


def imports(data):
    def seconds(module):
        command = [sys.executable, "-c", f"import {module}"]
        return best_time(lambda: subprocess.run(command, check=True), 5, children_time)

    def children_time():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    work = "import sk_dive / import sklearn.ensemble"
    yield row(work, seconds("sk_dive"), seconds("sklearn.ensemble"), "<= 1.5")


PARTS = {
    "solver": lambda data: importlib.import_module("speed_assignment").run(data),
    "nets": lambda data: importlib.import_module("speed_nets").run(data),
    "fit": default_fit,
    "scale": scale,
    "workers": workers,
    "import": imports,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--data", required=True, help="folder that holds the tables")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    rows = [cells for part in args.only for cells in PARTS[part](args.data)]
    print(rst_table(["Work", "Ours", "Peer", "Ratio", "Target"], rows))
