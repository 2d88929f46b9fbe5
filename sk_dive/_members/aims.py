"""What members aim at by their own parameters, which the ensemble must not undo."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sk_dive._data.class_weight import ByPosition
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


def warn_of_resampling(members: Sequence[Estimator]) -> None:
    """Tell the user that calibration undoes what a sampler does to the class rates.

    Its parameters do not say whether it balances the classes or only cleans them.
    """
    if any(params_named(member, "sampling_strategy") for member in members):
        warnings.warn(
            "The members resample their classes, but the ensemble calibrates its "
            "answers to the true rates. To favour a rare class, give the ensemble "
            "class_weight='balanced'; to keep the true rates, scoring='neg_log_loss'.",
            UserWarning,
            stacklevel=4,
        )


def _aim(member: Estimator) -> Aim:
    def first(*names: str) -> Any:
        values = (v for name in names for v in params_named(member, name).values())
        return next((value for value in values if value is not None), None)

    return Aim(_class_weight(first), _quantile(first))


def _class_weight(first: Callable[..., Any]) -> Any:
    """Read "balanced", a dict by label, or weights in the order of the classes."""
    given = first("class_weight", "class_weights", "auto_class_weights")
    if isinstance(given, str):  # A forest also has "balanced_subsample".
        return "balanced" if given.lower().startswith("balanced") else None
    if isinstance(given, list | tuple | np.ndarray):
        return ByPosition(given) if all(map(np.isscalar, given)) else None
    if isinstance(given, Mapping):
        return given
    if first("is_unbalance"):
        return "balanced"
    factor = first("scale_pos_weight")
    return None if factor in (None, 1) else ByPosition((1, factor))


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
