"""Fit the temperature, scale and offset under which answers match the rates."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from sk_dive._data.types import Array
from sk_dive.aggregation._mixing import correct, shares, temper

#: The limits of minus the log temperature.
_SHARPNESS = -3.5, 1.2
#: The pulls of that and of the log scales towards 0, before they are divided by n.
_SHARPNESS_PULL, _SCALE_PULL = 2.0, 0.5
#: What did not happen in n samples may still happen this often in n: the rule of three.
_UNSEEN = 3
#: Generalists miss a rate by chance up to this many standard errors.
_CHANCE = 3.0


def calibration(
    answer: Array, y: Array, weight: Array, generalists: Array | None
) -> dict[str, Any]:
    """Return the aggregator's parameters that calibrate (n, n_outputs) answers.

    ``generalists`` is the plain average of generalists on these samples, if known.
    """
    if y.ndim == 2:
        return _of_numbers(answer, y, shares(weight))
    share, truth = shares(weight), y[:, None] == np.arange(answer.shape[1])
    params = _of_probabilities(answer, y, share, share @ truth)
    if generalists is None:
        return params
    mean = _expected_mean(calibrated(answer, params, y), generalists, truth, share)
    return _of_probabilities(answer, y, share, mean)


def tempered(answer: Array, y: Array, weight: Array) -> Array:
    """Return the answers at their best temperature, with no correction of the mean."""
    if y.ndim == 2:
        return answer
    share = shares(weight)
    rates = np.bincount(y, share, answer.shape[1])
    return calibrated(answer, _of_probabilities(answer, y, share, rates, 1e-9), y)


def calibrated(answer: Array, params: dict[str, Any], y: Array) -> Array:
    """Return the answers as an aggregator with these parameters would give them."""
    answer = temper(answer, params.get("temperature", 1))
    return correct(answer, params["scale"], params["offset"], probabilities=y.ndim == 1)


def _expected_mean(
    proba: Array, generalists: Array, truth: Array, share: Array
) -> Array:
    """Return the mean that right probabilities would have on these very samples.

    That differs from the samples' rates by chance. Generalists learned the rates from
    many more samples, so how they miss them here tells by how much. It carries over to
    ``proba`` as far as both err on the same samples: a control variate.
    """
    errors = truth - generalists
    miss = share @ errors
    variance = share**2 @ np.maximum(errors**2, generalists * (1 - generalists))
    by_chance = np.where(miss**2 < _CHANCE**2 * variance, miss, 0)
    both, own = ((share @ (errors * e)).sum() for e in (truth - proba, errors))
    mean = share @ truth - np.clip(both / (own + 1e-30), 0, 1) * by_chance
    return shares(np.maximum(mean, 0))


def _of_numbers(answer: Array, y: Array, share: Array) -> dict[str, Any]:
    """Keep the mean. A target that is never negative is scaled, so that it stays so."""
    actual, wanted = share @ answer, share @ y
    scaled = (y.min(axis=0) >= 0) & (actual > 0) & (wanted > 0)
    return {
        "scale": _plain(np.where(scaled, wanted / np.where(scaled, actual, 1), 1)),
        "offset": _plain(np.where(scaled, 0, wanted - actual)),
    }


def _of_probabilities(
    proba: Array, y: Array, share: Array, mean: Array, limit: float = 5.0
) -> dict[str, Any]:
    """Find the temperature of least log loss, with scales that give this mean.

    No scale's logarithm goes past ``limit``.
    """
    rows, (n, n_classes) = np.arange(len(y)), proba.shape
    logits = np.log(np.maximum(proba.T, 1e-300), order="C")
    logits -= logits.max(axis=0)
    # No temperature revives a class that was ruled out. The offset does, by as much as
    # that happened, and as it may happen unseen in so few samples.
    ruled_out = proba[rows, y] == 0
    offset = (share @ ruled_out + _UNSEEN / (n + 10 * _UNSEEN)) / n_classes
    mean = shares(np.maximum(mean * (1 + n_classes * offset) - offset, mean / 2))
    truth = share @ np.where(ruled_out, (proba.T * logits).sum(0), logits[y, rows])
    pull = np.r_[_SHARPNESS_PULL, np.full(n_classes, _SCALE_PULL)] / n

    def loss_and_gradient(params: Array) -> tuple[float, Array]:
        sharpness, log_scale = np.exp(params[0]), params[1:]
        odds = np.exp(np.maximum(sharpness * logits + log_scale[:, None], -200))
        total = odds.sum(axis=0)
        odds *= share / total
        loss = share @ np.log(total) - sharpness * truth - log_scale @ mean
        gradient = pull * params
        gradient[0] += sharpness * (np.vdot(odds, logits) - truth)
        gradient[1:] += odds.sum(axis=1) - mean
        return loss + pull @ params**2 / 2, gradient

    best = minimize(
        loss_and_gradient,
        np.zeros(1 + n_classes),
        method="L-BFGS-B",
        jac=True,
        bounds=[_SHARPNESS] + [(-limit, limit)] * n_classes,
        options={"maxiter": 30, "gtol": 2e-4},
    ).x
    # Rounded, so that the last bits of the members' outputs decide nothing.
    return {
        "temperature": round(float(np.exp(-best[0])), 2),
        "scale": _plain(np.exp(best[1:]).round(3)),
        "offset": float(f"{offset:.2g}"),
    }


def _plain(values: Array) -> float | tuple[float, ...]:
    return float(values[0]) if np.ptp(values) == 0 else tuple(values.tolist())
