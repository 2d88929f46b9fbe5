"""Prediction intervals from the errors of out-of-fold answers.

An error is taken for a scale, which depends on the sample, times a noise whose
distribution is the same for all. The logarithm of the scale is additive in the answer
and the features. The quantiles of the noise are those of the errors over cross-fitted
scales, as in normalised conformal prediction (Papadopoulos et al., 2008).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sk_dive._data.loss import weighted_quantile
from sk_dive._data.rows import chunks
from sk_dive._data.splits import fold_numbers, units
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array

#: The scale is piecewise linear in this many pieces of the answer, and of a feature.
_ANSWER_PIECES, _FEATURE_PIECES = 8, 4
#: The features of a wide table get fewer pieces, so as to have about this many in all.
_MOST_PIECES = 256
#: The ridge penalties that are tried, in samples. The answer's pieces get a tenth.
_PENALTIES = 10, 40, 160, 1000
#: The scale is fitted to this power of the errors: 1 slights the tails, and 2 is noisy.
_POWER = 1.5
#: An error counts as at most this many times the power that its scale expects.
_CAP = 8.0
_N_FOLDS, _N_STEPS, _N_TAILS = 5, 20, 64
#: Targets end at their least or greatest value if this share of them has that value.
_PILED_UP = 0.01


@dataclass(frozen=True, eq=False)
class Spread:
    """How one target lies around its prediction. It holds no samples.

    The columns of ``ramps`` give the input, the start and the end of each piece.
    ``noise`` has the (2, n_tails) lower and upper quantiles for the ``tails``.
    ``counts`` tells whether the targets are whole numbers from 0 up.
    """

    ramps: Array
    coef: Array
    tails: Array
    noise: Array
    limits: Array
    counts: bool = False

    @classmethod
    def fit(
        cls,
        answer: Array,
        F: Array,
        y: Array,
        weight: Array,
        unit: Array,
        limits: Array,
    ) -> Self:
        """Fit on (n,) answers and (n, d) features.

        Samples of one ``unit`` never tell each other's scale. Whole weights count as
        repeats, and others as their effective number of samples.
        """
        inputs, errors = np.column_stack([answer, F]), y - answer
        n, share = weight.sum(), weight / weight.sum()
        repeats, weight = not (weight % 1).any(), share / (share @ share)
        n = n if repeats else weight.sum()
        ramps = _ramps(inputs)
        heights = _heights(inputs, ramps)
        # The intercept and the answer's pieces are penalised less than the features'.
        pull = np.r_[1e-3, np.where(ramps[0] == 0, 0.1, 1)]
        center = np.r_[0, np.average(heights[:, 1:], axis=0, weights=weight)]
        fold = fold_numbers(y[:, None], unit, _N_FOLDS, 0)
        data = heights - center, _sizes(errors, weight), weight, fold
        fits = (_cross_fit(*data, penalty * pull) for penalty in _PENALTIES)
        _, coef, log_size = min(fits, key=lambda own: own[0])
        coef[0] -= center @ coef
        # Of n errors, the k-th has a share of k / (n + 1) of all errors below it.
        tails = np.geomspace(1 / (n + 1), 0.5, _N_TAILS)
        levels = (tails * (n + 1) - 0.5) / n
        scaled = errors * np.exp(-log_size / _POWER)
        noise = weighted_quantile(scaled, weight, np.stack([levels, 1 - levels]))
        counts = y.min() == 0 and not (y % 1).any()
        return cls(ramps, coef / _POWER, tails, noise, limits, bool(counts))

    def interval(self, answer: Array, F: Array, confidence_level: float) -> Array:
        """Return the (n, 2) ends for these (n,) answers and (n, d) features."""
        tail = (1 - confidence_level) / 2
        if tail < self.tails[0] * (1 - 1e-9):
            raise ValueError(
                f"confidence_level={confidence_level!r} needs {1 / tail - 1:.0f} "
                f"validation samples, and the fit had {1 / self.tails[0] - 1:.0f}; "
                "pass a lower level, or fit on more samples."
            )
        noise = [np.interp(tail, self.tails, side) for side in self.noise]
        inputs = np.column_stack([answer, F])
        parts = chunks(len(inputs), len(self.coef))
        log_scale = [_heights(inputs[part], self.ramps) @ self.coef for part in parts]
        ends = answer[:, None] + np.outer(np.exp(np.concatenate(log_scale)), noise)
        if self.counts:  # An end just above 0 would shut out the commonest count.
            ends[ends[:, 0] < 0.5, 0] = 0
        return np.clip(ends, *self.limits)


def fit_spreads(
    data: TrainingSet, parts: Sequence[TrainingSet], answer: Array, F: Array
) -> dict[int, Spread]:
    """Fit each target's spread, on the answers and the features of validation parts."""
    y, weight = np.vstack([p.y for p in parts]), np.hstack([p.weight for p in parts])
    unit = np.hstack([units(part) for part in parts])
    limits = list(map(_natural_range, np.vstack([data.y, y]).T))
    return {
        target: Spread.fit(answer[:, target], F, own, weight, unit, limits[target])
        for target, own in enumerate(y.T)
    }


def _natural_range(y: Array) -> Array:
    """Return the two ends beyond which no new target is expected.

    Targets keep their sign, shares stay within 1, and a cap that many reach holds.
    Otherwise there is no limit, since new targets may well pass the old ones.
    """
    least, most = y.min(), y.max()
    low = 0 if least >= 0 else -np.inf
    high = 0 if most <= 0 else 1 if least >= 0 and most <= 1 else np.inf
    piled = [np.sum(y == end) >= max(_PILED_UP * len(y), 10) for end in (least, most)]
    return np.where(piled, [least, most], [low, high])


def _ramps(inputs: Array) -> Array:
    """Cut each input at its quantiles. The scale stays flat beyond the outer ones."""
    pieces = np.clip(_MOST_PIECES // inputs.shape[1], 1, _FEATURE_PIECES)
    ramps = []
    for index, values in enumerate(inputs.T):
        levels = np.linspace(0.005, 0.995, 1 + (pieces if index else _ANSWER_PIECES))
        edges = np.unique(np.quantile(values, levels))
        # The last bits of a constant must not become a feature.
        wide = ~np.isclose(edges[:-1], edges[1:], rtol=1e-12, atol=0)
        ramps.append([np.full(wide.sum(), index), edges[:-1][wide], edges[1:][wide]])
    return np.hstack(ramps)


def _heights(inputs: Array, ramps: Array) -> Array:
    """Return a column of ones, and how far up each ramp the samples are."""
    index, start, end = ramps
    heights = np.clip((inputs[:, index.astype(np.intp)] - start) / (end - start), 0, 1)
    return np.column_stack([np.ones(len(inputs)), heights])


def _sizes(errors: Array, weight: Array) -> Array:
    """Return the powers of the errors, all positive, in a robust unit."""
    size = abs(errors)
    usual = weighted_quantile(size, weight, 0.75) or size.max() or 1.0
    return (size / usual) ** _POWER + 0.02


def _cross_fit(
    heights: Array, size: Array, weight: Array, fold: Array, penalty: Array
) -> tuple[float, Array, Array]:
    """Fit a gamma regression without each fold, all at once, by Fisher scoring.

    Return their out-of-fold loss, their mean coefficients, and the out-of-fold
    logarithms of the sizes.
    """
    weights = weight[:, None] * (fold[:, None] != np.arange(_N_FOLDS))
    # The information in all the samples serves every fold, with shorter steps.
    information = (heights.T * weight) @ heights + np.diag(penalty)
    step = 0.7 * np.linalg.inv(information)
    coef = np.zeros((len(penalty), _N_FOLDS))
    for _ in range(_N_STEPS):
        ratio = np.minimum(size[:, None] * np.exp(-(heights @ coef)), _CAP)
        coef += step @ (heights.T @ (weights * (ratio - 1)) - penalty[:, None] * coef)
    log_size = (heights @ coef)[np.arange(len(fold)), fold]
    ratio = size * np.exp(-log_size)
    capped = np.minimum(ratio, _CAP)
    loss = log_size + capped * (1 + np.log(ratio / capped))
    return weight @ loss, coef.mean(axis=1), log_size
