"""The paper's embedding: what a briefly trained net feeds its last layer."""

import math
from typing import Any, Self

import numpy as np
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from sk_dive._data.params import derive_seed, draw_seed
from sk_dive._data.rows import n_rows
from sk_dive._data.shared_parts import frozen_weights, share_frozen, writers_of
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._members.skorch.engine import net_trainers
from sk_dive._members.skorch.files import WRITERS
from sk_dive._members.skorch.inputs import blocks, row_size, to_inputs
from sk_dive._members.skorch.loading import prediction_batches
from sk_dive._members.skorch.schedule import make_plan
from sk_dive._members.skorch.start import start_nets
from sk_dive._members.skorch.state import seeded
from sk_dive._members.trainer import Budget, Span, Subset
from sk_dive._members.workers import Workers

_N_SAMPLES = 512


class LastLayer:
    """The input to the last linear layer, after one epoch on a few hundred samples."""

    def __init__(self, net: Estimator, random_state: Seed = None) -> None:
        self.net = net
        self.random_state = random_state

    def fit(self, data: TrainingSet) -> Self:
        seed = draw_seed(self.random_state)
        rng = np.random.default_rng(seed)
        rows = np.sort(rng.permutation(len(data))[:_N_SAMPLES])
        [net] = start_nets([self.net], [0], [derive_seed(seed, 0)], data)
        net.callbacks_ = [c for c in net.callbacks_ if not _writes(c[1])]
        size = make_plan(net, len(data), Budget()).batch_size
        budget = Budget(steps_per_cycle=math.ceil(len(rows) / size))
        [trainer] = net_trainers([net], [0], data, budget, Workers(data), "separate")
        trainer.train([Subset(rows, data.weight[rows], derive_seed(seed, 1))], Span())
        net.trim_for_prediction()
        share_frozen([self.net, net])
        # The copy is all that is needed, and unlike the original it loads anywhere.
        self.net = net
        if frozen_weights(net):  # In float64 it could not share them.
            return self
        # In float32, a sample's embedding would shift with the batch it is in.
        original = {name: t.clone() for name, t in net.module_.state_dict().items()}
        with seeded(0, net.device):
            try:
                net.module_.double()
                self._embed(data.X, rows[:1])
            except (RuntimeError, TypeError):  # The module or its device refuses.
                net.module_.float().load_state_dict(original, assign=True)
                self._embed(data.X, rows[:1])
        return self

    def transform(self, X: Samples) -> Array:
        """Return the (n_samples, n_inputs of the last layer) float64 embedding."""
        rows = np.arange(n_rows(X))
        parts = blocks(len(rows), 8 * row_size(X))
        return np.concatenate([self._embed(X, rows[part]) for part in parts])

    def _embed(self, X: Samples, rows: Array) -> Array:
        parts = []
        for batch in prediction_batches(self.net, to_inputs(self.net, X, rows)):
            with torch.no_grad(), _LastLinear() as last:
                self.net.infer(batch)
            if last.input is not None:
                parts.append(last.input.reshape(len(last.input), -1).cpu().double())
        if sum(map(len, parts)) != len(rows):
            raise ValueError(
                f"The module of {type(self.net).__name__} does not end in a linear "
                "layer to take an embedding from; pass a transformer as embedding."
            )
        return torch.cat(parts).numpy()


def _writes(callback: Any) -> bool:
    return isinstance(callback, WRITERS) or bool(writers_of(callback))


class _LastLinear(TorchFunctionMode):
    """Keeps the input of the latest linear layer that this thread ran."""

    input: torch.Tensor | None = None

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is functional.linear:
            self.input = args[0]
        return function(*args, **(kwargs or {}))
