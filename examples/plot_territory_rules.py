"""
Territories in words
====================

In these made-up hospital records, the cost of a stay follows a different law in
intensive care than in the other wards, and there it also depends on age. One linear
model cannot fit that, but three can share the work. This example asks which of them
answers where, in the table's own columns.
"""

# %%
# Fit the ensemble
# ----------------
# The members need numbers, so an encoder comes first in a pipeline. Each sample trains
# one member, and the router asks one member about each new sample.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from sk_dive import DiverseEnsembleRegressor
from sk_dive.aggregation import LocalLoss
from sk_dive.inspection import ExpertiseDisplay, member_report, territory_rules
from sk_dive.preprocessing import TableEncoder

rng, n = np.random.default_rng(0), 3000
X = pd.DataFrame(
    {
        "age": rng.integers(18, 95, n),
        "ward": rng.choice(["ICU", "general", "surgery"], n, p=[0.6, 0.2, 0.2]),
        "nights": rng.integers(1, 15, n),
    }
)
cost = rng.normal(0, 200, n) + np.select(
    [X["ward"] != "ICU", X["age"] > 61],
    [500 + 100 * X["nights"], 9000 + 900 * X["nights"]],
    default=3000 + 400 * X["nights"],
)
X_train, X_test, y_train, y_test = train_test_split(X, cost, random_state=0)

ensemble = DiverseEnsembleRegressor(
    Ridge(), 3, estimators_per_sample=1, aggregator=LocalLoss(top_k=1), random_state=0
)
model = make_pipeline(TableEncoder(), ensemble).fit(X_train, y_train)
single = make_pipeline(TableEncoder(), Ridge()).fit(X_train, y_train)
print(f"R² of one member:   {single.score(X_test, y_test):.3f}")
print(f"R² of the ensemble: {model.score(X_test, y_test):.3f}")

# %%
# Where each member answers
# -------------------------
# The rules speak of the columns that enter the pipeline. ``coverage`` is the share of
# the samples that a rule holds for, and ``precision`` is the share of those that lie in
# the member's territory.
print(pd.DataFrame(territory_rules(model, X_test)).round(2).to_string(index=False))

# %%
# How well it answers there
# -------------------------
# A specialist's error is large over all samples (``rmse``), and smaller on the samples
# that it is asked about (``routed_rmse``).
report = pd.DataFrame(member_report(model, X_test, y_test))
print(report.round(2).to_string(index=False))

ExpertiseDisplay.from_estimator(model, X_test, y_test)
plt.show()
