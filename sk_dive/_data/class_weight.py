"""The ``class_weight`` parameter, as one factor a class."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sk_dive._data.params import check_number
from sk_dive._data.task import Classification
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array

#: A class that is left with less of the total weight counts for nothing. A member that
#: memorises, such as a full tree, would learn it however little it weighs.
_NEGLIGIBLE = 1e-6


class ByPosition(tuple[float, ...]):
    """A member's own weights, for the classes in their order."""


def class_factors(class_weight: Any, data: TrainingSet) -> Array | None:
    """Check the parameter, and return its (n_classes,) factors, or None for none."""
    if class_weight is None or not isinstance(data.task, Classification):
        return None
    classes = data.task.classes.tolist()
    totals = np.bincount(data.y, data.weight, len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        mean = totals[totals > 0].mean()
        return mean / np.where(totals > 0, totals, mean)
    if isinstance(class_weight, ByPosition):
        if len(class_weight) != len(classes):  # The member ignores them, or will raise.
            return None
        class_weight = dict(zip(classes, class_weight, strict=True))
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight={class_weight!r} is not valid; pass None, 'balanced', or a "
            "dict from labels to weights."
        )
    # As in scikit-learn, a label may be absent from y if every class is weighted.
    unknown = [label for label in class_weight if label not in classes]
    if unknown and not all(label in class_weight for label in classes):
        raise ValueError(
            f"class_weight names {unknown}, which are not among the classes {classes}; "
            "use the labels of y as its keys."
        )
    for label, factor in class_weight.items():
        check_number(f"class_weight[{label!r}]", factor)
    factors = np.array([class_weight.get(label, 1) for label in classes], dtype=float)
    weighted = factors * totals
    if not weighted.any():
        raise ValueError(
            f"class_weight={class_weight!r} leaves no sample any weight; give a class "
            "of y a weight above 0."
        )
    lightened = (totals > 0) & (factors < factors.max())
    return np.where(lightened & (weighted < _NEGLIGIBLE * weighted.sum()), 0, factors)
