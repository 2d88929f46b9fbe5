"""Users' own skorch nets, through torch's exporter."""

import copy
import inspect
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from sklearn.base import is_classifier
from torch import Tensor, nn

from sk_dive._data.types import Array, Estimator
from sk_dive._members.skorch.inputs import to_inputs
from sk_dive._members.skorch.last_layer import _LastLinear
from sk_dive.export._check import runner
from sk_dive.export._graph import OPSETS, Graph, Value, described
from sk_dive.export._table import Table

#: Takes a module and a batch, and returns the tensor to export.
Reading = Callable[[nn.Module, Tensor], Tensor]
#: Adds a module to the graph of its input, and returns its output.
Adder = Callable[[Value], Value]


def own_net(net: Estimator, table: Table) -> Value:
    """Compute the net's probabilities or values."""

    def answer(module: nn.Module, X: Tensor) -> Tensor:
        output = module(X)
        output = _finished(net, output[0] if isinstance(output, tuple) else output)
        return output.reshape(X.shape[0], -1)

    return _exported(net, answer, table)


def last_layer(net: Estimator, table: Table) -> Value:
    """Compute what the net feeds its last linear layer."""

    def hidden(module: nn.Module, X: Tensor) -> Tensor:
        with _LastLinear() as last:
            module(X)
        assert last.input is not None
        return last.input.reshape(X.shape[0], -1)

    return _exported(net, hidden, table)


def _finished(net: Estimator, output: Tensor) -> Tensor:
    """Apply ``predict_nonlinearity``, which "auto" takes from the criterion."""
    if net.predict_nonlinearity != "auto":
        return (net.predict_nonlinearity or nn.Identity())(output)
    if isinstance(net.criterion_, nn.CrossEntropyLoss):
        return output.double().softmax(-1)
    if isinstance(net.criterion_, nn.BCEWithLogitsLoss):
        output = output.sigmoid()
    elif not (isinstance(net.criterion_, nn.BCELoss) and is_classifier(net)):
        return output
    return torch.stack([1 - output, output], 1)


class _Read(nn.Module):
    """A copy of a module, in float32 since onnxruntime has few layers in float64."""

    def __init__(self, module: nn.Module, reading: Reading) -> None:
        super().__init__()
        self.module, self.reading = copy.deepcopy(module).cpu().float(), reading

    def forward(self, X: Tensor) -> Tensor:
        return self.reading(self.module, X)


def _exported(net: Estimator, reading: Reading, table: Table) -> Value:
    module = _Read(net.module_, reading).eval()
    batch = to_inputs(net, table.samples, np.zeros(3, dtype=int))
    batch = batch.float() if batch.is_floating_point() else batch
    try:
        add = _for_any_batch(module, batch)
    except Exception:  # A module that calls len(X) is traced for one size of batch.
        add = _for_one_sample(module, batch)
    X = table.floats()
    X = X.unless(X.op("IsNaN"), "takes no gaps")
    return add(X.reshape(*batch.shape[1:]).astype(batch.numpy().dtype)).astype(float)


def _for_any_batch(module: nn.Module, batch: Tensor) -> Adder:
    # Two samples, since an exporter takes an axis of length 1 for a fixed one.
    graph = _export(module, batch[:2], dynamic_axes={"X": {0: "n_samples"}})
    return _tried(lambda X: X.graph.splice(graph, [X])[0], batch.numpy())


def _for_one_sample(module: nn.Module, batch: Tensor) -> Adder:
    graph = _export(module, batch[:1])
    return _tried(lambda X: X.graph.splice_by_sample(graph, X), batch.numpy())


def _tried(add: Adder, batch: Array) -> Adder:
    """Return the function, once onnxruntime has run what it adds."""
    X, inputs = Value(Graph(), "X"), [described("X", batch.dtype, *batch.shape[1:])]
    [output] = runner(X.graph, inputs, [add(X)])({"X": batch})
    if len(output) != len(batch):
        raise ValueError(f"it gave {len(output)} answers for {len(batch)} samples.")
    return add


def _export(module: nn.Module, example: Tensor, **params: Any) -> onnx.GraphProto:
    """Trace the module, or else ask the newer exporter, which is slow."""
    if "dynamo" not in inspect.signature(torch.onnx.export).parameters:
        return _export_with(module, example, **params)
    try:
        return _export_with(module, example, dynamo=False, **params)
    except Exception as error:
        try:
            return _export_with(module, example, dynamo=True, **params)
        except Exception:
            raise ValueError(
                f"torch cannot export its module ({error}). With onnxscript installed, "
                "its newer exporter is tried too; or change the module."
            ) from error


def _export_with(module: nn.Module, example: Tensor, **params: Any) -> onnx.GraphProto:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", "Using len to get tensor shape")
        path = str(Path(folder, "net.onnx"))
        torch.onnx.export(
            module,
            (example.clone(),),  # A module may work in place.
            path,
            input_names=["X"],
            opset_version=OPSETS[""],
            verbose=False,
            **params,
        )
        return onnx.load(path).graph
