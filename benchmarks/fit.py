"""What a fit costs and keeps: a bad entry in a list, a time limit, and large tables.

    python benchmarks/fit.py DIR bad_entry max_time
    python benchmarks/fit.py DIR large --rows 100000 1000000

Run it on one thread, and ``max_time`` on a machine that does nothing else.
"""

import argparse
import time
import warnings
from pathlib import Path

import mixed
import numpy as np
from common import load_table, peak_gb, publish, split
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from sk_dive import DiverseEnsembleClassifier, DiverseEnsembleRegressor


def bad_entry(args):
    """Add one nearest neighbour to a linear model, on each of the mixed tables."""
    ratios = []
    for path in sorted((args.folder / "mixed").rglob("*.csv*")):
        X, X_test, y, y_test = mixed.load(path, args.seed)
        numbers = mixed.is_regression(path)
        good = mixed.MEMBERS["linear"][numbers]
        bad = KNeighborsRegressor(1) if numbers else KNeighborsClassifier(1)
        kind = DiverseEnsembleRegressor if numbers else DiverseEnsembleClassifier
        losses = []
        for model in kind([good, bad]), good, kind(good):
            model.set_params(random_state=args.seed).fit(X, y)
            losses.append(
                root_mean_squared_error(y_test, model.predict(X_test))
                if numbers
                else log_loss(y_test, model.predict_proba(X_test))
            )
        ratios.append(losses[0] / np.array(losses[1:]))
    names = "The linear model alone", "An ensemble of the linear model"
    rows = [
        [name, f"{np.exp(np.log(own).mean()):.3f}", f"{own.max():.3f}"]
        for name, own in zip(names, np.transpose(ratios), strict=True)
    ]
    publish("bad_entry", ["The list's loss, against", "Mean", "Worst"], rows)


def max_time(args):
    X, X_test, y, y_test = split(*load_table(args.folder, "letter"), args.seed)
    DiverseEnsembleClassifier().fit(X[:100], y[:100])  # Imports and compiles.
    rows = []
    for seconds in 5, 20:
        model = DiverseEnsembleClassifier(
            "tabular", max_time=seconds, random_state=args.seed
        )
        began = time.perf_counter()
        model.fit(X, y)
        took = time.perf_counter() - began
        rows.append(
            [seconds, f"{took:.1f}", f"{100 * model.score(X_test, y_test):.1f}"]
        )
    publish("max_time", ["``max_time``", "Seconds taken", "Accuracy, %"], rows)


def large(args):
    """Fit growing tables, so that the peak memory is that of the latest."""
    rows = []
    for n in sorted(args.rows):
        X, y = make_classification(
            n + 20_000,
            32,
            n_informative=12,
            n_classes=8,
            n_clusters_per_class=4,
            random_state=args.seed,
        )
        row = [f"{n:,}"]
        for kind in DiverseEnsembleClassifier, HistGradientBoostingClassifier:
            began = time.process_time()
            model = kind(random_state=args.seed).fit(X[:n], y[:n])
            row.append(f"{time.process_time() - began:.0f}")
            row.append(f"{100 * model.score(X[n:], y[n:]):.1f}")
        peak = peak_gb()
        rows.append([*row, f"{peak:.1f}"])
        print(*rows[-1], flush=True)
    header = [
        "Samples",
        "Our fit, s",
        "Accuracy, %",
        "Boosting's fit, s",
        "Accuracy, %",
    ]
    publish("large", [*header, "Peak GB"], rows)


def main():
    parts = {part.__name__: part for part in (bad_entry, max_time, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--rows", nargs="+", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--seed", type=int, default=10)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.parts:
        parts[name](args)


if __name__ == "__main__":
    main()
