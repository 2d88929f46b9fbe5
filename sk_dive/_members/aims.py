"""What members aim at by their own parameters, which the ensemble must not undo."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sk_dive._data.types import Estimator
from sk_dive._members.kinds import params_named, unfrozen

_MEDIAN_LOSSES = "absolute_error", "mae", "l1", "regression_l1", "reg:absoluteerror"
#: The level of a loss that is given none: LightGBM's spelling, and CatBoost's.
_DEFAULT_LEVELS = {"quantile": 0.9, "Quantile": 0.5}


@dataclass(frozen=True)
class Aim:
    """A ``class_weight``, and the level of a quantile. With neither, the mean."""

    class_weight: Any = None
    quantile: float | None = None


def aim_of(members: Sequence[Estimator]) -> Aim:
    """Return what all these members aim at. Members that differ have no common aim."""
    aims = [_aim(unfrozen(m)) for m in {id(m): m for m in members}.values()]
    return aims[0] if aims and all(aim == aims[0] for aim in aims) else Aim()


def _aim(member: Estimator) -> Aim:
    def first(*names: str) -> Any:
        values = (v for name in names for v in params_named(member, name).values())
        return next((value for value in values if value is not None), None)

    class_weight = first("class_weight")
    if isinstance(class_weight, str):  # A forest also has "balanced_subsample".
        class_weight = "balanced"
    if not isinstance(class_weight, str | Mapping):
        class_weight = None
    return Aim(class_weight, _quantile(first))


def _quantile(first: Callable[..., Any]) -> float | None:
    """Read a quantile's level. ``first`` finds the first parameter that is set."""
    loss = first("loss", "objective", "loss_function")
    # A model without a choice of loss may use "alpha" for anything.
    level = first("quantile", "quantile_alpha", *["alpha"] * bool(loss))
    name, _, options = str(loss or "quantile").lower().partition(":alpha=")
    if name in _MEDIAN_LOSSES:
        return 0.5
    if "quantile" not in name:
        return None
    if options and "," not in options:  # as in "Quantile:alpha=0.9"
        return float(options.partition(";")[0])
    if level is None:
        return _DEFAULT_LEVELS.get(str(loss))
    return float(level) if isinstance(level, float | np.floating) else None
