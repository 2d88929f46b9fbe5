"""Calibrate an average or a router: its temperature, and then its mean.

How sure to be can only be learned from validation samples. But those are few, may be of
other groups or rates, and judge other members than the final ones. So the mean is set
from the training samples of the very members that will answer.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize

from sk_dive._data.loss import weighted_quantile
from sk_dive._data.types import Array
from sk_dive.aggregation._mixing import correct, shares, temper

#: The limits of minus the log temperature, and its pull towards 0, in samples.
_SHARPNESS = (-3.5, 1.2), 4.0
#: The same for the logarithm of a class's scale.
_LOG_SCALE = (-5.0, 5.0), 1.0
#: A scale must be positive, even for a quantile that is 0 everywhere.
_LEAST_SCALE = 1e-9


def fit_temperature(proba: Array, y: Array, weight: Array, n: float) -> dict[str, Any]:
    """Return the ``temperature`` of least log loss, with its ``scale`` and ``offset``.

    The rows stand for n samples, of which fewer move the parameters less.
    """
    share, rows, n_classes = shares(weight), np.arange(len(y)), proba.shape[1]
    logits, rates = _logits(proba), np.bincount(y, share, n_classes)
    # No temperature revives a class that was ruled out. The offset does, by as much as
    # that happened, and as it may happen unseen in so few samples (the rule of three).
    ruled_out = proba[rows, y] == 0
    # It is divided as the classes are, so that it leaves a rare class rare.
    offset = (share @ ruled_out + 3 / (n + 30)) * shares(rates + 1 / n)
    truth = share @ np.where(ruled_out, (proba.T * logits).sum(0), logits[y, rows])

    def loss_and_gradient(params: Array) -> tuple[float, Array]:
        sharpness = np.exp(params[0])
        loss, weighted = _log_loss(sharpness * logits, params[1:], share, rates)
        slope = sharpness * (np.vdot(weighted, logits) - truth)
        return loss - sharpness * truth, np.r_[slope, weighted.sum(axis=1) - rates]

    best = _least(loss_and_gradient, [_SHARPNESS] + [_LOG_SCALE] * n_classes, 1 / n)
    # Rounded, so that the last bits of the members' outputs decide nothing.
    temperature = round(float(np.exp(-best[0])), 2)
    offset = np.array([float(f"{own:.2g}") for own in offset])
    scale = _plain(np.exp(best[1:]).round(3))
    return {"temperature": temperature, "scale": scale, "offset": _plain(offset)}


def fit_mean(answer: Array, y: Array, weight: Array, aggregator: Any) -> dict[str, Any]:
    """Return the parameters under which the mixed answers have the targets' mean.

    ``answer`` is (n_samples, n_outputs), before any calibration.
    """
    share = shares(weight)
    if y.ndim == 2:
        actual, wanted = share @ answer, share @ y
        # A target that is never negative is scaled, so that it stays so.
        scaled = (y.min(axis=0) >= 0) & (actual > 0) & (wanted > 0)
        return {
            "scale": _plain(np.where(scaled, wanted / np.where(scaled, actual, 1), 1)),
            "offset": _plain(np.where(scaled, 0, wanted - actual)),
        }
    proba, n_classes = temper(answer, aggregator.temperature), answer.shape[1]
    logits, rates = _logits(proba), np.bincount(y, share, n_classes)
    # A frozen member may know a class that these samples lack.
    rates = shares(np.where(rates > 0, rates, share @ proba))
    offset = np.broadcast_to(aggregator.offset, n_classes)
    rates = shares(np.maximum(rates * (1 + offset.sum()) - offset, rates / 2))

    def loss_and_gradient(log_scale: Array) -> tuple[float, Array]:
        loss, weighted = _log_loss(logits, log_scale, share, rates)
        return loss, weighted.sum(axis=1) - rates

    best = _least(loss_and_gradient, [_LOG_SCALE] * n_classes, 1 / len(y))
    return {"scale": _plain(np.exp(best).round(3))}


def fit_quantile(
    answer: Array, y: Array, weight: Array, level: float
) -> dict[str, Any]:
    """Return the parameters under which validation answers have the least pinball loss.

    Members fit a quantile too closely on their own samples, so those cannot tell it.
    """
    scale, offset = np.ones(y.shape[1]), np.zeros(y.shape[1])
    for target, (said, true) in enumerate(zip(answer.T, y.T, strict=True)):
        if true.min() < 0:
            offset[target] = weighted_quantile(true - said, weight, level)
        else:  # It is scaled, so that it stays positive.
            scale[target] = max(
                _quantile_scale(said, true, weight, level), _LEAST_SCALE
            )
    return {"scale": _plain(scale), "offset": _plain(offset)}


def calibrated(
    answer: Array,
    y: Array,
    temperature: float = 1.0,
    scale: Any = 1.0,
    offset: Any = 0.0,
) -> Array:
    """Return mixed answers as an aggregator with these parameters would give them."""
    return correct(
        temper(answer, temperature), scale, offset, probabilities=y.ndim == 1
    )


def is_calibrated(aggregator: Any) -> bool:
    """Tell whether an aggregator corrects the mean of its answers."""
    scale, offset = getattr(aggregator, "scale", 1), getattr(aggregator, "offset", 0)
    return bool(np.any(np.not_equal(scale, 1)) or np.any(offset))


def _quantile_scale(said: Array, true: Array, weight: Array, level: float) -> float:
    """Return the factor of least pinball loss, for targets that are never negative.

    It enlarges the answers below 0 too, and their loss offsets what the others gain.
    """
    up, mass = said > 0, weight * said
    if mass.sum() <= 0:
        return 0.0
    level *= mass.sum() / mass[up].sum()
    return float(weighted_quantile(true[up] / said[up], mass[up], level))


def _logits(proba: Array) -> Array:
    """Return (n_classes, n_samples) logits, of which each sample's greatest is 0."""
    logits = np.log(np.maximum(proba.T, 1e-300), order="C")
    return logits - logits.max(axis=0)


def _log_loss(
    logits: Array, log_scale: Array, share: Array, rates: Array
) -> tuple[float, Array]:
    """Return the log loss but for the true logits, and the probabilities by share."""
    odds = np.exp(np.maximum(logits + log_scale[:, None], -200))
    total = odds.sum(axis=0)
    return share @ np.log(total) - log_scale @ rates, odds * (share / total)


def _least(
    loss_and_gradient: Callable[[Array], tuple[float, Array]],
    priors: list[tuple[tuple[float, float], float]],
    one_sample: float,
) -> Array:
    bounds, pull = (
        [own for own, _ in priors],
        one_sample * np.array([p for _, p in priors]),
    )

    def penalised(params: Array) -> tuple[float, Array]:
        loss, gradient = loss_and_gradient(params)
        return loss + pull @ params**2 / 2, gradient + pull * params

    options = {"maxiter": 30, "gtol": 1e-4}
    start = np.zeros(len(pull))
    return minimize(penalised, start, jac=True, bounds=bounds, options=options).x


def _plain(values: Array) -> float | tuple[float, ...]:
    return float(values[0]) if np.ptp(values) == 0 else tuple(values.tolist())
