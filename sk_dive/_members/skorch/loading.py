"""Batches for one net: slices of tensors, or what its own dataset and loader give."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice, repeat
from typing import Any

import torch
from skorch.helper import SliceDataset
from torch import Tensor
from torch.utils.data import DataLoader

from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.kinds import is_default_net
from sk_dive._members.skorch.inputs import (
    Inputs,
    blocks,
    each,
    row_size,
    to_inputs,
    to_targets,
)
from sk_dive._members.skorch.traits import own_loading
from sk_dive._members.skorch.twin import twin
from sk_dive.nets._tables import Encoded


def as_samples(net: Estimator, inputs: Inputs) -> Samples:
    """Return converted inputs as the net's own methods take them."""
    if isinstance(inputs, SliceDataset):
        return inputs
    X = each(Tensor.numpy, inputs)
    return X.view(Encoded) if is_default_net(net) else X


def training_batches(net: Estimator, data: TrainingSet, rows: Array) -> Iterator[Any]:
    """Yield a batch for each line of ``rows``, converting a block at a time."""
    size = rows.shape[1]
    unread = isinstance(to_inputs(net, data.X, rows[0, :1]), SliceDataset)
    # Samples that are read one by one need no blocks, so loader processes start once.
    for part in [slice(None)] if unread else blocks(len(rows), size * row_size(data.X)):
        block = rows[part].ravel()
        X, y = to_inputs(net, data.X, block), to_targets(net, data.y[block])
        if isinstance(X, SliceDataset) or own_loading(net, "iterator_train"):
            # The rows are already shuffled, and cut to the plan's batch size.
            plain = _without(net, "iterator_train", "batch_size", "shuffle")
            plain.batch_size = size
            dataset = plain.get_dataset(as_samples(net, X), y.numpy())
            loader, n = plain.get_iterator(dataset, training=True), len(rows[part])
            # A loader of the user's may make fewer batches of them.
            yield from islice(chain.from_iterable(repeat(loader, n)), n)
        else:
            yield from zip(_slices(X, size), y.split(size), strict=True)


def validation_batches(net: Estimator, inputs: Inputs, y: Tensor) -> Iterator[Any]:
    """Yield all the samples in order, with their targets."""
    if isinstance(inputs, SliceDataset) or own_loading(net, "iterator_valid"):
        dataset = net.get_dataset(as_samples(net, inputs), y.numpy())
        return iter(in_order(net).get_iterator(dataset))
    size = _prediction_size(net, len(y))
    return zip(_slices(inputs, size), y.split(size), strict=True)


def prediction_batches(net: Estimator, inputs: Inputs) -> Iterator[Any]:
    """Yield all the samples in order, never more at a time than the net asks for."""
    if isinstance(inputs, SliceDataset):
        loader = in_order(net).get_iterator(net.get_dataset(inputs))
        return (batch[0] for batch in loader)
    return _slices(inputs, _prediction_size(net, _length(inputs)))


def in_order(net: Estimator) -> Estimator:
    """Return a twin of the net whose loader gives every sample, in order.

    It also leaves torch's global generator alone, from which a DataLoader draws a seed
    for its workers on every pass, even if it has none.
    """
    plain = _without(net, "iterator_valid", "shuffle", "drop_last")

    def get_iterator(*args: Any, **kwargs: Any) -> Any:
        loader = plain.get_iterator(*args, **kwargs)
        if isinstance(loader, DataLoader) and loader.generator is None:
            loader.generator = torch.Generator()
        return loader

    return twin(net, get_iterator=get_iterator)


def _without(net: Estimator, iterator: str, *settings: str) -> Estimator:
    plain = twin(net)
    for setting in settings:
        if hasattr(plain, name := f"{iterator}__{setting}"):
            delattr(plain, name)
    return plain


def _prediction_size(net: Estimator, n_samples: int) -> int:
    size = net.get_params_for("iterator_valid").get("batch_size", net.batch_size)
    return n_samples if size in (-1, "auto") else size


def _length(inputs: Inputs) -> int:
    return len(next(iter(inputs.values())) if isinstance(inputs, Mapping) else inputs)


def _slices(inputs: Inputs, size: int) -> Iterator[Inputs]:
    for start in range(0, _length(inputs), size):
        # A copy, since a module may work in place on inputs that others share.
        yield each(lambda x, at=start: x[at : at + size].clone(), inputs)  # type: ignore[misc]
