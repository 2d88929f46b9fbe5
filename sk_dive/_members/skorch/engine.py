"""Which nets train as a stack: decided by rules, and never by timing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import nn

from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Estimator
from sk_dive._members.kinds import is_default_net
from sk_dive._members.skorch.inputs import input_kind, to_inputs, training_inputs
from sk_dive._members.skorch.optimizer import ELEMENTWISE
from sk_dive._members.skorch.program import NotStackableError
from sk_dive._members.skorch.schedule import (
    Plan,
    is_timetabled,
    make_plan,
    schedule_key,
)
from sk_dive._members.skorch.separate import SeparateTrainer
from sk_dive._members.skorch.stacked import StackedTrainer
from sk_dive._members.skorch.state import seeded
from sk_dive._members.skorch.traits import (
    fingerprint,
    own_callbacks,
    own_loading,
    own_method,
)
from sk_dive._members.trainer import Budget, Trainer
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
_HOOKS = ["_forward_hooks", "_forward_pre_hooks", "_backward_hooks"]


def net_trainers(
    nets: Sequence[Estimator],
    indices: Sequence[int],
    data: TrainingSet,
    budget: Budget,
    workers: Workers,
    engine: str,
) -> list[Trainer]:
    """Give trainers that between them train each of the nets, in place."""
    readers = defaultdict(list)
    for net, index in zip(nets, indices, strict=True):
        readers[input_kind(net) if is_default_net(net) else None].append((net, index))
    trainers = []
    for pairs in readers.values():
        alike, own = zip(*pairs, strict=True)
        inputs = training_inputs(alike, data)
        trainers += _trainers(alike, own, inputs, budget, workers, engine)
    return trainers


def _trainers(
    nets: Sequence[Estimator],
    indices: Sequence[int],
    data: TrainingSet,
    budget: Budget,
    workers: Workers,
    engine: str,
) -> list[Trainer]:
    plans = [make_plan(net, len(data), budget) for net in nets]
    stacks, separate = defaultdict(list), []

    def set_apart(positions: list[int], reason: str) -> None:
        if engine == "stacked":
            raise ValueError(
                f"engine='stacked' cannot train member {indices[positions[0]]} "
                f"({type(nets[positions[0]]).__name__}), because {reason}; pass "
                "engine='auto' or engine='separate'."
            )
        separate.extend(positions)

    for position, (net, plan) in enumerate(zip(nets, plans, strict=True)):
        if engine == "separate":
            separate.append(position)
        elif reason := _obstacle(net, data):
            set_apart([position], reason)
        else:
            stacks[_stack_key(net, plan)].append(position)

    trainers: list[Trainer] = []
    for positions in stacks.values():
        stack = [nets[i] for i in positions]
        if engine == "auto" and not _stacking_pays(stack):
            separate.extend(positions)
            continue
        try:
            own = [indices[i] for i in positions]
            trainers.append(StackedTrainer(stack, own, plans[positions[0]], data))
        except NotStackableError as error:
            set_apart(positions, str(error))
    if separate:
        separate.sort()
        trainers.append(
            SeparateTrainer(
                [nets[i] for i in separate],
                [indices[i] for i in separate],
                [plans[i] for i in separate],
                data,
                workers,
            )
        )
    return trainers


def _obstacle(net: Estimator, data: TrainingSet) -> str | None:
    """Say why a stack would not train this net as skorch does."""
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
    for layer in [*net.module_.modules(), net.criterion_]:
        if any(getattr(layer, hooks) for hooks in _HOOKS):
            return f"its {type(layer).__name__} has hooks"
        if isinstance(layer, nn.Embedding) and (
            layer.sparse
            or layer.scale_grad_by_freq
            or (layer.padding_idx, layer.max_norm) != (None, None)
        ):
            return "its Embedding treats some rows of its table specially"
    if any(parameter._backward_hooks for parameter in net.module_.parameters()):
        return "its parameters have hooks"
    with seeded(0):
        if isinstance(to_inputs(net, data.X, np.arange(1)), Mapping):
            return "its module takes several inputs"
    return None


def _stacking_pays(nets: list[Estimator]) -> bool:
    weights = list(nets[0].module_.parameters())
    size = sum(tensor.numel() for tensor in weights)
    if is_default_net(nets[0]):
        return True
    if len(nets) == 1 or size * len(nets) > MAX_STACK_WEIGHTS:
        return False
    # Stacked convolutions become grouped ones, which are no faster on a CPU.
    small = size <= MAX_CPU_WEIGHTS and all(tensor.ndim <= 2 for tensor in weights)
    return small or weights[0].device.type != "cpu"


def _stack_key(net: Estimator, plan: Plan) -> tuple[Any, ...]:
    """Give a key that is equal for nets that differ only in their weights."""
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
