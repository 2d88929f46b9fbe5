"""The default nets as graphs. Their layers run in float32, as they were trained."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from sk_dive._data.types import Array, Estimator
from sk_dive.export._families import with_ramps
from sk_dive.export._graph import Value, hstack
from sk_dive.export._reader import encode
from sk_dive.export._table import Table
from sk_dive.nets import DefaultModule, NumberEmbedding
from sk_dive.nets._embedding import SCALE_GAIN

_ACTIVATIONS = {
    nn.ReLU: "Relu",
    nn.GELU: "Gelu",
    nn.Softplus: "Softplus",
    nn.Tanh: "Tanh",
}


def default_net(net: Estimator, table: Table) -> Value:
    """Compute the logits, or the values in y's own units."""
    X = _through(net.module_.layers, net, table)
    center, scale = _array(net.module_.y_moments)
    return X * scale + center


def last_layer(net: Estimator, table: Table) -> Value:
    """Compute what the net feeds its last linear layer."""
    layers = net.module_.layers
    return _through(layers[: -1 - isinstance(layers[-1], nn.Softplus)], net, table)


def _through(layers: nn.Sequential, net: Estimator, table: Table) -> Value:
    X = _standardised(net.module_, _features(net, table)).astype(np.float32)
    for layer in layers:
        X = _layer(layer, X)
    return X.astype(np.float64)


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
    ramps = getattr(module, "ramps", None)  # Only a net from an old file has them.
    return scaled if ramps is None else with_ramps(scaled, X, _array(ramps))


def _embedded(layer: NumberEmbedding, X: Value) -> Value:
    waves, mixes, scale = (_array(weight.float()) for weight in layer.parameters())
    if n_numbers := len(waves):
        frequency, phase = np.moveaxis(np.float32(2 * np.pi) * waves[:, None], 3, 0)
        values = X.take(_array(layer.numbers)).reshape(n_numbers, 1, 1)
        sines = values.op("Mul", frequency).op("Add", phase).op("Sin")
        mixed = sines.op("Mul", mixes).op("ReduceSum", [3])
        X = hstack([X, mixed.reshape(len(scale) - layer.in_features)])
    return X.op("Mul", np.float32(SCALE_GAIN) * scale)


def _layer(layer: Any, X: Value) -> Value:
    if isinstance(layer, nn.Linear):
        weight, bias = (_array(t.float()) for t in (layer.weight, layer.bias))
        return X.op("Gemm", weight.T, bias)
    if isinstance(layer, NumberEmbedding):
        return _embedded(layer, X)
    if isinstance(layer, nn.SiLU):
        return X * X.op("Sigmoid")
    return X if isinstance(layer, nn.Dropout) else X.op(_ACTIVATIONS[type(layer)])


def _array(tensor: Tensor) -> Array:
    return tensor.numpy(force=True)
