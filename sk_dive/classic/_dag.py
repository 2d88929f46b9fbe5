"""A forest merged into one graph, in which equal tests and subtrees are shared."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from sk_dive._data.rows import in_chunks, to_float
from sk_dive._data.task import Classification
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._members.copies import seeded
from sk_dive._members.kinds import is_frozen, unfrozen
from sk_dive.classic._base import ClassicClassifier

_FORESTS = RandomForestClassifier, ExtraTreesClassifier, DecisionTreeClassifier
_TEST = np.dtype([("feature", "i4"), ("threshold", "f8"), ("missing_left", "?")])


class DecisionDAGClassifier(ClassicClassifier):
    """A forest as one graph that stores each distinct test and subtree only once.

    It gives the forest's own probabilities from a fraction of its memory. A split
    whose two sides are equal is dropped.

    Parameters
    ----------
    estimator : classifier, default=None
        A ``RandomForestClassifier``, ``ExtraTreesClassifier`` or
        ``DecisionTreeClassifier``. None is a random forest. Wrap a fitted one in
        ``FrozenEstimator`` to merge it as it is, and call
        ``set_params(estimator=None)`` after the fit to leave it out of a pickle. One
        with a ``random_state`` of its own is fitted exactly as it would be alone.
    random_state : int, RandomState instance or None, default=None
        Seeds a forest that has no seed of its own.

    Attributes
    ----------
    n_forest_nodes_ : int
        The splits and leaves of the forest.
    n_nodes_ : int
        The splits and leaves of the graph.
    n_tests_ : int
        The distinct tests that its splits share.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of features.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from sklearn.frozen import FrozenEstimator
    >>> from sk_dive.classic import DecisionDAGClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> graph = DecisionDAGClassifier(FrozenEstimator(forest)).fit(X, y)
    >>> graph.n_nodes_ < graph.n_forest_nodes_ / 2
    True
    """

    def __init__(self, estimator: Any = None, *, random_state: Seed = None) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def _default(self) -> Estimator:
        return RandomForestClassifier()

    def _fit(self, X: Samples, y: Any, sample_weight: Any) -> None:
        forest = unfrozen(self._spec)
        if not isinstance(forest, _FORESTS):
            raise ValueError(
                f"estimator={forest!r} is not valid; pass a RandomForestClassifier, an "
                "ExtraTreesClassifier or a DecisionTreeClassifier."
            )
        data = self._read([RandomForestClassifier()], X, y, sample_weight)
        if is_frozen(self._spec):
            self._check_frozen(forest)
        elif forest.random_state is not None:
            forest = clone(forest).fit(X, y, sample_weight)
        else:
            weight = data.weight if (data.weight != 1).any() else None
            forest = seeded(forest, self._seed)
            forest.fit(data.X, data.task.decode(data.y), weight)
        self.classes_ = forest.classes_
        self._task = Classification(forest.classes_)
        trees = [tree.tree_ for tree in getattr(forest, "estimators_", [forest])]
        self._roots, self._splits, self._tests, self._leaves = _merge(trees)
        self.n_forest_nodes_ = sum(tree.node_count for tree in trees)
        self.n_nodes_ = len(self._splits) + len(self._leaves)
        self.n_tests_ = len(self._tests)

    def _check_frozen(self, forest: Estimator) -> None:
        check_is_fitted(forest)
        if forest.n_outputs_ != 1:
            raise ValueError(
                f"The forest has {forest.n_outputs_} outputs; pass one with one."
            )
        for name in "n_features_in_", "feature_names_in_":
            theirs = getattr(forest, name, None)
            if theirs is not None and not hasattr(self, name):
                setattr(self, name, theirs)
            elif theirs is not None and not np.array_equal(getattr(self, name), theirs):
                raise ValueError(
                    f"The forest has {name}={theirs}, but X has {getattr(self, name)}; "
                    "pass the features that it was fitted on."
                )

    def _proba(self, X: Samples) -> Array:
        from sk_dive.classic._walk import walk

        tests = [np.ascontiguousarray(self._tests[name]) for name in _TEST.names or ()]

        def answer(part: Samples) -> Array:
            # Trees compare float32 features with float64 thresholds.
            part = check_array(
                part.toarray() if sparse.issparse(part) else to_float(part),
                dtype=np.float32,
                order="C",
                ensure_all_finite="allow-nan",
                input_name="X",
            )
            return walk(part, self._roots, self._splits, *tests, self._leaves)

        return in_chunks(answer, X, self.n_features_in_) / len(self._roots)


def _merge(trees: Sequence[Any]) -> tuple[Array, Array, Array, Array]:
    """Return the roots, the (test, left, right) splits, the tests and the leaves.

    A node is the index of a split, or ``~index`` for a leaf.
    """
    leaves: dict[bytes, int] = {}
    tests: dict[tuple[Any, ...], int] = {}
    splits: dict[tuple[int, int, int], int] = {}
    roots = []
    for tree in trees:
        left, right = tree.children_left.tolist(), tree.children_right.tolist()
        parts = tree.feature, tree.threshold, tree.missing_go_to_left
        asks = list(zip(*(part.tolist() for part in parts), strict=True))
        values, merged = tree.value, [0] * tree.node_count
        for node in reversed(range(tree.node_count)):  # children follow their parent
            if left[node] < 0:
                merged[node] = ~leaves.setdefault(values[node].tobytes(), len(leaves))
            elif merged[left[node]] == merged[right[node]]:
                merged[node] = merged[left[node]]
            else:
                test = tests.setdefault(asks[node], len(tests))
                split = test, merged[left[node]], merged[right[node]]
                merged[node] = splits.setdefault(split, len(splits))
        roots.append(merged[0])
    return (
        np.array(roots, dtype=np.int32),
        np.array(list(splits), dtype=np.int32).reshape(-1, 3),
        np.array(list(tests), dtype=_TEST),
        np.frombuffer(b"".join(leaves)).reshape(len(leaves), -1).copy(),
    )
