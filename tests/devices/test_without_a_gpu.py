import builtins
import pickle
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from numpy.testing import assert_array_equal
from skorch.callbacks import LRScheduler

from sk_dive._geometry import approximate
from sk_dive._members.skorch import net_outputs
from tests.members.skorch import zoo
from tests.members.skorch.zoo import DATA, fitted, make_net, start, weights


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


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs CUDA to be absent")
def test_device_0_is_the_first_gpu_and_not_the_cpu():
    with pytest.raises(ValueError, match="device=0, but torch finds no GPU device 0"):
        start(make_net(device=0))


def test_members_are_dealt_over_the_devices():
    nets = start(make_net(), devices=["cpu", "cpu:0"])
    assert [net.device for net in nets] == ["cpu", "cpu:0", "cpu"]


def test_on_macos_torch_is_imported_before_faiss(monkeypatch):
    names, real = [], builtins.__import__

    def spy(name, *args):
        names.append(name)
        return real(name, *args)

    monkeypatch.setattr(approximate, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(builtins, "__import__", spy)
    with approximate._one_thread():
        assert names[:2] == ["torch", "faiss"]


def test_the_gpu_benchmark_says_that_there_is_none_and_stops(tmp_path, monkeypatch):
    benchmarks = Path(__file__).parents[2] / "benchmarks"
    monkeypatch.syspath_prepend(benchmarks)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(sys, "argv", ["gpu.py", "--out", str(tmp_path / "out")])
    with pytest.raises(SystemExit, match="There is no GPU"):
        runpy.run_path(str(benchmarks / "gpu.py"), run_name="__main__")
    assert not (tmp_path / "out").exists()
