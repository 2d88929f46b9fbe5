"""
A Gaussian process on a big table
=================================

One Gaussian process takes time that grows with the cube of its samples. Here each
member gets at most 150 of 3,000, and the ensemble still knows how sure it is.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from sk_dive import DiverseEnsembleRegressor


def draw(n, seed):
    """Return a wave that gets faster, with noise that gets louder."""
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, n))
    return x[:, None], np.sin(x**2 / 1.5) + rng.normal(0, 0.05 + 0.03 * x)


X, y = draw(3000, seed=0)
X_test, y_test = draw(1000, seed=1)

# %%
# ``samples_per_estimator`` bounds every fit of a member. The control is one process on
# as many samples as a member gets.

process = GaussianProcessRegressor(
    ConstantKernel() * RBF(0.3, (0.01, 10)) + WhiteKernel(0.1), normalize_y=True
)
ensemble = DiverseEnsembleRegressor(
    process, 40, samples_per_estimator=150, n_stages=1, random_state=0
)
models = {
    "One process on 150 samples": clone(process).fit(X[::20], y[::20]),
    "40 processes on 150 samples each": ensemble.fit(X, y),
}

# %%
# Each member learns the speed and the noise of its own region, so the band is narrow
# on the left and wide on the right.

fig, axes = plt.subplots(2, figsize=(8, 6), sharex=True, sharey=True, layout="tight")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    mean, std = model.predict(X_test, return_std=True)
    low, high = mean - 1.645 * std, mean + 1.645 * std
    covered = np.mean((low < y_test) & (y_test < high))
    error = np.sqrt(np.mean((mean - y_test) ** 2))
    ax.scatter(X_test, y_test, s=3, color="gray", label="test samples")
    ax.fill_between(X_test[:, 0], low, high, alpha=0.4, label="90% interval")
    ax.plot(X_test, mean, linewidth=1, label="prediction")
    ax.set_title(f"{name}: RMSE {error:.2f}, {covered:.0%} inside")
axes[0].legend(loc="lower left")
plt.show()
