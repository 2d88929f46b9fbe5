import pickle
import random
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skorch import NeuralNetBinaryClassifier, NeuralNetClassifier, NeuralNetRegressor
from skorch.callbacks import GradientNormClipping, LRScheduler
from skorch.dataset import Dataset
from torch import nn, optim
from torch.optim.lr_scheduler import OneCycleLR

from sk_dive._members.skorch import feed, net_trainers
from sk_dive._members.skorch.chain import find_chain
from sk_dive._members.trainer import Budget, MemberError, Span, Subset
from sk_dive._members.workers import Workers
from sk_dive.nets import DefaultNetClassifier, DefaultNetRegressor
from tests.members.skorch import zoo
from tests.members.skorch.zoo import (
    DATA,
    MLP,
    as_data,
    fitted,
    make_net,
    optimizer_state,
    start,
    train,
    trainer_of,
    weights,
)

X, y = zoo.blobs()
NUMBERS = as_data(X, X[:, :2] * [1, -0.5])
TOKENS = as_data(np.clip(X + 3, 0, 9).astype(np.int32), y)
ENGINES = ["stacked", "separate"]


class Tied(MLP):
    def __init__(self):
        super().__init__()
        self.again, self.unused = nn.Linear(8, 8), nn.Linear(2, 2)
        self.hidden.requires_grad_(False)

    def forward(self, X):
        return self.out(self.again(self.again(self.hidden(X)).tanh()))


class InPlace(MLP):
    def forward(self, X):
        X = self.hidden(X.view(X.size(0), -1).tanh())
        return self.out(nn.functional.leaky_relu(X, 0.2, inplace=True).relu())


adam = partial(make_net, optimizer=optim.Adam, lr=0.01)
regressor = partial(make_net, kind=NeuralNetRegressor, criterion=nn.MSELoss, lr=0.01)
CASES = {
    "sgd": (make_net(), DATA),
    "nesterov": (make_net(optimizer__momentum=0.9, optimizer__nesterov=True), DATA),
    "adam": (adam(optimizer__weight_decay=0.1, optimizer__amsgrad=True), DATA),
    "adamw groups": (
        adam(optimizer=optim.AdamW, optimizer__param_groups=[("out.*", {"lr": 0.1})]),
        DATA,
    ),
    **{
        name: (adam(optimizer=getattr(optim, name)), DATA)
        for name in ["RMSprop", "Adamax", "NAdam", "RAdam", "Adadelta"]
    },
    "softmax": (make_net(criterion=nn.NLLLoss, module__last=zoo.softmax), DATA),
    "class weights": (make_net(criterion__weight=torch.tensor([1.0, 5, 2])), DATA),
    "smoothing": (make_net(criterion__label_smoothing=0.2), DATA),
    "in place": (make_net(InPlace), DATA),
    "residual": (adam(zoo.Residual), DATA),
    "tied, frozen, unused": (adam(Tied), DATA),
    "batch norm": (make_net(module__middle=zoo.batch_norm), DATA),
    "cnn": (make_net(zoo.CNN), as_data(X.reshape(-1, 1, 2, 2), y)),
    "tokens": (make_net(zoo.Tokens), TOKENS),
    "step": (make_net(callbacks=[LRScheduler("StepLR", step_size=1)]), DATA),
    "one cycle": (
        adam(
            callbacks=[
                LRScheduler(OneCycleLR, step_every="batch", max_lr=0.1, total_steps=12)
            ]
        ),
        DATA,
    ),
    "binary": (
        make_net(
            kind=NeuralNetBinaryClassifier,
            criterion=nn.BCEWithLogitsLoss,
            module__n_out=1,
        ),
        as_data(X, y % 2),
    ),
    "regressor": (regressor(module__n_out=2), NUMBERS),
    "flat regressor": (
        regressor(module__n_out=1, module__last=partial(nn.Flatten, 0)),
        as_data(X, X[:, 0]),
    ),
    "default": (DefaultNetClassifier(max_epochs=4), DATA),
    "default regressor": (DefaultNetRegressor(max_epochs=4), NUMBERS),
}


@pytest.mark.parametrize("case", CASES)
def test_both_engines_give_the_same_weights_from_the_same_batches(case):
    net, data = CASES[case]
    idle = {(0, 0), (1, 1)}
    stacked = fitted(net, data, "stacked", idle=idle)
    separate = fitted(net, data, "separate", idle=idle)
    for before, ours, theirs in zip(start(net, data), stacked, separate, strict=True):
        assert np.abs(weights(ours) - weights(before)).max() > 1e-4
        assert_allclose(weights(ours), weights(theirs), atol=2e-5)
        assert_allclose(optimizer_state(ours), optimizer_state(theirs), 1e-3, 1e-5)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_member_learns_what_skorch_would_from_the_same_batches(engine):
    net = adam(callbacks=[LRScheduler("StepLR", step_size=1, gamma=0.5)], max_epochs=2)
    [member], [twin] = start(net, m=1), start(net, m=1)
    subset = Subset(np.arange(48), np.ones(48), seed=0)
    trainer_of([member], engine=engine).train([subset], Span())

    twin.callbacks_ = []
    for rate, rows in zip([0.01, 0.005], subset.batches(6, 16).reshape(2, -1)):  # noqa: B905
        twin.set_params(lr=rate)
        twin.partial_fit(X[rows].astype(np.float32), y[rows], epochs=1)
    assert_allclose(weights(member), weights(twin), atol=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_idle_members_weights_and_optimizer_do_not_move(engine):
    nets = start(adam(module__middle=zoo.batch_norm, optimizer__weight_decay=0.1))
    trainer = trainer_of(nets, engine=engine)
    train(trainer, [0])
    before = [(weights(net), optimizer_state(net)) for net in nets]
    train(trainer, [1], idle={(1, 1)})
    assert_array_equal(weights(nets[1]), before[1][0])
    assert_array_equal(optimizer_state(nets[1]), before[1][1])
    assert not np.array_equal(weights(nets[0]), before[0][0])


@pytest.mark.parametrize(
    ("net", "engine"),
    [
        (DefaultNetClassifier(max_epochs=5, module__dropout=0.2), "stacked"),
        (CASES["one cycle"][0], "stacked"),
        (adam(zoo.Residual, module__dropout=0.3), "stacked"),
        (adam(zoo.Residual, module__dropout=0.3), "separate"),
        (
            adam(callbacks=[LRScheduler("ReduceLROnPlateau", patience=0, threshold=1)]),
            "separate",
        ),
    ],
)
def test_training_resumed_from_a_pickle_equals_unbroken_training(net, engine):
    unbroken = fitted(net, engine=engine, idle={(0, 2)})
    halfway = fitted(net, engine=engine, idle={(0, 2)}, cycles=[0])
    resumed = trainer_of(pickle.loads(pickle.dumps(halfway)), engine=engine)
    train(resumed, [1, 2])
    for ours, theirs in zip(resumed.export(), unbroken, strict=True):
        assert_array_equal(weights(ours), weights(theirs))
        assert_array_equal(optimizer_state(ours), optimizer_state(theirs))


@pytest.mark.parametrize("module", [MLP, zoo.Residual])
def test_stacked_members_draw_their_own_dropout(module):
    torch.manual_seed(0)
    nets = start(make_net(module(dropout=0.5)), m=2, reset_weights=False)
    trainer = trainer_of(nets, engine="stacked")
    trainer.outputs(np.arange(3))  # Leaves the modules in evaluation mode.
    trainer.train([Subset(np.arange(48), np.ones(48), 0)] * 2, Span())
    assert np.abs(weights(nets[0]) - weights(nets[1])).max() > 1e-3


@pytest.mark.parametrize("case", ["sgd", "default"])
def test_streamed_data_trains_like_resident_data(case, monkeypatch):
    resident = fitted(*CASES[case])
    monkeypatch.setattr(feed, "MAX_RESIDENT_BYTES", 0)
    streamed = trainer_of(start(*CASES[case]))
    train(streamed)
    assert streamed.feed.resident is None
    assert_array_equal(weights(streamed.export()[2]), weights(resident[2]))


def test_only_plain_perceptrons_count_as_chains():
    batch = torch.ones(2, 4)
    assert all(find_chain(module, batch) for module in [MLP(), InPlace()])
    assert not any(find_chain(module, batch) for module in [zoo.Residual(), Tied()])


class Skipping(MLP):
    def __init__(self):
        super().__init__()
        self.spare = nn.Linear(4, 8)

    def forward(self, X):
        return self.out(random.choice([self.hidden, self.spare])(X))


def test_a_random_choice_in_forward_is_made_anew_at_each_step():
    net = adam(Skipping)
    before, after = start(net)[0].module_, fitted(net, engine="stacked")[0].module_
    assert not torch.equal(before.hidden.weight, after.hidden.weight)
    assert not torch.equal(before.spare.weight, after.spare.weight)


class OwnLoss(NeuralNetClassifier):
    def get_loss(self, *args, **kwargs):
        return 0 * super().get_loss(*args, **kwargs)


class OwnStep(NeuralNetClassifier):
    def train_step(self, batch):
        return {"loss": torch.zeros(()), "y_pred": None}


class Blank(Dataset):
    def transform(self, X, y):
        return super().transform(0 * X, y)


class Branching(MLP):
    def forward(self, X):
        return super().forward(X if X.sum() > 0 else -X)


class Counting(MLP):
    calls = 0

    def forward(self, X):
        self.calls += 1
        return super().forward(X)


class Hooked(MLP):
    def __init__(self):
        super().__init__()
        self.out.weight.register_hook(torch.zeros_like)


@pytest.mark.parametrize(
    ("net", "data", "reason"),
    [
        (make_net(kind=OwnLoss), DATA, "its own get_loss"),
        (make_net(kind=OwnStep), DATA, "its own train_step"),
        (make_net(dataset=Blank), DATA, "its own dataset"),
        (make_net(callbacks=[GradientNormClipping(1)]), DATA, "GradientNormClipping"),
        (make_net(optimizer=optim.LBFGS, optimizer__max_iter=2), DATA, "LBFGS"),
        (make_net(Branching), DATA, "vmap cannot run it"),
        (make_net(Counting), DATA, "changes its own attributes"),
        (make_net(Hooked), DATA, "differs from a plain one in 'out.weight'"),
        (make_net(zoo.Tokens, module__padding_idx=0), TOKENS, "Embedding"),
    ],
)
def test_what_a_stack_would_change_is_trained_separately_or_refused(net, data, reason):
    trainer = trainer_of(start(net, data), data)
    assert (trainer.engine, train(trainer)) == ("separate", 12)
    with pytest.raises(ValueError, match=f"member 0 .*{reason}.*engine='auto'"):
        trainer_of(start(net, data), data, "stacked")


@pytest.mark.parametrize(
    "net",
    [
        make_net(kind=OwnLoss),
        make_net(kind=OwnStep),
        make_net(dataset=Blank, iterator_train__drop_last=True, batch_size=100),
        make_net(callbacks=[GradientNormClipping(0.0)]),
    ],
)
def test_a_nets_own_code_is_what_trains_it(net):
    # Each of these, in its own way, stops the first layer's weights from moving.
    before, after = start(net)[0].module_, fitted(net)[0].module_
    assert torch.equal(before.hidden.weight, after.hidden.weight)


@pytest.mark.parametrize(
    ("case", "engine"),
    [
        ("sgd", "stacked"),
        ("step", "stacked"),
        ("default", "stacked"),
        ("cnn", "separate"),
    ],
)
def test_auto_stacks_perceptrons_but_not_convolutions_on_a_cpu(case, engine):
    net, data = CASES[case]
    assert trainer_of(start(net, data), data).engine == engine


class Projected(MLP):
    def __init__(self):
        super().__init__()
        self.projection = torch.randn(4, 4)  # Neither a parameter nor a buffer.

    def forward(self, X):
        return super().forward(X @ self.projection)


def test_only_nets_that_are_built_alike_share_a_stack():
    unlike = [make_net(), make_net(lr=0.2), make_net(module__dropout=0.1)]
    nets = [net for template in unlike for net in start(template, m=2)]
    nets += start(make_net(Projected), m=2)
    trainers = net_trainers(nets, range(8), DATA, Budget(), Workers(DATA), "auto")
    assert [(trainer.engine, trainer.indices) for trainer in trainers] == [
        ("stacked", [0, 1]),
        ("stacked", [2, 3]),
        ("stacked", [4, 5]),
        ("separate", [6, 7]),
    ]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_diverged_member_is_named(engine):
    net = regressor(module__n_out=2, lr=1e6)
    with pytest.raises(MemberError, match=r"member 1 \(NeuralNetRegressor\) diverged"):
        fitted(net, NUMBERS, engine, cycles=[0], of=1, idle={(0, 0)})
