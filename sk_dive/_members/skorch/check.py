"""Compare a step of a stack with plain autograd on the user's own modules."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from sk_dive._members.skorch.chain import Tensors
from sk_dive._members.skorch.state import seeded
from sk_dive._members.skorch.traits import fingerprint

#: Rounding now and then tips a unit over its kink. A true difference shows every time.
_TRIES = 3
#: A backward rule that clips shows only on large gradients. A power of 2 is exact.
_LOSS_SCALE = 2.0**20
#: The relative error that rounding explains. A GPU may multiply with 10-bit fractions.
_CPU_ERROR, _GPU_ERROR = 1e-3, 2e-2

_DROPOUTS = [getattr(functional, f"dropout{kind}") for kind in ("", "1d", "2d", "3d")]


class NotStackableError(Exception):
    """Its message says why a net must be trained by itself."""


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """Return a module's parameters and buffers, by name."""
    return dict([*module.named_parameters(), *module.named_buffers()])


def stack_tensors(modules: Sequence[nn.Module]) -> dict[str, Tensor]:
    """Return copies of like modules' tensors, with the member as first dimension."""
    own = [tensors_of(module) for module in modules]
    return {
        name: torch.stack([tensors[name].detach() for tensors in own]).requires_grad_(
            tensor.requires_grad
        )
        for name, tensor in own[0].items()
    }


def check_step(
    program: Callable[[Tensors, Tensor, Tensor], Tensors],
    losses: Sequence[Any],
    X: Tensor,
    y: Tensor,
) -> None:
    """Raise unless the program gives the gradients and buffers that autograd gives.

    Each of ``losses`` is a module that computes one member's loss with its ``core``.
    X and y hold a batch for each. The modules are left as they were.
    """
    cores = [loss.core for loss in losses]
    for attempt in range(_TRIES):
        with restored(*losses), _Repeatable() as mode:
            _shake(cores, attempt)
            tensors = stack_tensors(cores)
            plain = [
                _plain_step(loss, X[i].clone(), y[i], mode)
                for i, loss in enumerate(losses)
            ]
            with seeded(0, X.device):
                grads = program(tensors, X.clone(), y)
            error = max(_CPU_ERROR if X.is_cpu else _GPU_ERROR, 8 * mode.epsilon)
            wrong = [
                _difference(own, grads, i, error)
                or _difference(tensors_of(cores[i]), tensors, i, error)
                for i, own in enumerate(plain)
            ]
        if not any(wrong):
            return
    raise NotStackableError(
        f"a stacked step differs from a plain one in {next(filter(None, wrong))!r}"
    )


@contextmanager
def restored(*modules: nn.Module) -> Iterator[None]:
    """Put back the modules' attributes and the values of their tensors."""
    layers = [layer for module in modules for layer in module.modules()]
    tables = [vars(layer) for layer in layers]
    lists = [t for table in tables for t in table.values() if isinstance(t, list)]
    tables += [t for table in tables for t in table.values() if isinstance(t, dict)]
    entries, items = [dict(table) for table in tables], [list(own) for own in lists]
    tensors = [t for module in modules for t in tensors_of(module).values()]
    values = [tensor.detach().clone() for tensor in tensors]
    try:
        yield
    finally:
        for table, own in zip(tables, entries, strict=True):
            table.clear()
            table.update(own)
        for changed, before in zip(lists, items, strict=True):
            changed[:] = before
        for tensor, value in zip(tensors, values, strict=True):
            tensor.detach().copy_(value)
            tensor.grad = None


class _Repeatable(TorchFunctionMode):
    """Makes dropout a plain factor, and notes the coarsest floats that are computed.

    A stack lays its samples out otherwise, so no seed would give it the same masks.
    """

    epsilon = 0.0

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in _DROPOUTS:
            return args[0] * (1 - kwargs["p"] * kwargs["training"])
        result = function(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and result.is_floating_point():
            self.epsilon = max(self.epsilon, torch.finfo(result.dtype).eps)
        return result


@torch.no_grad()
def _shake(modules: Sequence[nn.Module], seed: int) -> None:
    """Move the weights a little, since a layer of zeros hides all that is before it."""
    generator = torch.Generator().manual_seed(seed)
    for module in modules:
        for weight in module.parameters():
            if weight.is_floating_point():
                noise = torch.randn(weight.shape, generator=generator, device="cpu")
                weight.add_(noise.to(weight), alpha=0.02)


def _plain_step(loss: Any, X: Tensor, y: Tensor, mode: _Repeatable) -> Tensors:
    """Return one member's gradients."""

    def attributes() -> Any:
        return fingerprint(loss), [*map(id, tensors_of(loss).values())]

    loss.zero_grad()
    before = attributes()
    with seeded(0, X.device), torch.enable_grad():
        value = loss(X, y)
        scale = 1.0 if mode.epsilon == torch.finfo(torch.half).eps else _LOSS_SCALE
        (scale * value).backward()
    if attributes() != before:
        raise NotStackableError("its module changes its own attributes as it runs")
    weights = loss.core.named_parameters()
    return {name: p.grad / scale for name, p in weights if p.grad is not None}


def _difference(
    plain: Tensors, stacked: Tensors, member: int, error: float
) -> str | None:
    """Name a tensor in which a member of the stack is not what it is alone."""
    if plain.keys() != stacked.keys():
        return min(plain.keys() ^ stacked.keys())
    exact = {name: tensor.detach().cpu().double() for name, tensor in plain.items()}
    # A gradient that should be 0, as before a BatchNorm, is nothing but rounding.
    floor = 0.01 * max((tensor.norm() for tensor in exact.values()), default=0)
    for name, tensor in exact.items():
        other = stacked[name][member].detach().cpu().double()
        if not other.equal(tensor) and not (
            (other - tensor).norm() <= error * (tensor.norm() + floor)
        ):
            return name
    return None
