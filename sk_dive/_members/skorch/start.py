"""From a user's net to members that are ready to train."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from skorch import callbacks
from torch import Tensor, nn

from sk_dive._data.devices import has_device, pickled_apart
from sk_dive._data.shared_parts import callbacks_of, share_frozen
from sk_dive._data.task import Classification
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Estimator
from sk_dive._members.copies import fresh_copy
from sk_dive._members.kinds import is_default_net
from sk_dive._members.skorch.inputs import has_integers, to_inputs
from sk_dive._members.skorch.outputs import check_outputs, raw_outputs
from sk_dive._members.skorch.state import seeded
from sk_dive._members.skorch.traits import own_callbacks, own_method
from sk_dive._members.trainer import blame


def check_net(net: Estimator) -> None:
    """Raise if the net is set up in a way that cannot work for a member."""
    name = type(net).__name__
    if method := own_method(net, ["fit", "partial_fit", "fit_loop"]):
        raise ValueError(
            f"{name} has its own {method}, which an ensemble would not call, since it "
            "draws the batches itself; move that code to train_step, get_loss, "
            "initialize or a callback."
        )
    for setting in {"sampler", "batch_sampler"} & net.get_params_for(
        "iterator_train"
    ).keys():
        raise ValueError(
            f"{name} sets iterator_train__{setting}, but the ensemble chooses each "
            "member's samples; remove it, and pass sample_weight to fit."
        )


def start_nets(
    nets: Sequence[Estimator],
    indices: Sequence[int],
    seeds: Sequence[int],
    data: TrainingSet,
    *,
    reset_weights: bool | None = None,
    devices: Sequence[Any] | None = None,
) -> list[Estimator]:
    """Return initialised clones, each with its own seeded start."""
    given = [
        net
        for net in nets
        if isinstance(net.module, nn.Module) and not net.get_params_for("module")
    ]
    if reset_weights is None and len(given) > len({type(n.module) for n in given}):
        warnings.warn(
            "The net's module is an instance, so its members all start from the same "
            "weights. To give each its own start, pass the module's class. An ensemble "
            "that has the parameter also takes reset_weights=True for that, or "
            "reset_weights=False to keep pretrained weights without this warning.",
            UserWarning,
            stacklevel=2,
        )
    started: list[Estimator] = []
    for original, index, seed in zip(nets, indices, seeds, strict=True):
        net = fresh_copy(original)
        net.train_split, net.verbose = None, 0
        if devices:
            net.device = devices[index % len(devices)]
        if not has_device(net.device):
            name = f"gpu:{net.device}" if isinstance(net.device, int) else net.device
            kind, _, number = str(name).partition(":")
            raise ValueError(
                f"member {index} has device={net.device!r}, but torch finds no "
                f"{kind.upper()} device {number or 0}; pass 'cpu' as the net's device "
                "or in devices."
            )
        if isinstance(net.device, int):
            net.device = str(torch.device(net.device))
        if not isinstance(data.task, Classification):
            net.flat_targets_ = data.task.flat
        elif hasattr(net, "classes"):
            net.classes = np.arange(data.task.n_outputs)
        sized = filter(is_default_net, started)  # They have read the data already.
        if is_default_net(net) and not any(map(net._adapt_like, sized)):
            net._adapt(data)
        with seeded(seed, net.device), blame(index, net):
            if reset_weights and isinstance(net.module, nn.Module):
                _redraw(net.module.cpu(), _frozen(net))
            net.initialize()
            if not is_default_net(net):
                _meet(net, index, data)
        net.cuda_dependent_attributes_ = pickled_apart(net)
        started.append(net)
        share_frozen([started[0], net])
    return started


def _frozen(net: Estimator) -> set[Tensor]:
    """Return the weights that do not train, with those that a callback will freeze."""
    named = list(net.module.named_parameters())
    frozen = {weight for _, weight in named if not weight.requires_grad}
    for freezer in callbacks_of(net):
        if isinstance(freezer, callbacks.Freezer) and freezer.at == 1:
            patterns = fresh_copy(freezer).initialize().patterns
            frozen |= {w for _, w in freezer.filter_parameters(patterns, named)}
    return frozen


def _redraw(module: nn.Module, frozen: set[Tensor]) -> None:
    """Reset every layer that knows how, inner ones first, except frozen ones."""
    trained = {parameter not in frozen for parameter in module.parameters()}
    if trained == {False}:  # The statistics of its BatchNorm layers stay too.
        return
    for layer in module.children():
        _redraw(layer, frozen)
    if False not in trained:
        for name in ("reset_parameters", "_reset_parameters"):
            if hasattr(module, name):
                getattr(module, name)()
                break


def _meet(net: Estimator, index: int, data: TrainingSet) -> None:
    """Show the net two samples, to learn its types and check its outputs early."""
    rows = np.arange(2) % len(data)
    binary = isinstance(net.criterion_, nn.BCELoss | nn.BCEWithLogitsLoss)
    if binary and not isinstance(data.task, Classification):
        if net.predict_nonlinearity == "auto":  # It would make two classes of a target.
            logits = isinstance(net.criterion_, nn.BCEWithLogitsLoss)
            net.predict_nonlinearity = torch.sigmoid if logits else None
    elif binary and data.task.n_outputs > 2:
        raise ValueError(
            f"its criterion {type(net.criterion_).__name__} is for two classes, and y "
            f"has {data.task.n_outputs}; pass criterion=torch.nn.CrossEntropyLoss, and "
            "end the module in a linear layer with one output a class and no sigmoid."
        )
    net.takes_integers_ = has_integers(data.X)
    for callback in own_callbacks(net):
        if isinstance(callback, callbacks.InputShapeSetter):
            callback.on_train_begin(net, to_inputs(net, data.X, rows), data.y[rows])
    try:
        values = raw_outputs(net, to_inputs(net, data.X, rows), data.task)
    except RuntimeError:
        if not net.takes_integers_:
            raise
        # These integers are measurements and not token ids.
        net.takes_integers_ = False
        values = raw_outputs(net, to_inputs(net, data.X, rows), data.task)
    net.flat_outputs_ = values.ndim == 1
    check_outputs(values, net, index, data.task)
