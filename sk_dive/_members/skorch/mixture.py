"""Like nets and a top-k gate, trained together on the likelihood of their mixture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sk_dive._data.rows import take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.skorch.inputs import Inputs, each, to_tensors, training_inputs
from sk_dive._members.skorch.outputs import check_finite
from sk_dive._members.skorch.schedule import (
    apply_settings,
    is_timetabled,
    make_plan,
    timetable,
)
from sk_dive._members.skorch.state import seeded, training_mode
from sk_dive._members.skorch.traits import own_callbacks, own_loading, own_method
from sk_dive._members.trainer import Budget, Subset, blame

_GATE_WIDTH, _GATE_LR = 64, 0.003
_BYPASSED = ["train_step", "train_step_single", "get_loss", "run_single_epoch"]


def train_mixture(
    nets: Sequence[Estimator],
    data: TrainingSet,
    Z: Array,
    top_k: int,
    load_balancing: float,
    seed: int,
) -> tuple[list[Array], int]:
    """Train started nets in place, with a gate on the (n_samples, d) features Z.

    Returns the gate's two weight matrices, each followed by its bias, and the steps.
    """
    first = nets[0]
    _check_expert(first)
    data = training_inputs(nets, data)
    plan = make_plan(first, len(data), Budget())
    batches = Subset(np.arange(len(data)), data.weight, seed).batches(
        plan.total, plan.batch_size
    )
    device = next(first.module_.parameters()).device
    features = torch.tensor(Z, dtype=torch.float32, device=device)
    labels = torch.tensor(data.y, device=device)
    with seeded(seed, device), blame(0, first), training_mode():
        layers = nn.Linear(Z.shape[1], _GATE_WIDTH), nn.Linear(_GATE_WIDTH, len(nets))
        gate = nn.Sequential(layers[0], nn.ReLU(), layers[1]).float().to(device)
        gate_optimizer = torch.optim.Adam(gate.parameters(), _GATE_LR, fused=True)
        optimizer, table = _joint_optimizer(nets), timetable(first, plan)
        for net in nets:
            net._set_training(True)
        for step, rows in enumerate(batches):
            if table:
                apply_settings(optimizer, table[step])
            # The routing settles while the experts can still adapt to it.
            gate_optimizer.param_groups[0]["lr"] = _GATE_LR * (1 - step / plan.total)
            at = torch.tensor(rows, device=device)
            inputs = to_tensors(first, take_rows(data.X, rows))
            scores = gate(features[at])
            _loss(nets, scores, inputs, labels[at], top_k, load_balancing).backward()
            for part in optimizer, gate_optimizer:
                part.step()
                part.zero_grad()
    for index, net in enumerate(nets):
        net._set_training(False)
        for parameter in net.module_.parameters():
            check_finite(parameter.detach().float().sum().numpy(force=True), net, index)
    return [
        p.detach().cpu().double().numpy().T.copy() for p in gate.parameters()
    ], plan.total


def _loss(
    nets: Sequence[Estimator],
    scores: Tensor,
    inputs: Inputs,
    y: Tensor,
    top_k: int,
    load_balancing: float,
) -> Tensor:
    """Return the batch's negative log likelihood, plus the penalty on uneven loads."""
    best, chosen = scores.topk(top_k, dim=1)
    order = chosen.ravel().argsort(stable=True)
    counts = chosen.ravel().bincount(minlength=len(nets))
    finish, rows = nets[0]._get_predict_nonlinearity(), order // top_k
    answers = []
    for net, own in zip(nets, rows.cpu().split(counts.tolist()), strict=True):
        if len(own):
            # BatchNorm cannot train on one sample, so a lone one goes in twice.
            fed = own.repeat(2) if len(own) == 1 else own
            output = net.infer(each(lambda x, fed=fed: x[fed], inputs))  # type: ignore[misc]
            output = output[0] if isinstance(output, tuple) else output
            answers.append(output[:1] if len(own) == 1 else output)
    truth = finish(torch.cat(answers))
    if truth.device != y.device:  # A default net's float64 is on the CPU.
        truth = truth.float().to(y.device)
    truth = truth.gather(1, y[rows, None])
    truth = truth[order.argsort()].reshape(chosen.shape)
    likelihood = (best.softmax(dim=1) * truth).sum(dim=1)
    # Least, at 1, where the samples and the gate's probability are spread evenly.
    imbalance = len(nets) * (counts / len(order) * scores.softmax(dim=1).mean(0)).sum()
    return load_balancing * imbalance - (likelihood + 1e-30).log().mean()


def _joint_optimizer(nets: Sequence[Estimator]) -> torch.optim.Optimizer:
    """Return one optimiser, set up as each net's own is, for all their parameters."""
    kind, groups = type(nets[0].optimizer_), []
    for alike in zip(*(net.optimizer_.param_groups for net in nets), strict=True):
        group: dict[str, Any] = dict(alike[0])
        group.pop("param_names", None)
        group["params"] = [p for own in alike for p in own["params"]]
        if kind in (torch.optim.Adam, torch.optim.AdamW) and not group["foreach"]:
            group["fused"] = True
        groups.append(group)
    return kind(groups)


def _check_expert(net: Estimator) -> None:
    """Refuse what the joint loop would silently skip."""
    skipped = [type(c).__name__ for c in own_callbacks(net) if not is_timetabled(c)]
    skipped += filter(
        None, [own_method(net, _BYPASSED), own_loading(net, "iterator_train")]
    )
    if getattr(net.criterion_, "weight", None) is not None:
        skipped.append("criterion__weight")
    if skipped:
        raise ValueError(
            f"{type(net).__name__} has its own {skipped[0]}, which a mixture would not "
            "use, since all experts train on one loss in one loop; remove it. Weigh "
            "samples or classes with sample_weight."
        )
