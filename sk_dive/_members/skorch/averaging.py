"""The mean of like nets' weights."""

from collections.abc import Sequence

import torch

from sk_dive._data.types import Estimator


@torch.no_grad()
def load_mean(target: Estimator, nets: Sequence[Estimator]) -> None:
    """Set ``target`` to the mean of the nets' parameters and running statistics."""
    states = [net.module_.state_dict() for net in nets]
    for name, tensor in target.module_.state_dict().items():
        if torch.is_tensor(tensor) and tensor.is_floating_point():
            # As changes from the first, so that what all share stays exact.
            first = states[0][name]
            tensor.copy_(first + sum(s[name] - first for s in states) / len(nets))
    # Its momentum belongs to one member, and would triple the size.
    target.optimizer_.state.clear()
