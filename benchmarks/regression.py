"""Test RMSE of ridge members, beside bagged ridge, neighbours and boosting.

python benchmarks/regression.py --data DIR
"""

import argparse

import numpy as np
from common import encode, load_table, publish
from sklearn.ensemble import BaggingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from sk_dive import DiverseEnsembleRegressor


def rmses(y, answer):
    """Return the RMSE, and the RMSE without the three worst answers."""
    squares = np.sort((answer - y) ** 2)
    return np.sqrt([squares.mean(), squares[:-3].mean()])


def errors(X, y, train, test, seed):
    ours = DiverseEnsembleRegressor(Ridge(), random_state=seed)
    models = {
        "Bagged ridge": BaggingRegressor(Ridge(), random_state=seed),
        "sk_dive with ridge members": ours,
        "5 neighbours": KNeighborsRegressor(weights="distance"),
        "Histogram boosting": HistGradientBoostingRegressor(random_state=seed),
    }
    answers = {k: m.fit(X[train], y[train]).predict(X[test]) for k, m in models.items()}
    Z = ours.embed(X)
    alone = KNeighborsRegressor(weights="distance").fit(Z[train], y[train])
    answers["5 neighbours in our embedding"] = alone.predict(Z[test])
    return {k: rmses(y[test], answer) for k, answer in answers.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="folder that holds the tables")
    parser.add_argument("--tables", nargs="+", default=["concrete", "diamonds"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    args = parser.parse_args()
    columns = []
    for table in args.tables:
        frame, y = load_table(args.data, table)
        runs = []
        for seed in args.seeds:
            X, train, test = encode(frame, y, seed, stratify=False)
            runs.append(errors(X, y, train, test, seed))
        means = np.mean([list(run.values()) for run in runs], axis=0)
        columns.append(["{:.4g} ({:.4g})".format(*pair) for pair in means])
    rows = list(zip(runs[0], *columns, strict=True))
    publish("regression", ["Test RMSE", *args.tables], rows)
