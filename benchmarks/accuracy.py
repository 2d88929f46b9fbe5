"""Accuracy beside fair controls, on every CSV table in a folder.

    python benchmarks/accuracy.py DIR --tables letter dna --seeds 10 11 --out results
    python benchmarks/accuracy.py DIR --balanced --members tree6 --out results

Each table's last column is the label. A seed gives one stratified 75/25 split. Numbers
are imputed and standardised, and text columns one-hot encoded, on the training part.
Results are kept in ``--out``, so a run can be stopped, shared among processes, and
printed again. Nets and "tabular" run only on the first two seeds.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import encode, load_table, publish, rst_table
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive.inspection import compare

SUITE = "letter", "satellite", "phoneme", "dna", "vowel", "vehicle", "pima", "sonar"
MEMBERS = {
    "tree6": DecisionTreeClassifier(max_depth=6),
    "logistic": LogisticRegression(),
    "bayes": GaussianNB(),
    "tree": DecisionTreeClassifier(),
    "net": None,
    "tabular": "tabular",
}


def scores(method, model, X, y):
    proba = model.predict_proba(X)
    guess = model.classes_[proba.argmax(axis=1)]
    accuracy = np.mean(guess == y)
    return {
        "method": method,
        "accuracy": accuracy,
        "accuracy_se": np.sqrt(accuracy * (1 - accuracy) / len(y)),
        "balanced_accuracy": balanced_accuracy_score(y, guess),
        "log_loss": log_loss(y, proba, labels=model.classes_),
    }


def fit_and_score(models, X, y, train, test):
    for method, model in models.items():
        start = time.perf_counter()
        model.fit(X[train], y[train])
        fit_time = time.perf_counter() - start
        yield scores(method, model, X[test], y[test]) | {"fit_time": fit_time}


def wide_net(n_features, n_classes, seed):
    """Return one default net, widened until it has the weights of ten."""
    from sk_dive.nets import DefaultNetClassifier

    def n_weights(sizes):
        return int((np.r_[n_features, sizes] + 1) @ np.r_[sizes, n_classes])

    sizes = np.array(DefaultNetClassifier().module__hidden_layer_sizes)
    wide = sizes.copy()
    while n_weights(wide) < 10 * n_weights(sizes):
        wide += 1
    net = DefaultNetClassifier(module__hidden_layer_sizes=tuple(wide.tolist()))
    return RandInitEnsembleClassifier(net, 1, random_state=seed)


def run_controls(member, X, y, train, test, seed, methods):
    table = compare(
        MEMBERS[member],
        X,
        y,
        cv=[(train, test)],
        methods=methods,
        random_state=seed,
        verbose=False,
    )
    yield from pd.DataFrame(table).to_dict("records")
    if member == "net" and not methods:
        others = {
            "wide_net": wide_net(X.shape[1], len(set(y)), seed),
            "forest": RandomForestClassifier(random_state=seed),
            "boosting": HistGradientBoostingClassifier(random_state=seed),
        }
        yield from fit_and_score(others, X, y, train, test)


def run_balanced(member, X, y, train, test, seed, methods):
    models = {
        "bagging": BaggingEnsembleClassifier(MEMBERS[member], random_state=seed),
        "diverse": DiverseEnsembleClassifier(MEMBERS[member], random_state=seed),
    }
    yield from fit_and_score(models, X, y, train, test)


def pivot(results, rows, columns, value, scale=100, digits=1):
    """Lay out means over seeds, and then over tables."""
    means = results.pivot_table(value, rows, columns, sort=False) * scale
    if columns == "table":
        means["mean"] = means.mean(axis=1)
    cells = means.map(lambda v: "n/a" if np.isnan(v) else f"{v:.{digits}f}")
    cells = cells.reset_index()
    return rst_table(list(cells.columns), cells.to_numpy().tolist()) + "\n"


def report(results, study):
    print("Accuracy, %", pivot(results, "method", "member", "accuracy"), sep="\n\n")
    results = results.replace({"method": {"oracle": "oracle (reads labels)"}})
    print("Log loss", pivot(results, "method", "member", "log_loss", 1, 3), sep="\n\n")
    value = "balanced_accuracy" if study == "balanced" else "accuracy"
    by_table = pivot(results, ["member", "method"], "table", value)
    print(f"{value} by table, %", by_table, sep="\n\n")
    ours = results[results.method == "diverse"]
    error = pivot(ours, "member", "table", "accuracy_se")
    print("Our standard error on one split, %", error, sep="\n\n")


def summarize(results):
    """Store each method's means over the tables."""
    keys, values = ["member", "method"], ["accuracy", "log_loss"]
    by_table = results.groupby([*keys, "table"], sort=False)[values].mean()
    rows = [
        [*key, f"{100 * accuracy:.1f}", f"{loss:.3f}"]
        for key, accuracy, loss in by_table.groupby(keys, sort=False)
        .mean()
        .itertuples()
    ]
    publish("suite", ["Members", "Method", "Accuracy, %", "Log loss"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", help="names; all by default")
    parser.add_argument("--members", nargs="+", choices=MEMBERS, default=list(MEMBERS))
    parser.add_argument("--methods", nargs="+", help="a subset of compare's methods")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10, 15))
    parser.add_argument("--out", type=Path, default=Path("build/accuracy"))
    parser.add_argument("--balanced", action="store_true", help="balanced accuracy")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    study = "balanced" if args.balanced else "controls"
    run = run_balanced if args.balanced else run_controls
    paths = sorted(args.folder.glob("*.csv*"))
    names = args.tables or [path.name.partition(".csv")[0] for path in paths]
    args.out.mkdir(parents=True, exist_ok=True)
    records = []
    for seed in args.seeds:
        for name in names:
            frame, y = load_table(args.folder, name)
            X, train, test = encode(frame, y, seed)
            for member in args.members:
                if member in ("net", "tabular") and seed not in args.seeds[:2]:
                    continue  # They take long.
                kept = args.out / f"{study}-{name}-{member}-{seed}.json"
                if not kept.exists():
                    rows = run(member, X, y, train, test, seed, args.methods)
                    kept.write_text(json.dumps(list(rows)))
                key = {"table": name, "member": member, "seed": seed}
                records += [key | row for row in json.loads(kept.read_text())]
    report(pd.DataFrame(records), study)
    if set(names) == set(SUITE) and not args.balanced:
        summarize(pd.DataFrame(records))


if __name__ == "__main__":
    main()
