"""Perceptrons as batched matrix products, which spares them the cost of vmap.

A module counts as one if its forward pass is seen to be a plain chain of linear
layers and activations, whatever class the user wrote it in. Activations are laid
out as (members, features, batch_size): with samples last, a softmax over a few
classes is vectorised across the batch.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from sk_dive.nets._embedding import embed, embed_stack

Tensors: TypeAlias = Mapping[str, Tensor]

_ACTIVATIONS = "relu relu_ leaky_relu elu selu gelu silu mish softplus tanh sigmoid"
_ELEMENTWISE = set(_ACTIVATIONS.split())
_RESHAPES = {"flatten", "view", "reshape", "float", "contiguous"}
#: The masks that a dropout layer chooses from, however small it is.
_FEWEST_MASKS = 2**16


class Link:
    """One function in a chain, differentiated by autograd."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self.function = function

    def forward(self, tensors: Tensors, X: Tensor) -> Tensor:
        self.input = X.detach().requires_grad_()
        with torch.enable_grad():
            self.output = self.function(self.input)
        return self.output.detach()

    def backward(self, tensors: Tensors, grad: Tensor, grads: dict[str, Any]) -> Any:
        """Return the gradient for the input, and put any others in ``grads``."""
        return torch.autograd.grad(self.output, self.input, grad)[0]


class _Linear(Link):
    """Reuses its results' memory, since fresh pages cost as much as the products."""

    def __init__(self, weight: str, bias: str | None, first: bool) -> None:
        self.weight, self.bias, self.first = weight, bias, first
        self.result: Any = None
        self.grad: Any = None

    def forward(self, tensors: Tensors, X: Tensor) -> Tensor:
        self.input = X
        self.result = torch.bmm(tensors[self.weight], X, out=self.result)
        if self.bias:
            self.result.add_(tensors[self.bias].unsqueeze(2))
        return self.result

    def backward(self, tensors: Tensors, grad: Tensor, grads: dict[str, Any]) -> Any:
        grads[self.weight] = torch.bmm(grad, self.input.mT, out=grads.get(self.weight))
        if self.bias:
            grads[self.bias] = grad.sum(2)
        if not self.first:
            self.grad = torch.bmm(tensors[self.weight].mT, grad, out=self.grad)
        return self.grad


class _Embedding(Link):
    """The first layer of a default net, whose input needs no gradient."""

    def __init__(self, numbers: Tensor, names: list[str]) -> None:
        self.numbers, self.names = numbers, names

    def forward(self, tensors: Tensors, X: Tensor) -> Tensor:
        self.weights = [tensors[name] for name in self.names]
        with torch.enable_grad():
            self.output = embed_stack(X, self.numbers, *self.weights)
        return self.output.detach()

    def backward(self, tensors: Tensors, grad: Tensor, grads: dict[str, Any]) -> Any:
        own = torch.autograd.grad(self.output, self.weights, grad)
        grads.update(zip(self.names, map(Tensor.contiguous, own), strict=True))


class _Relu(Link):
    """Works in place, which is safe straight after a linear layer."""

    def __init__(self) -> None:
        self.gate = torch.ops.aten.threshold_backward.grad_input

    def forward(self, tensors: Tensors, X: Tensor) -> Tensor:
        self.output = X.relu_()
        return X

    def backward(self, tensors: Tensors, grad: Tensor, grads: dict[str, Any]) -> Any:
        return self.gate(grad, self.output, 0, grad_input=grad)


class _Dropout(Link):
    """Cuts each mask out of one long draw, since drawing costs more than a layer."""

    draw: Any = None

    def forward(self, tensors: Tensors, X: Tensor) -> Tensor:
        size, spare = X.numel(), max(X.numel(), _FEWEST_MASKS)
        if self.draw is None:
            self.draw = self.function(X.new_ones(size + spare))
        start = int(torch.randint(spare, ()))
        self.mask = self.draw[start : start + size].view(X.shape)
        return X * self.mask

    def backward(self, tensors: Tensors, grad: Tensor, grads: dict[str, Any]) -> Any:
        return grad * self.mask


@dataclass(frozen=True)
class _Call:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    #: Whether autograd followed it, and not a backward rule of the user's.
    followed: bool


class _Recorder(TorchFunctionMode):
    """Lists the torch functions that this thread calls."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[_Call] = []

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        call = _Call(function, args, kwargs or {}, result, torch.is_grad_enabled())
        self.calls.append(call)
        return result


def find_chain(module: nn.Module, X: Tensor) -> list[Callable[[], Link]] | None:
    """Run the module on X, and if it is a plain chain give makers of its links."""
    unused = {id(p): name for name, p in module.named_parameters() if p.requires_grad}
    with _Recorder() as recorder:
        output = module(X)
    links: list[Any] = []
    current = X
    for call in recorder.calls:
        name, result = call.function.__name__, call.result
        if name in ("size", "dim", "__len__") or isinstance(result, torch.Size):
            continue
        if not (call.args and call.args[0] is current and isinstance(result, Tensor)):
            return None
        if result.dtype != X.dtype or not call.followed:
            return None
        if name not in _RESHAPES or result.shape != (len(X), current[0].numel()):
            links.append(_link(call, unused, links) if current.ndim == 2 else None)
            if links[-1] is None:
                return None
        current = result
    return links if current is output else None


def _link(call: _Call, unused: dict[int, str], earlier: list[Any]) -> Any:
    function, rest, kwargs = call.function, call.args[1:], call.kwargs
    name = function.__name__
    if function is functional.linear and not kwargs:
        # Frozen and tied weights are left to vmap.
        names: list[Any] = [unused.pop(id(t), None) for t in rest if t is not None]
        if None in names:
            return None
        weight, bias, *_ = *names, None
        return partial(_Linear, weight, bias, not earlier)
    if function is embed and not earlier:
        names = [unused.pop(id(weight), None) for weight in rest[1:]]
        return None if None in names else partial(_Embedding, rest[0], names)
    if any(isinstance(value, Tensor) for value in (*rest, *kwargs.values())):
        return None
    if name in ("relu", "relu_") and earlier and earlier[-1].func is _Linear:
        return partial(_Relu)
    if name == "dropout":
        return partial(_Dropout, lambda X: function(X, *rest, **kwargs))
    if name in _ELEMENTWISE:
        copy = Tensor.clone if call.result is call.args[0] else Tensor.contiguous
        return partial(Link, lambda X: function(copy(X), *rest, **kwargs))
    dim = rest[0] if rest else kwargs.get("dim")
    if name in ("softmax", "log_softmax") and dim in (1, -1):
        return partial(Link, partial(function, dim=1))
    return None
