"""Ten small nets on letter: the stacked engine beside its peers, on one thread.

Needs ``pip install --no-deps torchensemble``. Every contender takes the same Adam
steps at batch 128, and ours is timed through the whole of ``fit``.
"""

import argparse
import contextlib
import io
import math
import warnings

import numpy as np
import torch
from common import best_time, load_table, rst_table, split
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from skorch import NeuralNetClassifier
from threadpoolctl import threadpool_limits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchensemble import VotingClassifier

from sk_dive import DiverseEnsembleClassifier, RandInitEnsembleClassifier

MEMBERS, EPOCHS, BATCH, RATE = 10, 8, 128, 0.01


class MLP(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = nn.Linear(16, 32), nn.Linear(32, 26)

    def forward(self, X):
        return self.out(self.hidden(X).relu())


class NormedMLP(MLP):
    """Not a plain perceptron, so it takes the general path through vmap."""

    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(32)

    def forward(self, X):
        return self.out(self.norm(self.hidden(X)).relu())


def make_net(module=MLP, epochs=EPOCHS):
    return NeuralNetClassifier(
        module,
        criterion=nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        lr=RATE,
        max_epochs=epochs,
        batch_size=BATCH,
        iterator_train__shuffle=True,
        train_split=None,
        verbose=0,
    )


def fit_ours(module, X, y):
    # The ensemble merges duplicate rows, so it is told the peers' number of steps.
    steps = EPOCHS * math.ceil(len(X) / BATCH)
    ensemble = RandInitEnsembleClassifier(
        make_net(module), MEMBERS, n_stages=EPOCHS, steps_per_cycle=steps // EPOCHS
    ).fit(X, y)
    assert (ensemble.engine_, sum(ensemble.history_["steps"])) == ("stacked", steps)


def fit_skorch(module, X, y):
    for _ in range(MEMBERS):
        make_net(module).fit(X, y)


def fit_sklearn(X, y):
    mlp = MLPClassifier(
        (32,),
        alpha=0,
        batch_size=BATCH,
        learning_rate_init=RATE,
        max_iter=EPOCHS,
        n_iter_no_change=EPOCHS,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for _ in range(MEMBERS):
            clone(mlp).fit(X, y)


def fit_torchensemble(X, y):
    dataset = TensorDataset(torch.tensor(X), torch.tensor(y))
    voting = VotingClassifier(estimator=MLP, n_estimators=MEMBERS, cuda=False)
    voting.set_optimizer("Adam", lr=RATE)
    with contextlib.redirect_stdout(io.StringIO()):
        voting.fit(DataLoader(dataset, BATCH, shuffle=True), EPOCHS, save_model=False)


def row(work, ours, peer, target):
    return work, f"{ours:.3g} s", f"{peer:.3g} s", f"{peer / ours:.1f}x faster", target


def training_rows(X, y):
    ours = best_time(lambda: fit_ours(MLP, X, y))
    normed = best_time(lambda: fit_ours(NormedMLP, X, y), 2)
    skorch = best_time(lambda: fit_skorch(MLP, X, y), 1)
    sklearn = best_time(lambda: fit_sklearn(X, y))
    voting = best_time(lambda: fit_torchensemble(X, y), 1)
    skorch_normed = best_time(lambda: fit_skorch(NormedMLP, X, y), 1)
    return [
        row("Ten 16-32-26 MLPs, against skorch one by one", ours, skorch, "10x"),
        row("The same, against ten MLPClassifiers", ours, sklearn, "3x"),
        row("The same, against torchensemble's VotingClassifier", ours, voting, "3x"),
        row("With BatchNorm, against skorch one by one", normed, skorch_normed, "none"),
    ]


def prediction_row(X, y, X_test):
    net = make_net(epochs=1)
    ours = DiverseEnsembleClassifier(net, MEMBERS, aggregator="gate", random_state=0)
    ours.fit(X, y)
    peer = BaggingClassifier(net, MEMBERS, random_state=0).fit(X, y)
    return row(
        f"predict_proba on {len(X_test):,} rows, against BaggingClassifier",
        best_time(lambda: ours.predict_proba(X_test), 5),
        best_time(lambda: peer.predict_proba(X_test)),
        "10x",
    )


def run(data):
    """Return the rows (work, ours, peer, ratio, target)."""
    X, y = load_table(data, "letter")
    X, X_test, y, _ = split(X, np.unique(y, return_inverse=True)[1], seed=0)
    X, X_test = X.astype(np.float32), X_test.astype(np.float32)
    with threadpool_limits(1):
        return [*training_rows(X, y), prediction_row(X, y, X_test)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="folder that holds letter.csv.gz")
    header = ["Work", "Ours", "Peer", "Ratio", "Target"]
    print(rst_table(header, run(parser.parse_args().data)))
