"""Show what each estimator of sk_dive.classic is for, beside its control.

OMP_NUM_THREADS=1 python benchmarks/classic.py --data DIR [--only NAME ...]
"""

import argparse
import pickle
import time
import tracemalloc
from functools import cache

import numpy as np
from common import best_time, load_table, rst_table, split
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import make_moons
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import adjusted_rand_score, roc_auc_score, root_mean_squared_error
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from sk_dive import DiverseEnsembleClassifier, RandInitEnsembleClassifier, classic
from sk_dive.nets import DefaultNetClassifier, DefaultNetRegressor


class Task:
    """One split of one table."""

    def __init__(self, data, name, seed):
        self.data, self.name, self.seed = data, name, seed
        X, y = load_table(data, name)
        parts = split(X, y, seed, stratify=name != "concrete")
        self.X, self.X_test, self.y, self.y_test = parts

    def other(self, name):
        return Task(self.data, name, self.seed)

    def fit(self, model):
        if "random_state" in model.get_params():
            model.set_params(random_state=self.seed)
        return model.fit(self.X, self.y)

    def alone(self, net):
        """Train one net by itself, seeded and under the labels of the table."""
        return self.fit(RandInitEnsembleClassifier(net, 1))

    def accuracy(self, model):
        return f"{100 * model.score(self.X_test, self.y_test):.2f}"

    def time(self, model):
        return best_time(lambda: model.predict(self.X_test), 7)

    def timed_rows(self, models):
        """Give accuracy, time and speed-up over the first model."""
        times = {name: self.time(model) for name, model in models.items()}
        first = next(iter(times.values()))
        return [
            [name, self.accuracy(models[name]), f"{1e3 * t:.1f}", f"{first / t:.1f}x"]
            for name, t in times.items()
        ]


TIMED = ["Accuracy, %", "Predict, ms", "Speed-up"]


@cache
def default_ensemble(task):
    return task.fit(DiverseEnsembleClassifier())


def distilled(task):
    teacher = FrozenEstimator(default_ensemble(task))
    student = task.fit(classic.DistilledClassifier(teacher))
    net = clone(student.student_).set_params(classes=None)
    # The student has more samples, and so more steps. The harder control takes as
    # many, with the stronger weight decay that suits training on labels.
    steps = next(iter(student.student_.optimizer_.state.values()))["step"]
    longer = DefaultNetClassifier(
        module__hidden_layer_sizes=net.module__hidden_layer_sizes,
        batch_size=128,
        max_epochs=round(int(steps) * 128 / len(task.X)),
    )
    tree = DecisionTreeClassifier()
    models = {
        "default ensemble": teacher,
        "default student, distilled": student,
        "the same on labels": task.alone(net),
        "on labels, as many steps": task.alone(longer),
        "tree, distilled": task.fit(classic.DistilledClassifier(teacher, tree)),
        "tree on labels": task.fit(clone(tree)),
    }
    return ["letter", *TIMED], task.timed_rows(models)


def boosting(task):
    rows = []
    vehicle, vowel = task.other("vehicle"), task.other("vowel")
    for own in task, vehicle:
        ours = own.fit(classic.BoostingClassifier(mode="reweight"))
        theirs = own.fit(AdaBoostClassifier())
        gap = np.abs(ours.predict_proba(own.X_test) - theirs.predict_proba(own.X_test))
        print(f"{own.name}: probabilities differ from AdaBoost's by {gap.max():.0e}")
        stump = own.fit(DecisionTreeClassifier(max_depth=1))
        scores = map(own.accuracy, [stump, ours, theirs])
        rows.append([own.name, "stump, reweighted", *scores])
    members = {
        "QDA": QuadraticDiscriminantAnalysis(reg_param=0.01),
        "50-NN": KNeighborsClassifier(50),
    }
    for own in vehicle, vowel:
        for name, member in members.items():
            ours = own.fit(classic.BoostingClassifier(member, mode="resample"))
            scores = map(own.accuracy, [own.fit(member), ours])
            rows.append([own.name, f"{name}, resampled", *scores, "cannot"])
    return ["Table", "Member", "Alone, %", "Boosted, %", "AdaBoostClassifier, %"], rows


def residual(task):
    task = task.other("concrete")
    boosted = classic.ResidualBoostingRegressor
    net = DefaultNetRegressor(module__hidden_layer_sizes=(8,))
    models = {
        "GradientBoostingRegressor": GradientBoostingRegressor(),
        "boosted trees": boosted(),
        "ridge": Ridge(),
        "boosted ridge": boosted(Ridge()),
        "one net of 8 units": boosted(net, 1, learning_rate=1),
        "20 such nets, boosted": boosted(net, 20, learning_rate=0.5),
    }
    rows = []
    for name, model in models.items():
        error = root_mean_squared_error(
            task.y_test, task.fit(model).predict(task.X_test)
        )
        rows.append([name, f"{error:.3f}"])
    theirs, ours, *_ = models.values()
    for name, X in ("training", task.X), ("test", task.X_test):
        same = np.isclose(ours.predict(X), theirs.predict(X), rtol=1e-9)
        print(f"equal to GradientBoostingRegressor on {same.mean():.1%} of {name} rows")
    return ["concrete", "Test RMSE"], rows


def cascade(task):
    last = default_ensemble(task)
    # Weight decay makes a net unsure, and an unsure level passes everything on.
    net = DefaultNetClassifier(
        module__hidden_layer_sizes=(64,), optimizer__weight_decay=0.01
    )
    nets = classic.CascadeClassifier([net, FrozenEstimator(last)], threshold=0.99)
    rows = []
    for name, model in (
        ("default ensemble", nets),
        ("200 trees", classic.CascadeClassifier()),
    ):
        passed = (task.fit(model).predict_level(task.X_test) > 0).mean()
        first = "a net of 64 units" if model is nets else "10 trees"
        alone, both = task.timed_rows(
            {name: model.estimators_[-1], f"{first} first": model}
        )
        rows += [[*alone, ""], [*both, f"{100 * passed:.0f}"]]
    return ["letter", *TIMED, "Passed on, %"], rows


def mixture(task):
    rows = [["default ensemble", task.accuracy(default_ensemble(task)), ""]]
    for name, penalty in ("mixture", 0.1), ("mixture, no load balancing", 0):
        model = task.fit(classic.MixtureOfExpertsClassifier(load_balancing=penalty))
        calls = model.member_weights(task.X_test) > 0
        load = 100 * calls.sum(axis=0) / calls.sum()
        spread = f"{load.min():.1f} to {load.max():.1f}"
        rows.append([name, task.accuracy(model), spread])
    return ["letter", "Accuracy, %", "Experts' loads, %"], rows


def averaging(task):
    task, rows = task.other("satellite"), []
    for name, member in ("logistic", None), ("default net", DefaultNetClassifier()):
        model = task.fit(
            classic.WeightAveragingClassifier(member, keep_estimators=True)
        )
        truth = task.y_test
        if member is not None:
            truth = np.searchsorted(model.classes_, truth)
        each = [(m.predict(task.X_test) == truth).mean() for m in model.estimators_]
        cost = task.time(model.estimator_) / task.time(model.estimators_[0])
        whole = task.alone(member or clone(model.estimator_))
        scores = (
            f"{100 * np.mean(each):.2f}",
            task.accuracy(model),
            task.accuracy(whole),
        )
        rows.append([name, *scores, f"{cost:.2f}"])
    header = ["Members' mean, %", "Averaged, %", "One on all rows, %", "Cost, members"]
    return ["satellite", *header], rows


def dropout(task):
    model = task.fit(classic.DropoutEnsembleClassifier())
    wrong = model.predict(task.X_test) != task.y_test
    doubts = {
        "spread": model.predict_spread(task.X_test),
        "1 - top probability": 1 - model.predict_proba(task.X_test).max(axis=1),
    }
    rows = [
        [
            name,
            f"{doubt[~wrong].mean():.3f}",
            f"{doubt[wrong].mean():.3f}",
            f"{roc_auc_score(wrong, doubt):.3f}",
        ]
        for name, doubt in doubts.items()
    ]
    print(f"accuracy {task.accuracy(model)}%")
    return ["letter", "On right answers", "On mistakes", "AUC for mistakes"], rows


def dag(task):
    forest = task.fit(RandomForestClassifier())
    graph = task.fit(classic.DecisionDAGClassifier(FrozenEstimator(forest)))
    graph.set_params(estimator=None)
    same = graph.predict_proba(task.X_test) == forest.predict_proba(task.X_test)
    print(f"equal probabilities: {same.mean():.0%}; {graph.n_tests_:,} distinct tests")
    rows = task.timed_rows({"forest": forest, "graph": graph})
    nodes = graph.n_forest_nodes_, graph.n_nodes_
    for row, model, count in zip(rows, [forest, graph], nodes, strict=True):
        row += [f"{count:,}", f"{len(pickle.dumps(model)) / 1e6:.1f}"]
    return ["letter", *TIMED, "Nodes", "Pickle, MB"], rows


def consensus(task):
    rows = []
    for n in 1000, 100_000:
        X, moon = make_moons(n, noise=0.08, random_state=task.seed)
        model = classic.ConsensusClustering(2, random_state=task.seed)
        tracemalloc.start()
        model.fit(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        seconds = best_time(lambda: model.fit(X), 1)  # noqa: B023
        plain = KMeans(2, random_state=task.seed).fit(X)
        scores = [f"{adjusted_rand_score(moon, m.labels_):.3f}" for m in (plain, model)]
        rows.append([f"{n:,}", *scores, f"{seconds:.1f}", f"{peak / 1e6:.0f}"])
    return ["Two moons", "k-means, ARI", "Consensus, ARI", "Fit, s", "Peak, MB"], rows


PARTS = [
    distilled,
    boosting,
    residual,
    cascade,
    mixture,
    averaging,
    dropout,
    dag,
    consensus,
]


def main():
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    task = Task(args.data, "letter", args.seed)
    for name in args.only:
        print(f"\n{name}\n")
        print(rst_table(*parts[name](task)), flush=True)
    print(f"\n{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
