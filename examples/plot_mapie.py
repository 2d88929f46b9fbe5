"""
Prediction intervals, and MAPIE
===============================

A regressor's ``predict_interval`` follows each sample's noise and needs no more
samples, but its level is approximate. The `MAPIE <https://mapie.readthedocs.io>`_
package guarantees the level on average, from held-out samples, and also gives sets of
labels. Install it with ``pip install mapie``.
"""

# %%
# Intervals for a regressor
# -------------------------
# One part of the samples trains the ensemble, a second sets the width for MAPIE, and a
# third tests both. The noise grows from left to right.
import matplotlib.pyplot as plt
import numpy as np
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor
from sklearn.datasets import make_blobs
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

from sk_dive import DiverseEnsembleClassifier, DiverseEnsembleRegressor

train, held_out, test = np.split(np.arange(2400), 3)
rng = np.random.default_rng(0)
X = rng.uniform(-4, 4, (2400, 1))
y = 2 * np.sin(X[:, 0]) + rng.normal(0, 0.3 * np.exp(X[:, 0] / 3))

regressor = DiverseEnsembleRegressor(LinearRegression(), random_state=0)
regressor.fit(X[train], y[train])
conformal = SplitConformalRegressor(regressor, confidence_level=0.9, prefit=True)
conformal.conformalize(X[held_out], y[held_out])
test = test[np.argsort(X[test, 0])]
intervals = {
    "predict_interval": regressor.predict_interval(X[test], confidence_level=0.9),
    "MAPIE": conformal.predict_interval(X[test])[1][:, :, 0],
}
plt.scatter(X[test], y[test], s=4, color="0.5")
for name, ends in intervals.items():
    low, high = ends.T
    inside = (low <= y[test]) & (y[test] <= high)
    label = f"{name}: holds {inside.mean():.0%}"
    plt.fill_between(X[test, 0], low, high, alpha=0.3, label=label)
plt.legend()
plt.show()

# %%
# Sets of labels for a classifier
# -------------------------------
# A classifier gets a set of labels for each sample. The set is larger where the classes
# overlap.
X, y = make_blobs(2400, centers=3, cluster_std=1.5, random_state=0)
classifier = DiverseEnsembleClassifier(GaussianNB(), 4, random_state=0)
classifier.fit(X[train], y[train])
conformal = SplitConformalClassifier(classifier, confidence_level=0.9, prefit=True)
conformal.conformalize(X[held_out], y[held_out])
sets = conformal.predict_set(X[test])[1][:, :, 0]
inside = sets[np.arange(len(test)), y[test]]
print(f"The 90% sets hold {inside.mean():.1%} of the test labels.")
print(f"A set has {sets.sum(axis=1).mean():.2f} labels on average.")
