"""A curriculum's settings, and what "auto" stands for in each."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sk_dive._data.params import check_choice, check_number
from sk_dive._ensemble.base import is_auto
from sk_dive._ensemble.schedule import Record

_STARTS = "auto", "cells", "kmeans", None, "bootstrap"
#: How far members specialise, as (estimators_per_sample, loss_smoothing, background):
#: after a bootstrap start, and else by whether they learn step by step.
_GENERAL = (6, 5), 0.8, 0.3
_STEPWISE = (2, 2), 0.8, 0.12
_REFITTED = (2, 2), 0.5, 0.0


@dataclass(frozen=True)
class Plan:
    """A curriculum's settings. Pairs hold the first and the last stage's value."""

    estimators_per_sample: tuple[int, int]
    capacity: tuple[float, float]
    intra: float
    inter: float
    decay: float
    smoothing: float
    background: float
    shares_rare_classes: bool
    n_neighbors: int | None

    def at(self, stage: int, n_stages: int, n: int, m: int) -> Record:
        """Give a stage's k, p and diversity weights, for n samples and m members."""
        progress = stage / (n_stages - 1) if n_stages > 1 else 1
        k = np.interp(progress, [0, 1], np.minimum(self.estimators_per_sample, m))
        p = np.interp(progress, [0, 1], self.capacity) * n / m
        fade = (1 - self.decay) ** stage
        return {
            "k": int(k + 0.5),
            "p": max(1, math.ceil(min(p, n) - 1e-9)),
            "intra": self.intra * fade,
            "inter": self.inter * fade,
        }


def check_curriculum(ensemble: Any) -> None:
    """Check the parameters that a plan is made from."""
    check_number("cycles_per_stage", ensemble.cycles_per_stage, 1, integer=True)
    check_choice("init", ensemble.init, _STARTS)
    if not is_auto(ensemble.estimators_per_sample):
        for k in _ends("estimators_per_sample", ensemble.estimators_per_sample):
            check_number("estimators_per_sample", k, 1, integer=True)
    if not is_auto(ensemble.capacity):
        for p in _ends("capacity", ensemble.capacity):
            check_number("capacity", p, above=True)
    check_number("intra_diversity", ensemble.intra_diversity)
    check_number("inter_diversity", ensemble.inter_diversity)
    check_number("diversity_decay", ensemble.diversity_decay, 0, 1)
    check_number("loss_smoothing", ensemble.loss_smoothing, 0, 1, also=["auto"])
    check_number("background", ensemble.background, 0, 1, also=["auto"])
    check_number("n_neighbors", ensemble.n_neighbors, 1, integer=True, also=[None])


def plan_of(ensemble: Any, init: str | None, *, stepwise: bool) -> Plan:
    """Give the ensemble's settings for one start, with every "auto" filled in."""

    def setting(name: str, default: Any) -> Any:
        value = getattr(ensemble, name)
        return default if is_auto(value) else value

    special = _STEPWISE if stepwise else _REFITTED
    per_sample, smoothing, background = _GENERAL if init == "bootstrap" else special
    k = _ends("estimators_per_sample", setting("estimators_per_sample", per_sample))
    return Plan(
        k,
        _ends("capacity", setting("capacity", (k[0] + 1, k[1] + 1))),
        ensemble.intra_diversity,
        ensemble.inter_diversity,
        ensemble.diversity_decay,
        setting("loss_smoothing", smoothing),
        setting("background", background),
        is_auto(ensemble.background),
        ensemble.n_neighbors,
    )


def _ends(name: str, value: Any) -> tuple[Any, Any]:
    """Give a setting's value in the first stage and in the last."""
    if not isinstance(value, tuple | list):
        return value, value
    if len(value) != 2:
        raise ValueError(
            f"{name}={value!r} is not valid; pass 'auto', one number, or a pair (first "
            "stage, last stage)."
        )
    return value[0], value[1]
