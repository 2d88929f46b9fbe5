"""Error and time on 20 tables of TabArena, beside the systems published for them.

    python benchmarks/arena.py DIR/arena
    python benchmarks/arena.py DIR/arena --split 1 --tables churn anneal

Split 0 is the published one, and only a run of all its tables is stored for the manual.
Develop on splits 1 and 2, where errors are divided by those of the plain CatBoost. The
error is 1 - AUC for two classes, the log loss for more, and the RMSE for numbers. The
time is the fit's CPU time, on one thread. Results are kept in ``--out``, so a run can
be stopped and go on.
"""

import argparse
import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import publish, rst_table
from scipy.stats import gmean
from tables import NAMES, fit_and_score, kept, summary

BASE = "CAT (default)"
#: The published systems that are shown, under the names that the manual gives them.
SYSTEMS = {
    "TA-TABPFN-3 (default)": "TabPFN-3",
    "TABICLV2 (default)": "TabICL 2",
    "REALMLP_GPU (tuned + ensemble)": "RealMLP, tuned",
    "AutoGluon 1.4 (best, 4h)": "AutoGluon 1.4, 4 hours",
    "CAT (tuned + ensemble)": "CatBoost, tuned",
    BASE: "CatBoost, 8 folds",
    "REALMLP_GPU (default)": "RealMLP, 8 folds",
    "GBM (default)": "LightGBM, 8 folds",
    "XGB (default)": "XGBoost, 8 folds",
    "RF (default)": "Random forest",
}


def measure(folder, name, about, method, split, seed):
    table = pd.read_csv(folder / "tables" / f"{name}.csv.gz")
    for column in about["categorical"]:
        table[column] = table[column].map(str, na_action="ignore").astype("category")
    test = pd.read_csv(folder / "folds" / f"{name}.csv.gz")[f"repeat{split}"] == 0
    return fit_and_score(method, table, test, about["problem"] == "regression", seed)


def report(errors, seconds, published, show):
    """Show (n_tables, n_systems) errors, of which some systems are ``published``."""
    rows = [
        [
            system,
            *summary(errors[system]),
            f"{seconds[system].sum():,.0f}",
            "published" if system in published else "here",
        ]
        for system in sorted(errors, key=lambda system: gmean(errors[system]))
    ]
    header = ["System", "Mean", "Median", "Worst", "Wins", "Seconds", "Measured"]
    show("arena", header, rows)
    shown = [own for own in errors if own not in published or "AutoGluon" in own]
    rows = [
        [name, *(f"{x:.3f}" for x in own)] for name, own in errors[shown].iterrows()
    ]
    show("arena_tables", ["Table", *shown], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", help="names; all by default")
    parser.add_argument(
        "--methods", nargs="+", choices=NAMES, default=["tabular", "catboost"]
    )
    parser.add_argument("--split", type=int, choices=range(3), default=0)
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("build/arena"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    about = json.loads((args.folder / "tables.json").read_text())
    names, errors, seconds = args.tables or list(about), {}, {}
    for method in args.methods:
        how = method, args.split, args.seed
        errors[NAMES[method]], _, seconds[NAMES[method]] = np.transpose(
            [
                kept(
                    args.out,
                    [name, *how],
                    partial(measure, args.folder, name, about[name], *how),
                )
                for name in names
            ]
        )
    published = SYSTEMS if args.split == 0 else {}
    table = pd.read_csv(args.folder / "published.csv", index_col=["method", "table"])
    for method, system in published.items():
        own = table.loc[method].loc[names]
        errors[system], seconds[system] = own["error"], own["fit_seconds"]
    errors = pd.DataFrame(errors, index=names)
    base = errors[published.get(BASE, NAMES["catboost"])]
    whole = published and not args.tables
    show = publish if whole else lambda _, *table: print(rst_table(*table))
    report(errors.div(base, axis=0), seconds, published.values(), show)


if __name__ == "__main__":
    main()
