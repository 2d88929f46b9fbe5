"""The paper's Fashion-MNIST table, with this library's defaults as a fourth row.

    python benchmarks/paper.py --data DIR --size small --out results

Each row is saved in ``--out`` when it ends. The table is made from the rows that are
there, so ``--rows`` can spread the work over several runs. ``--publish`` stores the
tables of all those sizes for the manual.
"""

import argparse
import gzip
import json
import time
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from common import publish, rst_table, use_device
from sklearn.neighbors import KNeighborsClassifier
from skorch import NeuralNetClassifier
from skorch.callbacks import LRScheduler
from torch import nn

from sk_dive import (
    PAPER_PARAMS,
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive.aggregation import DCSKNN, Average, Confidence, LossPredict, RandomK
from sk_dive.inspection._oracle import oracle_proba

ROWS = {
    "bagging": "Bagging",
    "rand_init": "RandInit",
    "paper": "DivE²",
    "default": "Our default",
}
COLUMNS = ["Oracle", "Average", "Random-k", "Confidence", "DCS-KNN", "LossPredict"]
#: What is measured again in the last layer of a fully trained net.
ROUTERS = ["DCS-KNN", "LossPredict", "Neighbours alone"]
#: Zhou, Wang and Bilmes (NeurIPS 2018): the best test accuracy seen in training.
PUBLISHED = {
    "bagging": [95.60, 91.24, 91.00, 90.81, 91.39, 92.38],
    "rand_init": [95.71, 91.13, 90.77, 91.07, 92.01, 92.48],
    "paper": [96.40, 86.16, 82.75, 92.10, 92.10, 92.76],
}
TOP_K, L2 = 3, 1e-4


@dataclass(frozen=True)
class Size:
    n_train: int
    n_test: int
    kernels: tuple[int, ...]
    hidden: int
    pool: bool
    batch_size: int
    epochs: int
    n_stages: int
    cycles_per_stage: int
    device: str = "cpu"


SIZES = {
    "toy": Size(320, 200, (4, 4), 16, True, 32, 4, 4, 2),
    "small": Size(6_400, 10_000, (8, 16), 64, False, 64, 10, 20, 2),
    "small-4": Size(25_600, 10_000, (8, 16), 64, False, 64, 10, 20, 2),
    "small-16": Size(51_200, 10_000, (8, 16), 64, False, 64, 20, 20, 2),
    "medium": Size(20_000, 10_000, (64, 64), 384, True, 128, 8, 20, 2, "cuda"),
    "large": Size(60_000, 10_000, (64, 64), 384, True, 128, 6, 20, 1, "cuda"),
    "long": Size(60_000, 10_000, (64, 64), 384, True, 128, 20, 20, 2, "cuda"),
    "full": Size(60_000, 10_000, (64, 64), 384, True, 128, 100, 200, 10, "cuda"),
}


class LeNet(nn.Module):
    def __init__(self, kernels, hidden, pool):
        super().__init__()
        self.features = nn.Sequential()
        for before, after in pairwise((1, *kernels)):
            # A stride shrinks the image as pooling does, for a quarter of the work.
            self.features.append(nn.Conv2d(before, after, 5, stride=1 if pool else 2))
            self.features.append(nn.MaxPool2d(2) if pool else nn.Identity())
            self.features.append(nn.ReLU())
        self.head = nn.Sequential(
            nn.Linear(16 * kernels[-1], hidden), nn.ReLU(), nn.Linear(hidden, 10)
        )

    def forward(self, X):
        return self.head(self.features(X).flatten(1))


def load(folder, size, seed):
    """Return X_train, y_train, X_test, y_test, scaled by the training images."""

    def read(name, header):
        with gzip.open(Path(folder, "fashion-mnist", f"{name}-ubyte.gz")) as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    def draw(part, n):
        X = read(f"{part}-images-idx3", 16).reshape(-1, 1, 28, 28)
        rows = np.random.default_rng(seed).permutation(len(X))[:n]
        return X[rows].astype(np.float32), read(f"{part}-labels-idx1", 8)[rows]

    X, y = draw("train", size.n_train)
    X_test, y_test = draw("t10k", size.n_test)
    mean, deviation = X.mean(), X.std()
    X, X_test = (X - mean) / deviation, (X_test - mean) / deviation
    return X, y.astype(np.int64), X_test, y_test.astype(np.int64)


def make_net(size):
    return NeuralNetClassifier(
        LeNet,
        module__kernels=size.kernels,
        module__hidden=size.hidden,
        module__pool=size.pool,
        criterion=nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        optimizer__weight_decay=L2,
        lr=2e-3,
        callbacks=[LRScheduler("CosineAnnealingLR", T_max=size.epochs)],
        batch_size=size.batch_size,
        iterator_valid__batch_size=256,
        max_epochs=size.epochs,
        train_split=None,
        device=size.device,
        verbose=0,
    )


def recipe(row, size):
    """Return a row's class and parameters. The net's epochs fix every row's steps."""
    net = make_net(size)
    if row == "default":
        return DiverseEnsembleClassifier, {"estimator": net}
    # RandomK is the cheapest aggregator for which the embedding is fitted.
    params = {"estimator": net, "n_stages": size.n_stages, "aggregator": "random"}
    if row == "paper":
        # With fewer stages, the diversity weights still fade as far by the end.
        speed = PAPER_PARAMS["n_stages"] / size.n_stages
        params["diversity_decay"] = 1 - (1 - PAPER_PARAMS["diversity_decay"]) ** speed
        params["cycles_per_stage"] = size.cycles_per_stage
        return DiverseEnsembleClassifier, {**PAPER_PARAMS, **params}
    kind = BaggingEnsembleClassifier if row == "bagging" else RandInitEnsembleClassifier
    return kind, {**params, "embedding": PAPER_PARAMS["embedding"]}


def trained_last_layer(size, data, seed):
    """Return what one fully trained net feeds its last layer, for both image sets."""
    X, y, X_test, _ = data
    torch.manual_seed(seed)
    net = make_net(size).set_params(iterator_train__shuffle=True).fit(X, y)
    net.module_.head[-1] = nn.Identity()
    return [net.forward(part).double().numpy() for part in (X, X_test)]


def run(row, size, data, trained, seed):
    """Fit one row, and return its test accuracy, in %, under each aggregator."""
    X, y, X_test, y_test = data
    kind, params = recipe(row, size)
    start = time.perf_counter()
    model = kind(**params, random_state=seed).fit(X, y)
    result = {"seconds": time.perf_counter() - start}
    result["batches"] = sum(model.history_["steps"])
    result["own"] = 100 * model.score(X_test, y_test)
    outputs, test_outputs = (
        np.stack([net.predict_proba(part) for net in model.estimators_], 1, dtype=float)
        for part in (X, X_test)
    )

    def accuracy(answer):
        return 100 * float((answer.argmax(axis=1) == y_test).mean())

    def under(aggregator, Z, Z_test):
        weights = aggregator.fit(Z, outputs, y).select(Z_test)
        weights = np.ones(test_outputs.shape[:2]) if weights is None else weights
        weights = aggregator.reweight(Z_test, test_outputs, weights)
        return accuracy(aggregator.combine(test_outputs, weights))

    def routed(Z, Z_test):
        options = {"mixing": "logit", "random_state": seed}
        return [
            under(DCSKNN(TOP_K, **options), Z, Z_test),
            under(LossPredict(TOP_K, **options), Z, Z_test),
            accuracy(KNeighborsClassifier(16).fit(Z, y).predict_proba(Z_test)),
        ]

    brief = [model.embed(part) for part in (X, X_test)]
    result["unrouted"] = [
        accuracy(oracle_proba(test_outputs, y_test, TOP_K, "logit")),
        under(Average(mixing="logit"), *brief),
        under(RandomK(TOP_K, mixing="logit", random_state=seed), *brief),
        under(Confidence(TOP_K, mixing="logit"), *brief),
    ]
    result["brief"] = routed(*brief)
    result["trained"] = routed(*trained)
    return result


def table(results):
    """Return the header and the lines, for results by (size, row)."""
    lines = [
        [f"{ROWS[row]}, {name}", *own["unrouted"], *own["brief"], *own["trained"]]
        for (name, row), own in results.items()
    ]
    lines = [[label, *(f"{v:.1f}" for v in values)] for label, *values in lines]
    lines += [
        [f"{ROWS[row]}, published", *(f"{v:.1f}" for v in values), *["n/a"] * 4]
        for row, values in PUBLISHED.items()
    ]
    trained = [f"{name} (trained)" for name in ROUTERS]
    return ["Training", *COLUMNS, ROUTERS[-1], *trained], lines


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", required=True, help="holds fashion-mnist/")
    parser.add_argument("--size", choices=SIZES, default="small")
    parser.add_argument("--out", type=Path, required=True, help="folder for results")
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--device", help="in place of the size's own")
    parser.add_argument("--publish", action="store_true", help="store for the manual")
    args = parser.parse_args()
    size = SIZES[args.size]
    size = replace(size, device=use_device(args.device or size.device))
    if size.device == "cuda" and args.rows and not torch.cuda.is_available():
        parser.error("there is no GPU; pass --size small, or --device cpu")
    args.out.mkdir(parents=True, exist_ok=True)
    paths = {
        (name, row): args.out / f"{name}-seed{args.seed}-{row}.json"
        for name in (SIZES if args.publish else [args.size])
        for row in ROWS
    }
    data = load(args.data, size, args.seed)
    trained = trained_last_layer(size, data, args.seed) if args.rows else None
    for row in args.rows:
        result = run(row, size, data, trained, args.seed)
        paths[args.size, row].write_text(json.dumps(result))
        print(
            "{}: {batches} batches a member in {seconds:.0f} s; {own:.2f} under its "
            "own aggregator.".format(ROWS[row], **result),
            flush=True,
        )
    results = {key: json.loads(p.read_text()) for key, p in paths.items() if p.exists()}
    if args.publish:
        publish("paper", *table(results))
    else:
        print(rst_table(*table(results)))


if __name__ == "__main__":
    main()
