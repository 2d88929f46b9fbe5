"""Perceptrons as batched matrix products, which spares them the cost of vmap.

A module counts as one if its forward pass is seen to be a plain chain of linear
layers and activations, whatever class the user wrote it in.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_ACTIVATIONS = "relu relu_ leaky_relu elu selu gelu silu mish softplus tanh sigmoid"
_ELEMENTWISE = {*_ACTIVATIONS.split(), "dropout"}
_RESHAPES = {"flatten", "view", "reshape", "float", "contiguous"}


@dataclass(frozen=True)
class Call:
    """One call of a torch function in a forward pass."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any


class Recorder(TorchFunctionMode):
    """Lists the torch functions that this thread calls."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        self.calls.append(Call(function, args, kwargs or {}, result))
        return result


#: Takes the stacked tensors and (members, features, batch_size) activations. With
#: samples last, the softmax over a few classes is vectorised across the batch.
Link = Callable[[Mapping[str, Tensor], Tensor], Tensor]


def find_chain(module: nn.Module, X: Tensor) -> list[Link] | None:
    """Run the module on X, and give its links if it is a plain chain."""
    names = {id(p): name for name, p in module.named_parameters()}
    with Recorder() as recorder:
        output = module(X)
    links, current = [], X
    for call in recorder.calls:
        name = call.function.__name__
        if name in ("size", "dim", "__len__") or isinstance(call.result, torch.Size):
            continue
        if not (call.args and call.args[0] is current):
            return None
        if not isinstance(call.result, Tensor) or call.result.dtype != X.dtype:
            return None
        if name in _RESHAPES and call.result.shape == (len(X), current[0].numel()):
            current = call.result
            continue
        link = _link(call, names) if current.ndim == 2 else None
        if link is None:
            return None
        links.append(link)
        current = call.result
    return links if current is output else None


def run_chain(links: list[Link], tensors: Mapping[str, Tensor], X: Tensor) -> Tensor:
    """Turn (members, batch_size, ...) inputs into (members, outputs, batch_size)."""
    X = X.reshape(*X.shape[:2], -1).mT
    for link in links:
        X = link(tensors, X)
    return X


def _link(call: Call, names: Mapping[int, str]) -> Link | None:
    function, rest, kwargs = call.function, call.args[1:], call.kwargs
    if function is functional.linear and not kwargs:
        if any(t is not None and id(t) not in names for t in rest):
            return None
        weight, bias, *_ = (*(names.get(id(t), "") for t in rest), "")
        if not bias:
            return lambda tensors, X: torch.bmm(tensors[weight], X)
        return lambda tensors, X: torch.bmm(tensors[weight], X).add_(
            tensors[bias].unsqueeze(2)
        )
    if any(isinstance(value, Tensor) for value in (*rest, *kwargs.values())):
        return None
    if function.__name__ in _ELEMENTWISE:
        return lambda tensors, X: function(X, *rest, **kwargs)
    dim = rest[0] if rest else kwargs.get("dim")
    if function.__name__ in ("softmax", "log_softmax") and dim in (1, -1):
        return lambda tensors, X: function(X, dim=1)
    return None
