"""Speed, as a ratio to a peer in the same run.

    python benchmarks/speed.py --data DIR [--only solver nets fit import]

Work runs on one thread and is timed in CPU seconds.
"""

import argparse
import importlib
import resource
import subprocess
import sys

from common import best_time, load_table, publish, split
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from sk_dive import DiverseEnsembleClassifier, RandInitEnsembleClassifier


def row(work, ours, peer, unit="s"):
    cells = [f"{value:.3g} {unit}" for value in (ours, peer)]
    return work, *cells, f"{ours / peer:.2f}"


def warm_up():
    """Import and compile what a fit needs, and keep it all on one thread."""
    import torch

    torch.set_num_threads(1)
    X, y = make_classification(3000, 16, random_state=0)
    DiverseEnsembleClassifier(steps_per_cycle=1, random_state=0).fit(X, y)
    threadpool_limits(1)


def default_fit(args):
    warm_up()
    X, X_test, y, _ = split(*load_table(args.data, args.table), seed=10)
    ours, plain = DiverseEnsembleClassifier(), RandInitEnsembleClassifier()
    fit, peer = [
        best_time(lambda model=model: model.set_params(random_state=10).fit(X, y), 1)
        for model in (ours, plain)
    ]
    yield row(f"Default fit on {args.table} / RandInit", fit, peer)
    forest = RandomForestClassifier(random_state=0).fit(X, y)
    one = [
        1000 * best_time(lambda model=model: model.predict_proba(X_test[:1]), 30)
        for model in (ours, forest)
    ]
    yield row("predict_proba, one sample / a random forest", *one, "ms")


def imports(args):
    def seconds(module):
        command = [sys.executable, "-c", f"import {module}"]
        return best_time(lambda: subprocess.run(command, check=True), 5, children_time)

    def children_time():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    work = "import sk_dive / import sklearn.ensemble"
    yield row(work, seconds("sk_dive"), seconds("sklearn.ensemble"))


PARTS = {
    "solver": lambda args: importlib.import_module("speed_assignment").run(args.data),
    "nets": lambda args: importlib.import_module("speed_nets").run(args.data),
    "fit": default_fit,
    "import": imports,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--data", required=True, help="folder that holds the tables")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--table", default="letter", help="for the default fit")
    args = parser.parse_args()
    for part in args.only:
        rows = [cells[:4] for cells in PARTS[part](args)]
        publish(f"speed_{part}", ["Work", "Ours", "Peer", "Ratio"], rows)
