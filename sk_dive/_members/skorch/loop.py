"""One net's training steps, with the events that skorch's own loop would send.

A fit is cut into cycles, so the net itself remembers where it is. ``open_epoch_`` is
the epoch that it is in, -1 between two, and None outside a fit. ``stopped_`` says that
a callback has ended its training.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import groupby
from typing import Any

from skorch.callbacks import BatchScoring, EarlyStopping, EpochScoring, LRScheduler
from torch import Tensor, bfloat16

from sk_dive._data.rows import take_rows
from sk_dive._data.shared_parts import private_frozen
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.skorch.files import make_folders, saved_nothing
from sk_dive._members.skorch.inputs import each, to_lazy_inputs, to_targets
from sk_dive._members.skorch.loading import (
    as_samples,
    training_batches,
    validation_batches,
)
from sk_dive._members.skorch.logs import Place, tagged_writers
from sk_dive._members.skorch.monitoring import has_no_score, may_stop, score_or_nan
from sk_dive._members.skorch.schedule import (
    Plan,
    Settings,
    apply_settings,
    first_settings,
    is_timetabled,
)
from sk_dive._members.skorch.state import training_mode
from sk_dive._members.skorch.traits import own_callbacks
from sk_dive._members.trainer import Subset, as_repeats


class Loop:
    """Drives a net on ``data``. Its callbacks watch ``validation``, if there is any."""

    def __init__(
        self,
        net: Estimator,
        data: TrainingSet,
        validation: TrainingSet | None,
        place: Place,
    ) -> None:
        self.net, self.data, self.place, self.watched = net, data, place, None
        self.datasets = {"dataset_train": None, "dataset_valid": None}
        if validation is not None:
            rows = as_repeats(validation.weight)
            X = to_lazy_inputs(net, take_rows(validation.X, rows))
            y = to_targets(net, validation.y[rows])
            self.watched = X, y
            dataset = net.get_dataset(as_samples(net, X), y.numpy())
            self.datasets["dataset_valid"] = dataset

    def take(
        self,
        subset: Subset,
        plan: Plan,
        steps: range,
        table: Sequence[Settings] | None,
    ) -> int:
        """Take steps until a callback says to stop, and return how many were taken."""
        net, rows = self.net, subset.batches(len(steps), plan.batch_size)
        batches = training_batches(net, self.data, rows)

        def feed(part: list[int]) -> Iterator[Any]:
            for step in part:
                if table:
                    apply_settings(net.optimizer_, table[step - steps.start])
                yield next(batches)

        taken = 0
        with self._callbacks_attached():
            self._begin(subset.rows)
            for epoch, group in groupby(steps, plan.epoch):
                part = list(group)
                if net.open_epoch_ != epoch:
                    self._end_epoch()  # If the member sat out its last steps.
                    if net.stopped_:
                        break
                    net.notify("on_epoch_begin", **self.datasets)
                    self.place.record(net)
                    net.open_epoch_ = epoch
                with training_mode():
                    net.run_single_epoch(feed(part), True, "train", self._train_step)
                taken += len(part)
                if plan.epoch(part[-1] + 1) != epoch:
                    self._end_epoch()
        if net.stopped_:
            self.end()
        return taken

    def end(self) -> None:
        """End the fit, whereupon callbacks may load their best weights."""
        net = self.net
        with self._callbacks_attached():
            self._end_epoch()
            net.callbacks_ = [c for c in net.callbacks_ if not saved_nothing(c[1], net)]
            net.notify("on_train_end", X=self.data.X, y=self.data.y)
            net.open_epoch_ = None

    def _begin(self, rows: Array) -> None:
        net, X, y = self.net, None, None
        if own_callbacks(net):  # Only they look at the member's samples.
            X = as_samples(net, to_lazy_inputs(net, take_rows(self.data.X, rows)))
            y = to_targets(net, self.data.y[rows]).numpy()
            self.datasets["dataset_train"] = net.get_dataset(X, y)
        if getattr(net, "open_epoch_", None) is None:
            if any(isinstance(c, LRScheduler) for c in own_callbacks(net)):
                apply_settings(net.optimizer_, first_settings(net))
            net.notify("on_train_begin", X=X, y=y)
            net.open_epoch_, net.stopped_ = -1, False

    def _train_step(self, batch: Any) -> dict[str, Any]:
        return each(_recordable, self.net.train_step(batch))

    def _validation_step(self, batch: Any) -> dict[str, Any]:
        return each(_recordable, self.net.validation_step(batch))

    def _end_epoch(self) -> None:
        net = self.net
        if net.open_epoch_ < 0:
            return
        batches = net.history[-1]["batches"]
        net.history.record("train_batch_count", len(batches))
        if self.watched:
            watched = validation_batches(net, *self.watched)
            with training_mode():
                net.run_single_epoch(watched, False, "valid", self._validation_step)
        for callback in [net, *(callback for _, callback in net.callbacks_)]:
            try:
                if not has_no_score(callback, net):
                    callback.on_epoch_end(net, **self.datasets)
            except KeyboardInterrupt:
                if not may_stop(callback):
                    raise
                net.stopped_ = True
                break
        # A record of every batch would soon outweigh a small net.
        del batches[:-1]
        net.open_epoch_ = -1

    @contextmanager
    def _callbacks_attached(self) -> Iterator[None]:
        """Hide the schedules that a timetable runs, and make the others ready."""
        net = self.net
        n_classes = self.data.task.n_outputs if self.data.y.ndim == 1 else 0
        make_folders(net)
        with private_frozen(net), tagged_writers(net, self.place), ExitStack() as undo:
            undo.callback(setattr, net, "callbacks_", net.callbacks_)
            net.callbacks_ = [c for c in net.callbacks_ if not is_timetabled(c[1])]
            for callback in own_callbacks(net):
                if isinstance(callback, EpochScoring | BatchScoring):
                    undo.callback(setattr, callback, "scoring_", callback.scoring_)
                    lenient = partial(score_or_nan, callback.scoring_, n_classes)
                    callback.scoring_ = lenient
                _attach(callback, net)
                undo.callback(_detach, callback, net)
            yield


def _recordable(value: Any) -> Any:
    """Return a step's result as callbacks can keep it.

    A net that holds a graph cannot be copied, and numpy has no bfloat16 for scores.
    """
    if not isinstance(value, Tensor):
        return value
    return value.detach().float() if value.dtype == bfloat16 else value.detach()


def _attach(callback: Any, net: Estimator) -> None:
    if isinstance(callback, LRScheduler) and callback.lr_scheduler_:
        callback.lr_scheduler_.optimizer = net.optimizer_
    if isinstance(callback, EarlyStopping):
        callback.best_model_weights_ = getattr(callback, "kept_weights_", None)
        callback.kept_weights_ = None


def _detach(callback: Any, net: Estimator) -> None:
    """Prepare a callback to be copied between two cycles."""
    # A scheduler would get its own copy of the optimiser.
    if isinstance(callback, LRScheduler) and callback.lr_scheduler_:
        callback.lr_scheduler_.optimizer = None
    # EarlyStopping would drop its best weights.
    if isinstance(callback, EarlyStopping):
        if getattr(net, "open_epoch_", None) is not None:
            callback.kept_weights_ = callback.best_model_weights_
        callback.best_model_weights_ = None
