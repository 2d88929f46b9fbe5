"""Torch's devices: which exist here, and input and saved nets that are on one."""

import copy
import pickle
import warnings
from functools import partial
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sk_dive._data.plain import CLASS_KEY
from sk_dive._data.shared_parts import (
    copy_net,
    frozen_snapshots,
    frozen_weights,
    share_frozen,
)

_SAVED_NET = "net_on_device"
#: Nets lie no deeper in an estimator's state than in a list of (name, member) pairs.
_DEPTH = 3


def is_net(value: Any) -> bool:
    """Tell whether a value is a skorch net, without importing torch."""
    return any(kind.__module__ == "skorch.net" for kind in type(value).__mro__)


def is_tensor(value: Any) -> bool:
    """Tell whether a value is a tensor, without importing torch."""
    return hasattr(type(value), "untyped_storage")


def has_device(device: Any) -> bool:
    """Tell whether torch can use this device here."""
    import torch

    try:
        device = torch.device("cpu" if device is None else device)
        kind = torch.get_device_module(device)
    except RuntimeError:  # a kind that this build of torch has never heard of
        return False
    return device.type == "cpu" or (
        kind.is_available() and (device.index or 0) < kind.device_count()
    )


def on_host(value: Any) -> Any:
    """Return a tensor, wherever it is, as an array, and other values as they are."""
    if not is_tensor(value):
        return value
    narrow = value.is_floating_point() and value.element_size() < 4
    return (value.float() if narrow else value).numpy(force=True)


def nearest_device(device: Any) -> Any:
    """Return the device, or with a warning the first of its kind, or else the CPU."""
    kind = 0 if isinstance(device, int) else str(device).partition(":")[0]
    nearest = next(filter(has_device, [device, kind, "cpu"]))
    if nearest is not device:
        warnings.warn(
            f"A net was saved on the device {str(device)!r}, which this machine does "
            f"not have, so it is loaded on {nearest!r}.",
            UserWarning,
            stacklevel=2,
        )
    return nearest


def pickled_apart(net: Any) -> list[str]:
    """List the attributes that skorch is to pickle itself, to load on any device.

    Its own list misses tensors and modules that were given as parameters.
    """
    import torch

    kinds = torch.Tensor, torch.nn.Module, torch.optim.Optimizer
    parts = {name: part for name, part in vars(net).items() if isinstance(part, kinds)}
    modules = [part for part in parts.values() if isinstance(part, torch.nn.Module)]
    layers = [layer for module in modules for layer in module.modules()]
    try:
        pickle.dumps({type(part) for part in [*parts.values(), *layers]})
    except (pickle.PicklingError, AttributeError):
        # A script's class in a worker, or a local one: skorch could not even copy it.
        return []
    return list(dict.fromkeys([*net.cuda_dependent_attributes_, *parts]))


def pack_nets(value: Any, depth: int = _DEPTH) -> Any:
    """Return the value with a dict in place of each net that needs more than skorch.

    skorch's own loading falls back only if there is no CUDA at all, and it would save
    the frozen weights that nets share once for each.
    """
    if not is_net(value):
        return _inside(pack_nets, value, depth)
    frozen, key = frozen_snapshots(value), "cuda_dependent_attributes_"
    if not frozen and str(value.device).startswith(("cpu", "None")):
        return value
    net = object.__new__(type(value))
    vars(net).update(vars(copy_net(value, {}, hollow=True) if frozen else value))
    vars(net)[key] = pickled_apart(value)
    state = net.__getstate__() | {key: getattr(value, key)}
    return {CLASS_KEY: _SAVED_NET, "kind": type(net), "state": state, "frozen": frozen}


def unpack_nets(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state with its nets built again, each on the nearest device."""
    return _unpacked([], state, _DEPTH)


def _unpacked(fitted: list[Any], value: Any, depth: int = _DEPTH) -> Any:
    if not (type(value) is dict and value.get(CLASS_KEY) == _SAVED_NET):
        return _inside(partial(_unpacked, fitted), value, depth)
    net, state = object.__new__(value["kind"]), value["state"]
    net.__setstate__(state | {"device": nearest_device(state["device"])})
    if frozen := value.get("frozen"):
        # An unfitted net is the user's to train, so it shares nothing.
        for (_, weight), saved in zip(frozen_weights(net), frozen, strict=True):
            weight.data = saved.to(weight.device, copy=not net.initialized_)
        fitted += [net] * net.initialized_
        share_frozen(fitted)
    return net


def _inside(function: Any, value: Any, depth: int) -> Any:
    """Apply a function to what a value holds, copying it only if that changes."""
    if isinstance(value, Pipeline | FrozenEstimator):
        name = "steps" if isinstance(value, Pipeline) else "estimator"
        held = getattr(value, name)
        if (changed := function(held)) is not held:
            value = copy.copy(value)
            setattr(value, name, changed)
        return value
    if depth == 0 or type(value) not in (dict, list, tuple):
        return value
    old = list(value.values()) if type(value) is dict else value
    new = [function(item, depth - 1) for item in old]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return value
    return type(value)(zip(value, new, strict=True) if type(value) is dict else new)
