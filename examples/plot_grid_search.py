"""
A pipeline with grid search
===========================

The ensemble is an ordinary step of a pipeline, so one search reaches its curriculum,
its member and its aggregator.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeClassifier

from sk_dive import DiverseEnsembleClassifier
from sk_dive.aggregation import LocalLoss

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

# %%
# Nested parameters need an object: ``aggregator__top_k`` can be set on ``LocalLoss()``,
# and not on the string ``"local_loss"``.

pca = PCA(12, random_state=0)
ensemble = DiverseEnsembleClassifier(
    DecisionTreeClassifier(),
    n_stages=3,
    embedding="passthrough",  # find neighbours among the principal components
    aggregator=LocalLoss(),
    random_state=0,
)
grid = {
    "ensemble__estimators_per_sample": [2, (4, 3)],
    "ensemble__estimator__max_depth": [2, 4],
    "ensemble__aggregator__top_k": [1, 3],
}
search = GridSearchCV(Pipeline([("pca", pca), ("ensemble", ensemble)]), grid, cv=2)
search.fit(X_train, y_train)
print(search.best_params_)

# %%
labels = [
    ", ".join(f"{name.split('__')[-1]}={value}" for name, value in params.items())
    for params in search.cv_results_["params"]
]
_, ax = plt.subplots(figsize=(8, 3.5), layout="constrained")
ax.plot(search.cv_results_["mean_test_score"], labels, "o")
ax.set(xlabel="Cross-validated accuracy")
ax.grid(axis="y")
plt.show()

# %%
# The test samples had no part in the search. There are two controls: the same trees
# bagged, and nearest neighbours alone, since the aggregator consults them.

tree = search.best_estimator_["ensemble"].estimator
controls = {
    "bagged trees": BaggingClassifier(tree, random_state=0),
    "neighbours alone": KNeighborsClassifier(),
}
print(f"{'diverse trees':17} {search.score(X_test, y_test):.1%}")
for name, control in controls.items():
    score = make_pipeline(pca, control).fit(X_train, y_train).score(X_test, y_test)
    print(f"{name:17} {score:.1%}")
