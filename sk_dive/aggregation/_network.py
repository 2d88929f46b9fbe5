"""The small net behind the routers that store no samples.

scikit-learn's nets cannot take a loss of ours, and torch is too slow to import.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sk_dive._data.types import Array
from sk_dive.aggregation._base import center_and_scale

BATCH_SIZE = 128
LEARNING_RATE = 0.01
MAX_EPOCHS = 60
MIN_STEPS = 100


@dataclass(frozen=True, eq=False)
class Network:
    """A ReLU net over a standardised embedding; ``layers`` alternate matrix, bias."""

    center: Array
    scale: float
    layers: list[Array]

    def __call__(self, Z: Array) -> Array:
        return _activations(self.layers, (Z - self.center) / self.scale)[-1]


def train_network(
    Z: Array,
    targets: Array,
    weight: Array,
    gradient: Callable[[Array, Array], Array],
    *,
    start: Array,
    n_hidden: int,
    alpha: float,
    max_iter: int,
    seed: int,
) -> Network:
    """Train a net of two hidden layers by Adam, with a falling learning rate.

    ``gradient(scores, targets)`` is the derivative of each sample's loss by the net's
    outputs, which begin as the constants ``start``. Batches are drawn in proportion to
    ``weight``, and the work stops growing with the data at ``max_iter`` steps.
    """
    rng = np.random.default_rng(seed)
    center, scale = center_and_scale(Z, weight)
    n_samples = int(np.count_nonzero(weight))
    n_steps = min(max_iter, max(MIN_STEPS, MAX_EPOCHS * n_samples // BATCH_SIZE))
    layers = _initial_layers([Z.shape[1], n_hidden, n_hidden, targets.shape[1]], rng)
    layers[-1] += start
    means = [np.zeros_like(layer) for layer in layers]
    squares = [np.zeros_like(layer) for layer in layers]
    bounds = np.cumsum(weight) / weight.sum()

    for step in range(1, n_steps + 1):
        rows = bounds.searchsorted(rng.random(BATCH_SIZE) * bounds[-1], side="right")
        batch = ((Z[rows] - center) / scale).astype(np.float32)
        *inputs, scores = _activations(layers, batch)
        error = gradient(scores, targets[rows]).astype(np.float32) / BATCH_SIZE
        _flush(error)
        slopes = _backpropagate(layers, inputs, error, float(alpha / n_samples))
        rate = LEARNING_RATE * (1 - (step - 1) / n_steps)
        rate *= (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for layer, slope, mean, square in zip(
            layers, slopes, means, squares, strict=True
        ):
            mean += 0.1 * (slope - mean)
            # The constant does for the squares what _flush does, and avoids 0 / 0.
            square += 0.01 * (slope**2 + 1e-14 - square)
            layer -= rate * mean / np.sqrt(square)
        if step % 20 == 0:
            _flush(*layers, *means)
    return Network(center, scale, layers)


def _flush(*arrays: Array) -> None:
    """Zero what is decaying towards denormal numbers, on which arithmetic crawls."""
    for values in arrays:
        values[np.abs(values) < 1e-10] = 0


def _initial_layers(sizes: list[int], rng: np.random.Generator) -> list[Array]:
    layers = []
    for n_in, n_out in pairwise(sizes):
        layers += [rng.normal(size=(n_in, n_out)) / np.sqrt(max(n_in, 1))]
        layers += [np.zeros(n_out)]
    layers[-2] *= 0
    return [layer.astype(np.float32) for layer in layers]


def _activations(layers: list[Array], X: Array) -> list[Array]:
    """Return each layer's input, and then the net's output."""
    values = [X]
    for matrix, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        values.append(np.maximum(values[-1] @ matrix + bias, 0))
    return [*values, values[-1] @ layers[-2] + layers[-1]]


def _backpropagate(
    layers: list[Array], inputs: list[Array], error: Array, decay: float
) -> list[Array]:
    """Return the derivative of the loss, plus an L2 penalty, by each of ``layers``."""
    slopes: list[Array] = []
    for depth in reversed(range(len(inputs))):
        matrix = layers[2 * depth]
        slopes[:0] = inputs[depth].T @ error + decay * matrix, error.sum(axis=0)
        if depth:
            error = (error @ matrix.T) * (inputs[depth] > 0)
    return slopes
