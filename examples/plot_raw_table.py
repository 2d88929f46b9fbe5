"""
A table as it is
================

The default members read categories, texts, dates and gaps, so a frame needs no
preparation. Here they tell which of some made-up support tickets are escalated.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from sk_dive import DiverseEnsembleClassifier

rng, n = np.random.default_rng(0), 2000
problem = rng.choice(["crashes", "loses data", "is slow", "looks odd"], n)
part = rng.choice(["editor", "printer", "login page", "calendar", "search"], n)
since = rng.choice(["today", "the update", "last week"], n)
X = pd.DataFrame(
    {
        "message": list(map("The {} {} since {}".format, part, problem, since)),
        "plan": rng.choice(["free", "team", "business", None], n),
        "opened": pd.Timestamp("2024")
        + pd.to_timedelta(rng.integers(365, size=n), "D"),
        "hours_waited": np.where(rng.random(n) < 0.2, np.nan, rng.exponential(9, n)),
    }
).round({"hours_waited": 1})
urgency = (
    2 * np.isin(problem, ["crashes", "loses data"])
    + 2 * (X["plan"] == "business")
    + 2 * (X["hours_waited"] > 12)
    + rng.normal(0, 0.5, n)
)
y = np.where(urgency > 3, "escalated", "closed")
print(X.head().to_string(), end="\n\n")

X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
clf = DiverseEnsembleClassifier(random_state=0).fit(X_train, y_train)
print(f"Test accuracy: {clf.score(X_test, y_test):.1%}")
print(f"Always answering 'closed': {np.mean(y_test == 'closed'):.1%}")

# %%
# In a notebook, the fitted ensemble shows what it chose and how it read each column.
clf  # noqa: B018
