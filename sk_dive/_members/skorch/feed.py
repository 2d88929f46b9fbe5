"""The training set for a stack: on the device if it fits, and streamed if not."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from skorch.helper import SliceDataset
from torch import Tensor

from sk_dive._data.rows import take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.kinds import is_default_net
from sk_dive._members.skorch.check import NotStackableError
from sk_dive._members.skorch.inputs import blocks, row_size, to_targets, to_tensors
from sk_dive.nets._features import MAX_INPUTS

#: The most that a converted copy of X may take in main memory.
MAX_RESIDENT_BYTES = 2**29


class Feed:
    """Serves rows of the training set as a stack's layers take them.

    For default nets that is after standardising, which is then done only once.
    """

    def __init__(self, net: Estimator, data: TrainingSet) -> None:
        self.net, self.X = net, data.X
        self.device = next(net.module_.parameters()).device
        y = to_targets(net, data.y)
        self.width = row_size(data.X)
        if is_default_net(net):
            width = net.module_.layers[0].in_features
            self.width = min(max(self.width, width), 16 * MAX_INPUTS)
            if y.is_floating_point():
                center, scale = net.module_.y_moments.cpu()
                y = ((y - center) / scale).float()
        self.y = y.to(self.device)
        self.resident: Tensor | None = None
        # A Dataset may be larger than memory, or augment each sample as it is read.
        if not isinstance(data.X, SliceDataset):
            first = self._convert(np.arange(1))
            if len(data) * first.nbytes <= self._room():
                self.resident = self._gather(np.arange(len(data)), first)

    def inputs(self, rows: Array) -> Tensor:
        """Return a new tensor with these rows of X."""
        if self.resident is None:
            return self._gather(rows, self._convert(rows[:1]))
        return self.resident.index_select(0, torch.tensor(rows, device=self.device))

    def batches(self, rows: Array) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield X and y for each step of the (steps, members, batch_size) rows."""
        for part in blocks(len(rows), 4 * rows[0].size * self.width):
            block = rows[part]
            X = self.inputs(block.ravel()).unflatten(0, block.shape)
            y = self.y[torch.tensor(block, device=self.device)]
            yield from zip(X, y, strict=True)

    def _room(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.mem_get_info(self.device)[0] // 3
        return MAX_RESIDENT_BYTES

    def _gather(self, rows: Array, like: Tensor) -> Tensor:
        X = like.new_empty(len(rows), *like.shape[1:])
        for part in blocks(len(rows), self.width):
            X[part] = self._convert(rows[part])
        return X

    def _convert(self, rows: Array) -> Any:
        X = to_tensors(self.net, take_rows(self.X, rows))
        if not isinstance(X, Tensor):
            raise NotStackableError("its module takes several inputs")
        if is_default_net(self.net):
            X = self.net.module_.standardise(X).float()
        return X.to(self.device)
