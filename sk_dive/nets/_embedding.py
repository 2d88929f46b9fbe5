"""The first layer of a default net on a table, after Holzmüller et al. (2024)."""

import math

import torch
from torch import Tensor, nn
from torch.overrides import wrap_torch_function

from sk_dive._data.saving import Versioned
from sk_dive._data.types import Array

#: The outputs that each number gains.
_WIDTH = 3
#: The first frequencies are spread between these, in cycles per standard deviation.
_FREQUENCIES = 0.05, 2.0
#: A scale is this many times its parameter, and so learns that much faster.
SCALE_GAIN = 16.0
#: The first size of the outputs. It is small, so that a net starts out smooth.
_MIX = 0.3


class NumberEmbedding(Versioned, nn.Module):
    """Adds learned periodic features of each number, and gives each input a scale.

    A perceptron learns sharp changes in one number slowly, and gives heed to useless
    inputs. The sines cure the first and the scales the second, as in RealMLP.

    Parameters
    ----------
    in_features : int
        The number of inputs.
    numbers : ndarray of shape (n_numbers,)
        The positions of the inputs that are embedded.
    n_frequencies : int
        The sines of each of them, which are mixed into three further outputs.
    """

    UNIT_SCALE = 1 / SCALE_GAIN

    numbers: Tensor

    def __init__(self, in_features: int, numbers: Array, n_frequencies: int) -> None:
        super().__init__()
        self.register_buffer("numbers", torch.tensor(numbers, dtype=torch.int64))
        waves = torch.rand(len(numbers), n_frequencies, 2, dtype=torch.float32)
        low, high = _FREQUENCIES
        place = (torch.arange(n_frequencies) + waves[:, :, 0]) / n_frequencies
        waves[:, :, 0] = low * (high / low) ** place
        mixes = torch.randn(len(numbers), _WIDTH, n_frequencies, dtype=torch.float32)
        scale = waves.new_full([in_features + _WIDTH * len(numbers)], self.UNIT_SCALE)
        #: The frequency and the phase of each sine, in cycles.
        self.waves = nn.Parameter(waves)
        self.mixes = nn.Parameter(_MIX * mixes / math.sqrt(n_frequencies))
        self.scale = nn.Parameter(scale)

    @property
    def in_features(self) -> int:
        """The number of inputs."""
        return self.out_features - _WIDTH * len(self.numbers)

    @property
    def out_features(self) -> int:
        """The number of outputs."""
        return len(self.scale)

    def forward(self, X: Tensor) -> Tensor:
        """Compute the (n_samples, out_features) outputs, in the precision of X."""
        return embed(X, self.numbers, self.waves, self.mixes, self.scale)


@wrap_torch_function(lambda *tensors: tensors)
def embed(X: Tensor, numbers: Tensor, *weights: Tensor) -> Tensor:
    """Embed (n_samples, n_inputs) samples. The stacked engine sees this as one call."""
    own = (weight.to(X.device).to(X.dtype)[None] for weight in weights)
    return embed_stack(X.T[None], numbers.to(X.device), *own)[0].T


def embed_stack(
    X: Tensor, numbers: Tensor, waves: Tensor, mixes: Tensor, scale: Tensor
) -> Tensor:
    """Embed (n_nets, n_inputs, n_samples) samples, by the nets' stacked weights."""
    values = X.index_select(1, numbers)
    # One product gives frequency times value plus phase, and one more its gradient.
    angles = (2 * math.pi * waves) @ torch.stack([values, torch.ones_like(values)], 2)
    features = torch.cat([X, (mixes @ angles.sin()).flatten(1, 2)], dim=1)
    return features * (SCALE_GAIN * scale)[:, :, None]
