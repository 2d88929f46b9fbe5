"""Accuracy beside fair controls, on every CSV table in a folder.

    python benchmarks/accuracy.py DIR --tables letter dna --seeds 10 11 --out results
    python benchmarks/accuracy.py DIR --ablation --members tree6 --out results

Each table's last column is the label. A seed gives one stratified 75/25 split. Numbers
are imputed and standardised, and text columns one-hot encoded, on the training part.
Results are kept in ``--out``, so a run can be stopped, shared among processes, and
printed again.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import encode, load_table, rst_table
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
from sk_dive.aggregation import LocalLoss
from sk_dive.inspection import compare

MEMBERS = {
    "tree6": DecisionTreeClassifier(max_depth=6),
    "logistic": LogisticRegression(),
    "bayes": GaussianNB(),
    "tree": DecisionTreeClassifier(),
    "net": None,
    "tabular": "tabular",
}
NO_DIVERSITY = {"intra_diversity": 0.0, "inter_diversity": 0.0}
NO_LIMIT = {"capacity": 10}
ABLATIONS = {
    "defaults": {},
    "no intra": {"intra_diversity": 0.0},
    "no inter": {"inter_diversity": 0.0},
    "no capacity limit": NO_LIMIT,
    "no curriculum": {"n_stages": 1},
    "no smoothing": {"loss_smoothing": 0.0},
    "multiple choice": NO_LIMIT | NO_DIVERSITY,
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
    """Give one default net, widened until it has the weights of ten."""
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


def run_ablation(member, X, y, train, test, seed, methods):
    models = {
        name: DiverseEnsembleClassifier(MEMBERS[member], random_state=seed, **params)
        for name, params in ABLATIONS.items()
    }
    yield from fit_and_score(models, X, y, train, test)
    ours = models["defaults"]
    chosen = LocalLoss(**ours.aggregator_.get_params())
    for top_k in 1, 3, 5, 7:
        other = ours.with_aggregator(chosen.set_params(top_k=top_k), X[train], y[train])
        yield scores(f"top_k={top_k}", other, X[test], y[test])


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
    ours = results[results.method.isin(["diverse", "defaults"])]
    error = pivot(ours, "member", "table", "accuracy_se")
    print("Our standard error on one split, %", error, sep="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", help="names; all by default")
    parser.add_argument("--members", nargs="+", choices=MEMBERS, default=list(MEMBERS))
    parser.add_argument("--methods", nargs="+", help="a subset of compare's methods")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10, 15))
    parser.add_argument("--out", type=Path, default=Path("build/accuracy"))
    study = parser.add_mutually_exclusive_group()
    for name, about in [
        ("ablation", "switch off one part of the method at a time"),
        ("balanced", "balanced accuracy beside Bagging's"),
    ]:
        flag = {"dest": "study", "action": "store_const", "const": name}
        study.add_argument(f"--{name}", default="controls", help=about, **flag)
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    run = {"controls": run_controls, "ablation": run_ablation, "balanced": run_balanced}
    paths = sorted(args.folder.glob("*.csv*"))
    names = args.tables or [path.name.partition(".csv")[0] for path in paths]
    args.out.mkdir(parents=True, exist_ok=True)
    records = []
    for seed in args.seeds:
        for name in names:
            frame, y = load_table(args.folder, name)
            X, train, test = encode(frame, y, seed)
            for member in args.members:
                kept = args.out / f"{args.study}-{name}-{member}-{seed}.json"
                if not kept.exists():
                    rows = run[args.study](
                        member, X, y, train, test, seed, args.methods
                    )
                    kept.write_text(json.dumps(list(rows)))
                key = {"table": name, "member": member, "seed": seed}
                records += [key | row for row in json.loads(kept.read_text())]
    report(pd.DataFrame(records), args.study)


if __name__ == "__main__":
    main()
