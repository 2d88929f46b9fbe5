"""Compare all the classifiers on one table: accuracy, time and size.

OMP_NUM_THREADS=1 python benchmarks/which.py --data DIR [--table letter]
"""

import argparse
import pickle
import time

from common import best_time, load_table, rst_table, split
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import sk_dive
from sk_dive import classic
from sk_dive.nets import DefaultNetClassifier


def contenders():
    """Give (model, what was passed to it)."""
    pool = [
        LogisticRegression(max_iter=1000),
        KNeighborsClassifier(),
        RandomForestClassifier(),
    ]
    return [
        (sk_dive.DiverseEnsembleClassifier(), ""),
        (sk_dive.BaggingEnsembleClassifier(), ""),
        (sk_dive.RandInitEnsembleClassifier(), ""),
        (sk_dive.DynamicSelectionClassifier(pool), "logistic, 5-NN, forest"),
        (classic.DistilledClassifier(), ""),
        (classic.BoostingClassifier(), ""),
        (classic.BoostingClassifier(DecisionTreeClassifier(max_depth=8)), "depth 8"),
        (classic.ResidualBoostingClassifier(), ""),
        (classic.CascadeClassifier(), ""),
        (classic.MixtureOfExpertsClassifier(), ""),
        (classic.WeightAveragingClassifier(), ""),
        (classic.WeightAveragingClassifier(DefaultNetClassifier()), "default net"),
        (classic.DropoutEnsembleClassifier(), ""),
        (classic.DecisionDAGClassifier(), ""),
        (RandomForestClassifier(), ""),
        (HistGradientBoostingClassifier(), ""),
    ]


def measure(model, X, X_test, y, y_test):
    fit = best_time(lambda: model.fit(X, y), 1)
    accuracy = model.score(X_test, y_test)
    predict = best_time(lambda: model.predict(X_test))
    size = len(pickle.dumps(model))
    return (
        f"{100 * accuracy:.1f}",
        f"{fit:.1f}",
        f"{1e3 * predict:.1f}",
        f"{size / 1e3:,.0f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--table", default="satellite")
    parser.add_argument("--seed", type=int, default=10)
    args = parser.parse_args()
    parts = split(*load_table(args.data, args.table), args.seed)
    # Imports and compilation would otherwise be charged to the first model.
    sk_dive.DiverseEnsembleClassifier().fit(parts[0][:100], parts[2][:100])
    rows = []
    for model, note in contenders():
        name = f"``{type(model).__name__}``" + (f" ({note})" if note else "")
        rows.append([name, *measure(model.set_params(random_state=args.seed), *parts)])
    header = [args.table, "Accuracy, %", "Fit, s", "Predict, ms", "Pickle, kB"]
    print(rst_table(header, rows))
    print(f"\n{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
