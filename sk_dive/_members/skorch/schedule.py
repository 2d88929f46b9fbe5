"""A member's steps, and its optimiser's settings at each of them.

A schedule is worked out beforehand as a function of the step. So it runs once
over the fit however that is cut up, and it is right after a member sat out.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from skorch.callbacks import LRScheduler
from torch.optim.lr_scheduler import ReduceLROnPlateau

from sk_dive._data.params import check_number
from sk_dive._data.types import Estimator
from sk_dive._members.kinds import is_default_net
from sk_dive._members.skorch.traits import fingerprint, own_callbacks
from sk_dive._members.skorch.twin import twin
from sk_dive._members.trainer import Budget
from sk_dive.nets._net import rate_share

#: What to set in each of an optimiser's parameter groups.
Settings: TypeAlias = list[dict[str, Any]]


@dataclass(frozen=True)
class Plan:
    """The length of a member's whole fit; ``alone`` is its length by itself."""

    batch_size: int
    total: int
    alone: int
    n_epochs: int

    def epoch(self, step: int) -> int:
        """Return the epoch that a step falls in: an equal part of the whole fit."""
        return step * self.n_epochs // self.total


def make_plan(net: Estimator, n_samples: int, budget: Budget) -> Plan:
    """Work out the batch size and the steps of one member."""
    n_samples = budget.samples(n_samples)
    if is_default_net(net):
        size, alone = net._plan(n_samples)
    else:
        size = net.get_params_for("iterator_train").get("batch_size", net.batch_size)
        size = n_samples if size == -1 else size
        check_number("batch_size", size, 1, integer=True)
        check_number("max_epochs", net.max_epochs, integer=True)
        alone = net.max_epochs * math.ceil(n_samples / size)
    n_epochs = max(math.ceil(alone / math.ceil(n_samples / size)), 1)
    return Plan(min(size, max(n_samples, 2)), budget.total(alone), alone, n_epochs)


def is_timetabled(callback: Any) -> bool:
    """Tell whether a callback is a schedule that depends on the step alone."""
    if type(callback) is not LRScheduler:
        return False
    policy = callback.policy_
    return not (isinstance(policy, type) and issubclass(policy, ReduceLROnPlateau))


def schedule_key(net: Estimator) -> Hashable:
    """Return a key that is equal for nets whose optimisers are set alike throughout."""
    schedules = [
        (callback.policy_, callback.step_every, callback.kwargs)
        for callback in filter(is_timetabled, own_callbacks(net))
    ]
    cycles = is_default_net(net) and net.lr_cycles
    return fingerprint([type(net.optimizer_), cycles, first_settings(net), schedules])


def first_settings(net: Estimator) -> Settings:
    """Return the optimiser's settings as they were before any schedule ran."""
    return _settings(_new_optimizer(net))


def timetable(net: Estimator, plan: Plan) -> Sequence[Settings] | None:
    """Return the settings for every step, or None if they never change."""
    callbacks = list(filter(is_timetabled, own_callbacks(net)))
    if not callbacks and not is_default_net(net):
        return None
    if not callbacks:
        rates = [group["lr"] for group in first_settings(net)]
        shares = (
            rate_share(step, plan.total, net.lr_cycles) for step in range(plan.total)
        )
        return [[{"lr": rate * share} for rate in rates] for share in shares]
    optimizer = _new_optimizer(net)
    schedulers = [c.policy_(optimizer, **c.kwargs) for c in callbacks]
    # Schedulers warn unless a step came first. Without gradients it moves nothing.
    optimizer.zero_grad()
    optimizer.step(lambda: 0.0)
    # A scheduler with an end of its own, like OneCycleLR, is stretched to fit.
    lengths = [
        getattr(scheduler, "total_steps", None)
        or (plan.alone if callback.step_every == "batch" else plan.n_epochs)
        for callback, scheduler in zip(callbacks, schedulers, strict=True)
    ]
    ticks = [0] * len(schedulers)
    settings, table = _settings(optimizer), []
    for step in range(plan.total):
        for i, scheduler in enumerate(schedulers):
            while ticks[i] < step * lengths[i] // plan.total:
                scheduler.step()
                ticks[i] += 1
                settings = _settings(optimizer)
        table.append(settings)
    return table


def apply_settings(optimizer: torch.optim.Optimizer, settings: Settings) -> None:
    """Put one step's settings into an optimiser."""
    for group, values in zip(optimizer.param_groups, settings, strict=True):
        group.update(values)


def _new_optimizer(net: Estimator) -> torch.optim.Optimizer:
    """Build the net's optimiser anew, for a schedule to act on."""
    # In this context skorch lets a subclass set further optimisers.
    return twin(net, init_context_="optimizer").initialize_optimizer().optimizer_


def _settings(optimizer: torch.optim.Optimizer) -> Settings:
    fixed = ("params", "param_names", "fused", "foreach", "capturable")
    return [
        {key: value for key, value in group.items() if key not in fixed}
        for group in optimizer.param_groups
    ]
