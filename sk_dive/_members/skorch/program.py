"""The gradients of a whole stack of nets, as one tensor program."""

import random
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from sk_dive._data.types import Estimator
from sk_dive._members.kinds import is_default_net
from sk_dive._members.skorch.chain import Link, Tensors, find_chain
from sk_dive._members.skorch.traits import fingerprint

#: Takes the stacked tensors and every member's batch X, y, and gives the gradients.
Program: TypeAlias = Callable[[Tensors, Tensor, Tensor], Tensors]

_PLAIN_MEANS = (
    nn.CrossEntropyLoss,
    nn.NLLLoss,
    nn.MSELoss,
    nn.L1Loss,
    nn.HuberLoss,
    nn.SmoothL1Loss,
)


class NotStackableError(Exception):
    """Its message says why a net must be trained by itself."""


def core(net: Estimator) -> nn.Module:
    """Give the part of a net that a stack runs."""
    return net.module_.layers if is_default_net(net) else net.module_


def find_program(net: Estimator, X: Tensor, y: Tensor) -> Callable[[], Program]:
    """Give a maker of programs for nets like this one; a program serves one cycle.

    The net is tried on the batch X, y, in a way that leaves its tensors unchanged.
    """
    module, member = core(net), _Member(net)
    net._set_training(True)
    before = fingerprint(module)
    try:
        draws = _draws()
        plain = not list(module.buffers()) and _is_plain_mean(net, y)
        links = find_chain(module, X.clone()) if plain else None
        # A chain would replay one choice of a module that flips Python's coins.
        if links and _draws() == draws:
            make: Any = partial(_Chain, member, links)
        else:
            make = partial(_Mapped, member)
            _try_on_two(make(), module, X, y)
    except Exception as error:
        raise NotStackableError(f"torch.vmap cannot run it ({error})") from error
    if fingerprint(module) != before:
        raise NotStackableError("its module changes its own attributes as it runs")
    return make


def _draws() -> Any:
    return fingerprint([hash(random.getstate()), np.random.get_state()])  # noqa: NPY002


def _try_on_two(program: Program, module: nn.Module, X: Tensor, y: Tensor) -> None:
    tensors = {
        name: torch.stack([t.detach()] * 2).requires_grad_(t.requires_grad)
        for name, t in [*module.named_parameters(), *module.named_buffers()]
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "There is a performance drop")
        program(tensors, torch.stack([X, X]), torch.stack([y, y]))


def _is_plain_mean(net: Estimator, y: Tensor) -> bool:
    """Tell whether the loss of all batches at once is the mean of their losses."""
    criterion = net.criterion_
    return (
        type(criterion) in _PLAIN_MEANS
        and criterion.reduction == "mean"
        and getattr(criterion, "weight", None) is None
        and getattr(criterion, "ignore_index", -1) < 0
        and y.ndim == 1 + y.is_floating_point()
    )


class _Member(nn.Module):
    """One net's loss, as a module whose tensors ``functional_call`` can swap."""

    def __init__(self, net: Estimator) -> None:
        super().__init__()
        self.core = core(net)
        self.infer = self.core.forward if is_default_net(net) else net.infer
        # A default net's targets reach a stack already standardised.
        self.loss = net.criterion_.forward if is_default_net(net) else net.get_loss
        self.cross_entropy = (
            type(net.criterion_) is nn.CrossEntropyLoss
            and not net.criterion_.label_smoothing
        )

    def forward(self, X: Tensor, y: Tensor) -> Tensor:
        return self.loss(self.infer(X), y)


class _Chain:
    """Back-propagates through a perceptron's links."""

    def __init__(self, member: _Member, links: list[Callable[[], Link]]) -> None:
        self.member = member
        self.links = [make() for make in links]
        self.grads: dict[str, Tensor] = {}

    @torch.no_grad()
    def __call__(self, tensors: Tensors, X: Tensor, y: Tensor) -> Tensors:
        X = X.reshape(*X.shape[:2], -1).mT
        for link in self.links:
            X = link.forward(tensors, X)
        if self.member.cross_entropy and y.ndim == 2:
            grad = X.softmax(1).scatter_(1, y.unsqueeze(1), -1.0, reduce="add")
            grad /= X.shape[2]
        else:
            y = y.mT if y.ndim == 3 else y
            loss = Link(lambda outputs: self.member.loss(outputs, y))
            scale = torch.full_like(loss.forward(tensors, X), len(X))
            grad = loss.backward(tensors, scale, self.grads)
        for link in reversed(self.links):
            grad = link.backward(tensors, grad, self.grads)
        return self.grads


class _Mapped:
    """Runs any module for all members at once, through ``torch.vmap``."""

    def __init__(self, member: _Member) -> None:
        self.losses = vmap(partial(functional_call, member), randomness="different")

    @torch.enable_grad()
    def __call__(self, tensors: Tensors, X: Tensor, y: Tensor) -> Tensors:
        loss = self.losses({f"core.{name}": t for name, t in tensors.items()}, (X, y))
        trained = {name: t for name, t in tensors.items() if t.requires_grad}
        grads = torch.autograd.grad(loss.sum(), [*trained.values()], allow_unused=True)
        pairs = zip(trained, grads, strict=True)
        return {name: grad.contiguous() for name, grad in pairs if grad is not None}
