"""Samples and targets as users hold them, turned into what a net takes."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import torch
from scipy import sparse
from skorch.helper import SliceDataset
from torch import Tensor, nn
from torch.utils.data import default_collate

from sk_dive._data.devices import on_host
from sk_dive._data.rows import chunks, take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.kinds import is_default_net
from sk_dive._members.skorch.traits import uses_loader
from sk_dive.nets._features import numbers

#: One tensor, one for each keyword of ``forward``, or a SliceDataset yet to be read.
Inputs: TypeAlias = Any


def each(function: Callable[[Any], Any], inputs: Inputs) -> Inputs:
    """Apply a function to the tensor, or to each of the tensors."""
    if isinstance(inputs, Mapping):
        return {key: function(value) for key, value in inputs.items()}
    return function(inputs)


def row_size(X: Samples) -> int:
    """Count the numbers in one sample."""
    if isinstance(X, Mapping):
        return sum(map(row_size, X.values()))
    if isinstance(X, SliceDataset) or not hasattr(X, "shape"):
        return _size(X[0])
    return math.prod(X.shape[1:])


def blocks(length: int, width: int) -> list[slice]:
    """Cut items of ``width`` numbers into chunks, leaving room for hidden layers."""
    return chunks(length, 4 * max(width, 256))


def input_kind(net: Estimator) -> tuple[Any, ...]:
    """Return a key that is equal for nets that take the very same inputs."""
    if is_default_net(net):
        wiring = None if net.wiring_ is None else net.wiring_.tobytes()
        return ("default", net.n_features_in_, id(net.encoder_), wiring)
    integers = getattr(net, "takes_integers_", None)
    if integers is None:
        tables = nn.Embedding | nn.EmbeddingBag
        integers = any(isinstance(layer, tables) for layer in net.module_.modules())
    return _float_type(net), integers, uses_loader(net)


def in_memory(X: Samples, nets: Sequence[Estimator]) -> Samples:
    """Read a SliceDataset once for all the nets, unless they have workers for that."""
    workers = any(getattr(net, "iterator_valid__num_workers", 0) for net in nets)
    if workers or not isinstance(X, SliceDataset):
        return X
    return SliceDataset([(X[row],) for row in range(len(X))])


def to_inputs(net: Estimator, X: Samples, rows: Array | None = None) -> Inputs:
    """Return these rows of X in the types that the net takes.

    A SliceDataset is left for the net's own loader, if that matters or if its samples
    do not form one array.
    """
    if rows is not None:
        X = take_rows(X, rows)
    if isinstance(X, SliceDataset) and not is_default_net(net) and not uses_loader(net):
        with suppress(RuntimeError, TypeError):
            if _is_arrays(batch := _collate(X)):
                return to_tensors(net, batch)
    return to_lazy_inputs(net, X)


def to_lazy_inputs(net: Estimator, X: Samples) -> Inputs:
    """Return X in the types of the net. A SliceDataset may be huge, so is not read."""
    if not isinstance(X, SliceDataset) or is_default_net(net):
        return to_tensors(net, X)
    floats, integers, _ = input_kind(net)
    return SliceDataset(_Converted(X, floats, integers))


def to_tensors(net: Estimator, X: Samples) -> Inputs:
    """Return X as new CPU tensors, of the types that the net takes."""
    if isinstance(X, SliceDataset):
        X = _collate(X)
    if is_default_net(net):
        return torch.from_numpy(net._features(on_host(X)))
    floats, integers, _ = input_kind(net)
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
    X = first._readapt(data)
    for net in nets:
        net._read_like(first)
    return replace(data, X=X)


def to_targets(net: Estimator, y: Array) -> Tensor:
    """Return encoded targets in the type and shape that the net's loss takes."""
    if y.ndim == 1:
        binary = isinstance(net.criterion_, nn.BCELoss | nn.BCEWithLogitsLoss)
        return _on_cpu(y).to(_float_type(net) if binary else torch.int64)
    if is_default_net(net):
        return _on_cpu(y).double()
    return _on_cpu(y[:, 0] if net.flat_outputs_ else y).to(_float_type(net))


def has_integers(X: Samples) -> bool:
    """Tell whether the samples are integers, which may be counts or token ids."""
    first = X[0] if isinstance(X, SliceDataset) else take_rows(X, np.arange(1))
    if isinstance(X, SliceDataset) and not hasattr(first, "dtype"):
        return True  # Records and lists keep their own types.
    return not isinstance(first, Mapping) and _to_array(first).dtype.kind in "iu"


@dataclass(frozen=True, eq=False)
class _Converted:
    """A Dataset that gives each sample the net's types as it is read."""

    samples: SliceDataset
    floats: torch.dtype
    integers: bool

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, row: int) -> tuple[Any]:
        return (self._convert(self.samples[row]),)

    def _convert(self, value: Any) -> Any:
        if type(value) is dict:
            return each(self._convert, value)
        if type(value) in (list, tuple):
            return type(value)(map(self._convert, value))
        if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
            return self._convert(_on_cpu(value)).numpy()
        if isinstance(value, Tensor) and (
            value.is_floating_point() or not self.integers
        ):
            return value.to(self.floats)
        return value


def _on_cpu(array: Array) -> Tensor:
    """Copy an array into a CPU tensor, whatever torch's default device is."""
    return torch.from_numpy(np.array(array, order="C"))


def _size(sample: Any) -> int:
    if isinstance(sample, Mapping):
        sample = list(sample.values())
    if isinstance(sample, list | tuple):
        return sum(map(_size, sample))
    return math.prod(getattr(sample, "shape", ()))


def _is_arrays(batch: Any) -> bool:
    parts = batch.values() if isinstance(batch, Mapping) else [batch]
    return all(isinstance(part, Tensor) for part in parts)


def _float_type(net: Estimator) -> torch.dtype:
    floats = (p.dtype for p in net.module_.parameters() if p.is_floating_point())
    return next(floats, torch.float32)


def _collate(X: SliceDataset) -> Any:
    return default_collate([X[row] for row in range(len(X))])


def _to_array(X: Samples) -> Array:
    array = X.toarray() if sparse.issparse(X) else np.asarray(on_host(X))
    return array if array.dtype.kind in "biuf" else numbers(X)


def _to_tensor(X: Samples, floats: torch.dtype, integers: bool) -> Tensor:
    array = _to_array(X)
    tensor = _on_cpu(array)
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
