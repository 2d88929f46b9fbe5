"""Nets trained one by one, through their own methods and callbacks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import torch
from skorch.callbacks import LRScheduler
from skorch.helper import SliceDataset
from torch import Tensor

from sk_dive._data.rows import take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.kinds import is_default_net
from sk_dive._members.skorch.inputs import blocks, each, row_size, to_inputs, to_targets
from sk_dive._members.skorch.outputs import check_finite, net_outputs
from sk_dive._members.skorch.schedule import (
    Plan,
    Settings,
    apply_settings,
    first_settings,
    is_timetabled,
    timetable,
)
from sk_dive._members.skorch.state import seeded, without_denormals
from sk_dive._members.skorch.traits import own_callbacks, own_loading
from sk_dive._members.skorch.twin import set_attributes, twin
from sk_dive._members.trainer import Span, Subset, Trainer, blame
from sk_dive._members.workers import Workers
from sk_dive.nets._tables import Encoded

#: Workers take seconds to import torch, so shorter fits stay in this process.
MIN_SECONDS_FOR_WORKERS = 20.0


class SeparateTrainer(Trainer):
    """Trains any skorch nets, in joblib's processes where that pays."""

    engine = "separate"

    def __init__(
        self,
        nets: list[Estimator],
        indices: list[int],
        plans: list[Plan],
        data: TrainingSet,
        workers: Workers,
    ) -> None:
        self.nets, self.indices, self.plans = nets, indices, plans
        self.data, self.workers = data, workers
        self.tables = []
        for net, index, plan in zip(nets, indices, plans, strict=True):
            with blame(index, net):
                self.tables.append(timetable(net, plan))
        on_cpu = all(torch.device(net.device or "cpu").type == "cpu" for net in nets)
        seconds = sum(map(_rough_seconds, nets, plans))
        self.worth_it = on_cpu and seconds >= MIN_SECONDS_FOR_WORKERS

    def train(self, subsets: Sequence[Subset | None], span: Span) -> int:
        busy, tasks, most = [], [], 0
        # The workers hold the samples as the user gave them.
        encoded = self.data.X if isinstance(self.data.X, Encoded) else None
        for net, index, plan, table, subset in zip(
            self.nets, self.indices, self.plans, self.tables, subsets, strict=True
        ):
            steps = span.steps(plan.total)
            if span.start == 0:
                net.open_epoch_ = None
            if subset is not None and steps:
                settings = table and table[steps.start : steps.stop]
                busy.append(net)
                parcel = _Parcel.of(net)
                tasks.append((encoded, parcel, index, subset, plan, steps, settings))
                most = max(most, len(steps))
        parcels = self.workers.map(
            _train, tasks, processes_only=True, worth_it=self.worth_it
        )
        for net, parcel in zip(busy, parcels, strict=True):
            # A worker returns a copy of the encoder that default nets share.
            shared = {"encoder_": net.encoder_} if is_default_net(net) else {}
            set_attributes(net, parcel.attributes | shared)
        for net, index in zip(self.nets, self.indices, strict=True):
            if span.stop == 1 and getattr(net, "open_epoch_", None) is not None:
                with seeded(0, net.device), blame(index, net), _callbacks_of(net):
                    _end_epoch(net, {"dataset_train": None, "dataset_valid": None})
                    net.notify("on_train_end", X=self.data.X, y=self.data.y)
                net.open_epoch_ = None
        return most

    def outputs(self, rows: Array, asked: Array | None = None) -> Array:
        X = take_rows(self.data.X, rows)
        # A fit is reproducible even if a module draws numbers when it predicts.
        with seeded(0, self.nets[0].device):
            return net_outputs(self.nets, self.indices, X, self.data.task, asked)

    def export(self) -> list[Estimator]:
        return list(self.nets)


@dataclass(frozen=True)
class _Parcel:
    """A net on its way to or from a worker.

    skorch pickles its module with plain pickle, which cannot send a class that was
    defined in a script or a notebook. Its attributes go through cloudpickle.
    """

    kind: type
    attributes: dict[str, Any]

    @classmethod
    def of(cls, net: Estimator) -> "_Parcel":
        return cls(type(net), dict(vars(net)))

    def open(self) -> Estimator:
        return set_attributes(object.__new__(self.kind), self.attributes)


def _rough_seconds(net: Estimator, plan: Plan) -> float:
    # A convolution uses each weight at every position of its input.
    products = sum(
        p.numel() * (100 if p.ndim > 2 else 1) for p in net.module_.parameters()
    )
    return plan.total * (1e-3 + 3e-10 * products * plan.batch_size)


def _train(
    data: TrainingSet,
    encoded: Encoded | None,
    parcel: _Parcel,
    index: int,
    subset: Subset,
    plan: Plan,
    steps: range,
    settings: Sequence[Settings] | None,
) -> _Parcel:
    """Take some steps, with the events that skorch's own loop would send."""
    net = parcel.open()
    data = data if encoded is None else replace(data, X=encoded)
    batches = _batches(net, data, subset.batches(len(steps), plan.batch_size))

    def feed(part: list[int]) -> Iterator[Any]:
        for step in part:
            if settings:
                apply_settings(net.optimizer_, settings[step - steps.start])
            yield next(batches)

    def train_step(batch: Any) -> dict[str, Any]:
        # Callbacks keep these, and a net that holds a graph cannot be copied.
        step = net.train_step(batch)
        return each(lambda x: x.detach() if isinstance(x, Tensor) else x, step)

    with seeded(subset.seed, net.device), blame(index, net), _callbacks_of(net):
        own = _own_rows(net, data, subset)
        if getattr(net, "open_epoch_", None) is None:
            if any(isinstance(c, LRScheduler) for c in own_callbacks(net)):
                apply_settings(net.optimizer_, first_settings(net))
            net.notify("on_train_begin", X=own.get("X"), y=own.get("y"))
            net.open_epoch_ = -1
        event = {"dataset_train": own.get("dataset"), "dataset_valid": None}
        for epoch, group in groupby(steps, plan.epoch):
            part = list(group)
            if net.open_epoch_ != epoch:
                _end_epoch(net, event)  # If the member sat out its last steps.
                net.notify("on_epoch_begin", **event)
                net.open_epoch_ = epoch
            with without_denormals():
                net.run_single_epoch(feed(part), True, "train", train_step)
            if plan.epoch(part[-1] + 1) != epoch:
                _end_epoch(net, event)
    for parameter in net.module_.parameters():
        parameter.grad = None
        check_finite(parameter.detach().float().sum().numpy(force=True), net, index)
    return _Parcel.of(net)


def _end_epoch(net: Estimator, event: dict[str, Any]) -> None:
    if net.open_epoch_ >= 0:
        batches = net.history[-1]["batches"]
        net.history.record("train_batch_count", len(batches))
        net.notify("on_epoch_end", **event)
        # A record of every batch would soon outweigh a small net.
        del batches[:-1]
        net.open_epoch_ = -1


@contextmanager
def _callbacks_of(net: Estimator) -> Iterator[None]:
    """Hide the schedules that a timetable runs, and attach the others."""
    everyone = net.callbacks_
    net.callbacks_ = [item for item in everyone if not is_timetabled(item[1])]

    def attach(optimizer: Any) -> None:
        # Pickle would give a scheduler its own copy of the optimiser.
        for _, callback in everyone:
            if isinstance(callback, LRScheduler) and callback.lr_scheduler_:
                callback.lr_scheduler_.optimizer = optimizer

    attach(net.optimizer_)
    try:
        yield
    finally:
        attach(None)
        net.callbacks_ = everyone


def _own_rows(net: Estimator, data: TrainingSet, subset: Subset) -> dict[str, Any]:
    """Give the member's samples as callbacks expect them, if any will look."""
    if not own_callbacks(net):
        return {}
    if isinstance(data.X, SliceDataset):
        X = take_rows(data.X, subset.rows)
    else:
        X = each(Tensor.numpy, to_inputs(net, data.X, subset.rows))
        X = X.view(Encoded) if is_default_net(net) else X
    y = to_targets(net, data.y[subset.rows]).numpy()
    return {"X": X, "y": y, "dataset": net.get_dataset(X, y)}


def _batches(net: Estimator, data: TrainingSet, rows: Array) -> Iterator[Any]:
    """Give a batch for each line of ``rows``, converting a block at a time."""
    size = rows.shape[1]
    custom = own_loading(net, "iterator_train")
    for part in blocks(len(rows), size * row_size(data.X)):
        block = rows[part].ravel()
        X, y = to_inputs(net, data.X, block), to_targets(net, data.y[block])
        for start in range(0, len(block), size):
            at = slice(start, start + size)
            batch = each(lambda x, at=at: x[at], X), y[at]  # type: ignore[misc]
            yield _load(net, *batch) if custom else batch


def _load(net: Estimator, X: Any, y: Tensor) -> Any:
    """Pass one batch through the user's own dataset and loader."""
    loader = twin(net, batch_size=len(y))
    for setting in (
        "batch_size",
        "num_workers",
        "persistent_workers",
        "prefetch_factor",
    ):
        if hasattr(loader, name := f"iterator_train__{setting}"):
            delattr(loader, name)
    dataset = loader.get_dataset(each(Tensor.numpy, X), y.numpy())
    return next(iter(loader.get_iterator(dataset, training=True)))
