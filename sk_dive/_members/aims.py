"""What members aim at by their own parameters, which the ensemble must not undo."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sk_dive._data.types import Estimator
from sk_dive._members.kinds import params_named, unfrozen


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
    loss = str(first("loss", "objective") or "quantile")
    # A model without a choice of loss may use "alpha" for anything.
    names = ["quantile", "quantile_alpha"] + ["alpha"] * bool(
        first("loss", "objective")
    )
    level = first(*names) if "quantile" in loss else None
    level = 0.5 if loss == "absolute_error" else level
    return Aim(class_weight, level if isinstance(level, float) else None)
