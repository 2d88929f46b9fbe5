import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import LRScheduler

from sk_dive._members.skorch import net_outputs, start_nets
from sk_dive.nets import DefaultNetClassifier
from tests.members.skorch import zoo
from tests.members.skorch.zoo import DATA, fitted, make_net, start, train, weights

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs CUDA to be absent")
@pytest.mark.filterwarnings("ignore::skorch.exceptions.DeviceWarning")
def test_nets_whose_tensors_were_saved_as_cuda_load_without_it(monkeypatch):
    net = make_net(
        zoo.MLP(),
        criterion=torch.nn.CrossEntropyLoss(torch.ones(3)),
        optimizer=torch.optim.Adam,
        callbacks=[LRScheduler("ReduceLROnPlateau")],
    )
    [net] = fitted(net, m=1)
    net.device = "cuda"
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        saved, bare = pickle.dumps(net), pickle.dumps(net.module)
    with pytest.raises(RuntimeError, match="CUDA"):
        pickle.loads(bare)
    loaded = pickle.loads(saved)
    assert_array_equal(weights(loaded), weights(net))
    assert net_outputs([loaded], [0], DATA.X, DATA.task).shape == (48, 1, 3)


def test_members_are_dealt_over_the_devices():
    nets = start(make_net(), devices=["cpu", "cpu:0"])
    assert [net.device for net in nets] == ["cpu", "cpu:0", "cpu"]


@needs_cuda
@pytest.mark.parametrize("engine", ["stacked", "separate"])
@pytest.mark.parametrize(
    "net", [DefaultNetClassifier(max_epochs=4), make_net(), make_net(zoo.CNN)]
)
def test_cuda_trains_like_the_cpu_and_keeps_its_generator(net, engine):
    before = torch.cuda.get_rng_state()
    nets = start(net, devices=["cuda"])
    train(zoo.trainer_of(nets, engine=engine), idle={(1, 1)})
    assert all(p.is_cuda for p in nets[0].module_.parameters())
    assert torch.equal(torch.cuda.get_rng_state(), before)
    on_cpu = fitted(net, engine=engine, idle={(1, 1)})
    assert_allclose(
        net_outputs(nets, range(3), DATA.X, DATA.task),
        net_outputs(on_cpu, range(3), DATA.X, DATA.task),
        atol=1e-2,
    )


@needs_cuda
def test_auto_stacks_convolutions_on_cuda_with_the_data_resident():
    trainer = zoo.trainer_of(start(make_net(zoo.CNN), devices=["cuda"]))
    assert trainer.engine == "stacked"
    assert trainer.feed.resident.is_cuda


@needs_cuda
def test_nets_fitted_on_cuda_load_in_a_process_without_it():
    net = make_net(zoo.MLP(), device="cuda")
    nets = start_nets([net] * 2, [0, 1], [0, 1], DATA, reset_weights=True)
    train(zoo.trainer_of(nets))
    subprocess.run(
        [sys.executable, "-c", "import pickle, sys; pickle.load(sys.stdin.buffer)"],
        input=pickle.dumps(nets),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        cwd=Path(__file__).parents[3],
        check=True,
    )
