"""The loss of a whole stack of nets, as one tensor program."""

import warnings
from collections.abc import Callable, Mapping
from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from sk_dive._data.types import Estimator
from sk_dive._members.skorch.chain import Link, find_chain, run_chain
from sk_dive._members.skorch.traits import fingerprint, is_default

#: Takes stacked tensors, X and y, and gives the sum of the members' losses.
Program: TypeAlias = Callable[[Mapping[str, Tensor], Tensor, Tensor], Tensor]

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
    return net.module_.layers if is_default(net) else net.module_


def build_program(net: Estimator, X: Tensor, y: Tensor) -> tuple[Program, bool]:
    """Give the program for nets like this, and whether it is a plain chain.

    It is tried once on the batch X, y, in a way that leaves the net unchanged.
    """
    module, member = core(net), _Member(net)
    net._set_training(True)
    tensors = dict([*module.named_parameters(), *module.named_buffers()])
    before = fingerprint(module)
    links = None
    if not list(module.buffers()) and _is_plain_mean(net, y):
        links = find_chain(module, X.clone())
    program = _chain_program(member, links) if links else _vmap_program(member)
    if not links:
        trial = {
            name: torch.stack([t.detach()] * 2).requires_grad_(t.requires_grad)
            for name, t in tensors.items()
        }
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", "There is a performance drop")
                program(trial, torch.stack([X, X]), torch.stack([y, y])).backward()
        except Exception as error:
            raise NotStackableError(f"torch.vmap cannot run it ({error})") from error
    if fingerprint(module) != before:
        raise NotStackableError("its module changes its own attributes as it runs")
    return program, bool(links)


class _Member(nn.Module):
    """One net's loss, as a module whose tensors ``functional_call`` can swap."""

    def __init__(self, net: Estimator) -> None:
        super().__init__()
        self.core = core(net)
        self.infer = self.core.forward if is_default(net) else net.infer
        # A default net's targets reach a stack already standardised.
        self.loss = net.criterion_.forward if is_default(net) else net.get_loss

    def forward(self, X: Tensor, y: Tensor) -> Tensor:
        return self.loss(self.infer(X), y)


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


def _chain_program(member: _Member, links: list[Link]) -> Program:
    def program(tensors: Mapping[str, Tensor], X: Tensor, y: Tensor) -> Tensor:
        outputs = run_chain(links, tensors, X)
        return member.loss(outputs, y.mT if y.ndim == 3 else y) * len(X)

    return program


def _vmap_program(member: _Member) -> Program:
    def loss(tensors: dict[str, Tensor], X: Tensor, y: Tensor) -> Tensor:
        return functional_call(member, tensors, (X, y))

    losses = vmap(loss, randomness="different")

    def program(tensors: Mapping[str, Tensor], X: Tensor, y: Tensor) -> Tensor:
        return losses({f"core.{name}": t for name, t in tensors.items()}, X, y).sum()

    return program
