"""Which samples validate a fit: ``X_val``, ``validation_fraction`` or ``cv``."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from sk_dive._data.params import check_number, is_auto
from sk_dive._data.splits import set_aside, units, validation_folds
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Samples

#: With fewer samples, members that miss a fold would say little about the others.
FEWEST_SAMPLES = 50
#: Up to this many samples or groups, each validates in one of these folds.
_SMALL_TABLE, _SMALL_FOLDS = 1500, 3
#: A larger table is cut into five folds, of which as many are used as hold this many.
_NEEDED = 800
#: It is cut into up to ten folds of this size, and into more only of the second.
_ENOUGH, _PLENTY = 1500, 10_000
#: Nothing is validated if this share of the samples is alone in its class.
_MOST_ALONE = 0.25

#: The training and the validation samples of a fold, as positions.
Rows = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Fold:
    """Samples to train on, and others to score on."""

    training: TrainingSet
    validation: TrainingSet

    @classmethod
    def of(cls, data: TrainingSet, rows: Rows) -> "Fold":
        return cls(data.subset(rows[0], traced=True), data.subset(rows[1]))


@dataclass(frozen=True, eq=False)
class Split:
    """The samples that the final members train on, and the folds that validate.

    If the user ``set_aside`` some samples, the one fold trains on all of ``data``.
    Folds that the user did not ask for are ``optional``. ``failure`` tells why there
    are none, if the user would expect some.
    """

    data: TrainingSet
    folds: tuple[Fold, ...] = ()
    set_aside: bool = False
    optional: bool = False
    failure: str | None = None


def check_cv(cv: Any, *, also: Collection[str] = ()) -> None:
    """Require a number of folds, a splitter, or pairs of positions."""
    if isinstance(cv, Integral):
        return check_number("cv", cv, 2, integer=True)
    folds = not isinstance(cv, str | type) and (hasattr(cv, "split") or np.iterable(cv))
    if not (folds or (isinstance(cv, str) and cv in also)):
        names = "".join(f"{name!r}, " for name in also)
        raise ValueError(
            f"cv={cv!r} is not valid; pass {names}a number of folds, a splitter such "
            "as KFold(3), or a list of (train, test) positions."
        )
    return None


def given_split(data: TrainingSet, validation: TrainingSet) -> Split:
    """Validate on samples that are never trained on."""
    if validation.y.ndim == 2 and len(validation) < 2:
        raise ValueError(
            "R² needs 2 validation samples, and there is 1; pass a larger "
            "validation_fraction, or more samples as X_val."
        )
    return Split(data, (Fold(data, validation),), set_aside=True)


def fraction_split(data: TrainingSet, fraction: float, seed: int) -> Split:
    """Set a share of the samples aside for good."""
    aside = set_aside(data, max(round(fraction * len(data)), 1), seed)
    if not len(aside):
        raise ValueError(
            f"validation_fraction={fraction} can spare none of the "
            f"{_describe(data)}; pass X_val and y_val, or fit without validation."
        )
    fold = Fold.of(data, _against_rest(data, aside))
    return given_split(fold.training, fold.validation)


def cv_split(data: TrainingSet, cv: Any, weight: Array, seed: int) -> Split:
    """Make the folds of "auto", of a number, or of what :func:`user_folds` returned.

    ``weight`` holds the weights of the user's own rows.
    """
    if is_auto(cv):
        return _automatic_split(data, seed)
    if isinstance(cv, Integral):
        dealt = validation_folds(data, int(cv), seed)
        folds = [Fold.of(data, _against_rest(data, rows)) for rows in dealt]
    else:
        pairs = [[_side(data, rows, weight) for rows in pair] for pair in cv]
        folds = [Fold(*pair) for pair in pairs if all(map(len, pair))]
    if not folds:
        raise ValueError(
            f"cv={cv!r:.200} gives no fold with samples on both sides, from "
            f"{_describe(data)}; pass cv='auto'. A generator serves only one fit."
        )
    return Split(data, tuple(folds))


def batch_split(data: TrainingSet, new: Array, seed: int) -> Split:
    """Validate a call of ``partial_fit`` on some of the batch's ``new`` rows.

    The members have seen all other samples. A batch that misses a class validates
    nothing, since its choice would suit only the classes that it holds.
    """
    rows = np.setdiff1d(data.position[new], -1)
    if len(rows) < FEWEST_SAMPLES:
        return Split(data)
    batch = data.subset(rows)
    if batch.y.ndim == 1 and len(np.unique(batch.y)) < data.task.n_outputs:
        return Split(data)
    dealt = validation_folds(batch, max(5, len(rows) // _ENOUGH), seed)[:1]
    folds = [Fold.of(data, _against_rest(data, rows[part])) for part in dealt]
    return Split(data, tuple(folds), optional=True)


def automatic_folds(data: TrainingSet, seed: int) -> list[Rows]:
    """Return the cheapest folds that are reliable at this size."""
    n = len(data)
    if data.y.ndim == 1 and np.sum(np.bincount(data.y) == 1) >= _MOST_ALONE * n:
        return []
    if (n_units := len(np.unique(units(data)))) <= _SMALL_TABLE:
        dealt = validation_folds(data, _SMALL_FOLDS, seed)
    else:
        n_folds = max(np.clip(n // _ENOUGH, 5, 10), n // _PLENTY)
        dealt = validation_folds(data, n_folds, seed)
        dealt = dealt[: math.ceil(_NEEDED * n_folds / n_units)]
    return [_against_rest(data, rows) for rows in dealt]


def user_folds(
    cv: Any, data: TrainingSet, X: Samples, y: Any, groups: Any
) -> list[Rows]:
    """Return the checked folds of a splitter or a list, as positions in X."""
    if hasattr(cv, "split"):
        cv = list(cv.split(X, y) if groups is None else cv.split(X, y, groups))
    everything = np.arange(len(data.position))
    try:
        folds = [(everything[train], everything[test]) for train, test in cv]
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"cv did not give (train, test) positions among the {len(everything)} "
            f"samples of X: {error}"
        ) from error
    if any(len(np.intersect1d(*fold)) for fold in folds):
        raise ValueError(
            "cv puts a row of X on both sides of a fold; remove it from one."
        )
    if data.group is not None:
        group = np.r_[data.group, -1][data.position]
        for train, test in folds:
            if (np.intersect1d(group[train], group[test]) >= 0).any():
                raise ValueError(
                    "cv puts samples of one group on both sides of a fold; pass "
                    "'auto', a number of folds, or a splitter such as GroupKFold."
                )
    return folds


def can_spare_a_fold(data: TrainingSet) -> bool:
    """Tell whether there are enough samples to validate, with repeats counted."""
    weight = data.without_class_weight(data.weight)
    return bool((len(data) if (weight % 1).any() else weight.sum()) >= FEWEST_SAMPLES)


def _automatic_split(data: TrainingSet, seed: int) -> Split:
    if not can_spare_a_fold(data):
        return Split(data)
    folds = tuple(Fold.of(data, rows) for rows in automatic_folds(data, seed))
    if folds or data.group is None:
        return Split(data, folds, optional=True)
    return Split(data, failure="every group holds all the samples of some class.")


def _side(data: TrainingSet, rows: Array, weight: Array) -> TrainingSet:
    """Return the samples behind some of the user's rows, weighted by those alone."""
    rows = rows[data.position[rows] >= 0]
    samples, which = np.unique(data.position[rows], return_inverse=True)
    side = data.subset(samples, traced=True)
    weight = np.bincount(which, weight[rows]) * side.class_factor
    return replace(side, weight=weight, copies=np.bincount(which))


def _against_rest(data: TrainingSet, rows: Array) -> Rows:
    return np.setdiff1d(np.arange(len(data)), rows), rows


def _describe(data: TrainingSet) -> str:
    if data.group is None:
        return f"{len(data)} distinct samples"
    return f"{len(np.unique(data.group))} groups"
