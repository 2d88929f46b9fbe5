"""The gradients of a whole stack of nets, as one tensor program."""

import random
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from sk_dive._data.types import Estimator
from sk_dive._members.kinds import is_default_net
from sk_dive._members.skorch.chain import Link, Tensors, find_chain
from sk_dive._members.skorch.check import (
    NotStackableError,
    check_step,
    restored,
    tensors_of,
)
from sk_dive._members.skorch.traits import fingerprint
from sk_dive.nets import RegressionLoss

#: Takes the stacked tensors and every member's batch X, y, and gives the gradients.
Program: TypeAlias = Callable[[Tensors, Tensor, Tensor], Tensors]

_PLAIN_MEANS = (
    nn.CrossEntropyLoss,
    nn.NLLLoss,
    nn.MSELoss,
    nn.L1Loss,
    nn.HuberLoss,
    nn.SmoothL1Loss,
    RegressionLoss,
)


def core(net: Estimator) -> nn.Module:
    """Return the part of a net that a stack runs."""
    return net.module_.layers if is_default_net(net) else net.module_


def find_program(
    nets: Sequence[Estimator], X: Tensor, y: Tensor
) -> Callable[[], Program]:
    """Return a maker of the fastest program that takes the same step as these nets.

    X and y hold a batch for each of them. A program serves one cycle.
    """
    for net in nets:
        net._set_training(True)
    members = [_Member(net) for net in nets]
    if _is_plain_mean(nets[0], y[0]) and (links := _links(members[0], X[0])):
        with suppress(NotStackableError):
            check_step(_Chain(members[0], links), members, X, y)
            return partial(_Chain, members[0], links)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "There is a performance drop")
        check_step(_Mapped(members[0], randomness="same"), members, X, y)
    return partial(_Mapped, members[0], randomness="different")


def _links(member: "_Member", X: Tensor) -> list[Callable[[], Link]] | None:
    draws = _draws()
    with restored(member), torch.enable_grad():
        links = find_chain(member.core, X.clone())
    # A chain would replay one choice of a module that flips Python's coins.
    return links if _draws() == draws else None


def _draws() -> Any:
    return fingerprint([hash(random.getstate()), np.random.get_state()])  # noqa: NPY002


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
        # With the criterion as a part, the check sees if it changes as it runs.
        self.core, self.criterion = core(net), net.criterion_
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
            y = y.unsqueeze(1)
            grad = X.softmax(1).scatter_add_(1, y, X.new_full(y.shape, -1))
            grad /= X.shape[2]
        else:
            # As one long batch: on CUDA, nll_loss is deterministic only for matrices.
            y = y.flatten(0, 1)
            loss = Link(lambda outputs: self.member.loss(outputs.mT.flatten(0, 1), y))
            scale = torch.full_like(loss.forward(tensors, X), len(X))
            grad = loss.backward(tensors, scale, self.grads).contiguous()
        for link in reversed(self.links):
            grad = link.backward(tensors, grad, self.grads)
        return self.grads


class _Mapped:
    """Runs any module for all members at once, through ``torch.vmap``."""

    def __init__(self, member: _Member, randomness: str) -> None:
        # torch's own tying cannot put back a layer that is registered under two names.
        call = partial(functional_call, member, tie_weights=False)
        self.losses = vmap(call, randomness=randomness)
        names = {id(tensor): name for name, tensor in tensors_of(member.core).items()}
        self.places = {
            place: names[id(tensor)]
            for path, layer in member.core.named_modules(prefix="core")
            for listed in (layer.named_parameters, layer.named_buffers)
            for place, tensor in listed(path, recurse=False, remove_duplicate=False)
        }

    @torch.enable_grad()
    def __call__(self, tensors: Tensors, X: Tensor, y: Tensor) -> Tensors:
        placed = {place: tensors[name] for place, name in self.places.items()}
        loss = self.losses(placed, (X, y))
        trained = {name: t for name, t in tensors.items() if t.requires_grad}
        grads = torch.autograd.grad(loss.sum(), [*trained.values()], allow_unused=True)
        pairs = zip(trained, grads, strict=True)
        return {name: grad.contiguous() for name, grad in pairs if grad is not None}
