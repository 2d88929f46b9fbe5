"""Which nets train as a stack: decided by rules and a check, and never by timing."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from skorch.helper import SliceDataset
from torch import nn

from sk_dive._data.clock import Clock
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.kinds import is_default_net
from sk_dive._members.skorch.check import NotStackableError
from sk_dive._members.skorch.files import fold_folder
from sk_dive._members.skorch.inputs import input_kind, training_inputs
from sk_dive._members.skorch.logs import Place
from sk_dive._members.skorch.optimizer import ELEMENTWISE
from sk_dive._members.skorch.schedule import (
    Plan,
    is_timetabled,
    make_plan,
    schedule_key,
)
from sk_dive._members.skorch.separate import SeparateTrainer
from sk_dive._members.skorch.stacked import StackedTrainer
from sk_dive._members.skorch.traits import (
    fingerprint,
    own_callbacks,
    own_loading,
    own_method,
    uses_loader,
)
from sk_dive._members.trainer import Budget, MemberError, Trainer
from sk_dive._members.workers import Workers

#: Above this many weights a net keeps a CPU busy alone, and stacking gains nothing.
MAX_CPU_WEIGHTS = 250_000

#: Above this many weights in all, a stack's second copy of them is not worth it.
MAX_STACK_WEIGHTS = 250_000_000

_TRAINING_STEPS = [
    "train_step",
    "train_step_single",
    "get_loss",
    "infer",
    "run_single_epoch",
    "get_train_step_accumulator",
    "_step_optimizer",
    "_zero_grad_optimizer",
    "_set_training",
    "notify",
    "on_train_begin",
    "on_train_end",
    "on_epoch_begin",
    "on_epoch_end",
    "on_batch_begin",
    "on_batch_end",
    "on_grad_computed",
]


def net_trainers(
    nets: Sequence[Estimator],
    indices: Sequence[int],
    data: TrainingSet,
    budget: Budget,
    workers: Workers,
    engine: str,
    validation: TrainingSet | None = None,
    folder: str = "",
    held_out: Sequence[Array] | None = None,
    place: Place | None = None,
) -> list[Trainer]:
    """Return trainers that between them train each of the nets, in place.

    ``validation`` holds the samples that the user set aside, if any, and the nets'
    callbacks keep their files under ``folder``. ``held_out`` has the rows that each
    member of the ensemble is blind to, if it is cross-fitted. ``place`` names the run.
    """
    readers = defaultdict(list)
    for net, index in zip(nets, indices, strict=True):
        readers[input_kind(net) if is_default_net(net) else None].append((net, index))
    # Beside samples that the user set aside there are no folds to tell apart.
    path = Path(folder, fold_folder(data) if validation is None else "")
    one_by_one = partial(
        SeparateTrainer,
        workers=workers,
        validation=validation,
        held_out=held_out,
        folder=path,
        place=place or Place(),
        bound=budget.bound(len(data)),
    )
    trainers = []
    for pairs in readers.values():
        alike, own = zip(*pairs, strict=True)
        inputs = training_inputs(alike, data)
        trainers += _trainers(
            alike, own, inputs, budget, engine, one_by_one, workers.clock
        )
    return trainers


def _trainers(
    nets: Sequence[Estimator],
    indices: Sequence[int],
    data: TrainingSet,
    budget: Budget,
    engine: str,
    one_by_one: Callable[..., Trainer],
    clock: Clock,
) -> list[Trainer]:
    plans = [make_plan(net, len(data), budget) for net in nets]

    def parts(positions: list[int]) -> list[Any]:
        return [[values[i] for i in positions] for values in (nets, indices, plans)]

    def apart(positions: list[int]) -> Trainer:
        return one_by_one(*parts(sorted(positions)), data)

    def give_up(position: int, error: Exception) -> None:
        _give_up(nets[position], indices[position], error, engine)

    def fall_back(positions: list[int], error: Exception) -> Trainer:
        give_up(positions[0], error)
        return apart(positions)

    stacks, separate = defaultdict(list), []
    for position, (net, plan) in enumerate(zip(nets, plans, strict=True)):
        if engine == "separate":
            separate.append(position)
        elif reason := _obstacle(net):
            give_up(position, NotStackableError(reason))
            separate.append(position)
        else:
            stacks[_stack_key(net, plan)].append(position)

    trainers: list[Trainer] = []
    for positions in stacks.values():
        stack, numbers, [plan, *_] = parts(positions)
        if engine == "auto" and not _stacking_pays(stack, data):
            separate += positions
            continue
        try:
            instead = partial(fall_back, positions)
            trainers.append(StackedTrainer(stack, numbers, plan, data, instead, clock))
        except Exception as error:
            give_up(positions[0], error)
            separate += positions
    return [*trainers, apart(separate)] if separate else trainers


def _give_up(net: Estimator, index: int, error: Exception, engine: str) -> None:
    """Let a net leave its stack, unless the user asked for one.

    If the error is the net's own, it comes again when the net trains by itself.
    """
    member = f"member {index} ({type(net).__name__})"
    if isinstance(error, torch.cuda.OutOfMemoryError | MemoryError) or re.search(
        "out of memory|allocate memory", str(error)
    ):
        warnings.warn(
            f"The stack of {member} ran out of memory, so its nets train one by one; "
            "pass engine='separate' to do so from the start.",
            UserWarning,
            stacklevel=2,
        )
    elif engine == "stacked":
        known = isinstance(error, NotStackableError)
        reason = error if known else f"a stack or torch.vmap cannot run it ({error})"
        raise MemberError(
            f"engine='stacked' cannot train {member}, because {reason}; pass "
            "engine='auto' or engine='separate'."
        ) from error


def _obstacle(net: Estimator) -> str | None:
    """Say what a stack would leave out, and the check of one step could not show."""
    if own := own_method(net, _TRAINING_STEPS) or own_loading(net, "iterator_train"):
        return f"it has its own {own}"
    for callback in own_callbacks(net):
        if not is_timetabled(callback):
            return f"its callback {type(callback).__name__} has to monitor its training"
    if len(net._modules + net._criteria + net._optimizers) != 3:
        return "it has several modules, criteria or optimizers"
    if type(net.optimizer_) not in ELEMENTWISE:
        return f"its optimizer {type(net.optimizer_).__name__} has no stacked form"
    if not isinstance(net.criterion_, nn.Module) or list(net.criterion_.parameters()):
        return "its criterion is not a module without parameters"
    if net.compile:
        return "it is compiled"
    for layer in net.module_.modules():
        # The checked batch may hold none of those rows.
        if isinstance(layer, nn.Embedding) and (
            layer.scale_grad_by_freq
            or (layer.padding_idx, layer.max_norm) != (None, None)
        ):
            return "its Embedding treats some rows of its table specially"
    return None


def _stacking_pays(nets: list[Estimator], data: TrainingSet) -> bool:
    if isinstance(data.X, SliceDataset) and uses_loader(nets[0]):
        return False
    weights = list(nets[0].module_.parameters())
    size = sum(tensor.numel() for tensor in weights)
    if is_default_net(nets[0]):
        return True
    # A stack would hold a copy of a frozen backbone for each member.
    frozen = sum(tensor.numel() for tensor in weights if not tensor.requires_grad)
    if (
        len(nets) == 1
        or size * len(nets) > MAX_STACK_WEIGHTS
        or frozen > MAX_CPU_WEIGHTS
    ):
        return False
    # Stacked convolutions become grouped ones, which are no faster on a CPU.
    small = size <= MAX_CPU_WEIGHTS and all(tensor.ndim <= 2 for tensor in weights)
    return small or weights[0].device.type != "cpu"


def _stack_key(net: Estimator, plan: Plan) -> tuple[Any, ...]:
    """Return a key that is equal for nets that differ only in their weights."""
    names = {id(p): name for name, p in net.module_.named_parameters()}
    groups = [[names[id(p)] for p in g["params"]] for g in net.optimizer_.param_groups]
    fixed = [*net.criterion_.buffers(), getattr(net, "moments_", None)]
    return (
        type(net),
        str(net.device),
        plan,
        input_kind(net),
        schedule_key(net),
        fingerprint([net.module_, net.criterion_, groups, fixed]),
    )
