"""What the copies of a skorch net share: frozen weights, and its callbacks' writers.

Equal frozen weights are kept in one piece of memory. Each net still has parameters of
its own over that memory, and trains on a private copy, so it may unfreeze them.
"""

import copy
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

from sk_dive._data.types import Estimator

#: What skorch's loggers call the object that they write to.
_WRITERS = {"writer", "wandb_run", "run", "experiment", "client"}
#: Frozen weights that are being pickled, by content. A pickle holds an object once.
_snapshots: WeakValueDictionary[Any, Any] = WeakValueDictionary()


def writers_of(callback: Any) -> dict[str, Any]:
    """Return what a callback logs to, by the name of its attribute."""
    return {
        name: value
        for name, value in getattr(callback, "__dict__", {}).items()
        if hasattr(value, "__dict__")
        and not isinstance(callback, type)
        and (name in _WRITERS or hasattr(value, "add_scalar"))
    }


def callbacks_of(net: Estimator) -> list[Any]:
    """Return a net's callbacks, named or not, whether or not it is initialised."""
    given = net.callbacks if isinstance(net.callbacks, list | tuple) else []
    entries = [*given, *getattr(net, "callbacks_", []), *vars(net).values()]
    unnamed = [e[-1] if isinstance(e, list | tuple) and e else e for e in entries]
    return [part for part in unnamed if hasattr(part, "on_epoch_end")]


def net_writers(net: Estimator) -> dict[int, Any]:
    """Return the writers of a net's callbacks, as a memo for ``copy.deepcopy``."""
    return {id(w): w for c in callbacks_of(net) for w in writers_of(c).values()}


def frozen_weights(net: Estimator) -> list[tuple[str, Any]]:
    """Return the names and the parameters that are frozen in any of a net's modules."""
    import torch

    found: dict[int, tuple[str, Any]] = {}
    for module in _modules(net):
        for name, weight in module.named_parameters():
            if (
                type(weight) is torch.nn.Parameter
                and not (weight.requires_grad or weight.is_sparse)
                # A part of a larger block, as in a recurrent layer, must stay in it.
                and weight.untyped_storage().nbytes() == weight.nbytes
            ):
                found.setdefault(id(weight), (name, weight))
    return list(found.values())


def share_frozen(nets: Iterable[Estimator]) -> None:
    """Keep the frozen weights that are equal in several nets in the same memory."""
    kept: dict[Any, list[Any]] = {}
    for net in nets:
        for name, weight in frozen_weights(net):
            alike = kept.setdefault((name, weight.dtype, weight.device), [])
            same = (o for o in alike if o.is_set_to(weight) or o.equal(weight))
            if (other := next(same, None)) is None:
                alike.append(weight)
            else:
                weight.data = other.data


@contextmanager
def private_frozen(net: Estimator) -> Iterator[None]:
    """Let a net change its frozen weights. Those that it leaves are shared again."""
    shared = [(weight, weight.data) for _, weight in frozen_weights(net)]
    for weight, data in shared:
        weight.data = data.clone()
    yield
    for weight, data in shared:
        like = (weight.dtype, weight.device) == (data.dtype, data.device)
        if like and not weight.requires_grad and weight.equal(data):
            weight.data = data


def copy_net(
    net: Estimator, memo: Mapping[int, Any], *, hollow: bool = False
) -> Estimator:
    """Copy all of a net but its writers, frozen weights and the objects in ``memo``.

    A ``hollow`` copy has empty tensors for its frozen weights.
    """
    import torch

    memo = {**memo, **net_writers(net)}
    for _, weight in frozen_weights(net):
        data = weight.new_empty(0) if hollow else weight.data
        memo[id(weight)] = torch.nn.Parameter(data, requires_grad=False)
    for layer in (layer for module in _modules(net) for layer in module.modules()):
        for value in vars(layer).values():  # deepcopy refuses what weight_norm computes
            if isinstance(value, torch.Tensor) and not value.is_leaf:
                memo[id(value)] = value.detach().clone()
    # skorch's own copying goes through a file, and its __setattr__ registers modules.
    other = memo[id(net)] = object.__new__(type(net))
    vars(other).update(copy.deepcopy(vars(net), memo))
    return other


def frozen_snapshots(net: Estimator) -> list[Any]:
    """Return CPU copies of the frozen weights, in which equal ones are one object."""
    import torch

    snapshots = []
    for name, weight in frozen_weights(net):
        own = weight.detach().to("cpu", copy=True)
        content = hashlib.sha256(own.flatten().view(torch.uint8).numpy()).digest()
        key = name, own.dtype, own.shape, content
        snapshots.append(_snapshots.setdefault(key, own))
    return snapshots


def _modules(net: Estimator) -> list[Any]:
    import torch

    return [part for part in vars(net).values() if isinstance(part, torch.nn.Module)]
