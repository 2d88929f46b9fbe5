"""Train members on weighted samples, and judge them on samples set aside."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from sk_dive._data.params import check_number, derive_seed
from sk_dive._data.splits import set_aside
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.kinds import is_incremental, takes_weights
from sk_dive._members.members import Members, Setup
from sk_dive._members.trainer import MemberError, Span, Subset

_WHOLE_FIT = Span()


def train(
    templates: Sequence[Estimator],
    data: TrainingSet,
    weights: Array,
    seed: int,
    *,
    columns: Array | None = None,
    start: Estimator | None = None,
    span: Span = _WHOLE_FIT,
) -> list[Estimator]:
    """Fit a member on each column of the (n_samples, n_members) weights.

    All of them see only ``columns`` of X, and go on from copies of ``start``.
    """
    m = len(templates)
    weights = weights.reshape(len(data), m)
    subsets = []
    for index, weight in enumerate(weights.T):
        rows = np.flatnonzero(weight)
        own_seed = derive_seed(seed, m + index)
        subsets.append(Subset(rows, weight[rows], own_seed) if len(rows) else None)
    # The set's weights tell whether a member can honour them.
    data = replace(data, weight=np.where(weights.any(axis=1), weights.max(axis=1), 1))
    features = None if columns is None else [columns] * m
    setup = Setup(features=features, folder=f"fit_{seed:08x}")
    with Members(templates, data, seed, setup, [start] * m) as members:
        members.train(subsets, span)
        return members.export()


def can_weigh(member: Estimator) -> bool:
    """Tell whether a member can be trained on weights that are not whole numbers."""
    return is_incremental(member) or takes_weights(member)


@contextmanager
def during(step: str) -> Iterator[None]:
    """Say where in the ensemble a member failed."""
    try:
        yield
    except MemberError as error:
        error.args = (f"In {step}, {error}",)
        raise


class EarlyStopping:
    """Sets validation samples aside, and tracks the best stage on them."""

    def __init__(self, owner: Any, data: TrainingSet, seed: int) -> None:
        self.patience, self.tol = owner.n_iter_no_change, owner.tol
        fraction = owner.validation_fraction
        check_number("n_iter_no_change", self.patience, 1, integer=True, also=[None])
        check_number("validation_fraction", fraction, 0, 1, above=True, below=True)
        check_number("tol", self.tol)
        self.training = data
        self.validation: TrainingSet | None = None
        self.scores: list[float] = []
        self._best = 0
        if self.patience is None:
            return
        aside = set_aside(data, round(fraction * len(data)), seed)
        if not len(aside):
            raise ValueError(
                f"validation_fraction={fraction} sets none of n_samples={len(data)} "
                "aside; raise it, or pass n_iter_no_change=None."
            )
        self.training = data.subset(np.setdiff1d(np.arange(len(data)), aside))
        self.validation = data.subset(aside)

    def should_stop(self, sample_scores: Array) -> bool:
        """Record a stage from each validation sample's score, where high is good."""
        assert self.validation is not None
        self.scores.append(np.average(sample_scores, weights=self.validation.weight))
        if self.scores[-1] > self.scores[self._best] + self.tol:
            self._best = len(self.scores) - 1
        return len(self.scores) - 1 - self._best >= self.patience

    @property
    def kept(self) -> slice:
        """The stages up to the best one, or all if nothing was validated."""
        return slice(self._best + 1 if self.scores else None)
