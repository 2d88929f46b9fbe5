"""What a default fit of a user's nets costs, and what it gains at equal CPU time.

    OMP_NUM_THREADS=1 python benchmarks/own_nets.py DIR --out results

Each measurement is kept in ``--out``, so a run can be stopped and resumed.
"""

import argparse
import json
import time
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import paper
import torch
from common import load_table, publish, split
from sklearn.metrics import log_loss
from skorch.helper import SliceDataset
from torch import nn

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    RandInitEnsembleClassifier,
)

SEEDS = 10, 11, 12
SMALL = paper.SIZES["small"]
PEERS = {"RandInit": RandInitEnsembleClassifier, "Bagging": BaggingEnsembleClassifier}
METHODS = ["Default", *PEERS, "One wider net"]


class Counted(torch.utils.data.TensorDataset):
    reads = 0

    def __getitem__(self, row):
        self.reads += 1
        return super().__getitem__(row)


class MLP(nn.Sequential):
    def __init__(self, hidden):
        super().__init__(nn.Linear(16, hidden), nn.ReLU(), nn.Linear(hidden, 26))


def images(folder, seed, n=2000):
    return paper.load(folder, replace(SMALL, n_train=n), seed)


def letters(folder, seed, n=7500):
    X, y = load_table(folder, "letter")
    X, X_test, y, y_test = split(X, np.unique(y, return_inverse=True)[1], seed)
    return np.float32(X[:n]), y[:n], np.float32(X_test), y_test


def cnn(epochs, wide=False):
    wider = {"kernels": (16, 32), "hidden": 128} if wide else {}
    return paper.make_net(replace(SMALL, epochs=epochs, **wider))


def mlp(epochs, wide=False):
    params = cnn(epochs).get_params(deep=False)
    params = {key: value for key, value in params.items() if "module" not in key}
    params |= {"lr": 0.01, "batch_size": 128, "optimizer__weight_decay": 0}
    return type(cnn(1))(MLP, module__hidden=640 if wide else 64, **params)


#: The data, the net, the number of members, and the default's epochs in each budget.
TASKS = {
    "Fashion-MNIST": (images, cnn, 4, (3, 6, 12)),
    "letter": (letters, mlp, 10, (5, 15, 45)),
}


def timed(model, X, y):
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


def cost(folder, n_members, n, epochs):
    """Return the default's time and reads, as multiples of RandInit's."""
    X, y, *_ = images(folder, SEEDS[0], n)
    costs = []
    for kind in RandInitEnsembleClassifier, DiverseEnsembleClassifier:
        dataset = Counted(torch.from_numpy(X))
        model = kind(cnn(epochs), n_members, random_state=SEEDS[0])
        costs.append([timed(model, SliceDataset(dataset), y), dataset.reads])
    return [*np.divide(costs[1], costs[0]), model.init_ == "kmeans"]


def gain(folder, task, seed):
    """Return seconds, error and log loss, as (n_budgets, n_methods, 3).

    The default runs first. Each other method gets the epochs that should take as long.
    """
    load, net, n_members, budgets = TASKS[task]
    X, y, X_test, y_test = load(folder, seed)

    def measure(method, epochs):
        torch.manual_seed(seed)
        model = net(epochs, wide=True).set_params(iterator_train__shuffle=True)
        if method != METHODS[-1]:
            kind = PEERS.get(method, DiverseEnsembleClassifier)
            model = kind(net(epochs), n_members, random_state=seed)
        seconds, proba = timed(model, X, y), model.predict_proba(X_test)
        pace[method] = seconds / epochs
        error = 100 * np.mean(proba.argmax(axis=1) != y_test)
        return [seconds, error, log_loss(y_test, proba / proba.sum(1, keepdims=True))]

    pace, results = {}, []
    for method in METHODS[1:]:
        measure(method, budgets[0])
    for epochs in budgets:
        ours = measure(METHODS[0], epochs)
        others = [measure(m, max(round(ours[0] / pace[m]), 1)) for m in METHODS[1:]]
        results.append([ours, *others])
    return results


def kept(out, function, folder, *args):
    path = out / f"{function.__name__}-{'-'.join(map(str, args))}.json"
    if not path.exists():
        path.write_text(json.dumps(function(folder, *args), default=float))
        print(path.name, path.read_text(), flush=True)
    return json.loads(path.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("build/own_nets"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    result = partial(kept, args.out)
    # The first fit loads compiled code, which is no part of any method's cost.
    DiverseEnsembleClassifier(mlp(4), 3).fit(*letters(args.folder, 0, 2000)[:2])

    rows = []
    for (n, epochs), m in product([(2000, 10), (20_000, 3)], [4, 10]):
        seconds, reads, special = result(cost, args.folder, m, n, epochs)
        chosen = "specialists" if special else "generalists"
        rows.append([m, f"{n:,}", epochs, f"{seconds:.2f}", f"{reads:.2f}", chosen])
    header = ["CNNs", "Images", "max_epochs", "CPU time", "Reads", "Chosen"]
    publish("own_nets_cost", header, rows)

    rows = []
    for task, (*_, budgets) in TASKS.items():
        runs = np.array([result(gain, args.folder, task, seed) for seed in SEEDS])
        means, errors = runs.mean(axis=0), runs.std(axis=0, ddof=1) / len(SEEDS) ** 0.5
        for epochs, mean, error in zip(budgets, means, errors, strict=True):
            cells = [
                f"{wrong:.1f} ± {noise:.1f}%, {loss:.2f}, {seconds:.1f} s"
                for (seconds, wrong, loss), noise in zip(mean, error[:, 1], strict=True)
            ]
            rows.append([f"{task}, {epochs} epochs", *cells])
    publish("own_nets_gain", ["Data, and the default's budget", *METHODS], rows)


if __name__ == "__main__":
    main()
