"""One net with dropout, run as several nets that each lack some of its units."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from sk_dive._data.rows import n_rows
from sk_dive._data.task import Task
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.skorch.inputs import blocks, row_size, to_inputs
from sk_dive._members.skorch.outputs import check_outputs, raw_outputs
from sk_dive._members.skorch.twin import twin
from sk_dive._members.trainer import blame

_BY_CHANNEL = nn.Dropout1d, nn.Dropout2d, nn.Dropout3d


def dropout_layers(module: nn.Module) -> list[nn.Module]:
    """List the layers that drop units in training."""
    kinds = nn.Dropout, *_BY_CHANNEL
    return [m for m in module.modules() if isinstance(m, kinds) and 0 < m.p < 1]


class _Masks:
    """Drops the same units for every sample, so no answer depends on the batch."""

    seed = 0
    calls = 0

    def restart(self, *_: Any) -> None:
        self.calls = 0

    def apply(self, layer: Any, _: Any, output: Tensor) -> Tensor:
        # A layer that is used twice in a pass drops other units the second time.
        self.calls += 1
        shape = [1, *output.shape[1:]]
        if isinstance(layer, _BY_CHANNEL):
            shape[2:] = [1] * len(shape[2:])
        kept = np.random.default_rng([self.seed, self.calls]).random(shape) >= layer.p
        return output * output.new_tensor(kept / (1 - layer.p))


def thinned_outputs(
    net: Estimator, X: Samples, task: Task, seeds: Sequence[int]
) -> Array:
    """Return the (n_samples, len(seeds), n_outputs) answers of a thinned net a seed."""
    # The hooks go on a copy, since other threads may be asking the same net.
    thinned = twin(net, module_=copy.deepcopy(net.module_))
    masks = _Masks()
    thinned.module_.register_forward_pre_hook(masks.restart)
    for layer in dropout_layers(thinned.module_):
        layer.register_forward_hook(masks.apply)
    outputs = np.empty((n_rows(X), len(seeds), task.n_outputs))
    for part in blocks(len(outputs), row_size(X)):
        inputs = to_inputs(thinned, X, np.arange(part.start, part.stop))
        for index, masks.seed in enumerate(seeds):
            with blame(index, net):
                values = raw_outputs(thinned, inputs, task)
            outputs[part, index] = check_outputs(values, net, index, task)
    return outputs / outputs.sum(axis=2, keepdims=True)
