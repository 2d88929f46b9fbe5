import copy
import random
import sys

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skorch import NeuralNetClassifier, callbacks
from skorch.callbacks import Callback, LRScheduler
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR

from sk_dive._members.skorch import check_net, separate
from sk_dive._members.trainer import Budget, MemberError
from sk_dive._members.workers import Workers
from tests.members.skorch import zoo
from tests.members.skorch.zoo import (
    DATA,
    MLP,
    as_data,
    fitted,
    make_net,
    start,
    train,
    trainer_of,
    weights,
)

X, y = zoo.blobs()
ENGINES = ["stacked", "separate"]


class Spy(Callback):
    def initialize(self):
        self.events_, self.rates_, self.labels_ = "", [], []

    def on_train_begin(self, net, **kwargs):
        self.events_ += "<"

    def on_train_end(self, net, **kwargs):
        self.events_ += ">"

    def on_epoch_begin(self, net, **kwargs):
        self.events_ += "("

    def on_epoch_end(self, net, **kwargs):
        self.events_ += ")"

    def on_batch_begin(self, net, batch, **kwargs):
        self.events_ += "."
        self.rates_.append(net.optimizer_.param_groups[0]["lr"])
        self.labels_ += batch[1].tolist()


def spy_of(net):
    return dict(net.callbacks_)["Spy"]


def test_max_epochs_is_as_many_steps_as_the_net_would_take_alone():
    assert train(trainer_of(start(make_net())), range(5), 5, rows=[0, 1]) == 4 * 48 / 16
    assert train(trainer_of(start(make_net()), budget=Budget(3, 7))) == 21


def test_callbacks_see_one_fit_however_it_is_cut_up():
    [net] = fitted(make_net(callbacks=[Spy()]), m=1, cycles=range(5), of=5)
    assert spy_of(net).events_ == "<(...)(...)(...)(...)>"
    assert net.history[:, "train_batch_count"] == [3] * 4


def test_callbacks_see_whole_epochs_when_a_member_sits_out():
    net = make_net(callbacks=[Spy()])
    [net] = fitted(net, m=1, cycles=range(6), of=6, idle={(1, 0), (4, 0), (5, 0)})
    assert spy_of(net).events_ == "<(..)(..)(..)>"


def test_members_train_on_all_their_rows_shuffled():
    order = np.argsort(y)
    net = make_net(callbacks=[Spy()], max_epochs=1)
    [net] = fitted(net, as_data(X[order], y[order]), m=1, cycles=[0], of=1)
    assert sorted(spy_of(net).labels_) == y[order].tolist() != spy_of(net).labels_


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (LRScheduler("StepLR", step_size=2), [1, 1, 0.1, 0.1]),
        (LRScheduler("MultiStepLR", milestones=[1, 3]), [1, 0.1, 0.1, 0.01]),
        (
            LRScheduler("ReduceLROnPlateau", patience=1, threshold=1),
            [1, 1, 0.1, 0.1],
        ),
    ],
)
def test_a_schedule_runs_once_over_each_fit(schedule, rates):
    trainer = trainer_of(start(make_net(callbacks=[schedule, Spy()]), m=1))
    train(trainer, range(5), 5)
    again = trainer_of(copy.deepcopy(trainer.export()))
    train(again, range(2), 2)
    seen = spy_of(again.export()[0]).rates_
    assert_allclose(seen, 0.05 * np.tile(np.repeat(rates, 3), 2))


def test_one_cycle_is_stretched_over_the_fit_and_never_passes_its_end():
    schedule = LRScheduler(OneCycleLR, step_every="batch", max_lr=0.1, total_steps=10)
    nets = start(make_net(callbacks=[schedule, Spy()]), m=1)
    train(trainer_of(nets, budget=Budget(3, 10)))
    assert_allclose(spy_of(nets[0]).rates_, np.repeat(schedule.simulate(10, 0.05), 3))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("rows", [[5], range(17)])
def test_batch_norm_and_drop_last_train_on_any_subset(engine, rows):
    net = make_net(module__middle=zoo.batch_norm, iterator_train__drop_last=True)
    [net] = fitted(net, engine=engine, m=1, rows=rows)
    assert net.module_.middle[1].num_batches_tracked == 12


@pytest.mark.parametrize("engine", ENGINES)
def test_a_member_that_saw_one_class_is_an_ordinary_net_of_all_classes(engine):
    [net] = fitted(make_net(), engine=engine, m=1, rows=[1, 4, 7])
    assert type(net) is NeuralNetClassifier
    assert net.classes_.tolist() == [0, 1, 2]
    assert net.predict(X[[1, 4]].astype(np.float32)).tolist() == [1, 1]
    losses = net.partial_fit(X.astype(np.float32), y).history[-4:, "train_loss"]
    assert losses[-1] < losses[0]


class Interrupt(Callback):
    def on_batch_end(self, net, **kwargs):
        raise KeyboardInterrupt


def test_ctrl_c_stops_training():
    with pytest.raises(KeyboardInterrupt):
        fitted(make_net(callbacks=[Interrupt()]))


class Fragile(MLP):
    def forward(self, X):
        return super().forward(X) if len(X) == 2 else 1 / 0


def test_a_failing_member_is_named_with_its_own_error():
    with pytest.raises(MemberError, match=r"member 1 \(NeuralNetClassifier\)") as info:
        fitted(make_net(Fragile), engine="separate", idle={(0, 0)})
    assert isinstance(info.value.__cause__, ZeroDivisionError)


class Noisy(MLP):
    def forward(self, X):
        noise = torch.rand(()) + np.random.rand() + random.random()  # noqa: NPY002
        return super().forward(X + noise)


@pytest.mark.parametrize("engine", ENGINES)
def test_global_state_is_neither_used_nor_changed(engine):
    def state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return (
            torch.get_rng_state().tolist(),
            (numpy_state[1].tolist(), numpy_state[2]),
            random.getstate(),
            sys.float_info.min / 2,
        )

    first = fitted(make_net(Noisy), engine=engine)
    Noisy()(torch.ones(4))
    before = state()
    second = fitted(make_net(Noisy), engine=engine)
    trainer_of(second, engine=engine).outputs(np.arange(len(X)))
    assert state() == before
    assert_array_equal(weights(first[1]), weights(second[1]))


@pytest.mark.parametrize("backend", ["loky", "threading"])
@pytest.mark.slow
def test_workers_give_the_same_nets_as_one_process(backend, monkeypatch):
    class Local(MLP):  # Like a class in a script, which plain pickle cannot send.
        pass

    monkeypatch.setattr(separate, "MIN_SECONDS_FOR_WORKERS", 0)
    net = make_net(Local, module__dropout=0.3, optimizer=torch.optim.Adam)
    with joblib.parallel_config(backend), Workers(DATA, 2) as workers:
        trainer = trainer_of(start(net), engine="separate", workers=workers)
        train(trainer)
    serial = fitted(net, engine="separate")
    for ours, theirs in zip(trainer.export(), serial, strict=True):
        assert_array_equal(weights(ours), weights(theirs))


def test_only_long_fits_are_worth_starting_workers():
    assert not trainer_of(start(make_net()), engine="separate").worth_it
    assert trainer_of(start(make_net(max_epochs=10**4)), engine="separate").worth_it


def test_a_fit_method_or_a_sampler_that_would_be_ignored_is_refused():
    class OwnFit(NeuralNetClassifier):
        def fit(self, X, y):
            return super().fit(-X, y)

    with pytest.raises(ValueError, match="OwnFit has its own fit"):
        check_net(make_net(kind=OwnFit))
    with pytest.raises(ValueError, match="iterator_train__sampler"):
        check_net(make_net(iterator_train__sampler=[0, 1]))


def test_scoring_freezing_and_sizing_callbacks_work():
    net = make_net(
        module__n_in=99,
        callbacks=[
            callbacks.InputShapeSetter("n_in"),
            callbacks.Freezer("hidden.*"),
            callbacks.EpochScoring("accuracy", on_train=True, name="score"),
        ],
    )
    before, after = start(net)[0], copy.deepcopy(fitted(net, cycles=[0, 1])[0])
    assert torch.equal(before.module_.hidden.weight, after.module_.hidden.weight)
    assert len(after.history[:2, "score"]) == 2


def test_each_seed_gives_its_own_start():
    first, second = start(make_net()), start(make_net())
    assert_array_equal(weights(first[1]), weights(second[1]))
    assert not np.array_equal(weights(first[0]), weights(first[1]))


def test_a_module_instance_keeps_its_weights_with_one_warning():
    module = MLP()
    with pytest.warns(UserWarning, match="reset_weights") as caught:
        nets = start(make_net(module))
    assert len(caught) == 1
    assert all(torch.equal(net.module_.out.weight, module.out.weight) for net in nets)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reset", [True, False])
def test_reset_weights_redraws_all_but_frozen_layers_and_never_the_users(reset):
    module = MLP()
    module.hidden.requires_grad_(False)
    original = module.out.weight.clone()
    nets = start(make_net(module), reset_weights=reset)
    assert torch.equal(*(net.module_.out.weight for net in nets[:2])) != reset
    train(trainer_of(nets))
    assert torch.equal(nets[0].module_.hidden.weight, module.hidden.weight)
    assert torch.equal(module.out.weight, original)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"criterion": nn.NLLLoss}, "negative probabilities.*CrossEntropyLoss"),
        ({"criterion": nn.NLLLoss, "module__last": nn.Softplus}, "do not sum to 1"),
        ({"module__n_out": 5}, r"shape \(5,\).*3 classes"),
    ],
)
def test_wrong_outputs_are_refused_before_training(params, message):
    with pytest.raises(MemberError, match=f"member 0 .*{message}"):
        start(make_net(**params))
