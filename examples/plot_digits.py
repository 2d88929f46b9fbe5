"""
Digits, beside Bagging and RandInit
===================================

The same members, trained three ways on scikit-learn's digits. Weak members gain the
most from specialising; small forests are strong already, and gain nothing.
"""

from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    RandInitEnsembleClassifier,
)

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

# RandInit's members differ only in their seed, so the trees draw features at random.
tree = DecisionTreeClassifier(max_depth=4, max_features=0.5)
forest = ExtraTreesClassifier(n_estimators=20)
members = {"depth-4 trees": tree, "small forests": forest}
ensembles = {
    "Diverse": DiverseEnsembleClassifier,
    "Bagging": BaggingEnsembleClassifier,
    "RandInit": RandInitEnsembleClassifier,
}

print(f"{'Test accuracy':15}", *(f"{name:>9}" for name in ensembles))
for name, member in members.items():
    scores = [
        ensemble(member, random_state=0).fit(X_train, y_train).score(X_test, y_test)
        for ensemble in ensembles.values()
    ]
    print(f"{name:15}", *(f"{score:9.1%}" for score in scores))
