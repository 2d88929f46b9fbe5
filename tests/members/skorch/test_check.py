"""A stack trains the model that plain autograd would, or gives way."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from sk_dive import RandInitEnsembleClassifier
from sk_dive._members.skorch import program
from sk_dive.nets import DefaultNetClassifier
from tests.members.skorch import zoo
from tests.members.skorch.zoo import MLP, fitted, make_net, start, train, weights

X, y = zoo.blobs()


class NewBuffer(MLP):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(4))

    def forward(self, X):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * X.mean(0)
        return super().forward(X - self.mean)


class NewData(NewBuffer):
    def forward(self, X):
        self.mean.data = 0.9 * self.mean + 0.1 * X.mean(0)
        return MLP.forward(self, X - self.mean)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(context, X):
        return X.view_as(X)

    @staticmethod
    def backward(context, grad):
        return -grad


class Reversed(MLP):
    def forward(self, X):
        return self.out(Reverse.apply(self.hidden(X).relu()))


class Detached(MLP):
    def forward(self, X):
        with torch.no_grad():
            hidden = self.hidden(X).relu()
        return self.out(hidden)


class ClippedGradient(MLP):
    def __init__(self):
        super().__init__()
        self.hidden.weight.register_hook(lambda grad: grad.clamp(-0.05, 0.05))


class BackwardHook(MLP):
    def __init__(self):
        super().__init__()
        self.out.register_full_backward_hook(lambda _, grads, __: (3 * grads[0],))


class ClampedWeights(MLP):
    def forward(self, X):
        self.out.weight.data.clamp_(-0.4, 0.4)
        return super().forward(X)


class ZeroLastLayer(ClippedGradient):
    def __init__(self):
        super().__init__()
        nn.init.zeros_(self.out.weight)


class SharedLayer(nn.Sequential):
    def __init__(self):
        layer = nn.Linear(4, 4)
        super().__init__(layer, nn.Tanh(), layer, nn.Linear(4, 3))


class SharedNorm(nn.Sequential):
    def __init__(self):
        norm = nn.BatchNorm1d(4)
        super().__init__(norm, nn.Linear(4, 4), nn.Tanh(), norm, nn.Linear(4, 3))


class SpectralNorm(MLP):
    def __init__(self):
        super().__init__()
        self.hidden = nn.utils.parametrizations.spectral_norm(self.hidden)


class Annealed(nn.CrossEntropyLoss):
    calls = 0

    def forward(self, outputs, y):
        self.calls += 1
        return super().forward(outputs, y) / self.calls


class Half(MLP):
    def forward(self, X):
        with torch.autocast("cpu"):
            return super().forward(X)


def assert_engines_agree(net, atol=1e-5):
    pairs = zip(fitted(net), fitted(net, engine="separate"), strict=True)
    for ours, theirs in pairs:
        assert_allclose(weights(ours), weights(theirs), atol=atol)


@pytest.mark.parametrize(
    "module",
    [
        NewBuffer,
        NewData,
        Reversed,
        Detached,
        ClippedGradient,
        BackwardHook,
        ClampedWeights,
        ZeroLastLayer,
        SharedLayer,
        SharedNorm,
        SpectralNorm,
    ],
)
def test_auto_gives_the_weights_of_nets_trained_one_by_one(module):
    assert_engines_agree(make_net(module))


def test_a_criterion_that_counts_its_calls_counts_only_those_of_training():
    assert_engines_agree(make_net(criterion=Annealed))


@pytest.mark.parametrize("module", [SharedLayer, SharedNorm, Detached])
def test_shared_and_detached_layers_are_still_stacked(module):
    assert zoo.trainer_of(start(make_net(module))).engine == "stacked"


def test_every_member_is_checked_and_not_only_the_first():
    nets = start(make_net(), m=4)
    nets[3].module_.out.weight.register_hook(torch.zeros_like)
    before = nets[3].module_.out.weight.clone()
    train(zoo.trainer_of(nets))
    assert torch.equal(nets[3].module_.out.weight, before)


class BySize(MLP):
    def forward(self, X):
        hidden = self.hidden(X)
        return self.out(hidden.tanh() if len(X) > 100 else hidden.relu())


def test_the_checked_batch_is_as_large_as_those_of_training():
    net, data = make_net(BySize, batch_size=120), zoo.as_data(*zoo.blobs(120))
    ours, theirs = (fitted(net, data, engine)[0] for engine in ("auto", "separate"))
    assert_allclose(weights(ours), weights(theirs), atol=1e-5)


def test_a_fault_in_the_fastest_program_is_noticed(monkeypatch):
    right = program._Chain.__call__

    def wrong(*args):
        return {name: 1.01 * grad for name, grad in right(*args).items()}

    monkeypatch.setattr(program._Chain, "__call__", wrong)
    assert_engines_agree(make_net())


@pytest.mark.parametrize("calls", [0, 7], ids=["in the check", "in a later cycle"])
def test_a_stack_that_runs_out_of_memory_gives_way(calls, monkeypatch):
    right, left = program._Chain.__call__, iter(range(calls))

    def tight(*args):
        if next(left, None) is None:
            raise torch.cuda.OutOfMemoryError("The device is full.")
        return right(*args)

    def fit(engine):
        params = {"n_stages": 3, "engine": engine, "random_state": 0}
        return RandInitEnsembleClassifier(make_net(), 3, **params).fit(X, y)

    monkeypatch.setattr(program._Chain, "__call__", tight)
    with pytest.warns(UserWarning, match="ran out of memory"):
        model = fit("auto")
    assert model.engine_ == "separate"
    assert_allclose(model.member_proba(X), fit("separate").member_proba(X), atol=1e-5)


@pytest.mark.parametrize("engine", ["auto", "separate"])
@pytest.mark.parametrize("net", [make_net(), make_net(Half), DefaultNetClassifier()])
def test_nets_learn_under_autocast(net, engine):
    model = RandInitEnsembleClassifier(net, 2, engine=engine, random_state=0)
    with torch.autocast("cpu", enabled=getattr(net, "module", None) is not Half):
        proba = model.set_params(estimator__max_epochs=12).fit(X, y).predict_proba(X)
    assert np.mean(proba.argmax(axis=1) == y) > 0.9
    assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize("net", [make_net(), DefaultNetClassifier(max_epochs=4)])
def test_a_float64_default_trains_alike_in_both_engines(net):
    torch.set_default_dtype(torch.float64)
    try:
        assert zoo.trainer_of(start(net)).engine == "stacked"
        assert_engines_agree(net, atol=1e-3)
    finally:
        torch.set_default_dtype(torch.float32)
