"""Read plain trees and linear classifiers directly, with X checked once for all.

On a few hundred samples, scikit-learn's checks take longer than such a member's answer.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Perceptron, RidgeClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from sk_dive._data.checks import encode, has_fitted_columns
from sk_dive._data.rows import is_frame, numeric_view
from sk_dive._data.task import Classification
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.kinds import unfrozen

# Exact types, since a subclass may answer in some other way.
_TREES = DecisionTreeClassifier, ExtraTreeClassifier
_LINES = LogisticRegression, Perceptron, RidgeClassifier, LinearSVC


def quick_input(members: Sequence[Estimator], X: Samples) -> Array | None:
    """Give X as numbers if all members are plain, and none would object to it."""
    if not (is_frame(X) or isinstance(X, np.ndarray)) or len(X.shape) != 2:
        return None
    models = [unfrozen(member) for member in members]
    if not all(_is_plain(model) and has_fitted_columns(model, X) for model in models):
        return None
    numbers = numeric_view(X)
    if numbers is None or not np.abs(numbers).max() <= np.finfo(np.float32).max:
        return None
    # Trees would each make this copy.
    all_trees = all(type(model) in _TREES for model in models)
    return np.ascontiguousarray(numbers, np.float32 if all_trees else None)


def common_label(members: Sequence[Estimator], X: Array, task: Classification) -> Array:
    """Give the class index that all members name, or -1 where they differ."""
    rows, said = np.arange(len(X)), quick_labels(members[0], X, task)
    common = np.full(len(X), -1)
    for member in members[1:]:
        if len(rows) and not (same := quick_labels(member, X, task) == said).all():
            X, rows, said = X[same], rows[same], said[same]
    common[rows] = said
    return common


def quick_labels(member: Estimator, X: Array, task: Classification) -> Array:
    """Give the index of each sample's most probable class."""
    model = unfrozen(member)
    if type(model) in _TREES:
        leaves, values = _leaves(model, X)
        few = len(leaves) < len(values)
        best = values[leaves].argmax(axis=1) if few else values.argmax(axis=1)[leaves]
    else:
        scores = _scores(model, X)
        best = scores.argmax(axis=1) if scores.ndim == 2 else 1 * (scores > 0)
    if model.classes_.tolist() == task.classes.tolist():
        return best
    return encode(model.classes_, task)[best]


def quick_proba(member: Estimator, X: Array) -> Array:
    """Give the probabilities of the member's own classes."""
    model = unfrozen(member)
    if type(model) in _TREES:
        leaves, values = _leaves(model, X)
        return values.take(leaves, axis=0)
    return proba_of_scores(_scores(model, X))


def proba_of_scores(scores: Array) -> Array:
    """Read (n, n_classes) scores as logits. Of two classes, only the second has one."""
    scores = np.asarray(scores, dtype=np.float64)
    if scores.ndim == 1:
        return expit(np.column_stack([-scores, scores]))
    # Sums over the classes are quicker where each class's scores lie together.
    odds = np.array(scores.T, order="C")
    odds -= odds.max(axis=0)
    np.exp(odds, out=odds)
    return (odds / odds.sum(axis=0)).T


def _is_plain(model: Estimator) -> bool:
    if hasattr(model, "predicts_indices_"):
        return False
    if type(model) in _TREES:
        return hasattr(model, "tree_") and model.n_outputs_ == 1
    if type(model) is LogisticRegression and (
        # These turn scores into probabilities in other ways.
        getattr(model, "multi_class", None) in ("ovr", "multinomial")
        or (model.solver == "liblinear" and len(getattr(model, "classes_", ())) > 2)
    ):
        return False
    coef = getattr(model, "coef_", None) if type(model) in _LINES else None
    return isinstance(coef, np.ndarray) and bool(np.isfinite(coef).all())


def _leaves(tree: Estimator, X: Array) -> tuple[Array, Array]:
    """Give each sample's leaf, and every node's probabilities."""
    return tree.tree_.apply(np.asarray(X, dtype=np.float32)), tree.tree_.value[:, 0]


def _scores(line: Estimator, X: Array) -> Array:
    scores = (X @ line.coef_.T).reshape(len(X), -1)
    scores += line.intercept_
    return scores[:, 0] if scores.shape[1] == 1 else scores
