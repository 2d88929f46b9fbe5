"""Several nets' weights and optimiser states, stacked for the length of a cycle."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn, optim

from sk_dive._data.types import Estimator
from sk_dive._members.skorch.check import stack_tensors, tensors_of
from sk_dive._members.skorch.schedule import Settings, apply_settings

#: These treat each number by itself, so one of them can serve a whole stack.
ELEMENTWISE = (
    optim.SGD,
    optim.Adam,
    optim.AdamW,
    optim.RMSprop,
    optim.Adamax,
    optim.NAdam,
    optim.RAdam,
    optim.Adadelta,
)
_FUSED = (optim.Adam, optim.AdamW)
_COUNTERS = ("step", "mu_product")


def progress(net: Estimator) -> tuple[Any, ...]:
    """Return the optimiser's counters; nets share a step only where these agree."""
    states = (net.optimizer_.state.get(p, {}) for p in net.module_.parameters())
    return tuple(
        (len(state), *(float(state[key]) for key in _COUNTERS if key in state))
        for state in states
    )


class StackedState:
    """Copies of the nets' tensors, with the member as their first dimension.

    The nets themselves stay the only lasting state: ``write_back`` updates them,
    and a member that sits a subset out is simply not copied in.
    """

    def __init__(self, nets: Sequence[Estimator], modules: Sequence[nn.Module]) -> None:
        self.nets = nets
        self.originals = [tensors_of(module) for module in modules]
        self.tensors = stack_tensors(modules)
        self.trained = {k: t for k, t in self.tensors.items() if t.requires_grad}
        # Adam corrects by the number of steps, which differs once one has sat out.
        self.cohorts = []
        for _, group in groupby(range(len(nets)), lambda i: progress(nets[i])):
            members = list(group)
            self.cohorts.append(self._cohort(slice(members[0], members[-1] + 1)))

    def step(self, grads: Mapping[str, Tensor], settings: Settings | None) -> None:
        """Move every member along its own gradient."""
        alone = len(self.cohorts) == 1
        for members, views, optimizer in self.cohorts:
            for name, view in views.items():
                grad = grads.get(name)
                view.grad = grad if alone or grad is None else grad[members]
            if settings:
                apply_settings(optimizer, settings)
            optimizer.step()

    @torch.no_grad()
    def write_back(self, settings: Settings | None) -> None:
        """Write the new weights, buffers and optimiser state into every net."""
        for name, stacked in self.tensors.items():
            for own, tensor in zip(self.originals, stacked, strict=True):
                own[name].copy_(tensor)
        for members, views, optimizer in self.cohorts:
            pairs = zip(self.nets[members], self.originals[members], strict=True)
            for i, (net, own) in enumerate(pairs):
                if settings:
                    apply_settings(net.optimizer_, settings)
                defaults = net.optimizer_.defaults
                on_device = defaults.get("fused") or defaults.get("capturable")
                for name, view in views.items():
                    for key, value in optimizer.state.get(view, {}).items():
                        if key not in _COUNTERS:
                            value = value[i]
                        elif not on_device:
                            value = value.cpu()
                        net.optimizer_.state[own[name]][key] = value.clone()

    def _cohort(self, members: slice) -> tuple[slice, dict[str, Tensor], Any]:
        """Build one optimiser for neighbouring members that are equally far on."""
        nets, originals = self.nets[members], self.originals[members]
        model = nets[0].optimizer_
        views = {name: t.detach()[members] for name, t in self.trained.items()}
        view_of = {originals[0][name]: view for name, view in views.items()}
        fused = type(model) in _FUSED
        extra = {"fused": True, "foreach": None} if fused else {}
        groups = [
            group
            | extra
            | {"params": [view_of[p] for p in group["params"] if p in view_of]}
            for group in model.param_groups
        ]
        optimizer = type(model)(groups)
        for name, view in views.items():
            states = [
                net.optimizer_.state.get(own[name], {})
                for net, own in zip(nets, originals, strict=True)
            ]
            for key, value in states[0].items():
                if key in _COUNTERS:
                    value = value.to(view.device if fused else value.device, copy=True)
                else:
                    value = torch.stack([state[key] for state in states])
                optimizer.state[view][key] = value
        return members, views, optimizer
