"""
Digits, beside Bagging and RandInit
===================================

The same members, trained three ways on scikit-learn's digits. Weak members gain the
most from specialising; the default nets are strong already, and gain little.
"""

from sklearn.datasets import load_digits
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
members = {"default nets": None, "depth-4 trees": tree}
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
