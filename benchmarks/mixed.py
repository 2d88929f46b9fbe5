"""Whether an ensemble ever does harm, on tables that are noisy and of mixed types.

    python benchmarks/mixed.py DIR/mixed --members linear tree6 boosting net
    python benchmarks/mixed.py DIR/mixed --rates
    python benchmarks/mixed.py DIR/panel.csv.gz --groups

Each table's last column is the target, and the tables of a folder named "regression"
have numbers there. At most 6,000 rows are split 75/25 by each seed, then imputed,
standardised and one-hot encoded. The loss is the log loss or the RMSE. Results are kept
in ``--out``, so a run can be stopped, shared among processes, and printed again.
Boosting and nets take long, so they use only the first seed.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import publish, rst_table
from sklearn import ensemble
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupShuffleSplit, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import sk_dive

N_ROWS = 6000
#: Each kind of member, as (classifier, regressor).
MEMBERS = {
    "linear": (LogisticRegression(max_iter=1000), Ridge()),
    "tree6": (DecisionTreeClassifier(max_depth=6), DecisionTreeRegressor(max_depth=6)),
    "boosting": (
        ensemble.HistGradientBoostingClassifier(),
        ensemble.HistGradientBoostingRegressor(),
    ),
    "net": (None, None),
}


def is_regression(path):
    return path.parent.name == "regression"


def name_of(path):
    return path.name.partition(".")[0]


def load(path, seed):
    """Return X_train, X_test, y_train and y_test, encoded by the training part."""
    table = pd.read_csv(path)
    table = table.sample(min(N_ROWS, len(table)), random_state=0)
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, random_state=seed, stratify=None if is_regression(path) else y
    )
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    categories = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=32, sparse_output=False
    )
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=categories
    ).fit(X_train)
    return encoder.transform(X_train), encoder.transform(X_test), y_train, y_test


def make_model(method, kind, regression, seed):
    member = MEMBERS[kind][regression]
    if method == "alone":
        return member.set_params(random_state=seed)
    if method == "bagging":
        bag = ensemble.BaggingRegressor if regression else ensemble.BaggingClassifier
        return bag(member, random_state=seed)
    if not regression:
        if method == "rand_init":
            return sk_dive.RandInitEnsembleClassifier(member, random_state=seed)
        return sk_dive.DiverseEnsembleClassifier(member, random_state=seed)
    model = sk_dive.DiverseEnsembleRegressor(member, random_state=seed)
    if method == "rand_init":  # every member holds every sample
        model.set_params(init=None, estimators_per_sample=10, aggregator="average")
    return model


def result(out, path, kind, method, seed):
    """Return each test sample's loss, the mean prediction and the fit's CPU time."""
    kept = out / f"{name_of(path)}-{kind}-{method}-{seed}.npz"
    if not kept.exists():
        X_train, X_test, y_train, y_test = load(path, seed)
        model = make_model(method, kind, is_regression(path), seed)
        start = time.process_time()
        model.fit(X_train, y_train)
        seconds = time.process_time() - start
        if is_regression(path):
            answer = model.predict(X_test)
            losses = (answer - y_test) ** 2
        else:
            answer = model.predict_proba(X_test)
            truth = answer[y_test[:, None] == model.classes_]
            losses = -np.log(np.maximum(truth, np.finfo(float).eps))
        np.savez(kept, losses=losses, mean=answer.mean(axis=0), seconds=seconds)
    return dict(np.load(kept))


def versus(ours, peers, regression):
    """Compare (n_seeds, n_test) losses with the best peer's.

    Returns the ratio of the mean losses, and its paired standard error. The seeds'
    test sets overlap, but count as independent, which understates that error.
    """
    root = 0.5 if regression else 1

    def loss(losses):
        return np.mean(losses.mean(axis=1) ** root)

    best = min(peers, key=loss)
    gaps = ours - best
    error = root * gaps.std() / np.sqrt(gaps.size) / best.mean()
    return loss(ours) / loss(best), error


def report_losses(out, paths, kinds, seeds):
    rows, ratios = {name_of(path): [] for path in paths}, {kind: [] for kind in kinds}
    times = []
    for kind in kinds:
        peers = ["rand_init"] if kind == "net" else ["alone", "bagging"]
        seconds, splits = [], seeds[:1] if kind in ("boosting", "net") else seeds
        for path in paths:
            runs = [
                [result(out, path, kind, method, seed) for seed in splits]
                for method in ["ours", *peers]
            ]
            ours, *others = np.array([[r["losses"] for r in run] for run in runs])
            ratio, error = versus(ours, others, is_regression(path))
            harm = " HARM" if ratio > 1.02 and ratio - 1 > 2 * error else ""
            rows[name_of(path)].append(f"{ratio:.3f} ± {error:.3f}{harm}")
            ratios[kind].append(ratio)
            seconds.append([sum(r["seconds"] for r in runs[i]) for i in (0, -1)])
        ours, peer = np.transpose(seconds)
        times.append(f"{ours.sum() / peer.sum():.1f}")
    print(rst_table(["table", *kinds], [[name, *row] for name, row in rows.items()]))
    summary = [
        [kind, f"{np.exp(np.log(own).mean()):.3f}", f"{max(own):.3f}", took]
        for (kind, own), took in zip(ratios.items(), times, strict=True)
    ]
    publish("harm", ["Members", "Mean loss", "Worst loss", "Time"], summary)


def report_rates(out, paths, seeds):
    rows = []
    for path in paths:
        if not is_regression(path) and pd.read_csv(path).iloc[:, -1].nunique() == 2:
            ours, alone = (
                np.array([result(out, path, "linear", m, s)["mean"][1] for s in seeds])
                for m in ("ours", "alone")
            )
            rows.append([name_of(path), f"{np.abs(ours - alone).max():.4f}"])
    print(rst_table(["table", "largest gap in the mean probability"], rows))


def report_groups(path, kinds):
    """Print the fit's own AUC beside that on new people. Column "id" is the person."""
    table = pd.read_csv(path)
    person, y = table.pop("id").to_numpy(), table.pop("target").to_numpy()
    X = StandardScaler().fit_transform(pd.get_dummies(table))
    rows = []
    for kind in kinds:
        member, scores = MEMBERS[kind][0], []
        splits = GroupShuffleSplit(5, test_size=0.25, random_state=10)
        for seed, (train, test) in enumerate(splits.split(X, y, person), 10):
            model = sk_dive.DiverseEnsembleClassifier(
                member, scoring="roc_auc", random_state=seed
            )
            for groups in None, person[train]:
                model.fit(X[train], y[train], groups=groups)
                new = get_scorer("roc_auc")(model, X[test], y[test])
                scores.append([model.validation_score_, new])
        means = np.reshape(scores, (5, 4)).mean(axis=0)
        rows.append([kind, *(f"{mean:.3f}" for mean in means)])
    header = "Members", "Own, no groups", "New people", "Own, with groups", "New people"
    publish("groups", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", help="names; all by default")
    parser.add_argument("--members", nargs="+", choices=MEMBERS, default=list(MEMBERS))
    parser.add_argument("--seeds", nargs="+", type=int)
    parser.add_argument("--out", type=Path, default=Path("build/mixed"))
    parser.add_argument(
        "--rates", action="store_true", help="mean probabilities, for ten seeds"
    )
    parser.add_argument("--groups", action="store_true", help="validation on a panel")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    args.out.mkdir(parents=True, exist_ok=True)
    paths = sorted(args.folder.rglob("*.csv*"))
    paths = [path for path in paths if not args.tables or name_of(path) in args.tables]
    if args.groups:
        report_groups(args.folder, args.members)
    elif args.rates:
        report_rates(args.out, paths, args.seeds or range(10, 20))
    else:
        report_losses(args.out, paths, args.members, args.seeds or range(10, 13))


if __name__ == "__main__":
    main()
