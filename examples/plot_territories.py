"""
Where each member is the expert
===============================

Six logistic regressions share out two concentric rings. No straight line separates
the classes, but each member needs to be right only in its own territory.
"""

# %%
# Fit the ensemble
# ----------------
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from sk_dive import DiverseEnsembleClassifier
from sk_dive.aggregation import LocalLoss
from sk_dive.inspection import (
    CurriculumDisplay,
    DendrogramDisplay,
    ExpertiseDisplay,
    TerritoryDisplay,
    explain,
    member_report,
)

X, y = make_circles(1000, noise=0.12, factor=0.5, random_state=0)
y = np.array(["outer", "inner"])[y]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

member = LogisticRegression(C=100)
ensemble = DiverseEnsembleClassifier(
    member,
    n_estimators=6,
    aggregator=LocalLoss(top_k=2),
    random_state=0,
).fit(X_train, y_train)
print(f"one member: {member.fit(X_train, y_train).score(X_test, y_test):.3f}")
print(f"ensemble:   {ensemble.score(X_test, y_test):.3f}")

# %%
# The router consults neighbours, which in two dimensions do well by themselves.
neighbors = KNeighborsClassifier(16).fit(X_train, y_train)
print(f"neighbours: {neighbors.score(X_test, y_test):.3f}")

# %%
# The territories
# ---------------
# Each map is shaded by one member's share in the answer.
TerritoryDisplay.from_estimator(ensemble, X_test, n_cols=3)
plt.show()

# %%
# A specialist is mediocre over all samples, and good on those that it is asked about.
report = member_report(ensemble, X_test, y_test)
for row in zip(
    report["member"], report["accuracy"], report["routed_accuracy"], strict=True
):
    print("member {}: {:.2f} on all samples, {:.2f} on its own".format(*row))

# %%
# One answer, traced
# ------------------
for name, [value] in explain(ensemble, X_test[:1]).items():
    print(name, value[:3] if isinstance(value, list) else value)

# %%
# What the members know, and which are alike
# ------------------------------------------
_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
ExpertiseDisplay.from_estimator(ensemble, X_test, y_test, ax=left)
DendrogramDisplay.from_estimator(ensemble, X_test, ax=right)
plt.show()

# %%
# How they got there
# ------------------
# The top panel shows the candidates in the order of their trial, with a star on the one
# that was kept.
CurriculumDisplay.from_estimator(ensemble)
plt.show()
