"""Error and time on raw tables of mixed types, against CatBoost and LightGBM.

    python benchmarks/tables.py DIR/mixed
    python benchmarks/tables.py DIR/mixed --tables flight_delay --growth

Each table's last column is the target, and the tables of a folder named "regression"
have numbers there. At most ``--rows`` rows are split 75/25 by each seed, and every
method gets the raw frame and its own defaults. The error is 1 - AUC for two classes,
the log loss for more, and the RMSE for numbers. The loss is the log loss or the RMSE.
The time is the fit's CPU time, on one thread. Results are kept in ``--out``, so a run
can be stopped, shared among processes, and printed again.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from common import rst_table, split
from mixed import is_regression, name_of
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from threadpoolctl import threadpool_limits

import sk_dive

METHODS = ["catboost", "lightgbm", "default", "tabular"]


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
        return model, X.fillna(dict.fromkeys(texts, ""))
    if method == "lightgbm":
        import lightgbm

        kind = getattr(lightgbm, f"LGBM{task}")
        X = X.astype(dict.fromkeys(texts, "category"))
        X.columns = [f"x{index}" for index in range(X.shape[1])]
        return kind(random_state=seed, n_jobs=1, verbose=-1), X
    import torch  # Here, so that its import is not timed.

    torch.set_num_threads(1)
    kind = getattr(sk_dive, f"DiverseEnsemble{task}")
    return kind(None if method == "default" else method, random_state=seed), X


def measure(path, method, seed, rows):
    """Fit one method on one split, and return its error, loss and seconds."""
    table, regression = pd.read_csv(path), is_regression(path)
    table = table.sample(rows, random_state=0) if len(table) > rows else table
    model, X = prepare(method, table.iloc[:, :-1], regression, seed)
    X_train, X_test, y_train, y_test = split(
        X,
        table.iloc[:, -1].to_numpy(),
        seed,
        stratify=not regression,
        standardise=False,
    )
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(X_train, y_train)
        seconds = time.process_time() - start
    if regression:
        error = loss = root_mean_squared_error(y_test, model.predict(X_test))
    else:
        proba = model.predict_proba(X_test)
        error = loss = log_loss(y_test, proba)
        if proba.shape[1] == 2:
            error = 1 - roc_auc_score(y_test, proba[:, 1])
    return [error, loss, seconds]


def result(out, path, method, seed, rows):
    kept = out / f"{name_of(path)}-{rows}-{method}-{seed}.json"
    if not kept.exists():
        kept.write_text(json.dumps(measure(path, method, seed, rows)))
    return json.loads(kept.read_text())


def report(names, figures):
    """Print each method's (n_tables, 3) errors, losses and seconds, against a peer."""
    base = next(iter(figures))
    print(f"Error, loss and time, each divided by that of {base}:")
    columns = [[*names, "all"], [f"{s:.1f}" for s in with_total(figures[base][:, 2])]]
    for own in list(figures.values())[1:]:
        ratios = own / figures[base]
        overall = *gmean(ratios[:, :2]), own[:, 2].sum() / figures[base][:, 2].sum()
        columns.append(["{:.3f} {:.3f} {:.2f}".format(*r) for r in [*ratios, overall]])
    header = ["table", f"{base}, s", *list(figures)[1:]]
    print(rst_table(header, zip(*columns, strict=True)))
    for method in figures if "lightgbm" in figures else []:
        if method != "lightgbm":
            ratios = figures[method][:, 0] / figures["lightgbm"][:, 0]
            print(
                f"{method}: at worst {ratios.max():.3f} of the error of lightgbm, on "
                f"{names[ratios.argmax()]}"
            )


def measure_alone(path, method, seed, rows):
    """Return the error, the seconds and the peak gigabytes, in a fresh process."""
    measure(path, method, seed, 300)  # Imports and compiles.
    error, _, seconds = measure(path, method, seed, rows)
    unit = 1 if sys.platform == "darwin" else 1024
    return (
        error,
        seconds,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9,
    )


def report_growth(path, methods, seed):
    rows, context = [], multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for method, n in product(methods, [5000, 50_000]):
            figures = pool.submit(measure_alone, path, method, seed, n).result()
            rows.append([method, n, *(f"{figure:.4g}" for figure in figures)])
    print(rst_table(["method", "rows", "error", "seconds", "peak GB"], rows))


def with_total(values):
    return [*values, values.sum()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", help="names; all by default")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    parser.add_argument("--rows", type=int, default=12_000)
    parser.add_argument("--out", type=Path, default=Path("build/tables"))
    parser.add_argument("--growth", action="store_true", help="5,000 and 50,000 rows")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    args.out.mkdir(parents=True, exist_ok=True)
    paths = sorted(args.folder.rglob("*.csv*"))
    paths = [path for path in paths if not args.tables or name_of(path) in args.tables]
    if args.growth:
        return report_growth(paths[0], args.methods, args.seeds[0])
    figures = {
        method: np.mean(
            [
                [result(args.out, path, method, seed, args.rows) for path in paths]
                for seed in args.seeds
            ],
            axis=0,
        )
        for method in sorted(args.methods, key=METHODS.index)
    }
    return report([name_of(path) for path in paths], figures)


if __name__ == "__main__":
    main()
