"""Rank the curriculum's parameters by how far they move the test error.

    OMP_NUM_THREADS=1 python benchmarks/curriculum.py DIR

Ten small perceptrons learn 3,000 samples of letter. One parameter at a time goes to
each end of its range, from a k-means start with the router fixed.
"""

import argparse

import numpy as np
from common import publish
from own_nets import SEEDS, letters, mlp

from sk_dive import DiverseEnsembleClassifier
from sk_dive.aggregation import LocalLoss

RANGES = {
    "init": ["bootstrap", None],
    "estimators_per_sample": [1, 6],
    "capacity": [1.5, 10],
    "loss_smoothing": [0, 1],
    "background": [0, 0.5],
    "n_stages": [1, 8],
    "intra_diversity": [0, 1],
    "inter_diversity": [0, 1],
}


def errors(tables, **params):
    """Return the test error of each seed, in %."""
    params = {"init": "kmeans", "aggregator": LocalLoss()} | params
    found = []
    for seed, (X, y, X_test, y_test) in zip(SEEDS, tables, strict=True):
        model = DiverseEnsembleClassifier(mlp(12), **params, random_state=seed)
        found.append(100 - 100 * model.fit(X, y).score(X_test, y_test))
    return np.array(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    folder = parser.parse_args().folder
    tables = [letters(folder, seed, 3000) for seed in SEEDS]
    usual, rows = errors(tables), []
    for name, values in RANGES.items():
        changes = np.array([errors(tables, **{name: v}) - usual for v in values])
        cells = [
            f"{value}: {own.mean():+.1f} ± {own.std(ddof=1) / len(own) ** 0.5:.1f}"
            for value, own in zip(values, changes, strict=True)
        ]
        rows.append((np.abs(changes.mean(axis=1)).max(), [f"``{name}``", *cells]))
    header = [f"Change from {usual.mean():.1f}% error", "One end", "The other end"]
    publish("curriculum", header, [row for _, row in sorted(rows, reverse=True)])


if __name__ == "__main__":
    main()
