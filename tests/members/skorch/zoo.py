"""Small modules, nets and data for the tests, importable by workers."""

from fractions import Fraction

import numpy as np
import torch
from skorch import NeuralNetClassifier
from torch import nn

from sk_dive._data.task import Classification, Regression
from sk_dive._data.training_set import TrainingSet
from sk_dive._members.skorch import check_net, net_trainers, start_nets
from sk_dive._members.trainer import Budget, Span, Subset
from sk_dive._members.workers import Workers


class MLP(nn.Module):
    def __init__(self, n_in=4, n_out=3, dropout=0.0, middle=nn.ReLU, last=nn.Identity):
        super().__init__()
        self.hidden = nn.Linear(n_in, 8)
        self.middle, self.dropout = middle(), nn.Dropout(dropout)
        self.out, self.last = nn.Linear(8, n_out), last()

    def forward(self, X):
        return self.last(self.out(self.dropout(self.middle(self.hidden(X)))))


def softmax():
    return nn.Softmax(dim=-1)


def batch_norm():
    return nn.Sequential(nn.Tanh(), nn.BatchNorm1d(8))


class Residual(MLP):
    def forward(self, X):
        hidden = self.hidden(X)
        return self.out(hidden + self.dropout(hidden.tanh()))


class CNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 3, 2, padding=1, bias=False)
        self.norm, self.out = nn.BatchNorm2d(3), nn.Linear(12, 3)

    def forward(self, X):
        X = self.norm(self.conv(X.reshape(len(X), 1, 2, 2))).tanh()
        return self.out(nn.functional.max_pool2d(X, 2, stride=1).flatten(1))


class Tokens(nn.Module):
    def __init__(self, padding_idx=None):
        super().__init__()
        self.table = nn.Embedding(10, 4, padding_idx=padding_idx)
        self.out = nn.Linear(4, 3)

    def forward(self, X):
        return self.out(self.table(X).mean(1))


class TwoInputs(MLP):
    def forward(self, left, right):
        return super().forward(torch.cat([left, right], 1))


def backboned(width=8):
    """Return a module with a pretrained, frozen first part."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers = nn.Linear(4, width), nn.BatchNorm1d(width), nn.Linear(width, width)
        backbone = nn.Sequential(*layers).requires_grad_(False)
        return nn.Sequential(backbone, nn.Tanh(), nn.Linear(width, 3))


def make_net(module=MLP, kind=NeuralNetClassifier, **params):
    usual = {"criterion": nn.CrossEntropyLoss, "max_epochs": 4, "batch_size": 16}
    return kind(module, **usual | {"lr": 0.05} | params)


def blobs(n=48):
    y = np.arange(n) % 3
    return np.random.default_rng(0).normal(size=(n, 4)) + 4 * np.eye(4)[y], y


def as_data(X, y):
    if y.dtype.kind == "f":
        task = Regression(y[0].size, y.ndim == 1)
        y = y.reshape(len(y), -1)
    else:
        task = Classification(np.unique(y))
    return TrainingSet(X, y, np.ones(len(y)), task)


DATA = as_data(*blobs())


def start(net, data=DATA, m=3, **options):
    check_net(net)
    return start_nets([net] * m, range(m), range(m), data, **options)


def trainer_of(nets, data=DATA, engine="auto", budget=None, workers=None):
    indices = list(range(len(nets)))
    workers = workers or Workers(data)
    [trainer] = net_trainers(nets, indices, data, budget or Budget(), workers, engine)
    return trainer


def train(trainer, cycles=range(3), of=3, idle=(), rows=None):
    """Run some cycles of a fit; ``idle`` holds the (cycle, member) that sit out."""
    rows = np.arange(len(trainer.data)) if rows is None else np.asarray(rows)
    steps = 0
    for cycle in cycles:
        subsets = [
            None if (cycle, i) in idle else Subset(rows, rows * 0 + 1.0, 10 * cycle + i)
            for i in trainer.indices
        ]
        span = Span(Fraction(cycle, of), Fraction(cycle + 1, of))
        steps += trainer.train(subsets, span)
    return steps


def fitted(net, data=DATA, engine="auto", m=3, **options):
    trainer = trainer_of(start(net, data, m), data, engine)
    train(trainer, **options)
    return trainer.export()


def weights(net):
    tensors = net.module_.state_dict().values()
    return np.concatenate([t.cpu().double().numpy().ravel() for t in tensors])


def optimizer_state(net):
    states = [net.optimizer_.state[p] for p in net.module_.parameters()]
    values = [state[key].cpu().ravel() for state in states for key in sorted(state)]
    return np.concatenate([[], *values])
