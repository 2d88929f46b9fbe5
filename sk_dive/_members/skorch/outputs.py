"""Nets' answers, checked, in bounded memory and where possible with no DataLoader."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sk_dive._data.rows import n_rows, take_rows
from sk_dive._data.task import Classification, Task
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.skorch.inputs import (
    Inputs,
    blocks,
    each,
    in_memory,
    input_kind,
    row_size,
    to_inputs,
)
from sk_dive._members.skorch.loading import as_samples, in_order, prediction_batches
from sk_dive._members.skorch.state import seeded
from sk_dive._members.skorch.traits import own_loading, own_method
from sk_dive._members.trainer import MemberError, blame
from sk_dive.nets import DefaultNetClassifier, DefaultNetRegressor
from sk_dive.nets._embedding import NumberEmbedding, embed_stack
from sk_dive.nets._features import MAX_INPUTS

_PREDICTION_STEPS = ["predict_proba", "forward_iter", "evaluation_step"]


def net_outputs(
    nets: Sequence[Estimator],
    indices: Sequence[int],
    X: Samples,
    task: Task,
    asked: Array | None = None,
) -> Array:
    """Return (n, len(nets), n_outputs) probabilities or values, 0 where not asked."""
    outputs = np.zeros((n_rows(X), len(nets), task.n_outputs))
    groups = defaultdict(list)
    for position, net in enumerate(nets):
        groups[input_kind(net), _stack_key(net)].append(position)
    for (_, key), positions in groups.items():
        first = nets[positions[0]]
        width = row_size(X) if key is None else min(row_size(X), 16 * MAX_INPUTS)
        for part in blocks(len(outputs), width):
            block = outputs[part]
            rows = np.arange(part.start, part.start + len(block))
            wanted = None if asked is None else asked[part]
            if key is None:
                inputs = to_inputs(first, in_memory(take_rows(X, rows), nets))
                for j in positions:
                    if (own := asked_rows(wanted, j)) is not None:
                        block[own, j] = _ask(nets[j], indices[j], inputs, own, task)
            elif wanted is None or wanted[:, positions].all():
                stack = [nets[j] for j in positions]
                block[:, positions] = _stack_outputs(stack, to_inputs(first, X, rows))
            else:
                inputs = to_inputs(first, X, rows)
                for j in positions:
                    if (own := asked_rows(wanted, j)) is not None:
                        block[own, j] = _stack_outputs([nets[j]], inputs[own])[:, 0]
    if not np.isfinite(outputs.sum()):
        for position, net in enumerate(nets):
            check_finite(outputs[:, position], net, indices[position])
    return outputs


def training_outputs(
    nets: Sequence[Estimator],
    indices: Sequence[int],
    data: TrainingSet,
    rows: Array,
    asked: Array | None,
) -> Array:
    """Answer for training rows, alike each time even if a module draws numbers."""
    with seeded(0, *(net.device for net in nets)):
        return net_outputs(nets, indices, take_rows(data.X, rows), data.task, asked)


def asked_rows(asked: Array | None, position: int) -> Any:
    """Return an index of the rows that one member is asked about, or None if none."""
    if asked is None or asked[:, position].all():
        return slice(None)
    rows = np.flatnonzero(asked[:, position])
    return rows if len(rows) else None


def check_finite(values: Array, net: Estimator, index: int) -> None:
    """Refuse the weights or the answers of a member that has diverged."""
    if not np.isfinite(values).all():
        raise MemberError(
            f"member {index} ({type(net).__name__}) diverged to NaN or infinity; "
            f"lower its lr={net.lr!r}, or standardise its input and targets."
        )


def check_outputs(values: Array, net: Estimator, index: int, task: Task) -> Array:
    """Return a member's answers as (n, n_outputs), or say what is wrong with them."""
    member = f"member {index} ({type(net).__name__})"
    values = values[:, None] if values.ndim == 1 else values
    classify = isinstance(task, Classification)
    if values.shape[1:] != (task.n_outputs,):
        raise MemberError(
            f"{member} returned outputs of shape {values.shape[1:]} for each sample, "
            f"but y has {task.n_outputs} {'classes' if classify else 'targets'}; give "
            f"the last layer of its module {task.n_outputs} outputs."
        )
    check_finite(values.sum(), net, index)
    if not classify:
        return values
    totals = values @ np.ones((task.n_outputs, 1))
    negative = values.min() < 0
    if negative or np.abs(totals - 1).max() > 0.01:
        fault = "negative probabilities" if negative else "rows that do not sum to 1"
        raise MemberError(
            f"{member} returned {fault}; if its module outputs logits, pass "
            "criterion=torch.nn.CrossEntropyLoss."
        )
    return values / totals


def raw_outputs(net: Estimator, inputs: Inputs, task: Task) -> Array:
    """Return what the net's own prediction method would, unchecked."""
    classify = isinstance(task, Classification)
    steps = _PREDICTION_STEPS if classify else [*_PREDICTION_STEPS, "predict"]
    if own_method(net, steps) or own_loading(net, "iterator_valid"):
        net = in_order(net)
        predict = net.predict_proba if classify else net.predict
        return np.asarray(predict(as_samples(net, inputs)))
    # Unconditional, since another thread may be only halfway through the layers.
    net._set_training(False)
    finish = net._get_predict_nonlinearity()
    parts = []
    with torch.no_grad():
        for batch in prediction_batches(net, inputs):
            output = net.infer(batch)
            output = output[0] if isinstance(output, tuple) else output
            # Under autocast, probabilities would have only two or three digits.
            parts.append(finish(output.float() if output.itemsize < 4 else output))
    return torch.cat(parts).cpu().double().numpy()


def _ask(net: Estimator, index: int, inputs: Inputs, rows: Any, task: Task) -> Array:
    with blame(index, net):
        values = raw_outputs(net, each(lambda x: x[rows], inputs), task)
    return check_outputs(values, net, index, task)


def answers_as_stack(net: Estimator) -> bool:
    """Tell whether this is a default net whose prediction is not customised."""
    if type(net) is DefaultNetClassifier:
        plain = net.criterion is nn.CrossEntropyLoss
    else:
        plain = type(net) is DefaultNetRegressor
    return plain and net.predict_nonlinearity == "auto"


def _stack_key(net: Estimator) -> Any:
    """Return a key that is equal for default nets that can answer as one stack."""
    if not answers_as_stack(net):
        return None
    layers = [
        (type(layer), *(weight.shape for weight in layer.parameters()))
        for layer in net.module_.layers
    ]
    return str(net.device), *layers, *(moments.tobytes() for moments in net.moments_)


@torch.no_grad()
def _stack_outputs(nets: Sequence[Estimator], inputs: Tensor) -> Array:
    """Run like default nets as one float64 program, which changes no state."""
    module = nets[0].module_
    device = module.x_moments.device
    steps: list[Any] = []
    for layers in zip(*(net.module_.layers for net in nets), strict=True):
        if isinstance(layers[0], nn.Linear):
            weight = torch.stack([layer.weight for layer in layers]).to(device).double()
            bias = torch.stack([layer.bias for layer in layers]).to(device).double()
            steps.append(partial(torch.baddbmm, bias[:, :, None], weight))
        elif isinstance(layers[0], NumberEmbedding):
            own = zip(*(layer.parameters() for layer in layers), strict=True)
            waves, mixes, scales = (torch.stack(t).to(device).double() for t in own)
            numbers = layers[0].numbers.to(device)
            steps.append(
                partial(
                    embed_stack, numbers=numbers, waves=waves, mixes=mixes, scale=scales
                )
            )
        elif not isinstance(layers[0], nn.Dropout):
            steps.append(layers[0].forward)
    center, scale = module.y_moments[:, :, None]
    classify = isinstance(nets[0], DefaultNetClassifier)
    inputs = module.standardise(inputs)
    outputs = inputs.new_empty(len(inputs), len(nets), len(center))
    # On a CPU, few enough samples at a time for the activations to stay in cache.
    size = max(1280 // len(nets), 32) if inputs.is_cpu else len(inputs)
    for x, out in zip(inputs.split(size), outputs.split(size), strict=True):
        x = x.T.contiguous().expand(len(nets), -1, -1)
        for step in steps:
            x = step(x)
        out.copy_((x.softmax(1) if classify else x * scale + center).permute(2, 0, 1))
    return outputs.cpu().numpy()
