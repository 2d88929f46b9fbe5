import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier

from sk_dive.classic import DecisionDAGClassifier
from tests.classic.cases import blobs

X, y = blobs(600)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "forest",
    [
        RandomForestClassifier(8, class_weight="balanced", random_state=0),
        ExtraTreesClassifier(8, max_depth=4, random_state=0),
        DecisionTreeClassifier(random_state=0),
    ],
)
def test_the_graph_gives_exactly_the_forests_probabilities(forest, gaps):
    # Test values fall on the thresholds, which lie between the training values.
    train, test = (X[:300] * 2).round() / 10, (X[300:] * 4).round() / 20
    test[::3, 0] = np.nan
    train[::4, :2] *= np.nan if gaps else 1
    fitted = clone(forest).fit(train, y[:300])
    for given in forest, FrozenEstimator(fitted):
        graph = DecisionDAGClassifier(given).fit(train, y[:300])
        assert_array_equal(graph.predict_proba(test), fitted.predict_proba(test))


def test_the_graph_has_one_node_for_each_distinct_subtree():
    bits = (np.arange(32)[:, None] >> np.arange(5)) & 1
    parity = bits.sum(axis=1) % 2
    tree = DecisionTreeClassifier(random_state=0).fit(bits, parity)
    graph = DecisionDAGClassifier(FrozenEstimator(tree)).fit(bits, parity)

    def shape(node):
        inner = tree.tree_
        if inner.children_left[node] < 0:
            return inner.value[node].argmax()
        sides = inner.children_left[node], inner.children_right[node]
        return inner.feature[node], *map(shape, sides)

    assert graph.n_forest_nodes_ == 63
    assert graph.n_nodes_ == len({shape(node) for node in range(63)}) < 35
    assert graph.n_tests_ == 5


def test_equal_trees_are_stored_once():
    same = RandomForestClassifier(5, max_depth=2, bootstrap=False, max_features=None)
    graph = DecisionDAGClassifier(same, random_state=0).fit(X, y)
    assert (graph.n_forest_nodes_, graph.n_nodes_) == (35, 7)


def test_a_frozen_forest_must_have_the_features_of_x():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    frozen = FrozenEstimator(DecisionTreeClassifier().fit(frame, y))
    for other in frame.iloc[:, ::-1], X[:, :5]:
        with pytest.raises(ValueError, match="features that it was fitted on"):
            DecisionDAGClassifier(frozen).fit(other, y)
