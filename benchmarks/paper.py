"""The paper's Fashion-MNIST table, with this library's defaults as a fourth row.

    python benchmarks/paper.py --data DIR --size small --out results

Each row is saved in ``--out`` when it ends. The table and the plot are made from the
rows that are there, so ``--rows`` can spread the work over several runs.
"""

import argparse
import gzip
import json
import time
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from common import rst_table, use_device
from matplotlib.figure import Figure
from sk_dive._ensemble.run import Run
from skorch import NeuralNetClassifier
from skorch.callbacks import LRScheduler
from torch import nn

from sk_dive import (
    PAPER_PARAMS,
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive._members.pool import member_outputs
from sk_dive.aggregation import DCSKNN, Average, Confidence, LossPredict, RandomK
from sk_dive.inspection import compare
from sk_dive.inspection._oracle import oracle_proba

ROWS = {
    "bagging": "Bagging",
    "rand_init": "RandInit",
    "paper": "DivE²",
    "default": "Our default",
}
COLUMNS = ["Oracle", "Average", "Random-k", "Confidence", "DCS-KNN", "LossPredict"]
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
    kernels: tuple[int, int]
    hidden: int
    pool: bool
    batch_size: int
    epochs: int
    n_stages: int
    cycles_per_stage: int
    n_points: int
    device: str = "cpu"


SIZES = {
    "toy": Size(320, 200, (4, 4), 16, True, 32, 4, 4, 2, 2),
    "small": Size(6_400, 10_000, (8, 16), 64, False, 64, 10, 20, 2, 4),
    "medium": Size(20_000, 10_000, (64, 64), 384, True, 128, 8, 20, 2, 2, "cuda"),
    "large": Size(60_000, 10_000, (64, 64), 384, True, 128, 6, 20, 1, 2, "cuda"),
    "long": Size(60_000, 10_000, (64, 64), 384, True, 128, 20, 20, 2, 2, "cuda"),
    "full": Size(60_000, 10_000, (64, 64), 384, True, 128, 100, 200, 10, 50, "cuda"),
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
    """Give X_train, y_train, X_test, y_test, standardised by the training images."""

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
    return (X - mean) / deviation, y, (X_test - mean) / deviation, y_test.astype(int)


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
    """Give a row's class and parameters. The net's epochs fix the steps of all rows."""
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


def scores(outputs, Z, y, test_outputs, Z_test, y_test, seed):
    """Give the test accuracy under each of the paper's aggregators, in %."""
    answers = [oracle_proba(test_outputs, y_test, TOP_K, "logit")]
    for aggregator in (
        Average(mixing="logit"),
        RandomK(TOP_K, mixing="logit", random_state=seed),
        Confidence(TOP_K, mixing="logit"),
        DCSKNN(TOP_K, mixing="logit", random_state=seed),
        LossPredict(TOP_K, mixing="logit", random_state=seed),
    ):
        weights = aggregator.fit(Z, outputs, y).select(Z_test)
        weights = np.ones(test_outputs.shape[:2]) if weights is None else weights
        weights = aggregator.reweight(Z_test, test_outputs, weights)
        answers.append(aggregator.combine(test_outputs, weights))
    return [100 * float((a.argmax(axis=1) == y_test).mean()) for a in answers]


def run(row, size, data, seed):
    """Fit one row, and score its members at evenly spaced points on the way."""
    X, y, X_test, y_test = data
    kind, params = recipe(row, size)
    result = {"size": asdict(size), "seed": seed, "batches": [], "accuracy": []}

    take = Run.take

    def take_and_score(run, step):
        take(run, step)
        points = np.ceil(np.linspace(0, run.params.path.n_stages, size.n_points + 1))
        # The defaults also train in a fold, and end where that says.
        if (run.data.position >= 0).all() and (
            row == "default" or (step.stage + 1 in points and not step.opening)
        ):
            members, Z_test = run.members, run.embedding.transform(X_test)
            train = members.outputs(np.arange(len(run.Z)))
            test = member_outputs(members.estimators(), X_test, run.data.task)
            train, test = train[:, members.trained], test[:, members.trained]
            accuracy = scores(train, run.Z, run.data.y, test, Z_test, y_test, seed)
            steps = sum(record["steps"] for record in run.records)
            result["batches"].append(steps)
            result["accuracy"].append(accuracy)
            print(row, steps, np.round(accuracy, 2), flush=True)

    start = time.process_time()
    with mock.patch.object(Run, "take", take_and_score):
        model = kind(**params, random_state=seed).fit(X, y)
    if row == "default":
        result["own"] = (
            type(model.aggregator_).__name__,
            100 * model.score(X_test, y_test),
        )
    result["cpu_seconds"] = time.process_time() - start
    for name in "loss_time", "assign_time", "train_time":
        result[name] = sum(model.history_.get(name, []))
    return result


def neighbors_alone(row, size, data, seed):
    """Give the accuracy, in %, of neighbours that vote in a row's embedding."""
    X, y, X_test, y_test = data
    kind, params = recipe(row, size)
    # The embedding is fitted before the members train, so one step will do.
    brief = {"n_stages": 1, "cycles_per_stage": 1, "steps_per_cycle": 1}
    table = compare(
        kind(**params | brief, random_state=seed),
        np.concatenate([X, X_test]),
        np.concatenate([y, y_test]),
        cv=[(np.arange(len(y)), len(y) + np.arange(len(y_test)))],
        methods=["neighbors"],
        verbose=False,
    )
    return 100 * table["accuracy"][0]


def report(results):
    lines = []
    for row, result in results.items():
        accuracy = np.array(result["accuracy"])
        figures = {"final": accuracy[-1], "best": accuracy.max(axis=0)}
        if row in PUBLISHED:
            figures["published best"] = PUBLISHED[row]
        for name, values in figures.items():
            lines.append([f"{ROWS[row]}, {name}", *(f"{v:.2f}" for v in values)])
    print(rst_table(["Training", *COLUMNS], lines))
    for row, result in results.items():
        spent = sum(result[f"{part}_time"] for part in ("loss", "assign", "train"))
        print(
            f"{ROWS[row]}: {result['batches'][-1]} batches a member, "
            f"{result['cpu_seconds']:.0f} CPU seconds with scoring; assignment took "
            f"{result['assign_time'] / spent:.1%} of training."
        )
        if "own" in result:
            print("Under its own choice, {}: {:.2f}".format(*result["own"]))


def plot(results, path):
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots(2, 3, sharex=True).ravel()
    for column, (ax, title) in enumerate(zip(axes, COLUMNS, strict=True)):
        for row, result in results.items():
            accuracy = np.array(result["accuracy"])[:, column]
            ax.plot(result["batches"], accuracy, marker=".", label=ROWS[row])
        ax.set_title(title)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    figure.supxlabel("Training batches a member")
    figure.supylabel("Test accuracy (%)")
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", required=True, help="holds fashion-mnist/")
    parser.add_argument("--size", choices=SIZES, default="small")
    parser.add_argument("--out", type=Path, required=True, help="folder for results")
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--neighbors", action="store_true", help="add that control")
    parser.add_argument("--device", help="in place of the size's own")
    args = parser.parse_args()
    size = SIZES[args.size]
    size = replace(size, device=use_device(args.device or size.device))
    if size.device == "cuda" and args.rows and not torch.cuda.is_available():
        parser.error("there is no GPU; pass --size small, or --device cpu")
    args.out.mkdir(parents=True, exist_ok=True)
    name = f"{args.size}-seed{args.seed}"
    paths = {row: args.out / f"{name}-{row}.json" for row in ROWS}
    data = load(args.data, size, args.seed)
    for row in args.rows:
        paths[row].write_text(json.dumps(run(row, size, data, args.seed)))
    results = {row: json.loads(p.read_text()) for row, p in paths.items() if p.exists()}
    report(results)
    plot(results, args.out / f"{name}.png")
    for row in ("paper", "default") if args.neighbors else ():
        accuracy = neighbors_alone(row, size, data, args.seed)
        print(f"Neighbours alone in the embedding of {ROWS[row]}: {accuracy:.2f}")


if __name__ == "__main__":
    main()
