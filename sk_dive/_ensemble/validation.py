"""Which samples validate a fit: ``X_val``, ``validation_fraction`` or ``cv``."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from sk_dive._data.devices import on_host
from sk_dive._data.params import check_number, is_auto
from sk_dive._data.splits import common, set_aside, units, validation_folds
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Samples

#: With fewer samples, members that miss a fold would say little about the others.
FEWEST_SAMPLES = 50
#: Up to this many samples or groups, each validates in one of three folds. A larger
#: table is cut into folds of at least this size, but into at least five.
_SMALL_TABLE = 1500
#: Of those, as many are used as hold this many samples.
_NEEDED = 800
#: The folds of a large table. Its members lose too little by one to be refitted.
_MOST_FOLDS = 20
#: Cross-fitted members are scored on about this many samples at most.
_MOST_SCORED = 20_000

#: The training and the validation samples of a fold, as positions.
Rows = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Fold:
    """Samples to train on, and others to score on, which may be ``rows`` of a set."""

    training: TrainingSet
    validation: TrainingSet
    rows: Array = field(default_factory=lambda: np.empty(0, dtype=np.intp))

    @classmethod
    def of(cls, data: TrainingSet, rows: Rows) -> "Fold":
        return cls(data.subset(rows[0], traced=True), data.subset(rows[1]), rows[1])


class Validated(NamedTuple):
    """A model's uncalibrated answers for the validation samples of some folds."""

    folds: Sequence[Fold]
    raw: Array


@dataclass(frozen=True, eq=False)
class Split:
    """The samples that the final members train on, and the folds that validate.

    If the user ``set_aside`` some samples, the one fold trains on all of ``data``.
    Folds that the user did not ask for are ``automatic``. ``failure`` tells why there
    are none, if the user would expect some.
    """

    data: TrainingSet
    folds: tuple[Fold, ...] = ()
    set_aside: bool = False
    automatic: bool = False
    failure: str = ""

    @property
    def sliver(self) -> bool:
        """Whether the one automatic fold trains on nearly all of a large table."""
        large = len(self.data) >= _MOST_FOLDS * _SMALL_TABLE
        return self.automatic and large and len(self.folds) == 1


def check_cv(cv: Any, *, also: Collection[str] = ()) -> None:
    """Require a number of folds, a splitter, or pairs of positions."""
    folds = not isinstance(cv, str | type) and (hasattr(cv, "split") or np.iterable(cv))
    if isinstance(cv, Integral):
        check_number("cv", cv, 2, integer=True)
    elif not (folds or (isinstance(cv, str) and cv in also)):
        names = "".join(f"{name!r}, " for name in also)
        raise ValueError(
            f"cv={cv!r} is not valid; pass {names}a number of folds, a splitter such "
            "as KFold(3), or a list of (train, test) positions."
        )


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
    fold = Fold.of(data, against_rest(data, aside))
    return given_split(fold.training, fold.validation)


def cv_split(data: TrainingSet, cv: Any, weight: Array, seed: int) -> Split:
    """Make the folds of "auto", of a number, or of what :func:`user_folds` returned.

    ``weight`` holds the weights of the user's own rows.
    """
    if is_auto(cv):
        return _automatic_split(data, seed)
    if isinstance(cv, Integral):
        dealt = validation_folds(data, int(cv), seed)
        folds = [Fold.of(data, against_rest(data, rows)) for rows in dealt]
    else:
        pairs = [[_side(data, rows, weight) for rows in pair] for pair in cv]
        folds = [Fold(train, test) for train, test in pairs if len(train) and len(test)]
    if not folds:
        raise ValueError(
            f"cv={cv!r:.200} gives no fold with samples on both sides, from "
            f"{_describe(data)}; pass cv='auto'. A generator serves only one fit."
        )
    return Split(data, tuple(folds))


def batch_split(data: TrainingSet, rows: Array, seed: int) -> Split:
    """Validate members that have trained before on some ``rows`` that are new to them.

    Rows that miss a class validate nothing: the choice would suit only the others.
    """
    if len(rows) < FEWEST_SAMPLES:
        return Split(data)
    batch = data.subset(rows)
    if batch.y.ndim == 1 and len(np.unique(batch.y)) < data.task.n_outputs:
        return Split(data)
    n_folds = np.clip(len(rows) // FEWEST_SAMPLES, 2, max(5, len(rows) // _SMALL_TABLE))
    dealt = validation_folds(batch, n_folds, seed)[:1]
    folds = [Fold.of(data, against_rest(data, rows[part])) for part in dealt]
    return Split(data, tuple(folds), automatic=True)


def automatic_folds(data: TrainingSet, seed: int) -> list[Rows]:
    """Return the cheapest folds that are reliable at this size."""
    n = len(data)
    if data.y.ndim == 1 and np.sum(np.bincount(data.y) == 1) >= n / 4:
        return []  # Too many samples are alone in their class.
    if (n_units := len(np.unique(units(data)))) <= _SMALL_TABLE:
        dealt = validation_folds(data, 3, seed)
    else:
        n_folds = np.clip(n // _SMALL_TABLE, 5, max(_MOST_FOLDS, 2 * n // _MOST_SCORED))
        dealt = validation_folds(data, n_folds, seed)
        dealt = dealt[: math.ceil(_NEEDED * n_folds / n_units)]
    return [against_rest(data, rows) for rows in dealt]


def cross_fitting_fold(split: Split, seed: int) -> Fold:
    """Return a fold that trains on all, and scores the folds' samples and more."""
    data = split.data
    drawn = np.random.default_rng(seed).permutation(len(data))[:_MOST_SCORED]
    rows = np.unique(np.concatenate([drawn, *(fold.rows for fold in split.folds)]))
    return Fold(data, data.subset(rows), rows)


def user_folds(
    cv: Any, data: TrainingSet, X: Samples, y: Any, groups: Any
) -> list[Rows]:
    """Return the checked folds of a splitter or a list, as positions in X."""
    if hasattr(cv, "split"):
        X, y, groups = map(on_host, (X, y, groups))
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
    """Tell whether there are enough samples to validate."""
    return data.n_repeated >= FEWEST_SAMPLES


def _automatic_split(data: TrainingSet, seed: int) -> Split:
    if not can_spare_a_fold(data):
        return Split(data)
    folds = tuple(Fold.of(data, rows) for rows in automatic_folds(data, seed))
    if folds or data.group is None:
        return Split(data, folds, automatic=True)
    return Split(data, failure="every group holds all the samples of some class.")


def _side(data: TrainingSet, rows: Array, weight: Array) -> TrainingSet:
    """Return the samples behind some of the user's rows, weighted by those alone."""
    rows = rows[data.position[rows] >= 0]
    samples, which = np.unique(data.position[rows], return_inverse=True)
    side = data.subset(samples, traced=True)
    weight = np.bincount(which, weight[rows]) * side.class_factor
    return replace(side, weight=weight, copies=np.bincount(which))


def against_rest(data: TrainingSet, rows: Array) -> Rows:
    """Return the fold that validates on these rows. Common ones also train."""
    return np.setdiff1d(np.arange(len(data)), rows[~common(data)[rows]]), rows


def _describe(data: TrainingSet) -> str:
    if data.group is None:
        return f"{len(data)} distinct samples"
    return f"{len(np.unique(data.group))} groups"
