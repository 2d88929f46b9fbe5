"""What each part of the method adds, and what a router without samples costs.

    python benchmarks/ablation.py DIR --members tree6 logistic --out results

The tables and splits are those of accuracy.py. Every difference is from the default fit
on the same test samples. Results are kept in ``--out``, so a run can be stopped and
printed again.
"""

import argparse
import pickle
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from accuracy import MEMBERS, SUITE
from common import encode, load_table, publish, rst_table
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier

from sk_dive import DiverseEnsembleClassifier
from sk_dive.aggregation._neighbors import closeness
from sk_dive.inspection._controls import control

CHANGES = {
    "defaults": {},
    "no_diversity": {"intra_diversity": 0.0, "inter_diversity": 0.0},
    "no_embedding": {"embedding": "passthrough"},
    "gate": {"aggregator": "gate"},
}
CONTROLS = "bagging", "bagging_routed", "kmeans_routed", "cells_routed"
FITS = [*CHANGES, *CONTROLS]
NAMES = {
    "bagging": "Bagging, averaged",
    "bagging_routed": "Bagging, routed",
    "kmeans_routed": "k-means regions, routed",
    "cells_routed": "Our start, routed, no curriculum",
    "no_diversity": "No diversity terms",
    "no_embedding": "No learned embedding",
    "neighbors": "No members: neighbours in the embedding",
    "raw_neighbors": "Neither: neighbours in the features",
    "gate": "A router that stores no samples",
}


def make(fit, member, seed):
    ours = DiverseEnsembleClassifier(MEMBERS[member], random_state=seed)
    if fit in CHANGES:
        return ours.set_params(**CHANGES[fit])
    if fit != "cells_routed":
        return control(ours, fit)
    model = control(ours, "kmeans_routed")
    model.start = "cells", 2  # The default start of refitted specialists.
    return model


def answers(model, X, y):
    """Return each test sample's hit and log loss."""
    proba = model.predict_proba(X)
    right = proba[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    return {
        "hit": model.classes_[proba.argmax(axis=1)] == y,
        "loss": -np.log(right.clip(np.finfo(float).eps)),
    }


def measure(fit, member, X, y, train, test, seed):
    """Make one fit, and return the answers of every method that reads it."""
    start = time.process_time()
    model = make(fit, member, seed).fit(X[train], y[train])
    seconds = time.process_time() - start
    results = {fit: answers(model, X[test], y[test]) | {"seconds": seconds}}
    if fit == "defaults":
        results[fit]["chosen"] = np.compress(
            model.selection_["chosen"], model.selection_["candidate"]
        )[0]
        for name, Z in {"neighbors": model.embed(X), "raw_neighbors": X}.items():
            voters = KNeighborsClassifier(16, weights=closeness).fit(Z[train], y[train])
            results[name] = answers(voters, Z[test], y[test])
    return {method: result | {"rows": test} for method, result in results.items()}


def paired(runs, method, key):
    """Return the mean difference from the defaults, and its standard error.

    ``runs`` has a list of splits for each table. The splits of a table share samples,
    so a sample that is tested again counts as one draw.
    """
    means, variances = [], []
    for splits in runs.values():
        rows = np.concatenate([split[method]["rows"] for split in splits])
        gaps = np.concatenate(
            [1.0 * split[method][key] - split["defaults"][key] for split in splits]
        )
        means.append(gaps.mean())
        variances.append(np.square(np.bincount(rows, gaps - gaps.mean())).sum())
        variances[-1] /= len(gaps) ** 2
    return np.mean(means), np.sqrt(np.sum(variances)) / len(runs)


def report(member, runs):
    def means(method, key):
        return [np.mean([s[method][key] for s in splits]) for splits in runs.values()]

    rows = [
        [
            method,
            *(f"{100 * hits:.1f}" for hits in means(method, "hit")),
            f"{100 * np.mean(means(method, 'hit')):.2f}",
            "{:+.2f} ± {:.2f}".format(*np.multiply(100, paired(runs, method, "hit"))),
            f"{np.mean(means(method, 'loss')):.3f}",
            "{:+.3f} ± {:.3f}".format(*paired(runs, method, "loss")),
        ]
        for method in next(iter(runs.values()))[0]
    ]
    header = [member, *runs, "mean", "difference", "log loss", "difference"]
    print(rst_table(header, rows), end="\n\n")


def summarize(runs):
    """Store each variant's difference from the default, for every kind of member."""
    rows = {method: [] for method in NAMES}
    for splits in runs.values():
        for method in rows.keys() & next(iter(splits.values()))[0].keys():
            points = np.multiply(100, paired(splits, method, "hit"))
            rows[method].append("{:+.1f} ± {:.1f}".format(*points))
            rows[method].append(
                "{:+.3f} ± {:.3f}".format(*paired(splits, method, "loss"))
            )
    header = [f"{member}: {what}" for member in runs for what in ("points", "log loss")]
    cells = [[NAMES[method], *row] for method, row in rows.items() if row]
    publish("parts", ["Variant", *header], cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", default=SUITE)
    parser.add_argument("--members", nargs="+", choices=MEMBERS, required=True)
    parser.add_argument("--fits", nargs="+", choices=FITS[1:], default=FITS[1:])
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    parser.add_argument("--once", nargs="+", default=[], help="tables split only once")
    parser.add_argument("--out", type=Path, default=Path("build/ablation"))
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    args.out.mkdir(parents=True, exist_ok=True)
    runs = {member: {name: [] for name in args.tables} for member in args.members}
    for seed, name, member in product(args.seeds, args.tables, args.members):
        if name in args.once and seed != args.seeds[0]:
            continue
        frame, y = load_table(args.folder, name)
        X, train, test = encode(frame, y, seed)
        results = {}
        for fit in "defaults", *args.fits:
            kept = args.out / f"{name}-{member}-{seed}-{fit}.pickle"
            if not kept.exists():
                measured = measure(fit, member, X, y, train, test, seed)
                kept.write_bytes(pickle.dumps(measured))
            results |= pickle.loads(kept.read_bytes())
        runs[member][name].append(results)
    for member in args.members:
        report(member, runs[member])
    summarize(runs)


if __name__ == "__main__":
    main()
