"""Like nets trained together, as one tensor program."""

from collections.abc import Sequence

import numpy as np
import torch

from sk_dive._data.params import derive_seed
from sk_dive._data.rows import take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.skorch.feed import Feed
from sk_dive._members.skorch.inputs import blocks
from sk_dive._members.skorch.optimizer import StackedState, progress
from sk_dive._members.skorch.outputs import (
    answers_as_stack,
    asked_rows,
    check_finite,
    net_outputs,
)
from sk_dive._members.skorch.program import core, find_program
from sk_dive._members.skorch.schedule import Plan, timetable
from sk_dive._members.skorch.state import seeded, without_denormals
from sk_dive._members.trainer import Span, Subset, Trainer, blame


class StackedTrainer(Trainer):
    """Trains nets that differ only in their weights and their samples."""

    engine = "stacked"

    def __init__(
        self, nets: list[Estimator], indices: list[int], plan: Plan, data: TrainingSet
    ) -> None:
        self.nets, self.indices, self.plan, self.data = nets, indices, plan, data
        with seeded(0, nets[0].device):
            self.feed = Feed(nets[0], data)
            X, y = next(self.feed.batches(np.arange(2).reshape(1, 1, 2) % len(data)))
            self.make_program = find_program(nets[0], X[0], y[0])
        with blame(indices[0], nets[0]):
            self.table = timetable(nets[0], plan)

    def train(self, subsets: Sequence[Subset | None], span: Span) -> int:
        steps = span.steps(self.plan.total)
        given = {i: subset for i, subset in enumerate(subsets) if subset is not None}
        if not steps or not given:
            return 0
        busy = sorted(given, key=lambda i: progress(self.nets[i]))
        nets = [self.nets[i] for i in busy]
        rows = np.stack(
            [given[i].batches(len(steps), self.plan.batch_size) for i in busy], axis=1
        )
        seed = derive_seed(0, *(subset.seed for subset in given.values()))
        with (
            seeded(seed, self.feed.device),
            blame(self.indices[busy[0]], nets[0]),
        ):
            self.nets[0]._set_training(True)
            state = StackedState(nets, [core(net) for net in nets])
            program = self.make_program()
            with without_denormals():
                for step, (X, y) in zip(steps, self.feed.batches(rows), strict=True):
                    settings = self.table[step] if self.table else None
                    state.step(program(state.tensors, X, y), settings)
            state.write_back(settings)
        sums = [
            t.detach().reshape(len(nets), -1).sum(1) for t in state.trained.values()
        ]
        for i, values in zip(busy, torch.stack(sums, 1).double().cpu(), strict=True):
            check_finite(values.numpy(), self.nets[i], self.indices[i])
        return len(steps)

    def outputs(self, rows: Array, asked: Array | None = None) -> Array:
        if not answers_as_stack(self.nets[0]):
            X = take_rows(self.data.X, rows)
            # A fit is reproducible even if a module draws numbers when it predicts.
            with seeded(0, self.feed.device):
                return net_outputs(self.nets, self.indices, X, self.data.task, asked)
        shape = len(rows), len(self.nets), self.data.task.n_outputs
        classify = self.data.y.ndim == 1
        outputs = np.zeros(shape, np.float32 if classify else np.float64)
        for net in self.nets:
            net.module_.eval()
        with torch.no_grad(), without_denormals():
            for part in blocks(len(rows), 2 * self.feed.width):
                X, block = self.feed.inputs(rows[part]), outputs[part]
                for i, net in enumerate(self.nets):
                    own = asked_rows(None if asked is None else asked[part], i)
                    if own is not None:
                        block[own, i] = values = _answer(net, X[own], classify)
                        check_finite(values.sum(), net, self.indices[i])
        return outputs

    def export(self) -> list[Estimator]:
        return list(self.nets)


def _answer(net: Estimator, X: torch.Tensor, classify: bool) -> Array:
    """Run a default net on standardised samples, in float32."""
    values = core(net)(X)
    if classify:
        return values.T.softmax(0).T.cpu().numpy()
    center, scale = net.module_.y_moments
    return (values * scale + center).cpu().numpy()
