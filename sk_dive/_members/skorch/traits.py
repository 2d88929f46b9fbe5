"""What a user's net customises, and whether two nets are built alike."""

import hashlib
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from skorch.callbacks import EpochTimer, PassthroughScoring, PrintLog
from skorch.dataset import Dataset
from torch import nn
from torch.utils.data import DataLoader

from sk_dive._data.types import Estimator
from sk_dive.nets._net import _DefaultNet

_STOCK = {"skorch.net", "skorch.classifier", "skorch.regressor", _DefaultNet.__module__}

#: Loader settings that change how fast batches come, or in which order.
_NEUTRAL = {
    "batch_size",
    "drop_last",
    "num_workers",
    "persistent_workers",
    "pin_memory",
    "prefetch_factor",
    "shuffle",
}

_MODULE_INTERNALS = frozenset(vars(nn.Module()))


def own_method(net: Estimator, names: Iterable[str]) -> str | None:
    """Name the first of these methods that the user has replaced."""
    for name in names:
        if getattr(getattr(net, name), "__module__", None) not in _STOCK:
            return name
    return None


def own_loading(net: Estimator, iterator: str) -> str | None:
    """Name whatever makes this iterator's batches more than plain rows of X."""
    if net.dataset is not Dataset:
        return "dataset"
    if getattr(net, iterator) not in (DataLoader, None):  # None once it is trimmed
        return iterator
    for setting in sorted(net.get_params_for(iterator).keys() - _NEUTRAL):
        return f"{iterator}__{setting}"
    return own_method(net, ["get_dataset", "get_iterator"])


def uses_loader(net: Estimator) -> bool:
    """Tell whether the net has a say in how the samples of a Dataset are read."""
    return any(
        own_loading(net, iterator)
        or getattr(net, f"{iterator}__num_workers", 0)
        or getattr(net, f"{iterator}__pin_memory", False)
        for iterator in ("iterator_train", "iterator_valid")
    )


def own_callbacks(net: Estimator) -> list[Any]:
    """Return an initialised net's callbacks, less skorch's own book-keeping."""
    return [
        callback
        for name, callback in net.callbacks_
        if name != "valid_acc"
        and type(callback) not in (EpochTimer, PassthroughScoring, PrintLog)
    ]


def fingerprint(value: Any, depth: int = 40) -> Any:
    """Return a key that is equal for equal settings, and so allows sharing code.

    Of a module's parameters and buffers, only the shapes and types count.
    """
    inner = partial(fingerprint, depth=depth - 1)
    if value is None or isinstance(value, int | float | str | type):
        return value
    if depth == 0:
        return id(value)
    if isinstance(value, torch.Tensor):
        return inner(value.detach().cpu().to_dense().double().numpy())
    if isinstance(value, np.ndarray):
        return value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, list | tuple):
        return tuple(map(inner, value))
    if isinstance(value, dict):
        return tuple((key, inner(item)) for key, item in value.items())
    if isinstance(value, nn.Module):
        tensors = [*value._parameters.items(), *value._buffers.items()]
        layout = [
            (name, tuple(t.shape), t.dtype, t.requires_grad)
            for name, t in tensors
            if t is not None
        ]
        settings = {k: v for k, v in vars(value).items() if k not in _MODULE_INTERNALS}
        return type(value), tuple(layout), inner(settings), inner(value._modules)
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if hasattr(value, "__name__"):
        return getattr(value, "__func__", value)
    if hasattr(value, "__dict__"):
        return type(value), inner(vars(value))
    return repr(value)
