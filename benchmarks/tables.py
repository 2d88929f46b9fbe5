"""Error and time on raw tables of mixed types, against CatBoost and LightGBM.

    python benchmarks/tables.py DIR/mixed
    python benchmarks/tables.py DIR/mixed --tables adult hmeq --methods catboost default

Each table's last column is the target, and the tables of a folder named "regression"
have numbers there. At most ``--rows`` rows are split 75/25 by each seed, and every
method gets the raw frame and its own defaults. The error is 1 - AUC for two classes,
the log loss for more, and the RMSE for numbers. The loss is the log loss or the RMSE.
The time is the fit's CPU time, on one thread. Results are kept in ``--out``, so a run
can be stopped and go on. Only a run of all the tables is stored for the manual.
"""

import argparse
import json
import time
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import publish, rst_table
from mixed import is_regression, name_of
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import sk_dive

NAMES = {
    "catboost": "One plain CatBoost",
    "lightgbm": "LightGBM",
    "default": "sk_dive, default nets",
    "tabular": 'sk_dive, ``"tabular"``',
}


@cache
def warm_up():
    """Import and compile what our fits need, so that this is not timed."""
    import torch

    torch.set_num_threads(1)
    X = np.random.default_rng(0).normal(size=(60, 2))
    sk_dive.DiverseEnsembleClassifier(steps_per_cycle=1).fit(X, X[:, 0] > 0)


def prepare(method, X, regression, seed):
    """Return the model, and X with its text columns as that library requires them."""
    texts = list(X.select_dtypes(exclude=["number", "bool"]))
    task = "Regressor" if regression else "Classifier"
    if method == "catboost":
        import catboost

        model = getattr(catboost, f"CatBoost{task}")(
            cat_features=texts,
            random_seed=seed,
            thread_count=1,
            verbose=0,
            allow_writing_files=False,
        )
        X = X.astype(dict.fromkeys(texts, object))
        return model, X.fillna(dict.fromkeys(texts, ""))
    if method == "lightgbm":
        import lightgbm

        kind = getattr(lightgbm, f"LGBM{task}")
        X = X.astype(dict.fromkeys(texts, "category"))
        X.columns = [f"x{index}" for index in range(X.shape[1])]
        return kind(random_state=seed, n_jobs=1, verbose=-1), X
    warm_up()
    kind = getattr(sk_dive, f"DiverseEnsemble{task}")
    return kind(None if method == "default" else method, random_state=seed), X


def timed_fit(model, X, y):
    """Fit on one thread, and return the CPU seconds."""
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(X, y)
        return time.process_time() - start


def held_out(y, seed, *, stratify=True):
    """Mark a quarter of the rows for the test."""
    rows = np.arange(len(y))
    _, test = train_test_split(
        rows, random_state=seed, stratify=y if stratify else None
    )
    return np.isin(rows, test)


def fit_and_score(method, table, test, regression, seed):
    """Fit a method without the ``test`` rows, and return its error, loss and time."""
    model, X = prepare(method, table.iloc[:, :-1], regression, seed)
    y = table.iloc[:, -1].to_numpy()
    seconds = timed_fit(model, X[~test], y[~test])
    if regression:
        error = loss = root_mean_squared_error(y[test], model.predict(X[test]))
    else:
        proba = model.predict_proba(X[test])
        error = loss = log_loss(y[test], proba, labels=model.classes_)
        if proba.shape[1] == 2:
            error = 1 - roc_auc_score(y[test], proba[:, 1])
    return [error, loss, seconds]


def kept(out, key, measure):
    """Return what ``measure()`` does, from a file if an earlier run has left one."""
    path = out / f"{'-'.join(map(str, key))}.json"
    if not path.exists():
        out.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def summary(ratios):
    """Return the geometric mean, median and worst of some ratios, and those below 1."""
    figures = gmean(ratios), np.median(ratios), np.max(ratios)
    return [*(f"{figure:.3f}" for figure in figures), int(np.sum(ratios < 1))]


def measure(path, method, seed, rows):
    table, regression = pd.read_csv(path), is_regression(path)
    table = table.sample(rows, random_state=0) if len(table) > rows else table
    test = held_out(table.iloc[:, -1], seed, stratify=not regression)
    return fit_and_score(method, table, test, regression, seed)


def report(names, figures, show):
    """Show each method's (n_tables, 3) errors, losses and seconds, by the first's."""
    base, *others = figures
    ratios = {method: own / figures[base] for method, own in figures.items()}
    rows = [
        [
            NAMES[method],
            *summary(own[:, 0]),
            f"{gmean(own[:, 1]):.3f}",
            f"{figures[method][:, 2].sum():.0f}",
        ]
        for method, own in ratios.items()
    ]
    show(
        "tables", ["Model", "Mean", "Median", "Worst", "Wins", "Loss", "Seconds"], rows
    )
    rows = [
        [name, *(f"{ratios[method][index, 0]:.3f}" for method in others)]
        for index, name in enumerate(names)
    ]
    show("tables_each", ["Table", *map(NAMES.get, others)], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", help="names; all by default")
    parser.add_argument("--methods", nargs="+", choices=NAMES, default=list(NAMES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[10])
    parser.add_argument("--rows", type=int, default=12_000)
    parser.add_argument("--out", type=Path, default=Path("build/tables"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    paths = sorted(args.folder.rglob("*.csv*"))
    paths = [path for path in paths if not args.tables or name_of(path) in args.tables]

    def result(path, *how):
        return kept(args.out, [name_of(path), *how], partial(measure, path, *how))

    figures = {
        method: np.mean(
            [
                [result(p, method, seed, args.rows) for p in paths]
                for seed in args.seeds
            ],
            axis=0,
        )
        for method in sorted(args.methods, key=list(NAMES).index)
    }
    show = (lambda _, *table: print(rst_table(*table))) if args.tables else publish
    report([name_of(path) for path in paths], figures, show)


if __name__ == "__main__":
    main()
