"""Samples and targets as users hold them, turned into what a net takes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import torch
from scipy import sparse
from skorch.helper import SliceDataset
from torch import Tensor, nn
from torch.utils.data import default_collate

from sk_dive._data.rows import chunks, n_rows, take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.kinds import is_default_net
from sk_dive.nets._features import numbers

#: One tensor, or one for each keyword of ``forward``.
Inputs: TypeAlias = Any


def each(function: Callable[[Any], Any], inputs: Inputs) -> Inputs:
    """Apply a function to the tensor, or to each of the tensors."""
    if isinstance(inputs, Mapping):
        return {key: function(value) for key, value in inputs.items()}
    return function(inputs)


def row_size(X: Samples) -> int:
    """Count the numbers in one sample."""
    if isinstance(X, SliceDataset):
        X = _collate(X[:1])
    if isinstance(X, Mapping):
        return sum(map(row_size, X.values()))
    return math.prod(X.shape[1:] if hasattr(X, "shape") else np.shape(X[0]))


def blocks(length: int, width: int) -> list[slice]:
    """Cut items of ``width`` numbers into chunks, leaving room for hidden layers."""
    return chunks(length, 4 * max(width, 256))


def input_kind(net: Estimator) -> tuple[Any, ...]:
    """Give a key that is equal for nets that take the very same inputs."""
    if is_default_net(net):
        return ("default", net.n_features_in_, id(net.encoder_))
    integers = getattr(net, "takes_integers_", None)
    if integers is None:
        tables = nn.Embedding | nn.EmbeddingBag
        integers = any(isinstance(layer, tables) for layer in net.module_.modules())
    return _float_type(net), integers


def to_inputs(net: Estimator, X: Samples, rows: Array | None = None) -> Inputs:
    """Give these rows of X as new CPU tensors, of the types that the net takes."""
    if rows is not None:
        X = take_rows(X, rows)
    if isinstance(X, SliceDataset):
        X = _collate(X)
    if is_default_net(net):
        return torch.from_numpy(net._features(X))
    floats, integers = input_kind(net)
    if isinstance(X, Mapping):
        return each(lambda part: _to_tensor(part, floats, True), X)
    return _to_tensor(X, floats, integers)


def training_inputs(nets: Sequence[Estimator], data: TrainingSet) -> TrainingSet:
    """Return the training set as these nets, of one ``input_kind``, train on it.

    Default nets read a table once, and no sample's target means have seen its own
    target. From now on they share an encoder with the means of this training set.
    """
    first = nets[0]
    if not is_default_net(first):
        return data
    X = first._readapt(data.X, data.y, data.weight, data.group)
    for net in nets:
        net.encoder_ = first.encoder_
    return replace(data, X=X)


def to_targets(net: Estimator, y: Array) -> Tensor:
    """Give encoded targets in the type and shape that the net's loss takes."""
    if y.ndim == 1:
        binary = isinstance(net.criterion_, nn.BCELoss | nn.BCEWithLogitsLoss)
        return torch.tensor(y, dtype=_float_type(net) if binary else torch.int64)
    if is_default_net(net):
        return torch.tensor(y, dtype=torch.float64)
    return torch.tensor(y[:, 0] if net.flat_outputs_ else y, dtype=_float_type(net))


def has_integers(X: Samples) -> bool:
    """Tell whether the samples are integers, which may be counts or token ids."""
    first = take_rows(X, np.arange(min(n_rows(X), 1)))
    first = _collate(first) if isinstance(first, SliceDataset) else first
    return not isinstance(first, Mapping) and _to_array(first).dtype.kind in "iu"


def _float_type(net: Estimator) -> torch.dtype:
    floats = (p.dtype for p in net.module_.parameters() if p.is_floating_point())
    return next(floats, torch.float32)


def _collate(X: SliceDataset) -> Any:
    return default_collate([X[row] for row in range(len(X))])


def _to_array(X: Samples) -> Array:
    if isinstance(X, Tensor):
        return X.numpy(force=True)
    array = X.toarray() if sparse.issparse(X) else np.asarray(X)
    return array if array.dtype.kind in "biuf" else numbers(X)


def _to_tensor(X: Samples, floats: torch.dtype, integers: bool) -> Tensor:
    array = _to_array(X)
    tensor = torch.from_numpy(np.array(array, order="C"))
    if integers and array.dtype.kind in "biu":
        return tensor if array.dtype.kind == "b" else tensor.long()
    tensor = tensor.to(floats)
    if not tensor.sum().isfinite() and not tensor.isfinite().all():
        where = (~tensor.isfinite()).reshape(len(tensor), -1).nonzero()[0, 1]
        raise ValueError(
            f"X contains NaN, infinity or a value too large for {floats} (column "
            f"{int(where)}), which nets cannot take; fill or scale it first, for "
            "example with sklearn.impute.SimpleImputer."
        )
    return tensor
