"""
Which columns matter, with SHAP
===============================

The `shap <https://shap.readthedocs.io>`_ package splits a prediction into one
contribution for each column. It needs only a function that predicts, so it explains the
router and the members together. Install it with ``pip install shap``.
"""

# %%
# Fit the ensemble
# ----------------
# In these made-up loans, the risk grows with the debt and with the number of late
# payments, and is lower for those who own their home. Age plays no part.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shap

from sk_dive import DiverseEnsembleClassifier

rng, n = np.random.default_rng(0), 1000
X = pd.DataFrame(
    {
        "debt": rng.gamma(2, 5000, n).round(),
        "late_payments": rng.poisson(1, n),
        "home": rng.choice(["owned", "rented", "shared"], n),
        "age": rng.integers(18, 80, n),
    }
)
risk = X["debt"] / 4000 + X["late_payments"] - 2 * (X["home"] == "owned")
y = np.where(risk + rng.normal(0, 0.5, n) > 3, "default", "repaid")
clf = DiverseEnsembleClassifier(n_estimators=4, random_state=0).fit(X, y)

# %%
# Explain it
# ----------
# SHAP calls the function with an array of cells that it has mixed from different
# samples, so the function puts the column names back. The 30 background samples stand
# for an ordinary loan.


def probability_of_default(cells):
    table = pd.DataFrame(cells, columns=X.columns)
    return clf.predict_proba(table)[:, list(clf.classes_).index("default")]


explainer = shap.KernelExplainer(probability_of_default, X[:30])
explanation = explainer(X[-40:], silent=True)

# %%
# The mean size of a column's contribution tells how much it matters overall.
shap.plots.bar(explanation, show=False)
plt.tight_layout()
plt.show()

# %%
# For one loan, the contributions lead from the mean prediction to its own.
shap.plots.waterfall(explanation[0], show=False)
plt.tight_layout()
plt.show()
