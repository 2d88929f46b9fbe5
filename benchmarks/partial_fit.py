"""Compare ``partial_fit`` in ten batches with one ``fit`` of as many steps.

    OMP_NUM_THREADS=1 python benchmarks/partial_fit.py --data DIR

Every member takes the same number of mini-batch steps either way, so a row is seen as
often on average. "Sorted" batches are cut from rows sorted by class.
"""

import argparse
import pickle

import numpy as np
from common import load_table, publish, split
from sklearn.linear_model import SGDClassifier

from sk_dive import DiverseEnsembleClassifier

N_BATCHES = 10
#: Each member, and its steps in each cycle of one batch.
MEMBERS = {"nets": (None, 60), "SGD": (SGDClassifier("log_loss"), 20)}


def measure(member, steps, data, seed):
    X, X_test, y, y_test = data

    def ensemble(steps):
        return DiverseEnsembleClassifier(
            member, steps_per_cycle=steps, random_state=seed
        )

    scores = [ensemble(steps * N_BATCHES).fit(X, y).score(X_test, y_test)]
    for order in np.arange(len(y)), np.argsort(y, kind="stable"):
        model, sizes = ensemble(steps), []
        for rows in np.array_split(order, N_BATCHES):
            model.partial_fit(X[rows], y[rows], classes=np.unique(y))
            sizes.append(len(pickle.dumps(model)) / 1e6)
        scores.append(model.score(X_test, y_test))
    return [f"{100 * score:.1f}" for score in scores] + [
        f"{sizes[4]:.1f}, {sizes[9]:.1f}"
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder of data sets")
    parser.add_argument("--table", default="letter")
    parser.add_argument("--members", nargs="+", choices=MEMBERS, default=list(MEMBERS))
    parser.add_argument("--seed", type=int, default=10)
    args = parser.parse_args()
    data = split(*load_table(args.data, args.table), args.seed)
    rows = [[name, *measure(*MEMBERS[name], data, args.seed)] for name in args.members]
    header = ["One fit", "Ten batches", "Ten sorted batches", "MB after 5 and 10"]
    publish("partial_fit", ["Members", *header], rows)


if __name__ == "__main__":
    main()
