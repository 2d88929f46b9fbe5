"""Learn from the targets which directions matter to a sample's neighbours."""

import numpy as np

from sk_dive._data.types import Array

#: A step for each sample, within these limits.
_STEPS = 40, 80
#: A third of the samples, within these limits. In a part of the table neighbours are
#: farther apart, so the map must order more than the very nearest.
_BATCH = 96, 384
#: The noise that is added to each batch, in standard deviations of a feature.
_NOISE = 0.07
#: Adam's rates for the features' scales and for their mixing.
_SCALE_RATE, _MIX_RATE = 0.05, 0.03
#: The pulls towards the identity, each divided by the number of samples.
_SCALE_PULL, _MIX_PULL = 6.0, 0.05


def learn_metric(Z: Array, y: Array, weight: Array, seed: int) -> Array:
    """Return a (d, d) map under which near samples have like targets.

    This is neighbourhood components analysis on mini-batches, so its cost does not
    grow with the samples, as that of scikit-learn's (n × n) does. The map is a scale
    for each feature followed by a mixing of features. Both are drawn towards the
    identity, the harder the fewer the samples, so that a small table is not memorised.

    Parameters
    ----------
    Z : ndarray of shape (n_samples, d)
        Standardised features.
    y : ndarray of shape (n_samples,) or (n_samples, n_targets)
        Class indices, or numbers.
    weight : ndarray of shape (n_samples,)
    seed : int
    """
    n, d = Z.shape
    rng = np.random.default_rng(seed)
    Z = Z.astype(np.float32)
    if y.ndim == 2:
        y = (y - y.mean(axis=0)) / np.where(y.std(axis=0) > 0, y.std(axis=0), 1)
        y = y.astype(np.float32)
    start = np.float32(np.sqrt(5 / max(Z.var(axis=0).sum(), 1)))
    identity = np.eye(d, dtype=np.float32)
    log_scale, mix = np.zeros(d, dtype=np.float32), np.zeros_like(identity)
    moments = np.zeros((2, d + 1, d), dtype=np.float32)
    rate = np.full((d + 1, 1), _MIX_RATE / np.sqrt(max(d / 16, 1)), dtype=np.float32)
    rate[0] = _SCALE_RATE
    steps, size = int(np.clip(n, *_STEPS)), min(n, int(np.clip(n // 3, *_BATCH)))
    noise = _NOISE * Z.std(axis=0)
    work = np.empty((2, size, size), dtype=np.float32)
    for step in range(1, steps + 1):
        rows = rng.choice(n, size, replace=False)
        batch = Z[rows] + noise * rng.standard_normal((size, d), np.float32)
        scaled = batch * (start * np.exp(log_scale))
        pull = _gradient(scaled @ (identity + mix), y[rows], weight[rows], work)
        to_scale = (scaled * (pull @ (identity + mix).T)).sum(axis=0)
        to_scale += _SCALE_PULL / n * (log_scale - log_scale.mean())
        gradient = np.vstack([to_scale, scaled.T @ pull + _MIX_PULL * d / n * mix])
        moments[0] += 0.1 * (gradient - moments[0])
        moments[1] += 0.01 * (gradient**2 - moments[1])
        spread = np.sqrt(moments[1] / (1 - 0.99**step)) + 1e-5
        move = rate * min(1, 3 * (1 - step / steps)) * moments[0] / spread
        log_scale -= move[0]
        mix -= move[1:]
    return np.exp(log_scale)[:, None].astype(np.float64) * (identity + mix)


def _gradient(Z: Array, y: Array, weight: Array, work: Array) -> Array:
    """Differentiate the loss of predicting each target from its soft neighbours.

    ``work`` is room for two (n, n) arrays, since new ones would double the time.
    """
    share = (weight / weight.sum()).astype(np.float32)
    near, pairs = work
    np.matmul(2 * Z, Z.T, out=near)
    near -= (Z**2).sum(axis=1)
    np.fill_diagonal(near, -np.inf)
    near -= near.max(axis=1, keepdims=True)
    np.exp(np.maximum(near, -30, out=near), out=near)
    near *= share / share.max() + 1e-6
    near /= near.sum(axis=1, keepdims=True)
    if y.ndim == 1:
        np.equal(y[:, None], y, out=pairs)
        right = np.einsum("ij,ij->i", near, pairs)[:, None]
        pairs -= right
        pairs *= share[:, None] / (right + 0.05)
    else:
        guess = near @ y
        miss = guess - y
        miss *= share[:, None] / ((miss**2).sum(axis=1).mean() + 1e-6)
        np.matmul(-miss, y.T, out=pairs)
        pairs += (miss * guess).sum(axis=1, keepdims=True)
    pairs *= near
    return 2 * (pairs.sum(axis=0)[:, None] * Z - pairs @ Z - pairs.T @ Z)
