"""Nets on a GPU, or on the pretend device under ``-p tests.devices.pretend``."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNetRegressor
from skorch.callbacks import Checkpoint, EarlyStopping
from skorch.helper import SliceDataset, SliceDict
from torch import nn
from torch.utils.data import TensorDataset

from sk_dive import (
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    DynamicSelectionClassifier,
    RandInitEnsembleClassifier,
    classic,
)
from sk_dive._members.skorch import net_outputs
from sk_dive.nets import DefaultNetClassifier, DefaultNetRegressor
from tests.members.skorch import zoo
from tests.members.skorch.zoo import DATA, fitted, make_net, start, train, weights

# cuBLAS is deterministic only with this, which it reads when it is first used.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")

DEVICE = "pretend" if hasattr(torch, "pretend") else "cuda"
BACKEND = getattr(torch, DEVICE)
pytestmark = pytest.mark.skipif(not BACKEND.is_available(), reason="needs a GPU")
pretend_only = pytest.mark.skipif(DEVICE != "pretend", reason="changes the device")
needs_two = pytest.mark.skipif(BACKEND.device_count() < 2, reason="needs two devices")
both_engines = pytest.mark.parametrize("engine", ["stacked", "separate"])

X, y = zoo.blobs()
X = X.astype(np.float32)
DEFAULT = DefaultNetClassifier(max_epochs=4, batch_size=16)


def ensemble(net, **params):
    kind = DiverseEnsembleClassifier
    if isinstance(net, NeuralNetRegressor):
        kind = DiverseEnsembleRegressor
    return kind(net, 2, n_stages=2, random_state=0, **params)


def places(model):
    return [str(next(net.module_.parameters()).device) for net in model.estimators_]


def on_device(array):
    return torch.tensor(array).to(DEVICE)


@both_engines
@pytest.mark.parametrize("net", [DEFAULT, make_net(), make_net(zoo.CNN)])
def test_the_device_trains_like_the_cpu(net, engine):
    nets = start(net, devices=[DEVICE])
    train(zoo.trainer_of(nets, engine=engine), idle={(1, 1)})
    assert {p.device.type for p in nets[0].module_.parameters()} == {DEVICE}
    on_cpu = fitted(net, engine=engine, idle={(1, 1)})
    assert_allclose(
        net_outputs(nets, range(3), DATA.X, DATA.task),
        net_outputs(on_cpu, range(3), DATA.X, DATA.task),
        atol=1e-2,
    )


def test_auto_stacks_convolutions_with_the_data_on_the_device():
    trainer = zoo.trainer_of(start(make_net(zoo.CNN), devices=[DEVICE]))
    assert trainer.engine == "stacked"
    assert trainer.feed.resident.device.type == DEVICE


@both_engines
def test_the_devices_generator_is_seeded_and_put_back(engine):
    device = f"{DEVICE}:{BACKEND.device_count() - 1}"
    net = make_net(module__dropout=0.5, device=device)
    first = fitted(net, engine=engine, m=2)
    torch.rand(5, device=device)
    before = BACKEND.get_rng_state(device)
    second = fitted(net, engine=engine, m=2)
    assert torch.equal(BACKEND.get_rng_state(device), before)
    assert_allclose(weights(first[1]), weights(second[1]), atol=1e-5)


@pytest.mark.parametrize("module", [zoo.MLP, zoo.Residual])
def test_a_stack_needs_no_kernel_that_is_not_deterministic(module):
    net = make_net(
        module, criterion=nn.CrossEntropyLoss(label_smoothing=0.1), device=DEVICE
    )
    torch.use_deterministic_algorithms(True)
    try:
        fitted(net, engine="stacked")
    finally:
        torch.use_deterministic_algorithms(False)


@needs_two
@both_engines
def test_members_are_dealt_over_the_devices(engine):
    devices = [f"{DEVICE}:1", "cpu", f"{DEVICE}:0"]
    model = ensemble(DEFAULT, engine=engine).set_params(n_estimators=3)
    expected = model.fit(X, y).member_proba(X)
    assert places(model.set_params(devices=devices).fit(X, y)) == devices
    assert_allclose(model.member_proba(X), expected, atol=1e-2)


def test_a_device_that_is_not_there_is_named():
    missing = f"{DEVICE}:{BACKEND.device_count()}"
    with pytest.raises(ValueError, match=f"member 0 has device='{missing}'"):
        ensemble(DEFAULT, devices=[missing]).fit(X, y)


def test_input_may_already_be_on_the_device():
    model = ensemble(make_net(device=DEVICE))
    weight = np.arange(48) % 2 + 1.0
    expected = model.fit(X, y, weight).predict_proba(X)
    tensor = on_device(X).requires_grad_()
    model.fit(tensor, on_device(y), on_device(weight))
    assert_allclose(model.predict_proba(tensor), expected, atol=1e-5)


def test_a_splitter_and_score_take_labels_on_the_device():
    model = ensemble(make_net(device=DEVICE), cv=StratifiedGroupKFold(2))
    samples, labels = on_device(X), on_device(y)
    model.fit(samples, labels, groups=on_device(np.arange(48) // 4))
    assert model.score(samples, labels, labels + 1) == model.score(X, y, y + 1)


@pytest.mark.parametrize(
    "net", [DEFAULT, make_net(), make_net(callbacks=[EarlyStopping()])]
)
@pytest.mark.parametrize("device", [DEVICE, 0])
def test_the_device_may_be_torchs_default_or_a_number(net, device):
    model = ensemble(clone(net).set_params(device=device), aggregator="local_loss")
    with torch.device(DEVICE if device else "cpu"):
        expected = model.fit(X, y).predict_proba(X)
    loaded = pickle.loads(pickle.dumps(model))
    assert places(loaded) == [f"{DEVICE}:0"] * 2
    assert_allclose(loaded.predict_proba(X), expected, atol=1e-5)


@pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
@both_engines
def test_a_frozen_backbone_is_held_once_on_the_gpu(engine):
    net = make_net(zoo.backboned(), device=DEVICE)
    model = ensemble(net, engine=engine, reset_weights=True).fit(X, y)
    for own in model, pickle.loads(pickle.dumps(model)):
        held = [net.module_[0][0].weight for net in own.estimators_]
        assert {(w.device.type, w.data_ptr()) for w in held} == {
            (DEVICE, held[0].data_ptr())
        }


@pytest.mark.parametrize("case", ["dict", "dataset", "default"])
def test_skorchs_containers_may_hold_tensors_on_the_device(case):
    def answers(move):
        samples, net = SliceDataset(TensorDataset(move(X))), make_net()
        if case == "dict":
            samples = SliceDict(left=move(X[:, :2]), right=move(X[:, 2:]))
            net = make_net(zoo.TwoInputs)
        model = ensemble(DEFAULT if case == "default" else net, devices=[DEVICE])
        return model.fit(samples, y).predict_proba(samples)

    assert_allclose(answers(on_device), answers(torch.tensor), atol=1e-5)


def test_a_default_net_alone_takes_input_on_the_device():
    net = DefaultNetClassifier(max_epochs=2, device=DEVICE)
    net.fit(on_device(X), on_device(y))
    assert_array_equal(net.predict_proba(on_device(X)), net.predict_proba(X))


def test_callbacks_and_a_resumed_fit_work_on_the_device(tmp_path):
    callbacks = [
        EarlyStopping(load_best=True),
        Checkpoint(dirname=str(tmp_path), f_optimizer=None, f_params=None),
    ]
    net = make_net(callbacks=callbacks, device=DEVICE)
    model = ensemble(net, checkpoint_dir=tmp_path)
    first = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(X, y).predict_proba(X), first, atol=1e-5)


@pytest.mark.parametrize("float64", [True, pytest.param(False, marks=pretend_only)])
@pytest.mark.parametrize(
    "kind",
    [
        classic.MixtureOfExpertsClassifier,
        classic.DropoutEnsembleClassifier,
        classic.WeightAveragingClassifier,
    ],
)
def test_the_classic_ensembles_of_nets_run_on_the_device(kind, float64, monkeypatch):
    monkeypatch.setattr(BACKEND, "float64", float64, raising=False)
    net = DefaultNetClassifier(
        max_epochs=8, module__dropout=0.1, lr=0.02, device=DEVICE
    )
    model = kind(net, n_estimators=3, random_state=0).fit(X, y)
    assert pickle.loads(pickle.dumps(model)).score(X, y) > 0.9


@pretend_only
@both_engines
@pytest.mark.parametrize(
    "net", [DEFAULT, DefaultNetRegressor(max_epochs=4), make_net()]
)
def test_a_device_without_float64_gives_the_answers_of_the_cpu(
    net, engine, monkeypatch
):
    def answers(model):
        return getattr(model, "predict_proba", model.predict)(X)

    monkeypatch.setattr(BACKEND, "float64", False)
    model = ensemble(net, engine=engine, embedding="last_layer", aggregator="dcs_knn")
    expected = answers(model.fit(np.float64(X), y))
    model.set_params(devices=[DEVICE]).fit(np.float64(X), y)
    loaded = pickle.loads(pickle.dumps(model))
    assert places(loaded) == [f"{DEVICE}:0"] * 2
    assert_allclose(answers(loaded), expected, atol=1e-3)


@pretend_only
@pytest.mark.parametrize(("count", "place"), [(1, "pretend:0"), (0, "cpu")])
@pytest.mark.parametrize("own", [False, True])
def test_a_model_loads_and_trains_on_with_fewer_devices(own, count, place, monkeypatch):
    device, net = f"{DEVICE}:1", DefaultNetClassifier(max_epochs=4)
    if own:
        net = make_net(
            zoo.MLP().to(device),
            criterion__weight=torch.ones(3).to(device),
            optimizer=torch.optim.Adam,
        )
    net.set_params(device=device)
    model = ensemble(
        net, embedding="last_layer", aggregator="dcs_knn", reset_weights=False
    )
    expected, saved = model.fit(X, y).predict_proba(X), pickle.dumps(model)
    monkeypatch.setattr(BACKEND, "count", count)
    with pytest.warns(UserWarning, match="saved on the device 'pretend:1'"):
        loaded = pickle.loads(saved)
    assert places(loaded) == [place] * 2
    assert_allclose(loaded.predict_proba(X), expected, atol=1e-6)
    assert places(loaded.set_params(warm_start=True).fit(X, y)) == [place] * 2


@pretend_only
def test_nets_inside_other_members_load_with_fewer_devices(monkeypatch):
    net = make_net(device=f"{DEVICE}:1", verbose=0)
    frozen = FrozenEstimator(make_pipeline(clone(net)).fit(X, y))
    members = [("frozen", frozen), ("piped", make_pipeline(StandardScaler(), net))]
    model = DynamicSelectionClassifier(members, aggregator="average").fit(X, y)
    saved = pickle.dumps(model)
    expected = model.predict_proba(X)
    monkeypatch.setattr(BACKEND, "count", 1)
    with pytest.warns(UserWarning, match="saved on the device"):
        assert_allclose(pickle.loads(saved).predict_proba(X), expected, atol=1e-6)


@pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
def test_a_model_fitted_on_cuda_loads_in_a_process_without_it():
    net = make_net(zoo.MLP().cuda(), device="cuda")
    model = RandInitEnsembleClassifier(net, 2, reset_weights=True).fit(X, y)
    code = "import pickle, sys; pickle.load(sys.stdin.buffer).predict([[0.0] * 4])"
    subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps(model),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        cwd=Path(__file__).parents[2],
        check=True,
    )
