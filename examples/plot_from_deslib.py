"""
Dynamic selection, coming from DESlib
=====================================

DESlib's ``KNORAU(pool, k=7).fit(X_dsel, y_dsel)`` is here an aggregator over frozen
members. Ten straight lines cannot separate two moons by voting, but asking the right
line in each region can. Nearest neighbours alone are the control, since the routers
see the same samples.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons
from sklearn.ensemble import BaggingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.linear_model import Perceptron
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from sk_dive import DynamicSelectionClassifier

X, y = make_moons(1500, noise=0.25, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
X_pool, X_dsel, y_pool, y_dsel = train_test_split(
    X_train, y_train, test_size=0.5, random_state=0
)

# %%
# Freeze the pool, so that ``fit`` and ``clone`` leave it as it is. Bagging's members
# predict class indices, which here are the labels themselves.

bagging = BaggingClassifier(Perceptron(), max_samples=20, random_state=0)
pool = [FrozenEstimator(member) for member in bagging.fit(X_pool, y_pool).estimators_]

# %%
# ``embedding="passthrough"`` measures distances in X itself, as DESlib does.

models = {
    name: DynamicSelectionClassifier(pool, aggregator=name, embedding="passthrough")
    for name in ["vote", "knora_u", "knora_e", "ola", "local_loss"]
}
models["7 neighbours alone"] = KNeighborsClassifier(7)

figure, axes = plt.subplots(2, 3, figsize=(10, 6), layout="constrained")
for ax, (name, model) in zip(axes.flat, models.items(), strict=True):
    score = model.fit(X_dsel, y_dsel).score(X_test, y_test)
    DecisionBoundaryDisplay.from_estimator(
        model, X, response_method="predict", eps=0.2, cmap="coolwarm", alpha=0.3, ax=ax
    )
    ax.scatter(*X_test.T, c=y_test, cmap="coolwarm", s=8)
    ax.set(title=f"{name}: {score:.1%}", xticks=[], yticks=[])
plt.show()
