"""The default nets as graphs. Their layers run in float32, as they were trained."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from sk_dive._data.types import Array, Estimator
from sk_dive.export._graph import Value, hstack
from sk_dive.export._reader import encode
from sk_dive.export._table import Table
from sk_dive.nets import DefaultModule

_ACTIVATIONS = {nn.ReLU: "Relu", nn.GELU: "Gelu", nn.Tanh: "Tanh"}


def default_net(net: Estimator, table: Table) -> Value:
    """Compute the logits, or the values in y's own units."""
    X = _layer(net.module_.layers[-1], _hidden(net, table))
    center, scale = _array(net.module_.y_moments)
    return X.astype(np.float64) * scale + center


def last_layer(net: Estimator, table: Table) -> Value:
    """Compute what the net feeds its last layer."""
    return _hidden(net, table).astype(np.float64)


def _hidden(net: Estimator, table: Table) -> Value:
    X = _standardised(net.module_, _features(net, table)).astype(np.float32)
    for layer in net.module_.layers[:-1]:
        X = _layer(layer, X)
    return X


def _features(net: Estimator, table: Table) -> Value:
    if net.encoder_ is None:
        X = table.floats()
        X = X.unless(X.op("IsNaN"), "takes no gaps")
    else:
        X = encode(net.encoder_, table)
    if net.wiring_ is None:
        return X
    columns, inputs = net.wiring_
    zeros, places = X.repeat(np.zeros(inputs.max() + 1)), X.repeat(inputs)
    return zeros.op("ScatterElements", places, X.take(columns), axis=1, reduction="add")


def _standardised(module: DefaultModule, X: Value) -> Value:
    center, scale = _array(module.x_moments)
    scaled = ((X - center) / scale).clip(-1e6, 1e6)
    if module.ramps is None or not module.ramps.numel():
        return scaled
    column, start, end, mean = _array(module.ramps)
    height = ((X.take(column) - start) / (end - start)).clip(0, 1)
    return hstack([scaled, height - mean])


def _layer(layer: Any, X: Value) -> Value:
    if isinstance(layer, nn.Linear):
        weight, bias = (_array(t.float()) for t in (layer.weight, layer.bias))
        return X.op("Gemm", weight.T, bias)
    if isinstance(layer, nn.SiLU):
        return X * X.op("Sigmoid")
    return X if isinstance(layer, nn.Dropout) else X.op(_ACTIVATIONS[type(layer)])


def _array(tensor: Tensor) -> Array:
    return tensor.numpy(force=True)
