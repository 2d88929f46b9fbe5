"""Users' own skorch nets, through torch's exporter."""

import copy
import inspect
import tempfile
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from sklearn.base import is_classifier
from torch import Tensor, nn

from sk_dive._data.types import Estimator
from sk_dive._members.skorch.inputs import each, to_inputs
from sk_dive._members.skorch.last_layer import _LastLinear
from sk_dive.export._check import runner
from sk_dive.export._graph import OPSETS, Graph, Value, described
from sk_dive.export._table import Table

#: Takes a function that runs the module, and returns the tensor to export.
Reading = Callable[[Callable[[], Any]], Tensor]
#: Adds a module to the graph of its inputs, and returns its output.
Adder = Callable[[Graph, dict[str, Value]], Value]
Batch = dict[str, Tensor]


def own_net(net: Estimator, table: Table) -> Value:
    """Compute the net's probabilities or values."""

    def answer(run: Callable[[], Any]) -> Tensor:
        output = run()
        return _finished(net, output[0] if isinstance(output, tuple) else output)

    return _exported(net, answer, table)


def last_layer(net: Estimator, table: Table) -> Value:
    """Compute what the net feeds its last linear layer."""

    def hidden(run: Callable[[], Any]) -> Tensor:
        with _LastLinear() as last:
            run()
        assert last.input is not None
        return last.input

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
    """A copy of a module, in float32 since onnxruntime has few layers in float64.

    The module takes its inputs by these ``keys``, or else one by position.
    """

    def __init__(self, net: Estimator, reading: Reading, keys: list[str]) -> None:
        super().__init__()
        self.module = copy.deepcopy(net.module_).cpu().float()
        self.reading, self.keys = reading, keys

    def forward(self, *inputs: Tensor) -> Tensor:
        named = dict(zip(self.keys, inputs, strict=False))
        run = partial(self.module, *inputs[len(named) :], **named)
        return self.reading(run).reshape(inputs[0].shape[0], -1)


def _exported(net: Estimator, reading: Reading, table: Table) -> Value:
    given = to_inputs(net, table.samples, np.zeros(3, dtype=int))
    keys = list(given) if isinstance(given, Mapping) else []
    module, batch, inputs, start = _Read(net, reading, keys).eval(), {}, {}, 0
    for number, part in enumerate(given.values() if keys else [given]):
        name, width = f"X{number}", part[0].numel()
        batch[name] = part.float() if part.is_floating_point() else part
        X, start = table.floats(range(start, start + width)), start + width
        X = X.unless(X.op("IsNaN"), "takes no gaps").reshape(*part.shape[1:])
        inputs[name] = X.astype(batch[name].numpy().dtype)
    try:
        add = _for_any_batch(module, batch)
    except Exception:  # A module that calls len(X) is traced for one size of batch.
        add = _for_one_sample(module, batch)
    return add(inputs[name].graph, inputs).astype(float)


def _for_any_batch(module: nn.Module, batch: Batch) -> Adder:
    # Two samples, since an exporter takes an axis of length 1 for a fixed one.
    axes = {name: {0: "n_samples"} for name in batch}
    own = _export(module, each(lambda X: X[:2], batch), dynamic_axes=axes)
    return _tried(lambda graph, X: graph.splice(own, _read_by(own, X))[0], batch)


def _for_one_sample(module: nn.Module, batch: Batch) -> Adder:
    own = _export(module, each(lambda X: X[:1], batch))
    return _tried(lambda graph, X: graph.splice_by_sample(own, _read_by(own, X)), batch)


def _read_by(graph: onnx.GraphProto, inputs: dict[str, Value]) -> list[Value]:
    """Pick a graph's inputs. The exporter drops those that the module ignores."""
    return [inputs[own.name] for own in graph.input]


def _tried(add: Adder, batch: Batch) -> Adder:
    """Return the function, once onnxruntime has run what it adds."""
    graph, feed = Graph(), each(Tensor.numpy, batch)
    inputs = [described(name, X.dtype, *X.shape[1:]) for name, X in feed.items()]
    added = add(graph, {name: Value(graph, name) for name in feed})
    [output] = runner(graph, inputs, [added])(feed)
    if len(output) != (n_samples := len(feed["X0"])):
        raise ValueError(f"it gave {len(output)} answers for {n_samples} samples.")
    return add


def _export(module: nn.Module, example: Batch, **params: Any) -> onnx.GraphProto:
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


def _export_with(module: nn.Module, example: Batch, **params: Any) -> onnx.GraphProto:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", "Using len to get tensor shape")
        path = str(Path(folder, "net.onnx"))
        torch.onnx.export(
            module,
            tuple(X.clone() for X in example.values()),  # A module may work in place.
            path,
            input_names=list(example),
            do_constant_folding=False,  # It would merge BatchNorm into shared weights.
            opset_version=OPSETS[""],
            verbose=False,
            **params,
        )
        return onnx.load(path).graph
