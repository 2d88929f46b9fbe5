"""Nets trained one by one, through their own methods and callbacks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from sk_dive._data.progress_bar import progress_bar
from sk_dive._data.shared_parts import net_writers, share_frozen
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.kinds import is_default_net
from sk_dive._members.skorch.files import separate_files
from sk_dive._members.skorch.logs import Place
from sk_dive._members.skorch.loop import Loop
from sk_dive._members.skorch.monitoring import needs_validation
from sk_dive._members.skorch.outputs import check_finite, training_outputs
from sk_dive._members.skorch.schedule import Plan, Settings, timetable
from sk_dive._members.skorch.state import seeded
from sk_dive._members.skorch.twin import set_attributes
from sk_dive._members.stopping import stopping_fold
from sk_dive._members.trainer import Span, Subset, Trainer, blame
from sk_dive._members.workers import Workers
from sk_dive.nets._tables import Encoded

#: Workers take seconds to import torch, so shorter fits stay in this process.
MIN_SECONDS_FOR_WORKERS = 20.0


@dataclass(eq=False)
class _Member:
    """A net, and what its callbacks watch: given samples, or rows that it holds out."""

    net: Estimator
    place: Place
    plan: Plan
    watched: TrainingSet | Array | None

    def without_watched(self, subset: Subset | None) -> Subset | None:
        if subset is None or not isinstance(self.watched, np.ndarray):
            return subset
        kept = ~np.isin(subset.rows, self.watched)
        own = replace(subset, rows=subset.rows[kept], weight=subset.weight[kept])
        return own if kept.any() else None

    def on_own_rows(
        self, data: TrainingSet, subset: Subset
    ) -> tuple[TrainingSet, "_Member", Subset]:
        """Cut the data to what a cycle reads, and number the rows anew to match."""
        rows, watched = subset.rows, self.watched
        if isinstance(watched, np.ndarray):
            rows = np.union1d(rows, watched)
            watched = np.searchsorted(rows, watched)
        subset = replace(subset, rows=np.searchsorted(rows, subset.rows))
        return data.subset(rows), replace(self, watched=watched), subset

    def loop(self, data: TrainingSet) -> Loop:
        if not isinstance(self.watched, np.ndarray):
            return Loop(self.net, data, self.watched, self.place)
        # If no class can spare a sample, there are only the training samples to watch.
        watched = data.subset(self.watched) if len(self.watched) else data
        return Loop(self.net, data, watched, self.place)


class SeparateTrainer(Trainer):
    """Trains any skorch nets, in joblib's processes where that pays.

    Under a ``bound`` on their samples, each task carries its own rows.
    """

    engine = "separate"

    def __init__(
        self,
        nets: list[Estimator],
        indices: list[int],
        plans: list[Plan],
        data: TrainingSet,
        workers: Workers,
        validation: TrainingSet | None,
        held_out: Sequence[Array] | None,
        folder: Path,
        place: Place,
        bound: int | None,
    ) -> None:
        self.nets, self.indices = nets, indices
        self.data, self.workers, self.bound = data, workers, bound
        self.members, self.tables = [], []
        for net, index, plan in zip(nets, indices, plans, strict=True):
            watched: TrainingSet | Array | None = None
            if needs_validation(net):
                own = held_out[index] if held_out else _held_out(data, index, bound)
                watched = validation or own
            self.members.append(
                _Member(net, replace(place, member=index), plan, watched)
            )
            with blame(index, net):
                separate_files(net, folder / f"member_{index}")
                self.tables.append(timetable(net, plan))
        seconds = sum(map(_rough_seconds, nets, plans))
        self.worth_it = seconds >= MIN_SECONDS_FOR_WORKERS and all(map(_may_move, nets))

    def train(self, subsets: Sequence[Subset | None], span: Span) -> int:
        busy, tasks = [], []
        for member, table, given in zip(
            self.members, self.tables, subsets, strict=True
        ):
            net, steps = member.net, span.steps(member.plan.total)
            member.place = replace(member.place, stage=span.stage)
            if span.start == 0:
                net.open_epoch_, net.stopped_ = None, False
            subset = member.without_watched(given)
            if subset is not None and steps and not getattr(net, "stopped_", False):
                settings = table and table[steps.start : steps.stop]
                busy.append(net)
                tasks.append((*self._packed(member, subset), steps, settings))
        results = self.workers.map(
            _train, tasks, processes_only=True, worth_it=self.worth_it
        )
        for net, (trained, _) in zip(busy, results, strict=True):
            # A worker returns a copy of the encoder that default nets share.
            shared = {"encoder_": net.encoder_} if is_default_net(net) else {}
            set_attributes(net, vars(trained) | shared)
        share_frozen(self.nets)
        if span.stop == 1:
            self.finish()
        return max((taken for _, taken in results), default=0)

    def finish(self) -> None:
        for member in self.members:
            if getattr(net := member.net, "open_epoch_", None) is not None:
                with seeded(0, net.device), blame(member.place.member, net):
                    member.loop(self.data).end()

    def outputs(self, rows: Array, asked: Array | None = None) -> Array:
        return training_outputs(self.nets, self.indices, self.data, rows, asked)

    def export(self) -> list[Estimator]:
        return list(self.nets)

    def _packed(
        self, member: _Member, subset: Subset
    ) -> tuple[TrainingSet | None, _Member, Subset]:
        """Add the samples, unless the workers hold them: as the user gave them."""
        if self.bound:
            return member.on_own_rows(self.data, subset)
        return self.data if isinstance(self.data.X, Encoded) else None, member, subset


def _held_out(data: TrainingSet, index: int, bound: int | None) -> Array:
    """Return the rows that a net watches. The bound limits these too."""
    rows = stopping_fold(data, index)
    return np.sort(np.random.default_rng(index).permutation(rows)[:bound])


def _may_move(net: Estimator) -> bool:
    """Tell whether a worker would train the net as this process does."""
    return (
        torch.device(net.device or "cpu").type == "cpu"
        and not net_writers(net)
        and not torch.is_autocast_enabled("cpu")
        and torch.get_default_dtype() == torch.float32
        and not getattr(net, "iterator_train__num_workers", 0)
        and not getattr(net, "iterator_valid__num_workers", 0)
    )


def _rough_seconds(net: Estimator, plan: Plan) -> float:
    # A convolution uses each weight at every position of its input.
    products = sum(
        p.numel() * (100 if p.ndim > 2 else 1) for p in net.module_.parameters()
    )
    return plan.total * (1e-3 + 3e-10 * products * plan.batch_size)


def _train(
    shared: TrainingSet,
    own: TrainingSet | None,
    member: _Member,
    subset: Subset,
    steps: range,
    settings: Sequence[Settings] | None,
) -> tuple[Estimator, int]:
    """Train a member for one cycle, and return its net and the steps that it took."""
    net, data = member.net, own or shared
    progress_bar().training(member.place.member)
    with seeded(subset.seed, net.device), blame(member.place.member, net):
        taken = member.loop(data).take(subset, member.plan, steps, settings)
    for parameter in net.module_.parameters():
        parameter.grad = None
        total = parameter.detach().float().sum().numpy(force=True)
        check_finite(total, net, member.place.member)
    return net, taken
