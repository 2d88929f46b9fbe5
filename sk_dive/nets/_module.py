"""The torch module of the default nets."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from sk_dive._data.params import check_choice, check_number
from sk_dive._data.saving import Versioned
from sk_dive._data.types import Array
from sk_dive.nets._embedding import NumberEmbedding
from sk_dive.preprocessing._ramps import ramp_heights

_ACTIVATIONS: dict[str, Any] = {
    "relu": partial(nn.ReLU, inplace=True),
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


def has_float64(device: Any) -> bool:
    """Tell whether a device can hold float64."""
    try:
        torch.empty(0, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        return False
    return True


class DefaultModule(Versioned, nn.Module):
    """The torch module of the default nets: a perceptron that scales its data.

    The nets build it, and pass it their ``module__`` parameters. Its layers compute in
    float32 in training, and in float64 otherwise. On a device without float64, such as
    Apple's MPS, the work in float64 is done on the CPU.

    Parameters
    ----------
    x_moments : ndarray of shape (2, n_features)
        The centre and the scale of each input.
    y_moments : ndarray of shape (2, n_outputs)
        The centre and the scale of each output.
    numbers : ndarray of shape (n_numbers,), default=None
        For a table, the positions of the inputs to embed.
    hidden_layer_sizes : sequence of int
        The hidden layers' widths.
    activation : {"relu", "gelu", "silu", "tanh"}
        The function after each hidden layer.
    dropout : float
        The share of units that training drops after each hidden layer.
    n_frequencies : int, default=0
        Unless this is 0, a table passes through a :class:`NumberEmbedding` first.
    positive : bool, default=False
        Whether the last layer is followed by a softplus.
    """

    x_moments: Tensor
    y_moments: Tensor

    def __init__(
        self,
        x_moments: Array,
        y_moments: Array,
        numbers: Array | None = None,
        *,
        hidden_layer_sizes: Sequence[int],
        activation: str,
        dropout: float,
        n_frequencies: int = 0,
        positive: bool = False,
    ) -> None:
        super().__init__()
        check_choice("module__activation", activation, _ACTIVATIONS)
        check_number("module__dropout", dropout, 0, 1, below=True)
        check_number("module__n_frequencies", n_frequencies, integer=True)
        self.register_buffer("x_moments", torch.tensor(x_moments))
        self.register_buffer("y_moments", torch.tensor(y_moments))
        self.layers = nn.Sequential()
        linear = partial(nn.Linear, dtype=torch.float32)
        width = x_moments.shape[1]
        if numbers is not None and n_frequencies:
            self.layers.append(first := NumberEmbedding(width, numbers, n_frequencies))
            width = first.out_features
        for size in np.atleast_1d(hidden_layer_sizes).tolist():
            check_number("module__hidden_layer_sizes", size, 1, integer=True)
            self.layers.extend([linear(width, size), _ACTIVATIONS[activation]()])
            if dropout:
                self.layers.append(nn.Dropout(dropout))
            width = size
        self.layers.append(linear(width, y_moments.shape[1]))
        if positive:
            self.layers.append(nn.Softplus())

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move the module, but only its layers to a device that has no float64."""
        self.layers.to(*args, **kwargs)
        if has_float64(self._device()):
            super().to(*args, **kwargs)
        return self

    def _device(self) -> torch.device:
        return next(self.layers.parameters()).device

    def standardise(self, X: Tensor) -> Tensor:
        """Return the (n_samples, n_inputs of the layers) scaled samples."""
        X, (center, scale) = X.reshape(len(X), -1), self.x_moments
        X = X.to(center.device)
        scaled = ((X - center) / scale).clamp(-1e6, 1e6)
        if (ramps := getattr(self, "ramps", None)) is not None:  # from an old file
            return torch.hstack([scaled, ramp_heights(X, ramps)])
        return scaled

    def forward(self, X: Tensor) -> Tensor:
        """Compute the (n_samples, n_outputs) logits, or values in y's own units."""
        X = self.standardise(X)
        if self.training:
            X = self.layers(X.float().to(self._device())).to(X.device)
        else:
            # In float32, a sample's answer would shift with the batch it is in.
            for layer in self.layers:
                if isinstance(layer, nn.Linear):
                    weight, bias = (p.to(X.device).double() for p in layer.parameters())
                    X = nn.functional.linear(X, weight, bias)
                else:
                    X = layer(X)
        center, scale = self.y_moments
        return X * scale + center
