"""Like nets trained together, as one tensor program."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from sk_dive._data.clock import Clock
from sk_dive._data.params import derive_seed
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.skorch.feed import Feed
from sk_dive._members.skorch.inputs import blocks
from sk_dive._members.skorch.optimizer import StackedState, progress
from sk_dive._members.skorch.outputs import (
    answers_as_stack,
    asked_rows,
    check_finite,
    training_outputs,
)
from sk_dive._members.skorch.program import core, find_program
from sk_dive._members.skorch.schedule import Plan, timetable
from sk_dive._members.skorch.state import seeded, training_mode
from sk_dive._members.trainer import Span, Subset, Trainer, blame


class StackedTrainer(Trainer):
    """Trains nets that differ only in their weights and their samples.

    If a cycle fails, ``fall_back`` is given the error. It raises, or returns the
    trainer that takes over from the start of that cycle.
    """

    engine = "stacked"

    def __init__(
        self,
        nets: list[Estimator],
        indices: list[int],
        plan: Plan,
        data: TrainingSet,
        fall_back: Callable[[Exception], Trainer],
        clock: Clock,
    ) -> None:
        self.nets, self.indices, self.plan, self.data = nets, indices, plan, data
        self.fall_back, self.clock = fall_back, clock
        self.successor: Trainer | None = None
        everything = Subset(np.arange(len(data)), np.ones(len(data)), 0)
        rows = everything.batches(len(nets), plan.batch_size)
        with seeded(0, nets[0].device), training_mode():
            self.feed = Feed(nets[0], data)
            X, y = next(self.feed.batches(rows[None]))
            self.make_program = find_program(nets, X, y)
        self.table = timetable(nets[0], plan)

    def train(self, subsets: Sequence[Subset | None], span: Span) -> int:
        if self.successor:
            return self.successor.train(subsets, span)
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
        try:
            with seeded(seed, self.feed.device):
                state = self._take_steps(nets, steps, rows)
        except Exception as error:
            self.successor = self.fall_back(error)
        # Outside the handler, whose traceback would keep the stack in memory.
        if self.successor:
            self.engine = self.successor.engine
            del self.feed
            return self.successor.train(subsets, span)
        with blame(self.indices[busy[0]], nets[0]):
            state.write_back(self.table[steps[-1]] if self.table else None)
        sums = [
            t.detach().reshape(len(nets), -1).sum(1) for t in state.trained.values()
        ]
        for i, values in zip(busy, torch.stack(sums, 1).cpu().double(), strict=True):
            check_finite(values.numpy(), self.nets[i], self.indices[i])
        return len(steps)

    def _take_steps(
        self, nets: list[Estimator], steps: range, rows: Array
    ) -> StackedState:
        """Train copies of the nets' tensors, which leaves the nets as they are."""
        self.nets[0]._set_training(True)
        state = StackedState(nets, [core(net) for net in nets])
        program = self.make_program()
        with training_mode():
            for step, (X, y) in zip(steps, self.feed.batches(rows), strict=True):
                self.clock.check()
                settings = self.table[step] if self.table else None
                state.step(program(state.tensors, X, y), settings)
        return state

    def outputs(self, rows: Array, asked: Array | None = None) -> Array:
        if self.successor or not answers_as_stack(self.nets[0]):
            return training_outputs(self.nets, self.indices, self.data, rows, asked)
        shape = len(rows), len(self.nets), self.data.task.n_outputs
        classify = self.data.y.ndim == 1
        outputs = np.zeros(shape, np.float32 if classify else np.float64)
        for net in self.nets:
            net.module_.eval()
        with torch.no_grad(), training_mode():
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
    values = core(net)(X).float()
    if classify:
        return values.T.softmax(0).T.cpu().numpy()
    center, scale = net.module_.y_moments
    return (values.to(center.device) * scale + center).cpu().numpy()
