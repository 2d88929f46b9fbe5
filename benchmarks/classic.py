"""The classifiers of sk_dive.classic on one table, each under its control.

OMP_NUM_THREADS=1 python benchmarks/classic.py --data DIR [--table letter]
"""

import argparse
import pickle

from common import best_time, load_table, publish, split
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from sk_dive import RandInitEnsembleClassifier, classic
from sk_dive.nets import DefaultNetClassifier


def contenders(seed):
    """Return the models by name. Each control comes before those that it is for."""
    forest = RandomForestClassifier(200, random_state=seed)
    tree = DecisionTreeClassifier(max_depth=8)
    return {
        "**Forest of 200 trees**": forest,
        "As one graph": classic.DecisionDAGClassifier(forest),
        "In a cascade, after 10 trees": classic.CascadeClassifier(),
        "**Tree of depth 8**": tree,
        "Distilled from the forest": classic.DistilledClassifier(forest, tree),
        "Boosted": classic.BoostingClassifier(tree),
        "**Histogram boosting**": HistGradientBoostingClassifier(),
        "Residual boosting": classic.ResidualBoostingClassifier(),
        "**One default net**": RandInitEnsembleClassifier(n_estimators=1),
        "Mixture of experts": classic.MixtureOfExpertsClassifier(),
        "Weight averaging": classic.WeightAveragingClassifier(DefaultNetClassifier()),
        "Dropout ensemble": classic.DropoutEnsembleClassifier(),
    }


def measure(model, X, X_test, y, y_test):
    fit = best_time(lambda: model.fit(X, y), 1)
    accuracy = model.score(X_test, y_test)
    predict = best_time(lambda: model.predict(X_test))
    size = len(pickle.dumps(model))
    return (
        f"{100 * accuracy:.1f}",
        f"{fit:.1f}",
        f"{1e3 * predict:.0f}",
        f"{size / 1e3:,.0f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--table", default="satellite")
    parser.add_argument("--seed", type=int, default=10)
    args = parser.parse_args()
    X, X_test, y, y_test = split(*load_table(args.data, args.table), args.seed)
    # Imports would otherwise be charged to the first net.
    RandInitEnsembleClassifier(n_estimators=1).fit(X[:100], y[:100])
    rows = []
    for name, model in contenders(args.seed).items():
        model = clone(model).set_params(random_state=args.seed)
        rows.append([name, *measure(model, X, X_test, y, y_test)])
    header = [args.table, "Accuracy, %", "Fit, s", "Predict, ms", "Pickle, kB"]
    publish("classic", header, rows)


if __name__ == "__main__":
    main()
