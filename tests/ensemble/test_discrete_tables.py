"""Tables in which most rows are copies, some with another label."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from sk_dive import (
    DiverseEnsembleClassifier,
    DynamicSelectionClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive.classic import CascadeClassifier

rng = np.random.default_rng(0)
X = rng.integers(0, 2, (300, 4)).astype(float)
TRUTH = X[:, 0].astype(int)
y = TRUTH ^ (rng.random(300) < 0.15)
TREE = DecisionTreeClassifier()


@pytest.mark.parametrize(
    "model",
    [
        DynamicSelectionClassifier([TREE], aggregator="stacking"),
        DynamicSelectionClassifier([TREE, LogisticRegression()]),
        CascadeClassifier([TREE, LogisticRegression()], threshold=1, append_proba=True),
        DiverseEnsembleClassifier(TREE),
        DiverseEnsembleClassifier(HistGradientBoostingClassifier(max_iter=5), 3),
    ],
)
def test_a_noisy_rule_is_learned(model):
    assert model.set_params(random_state=0).fit(X, y).score(X, TRUTH) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_validation_does_not_test_one_label_of_a_row_after_training_on_the_other(seed):
    model = RandInitEnsembleClassifier(
        TREE, 3, n_stages=1, validation_fraction=0.3, random_state=seed
    )
    assert model.fit(X, y).history_["validation_score"][-1] > 0.7


@pytest.mark.parametrize(
    "params",
    [{"class_weight": "balanced"}, {"min_samples_leaf": 20}, {"min_samples_split": 9}],
)
@pytest.mark.parametrize("weight", [1, 0.123])
def test_a_member_that_counts_rows_answers_as_it_does_alone(params, weight):
    X = np.repeat([[0.0], [1.0], [2.0]], 100, axis=0)
    y = np.concatenate([np.arange(100) < ones for ones in (2, 5, 30)])
    tree = DecisionTreeClassifier(**params)
    np.testing.assert_allclose(
        RandInitEnsembleClassifier(tree, 2).fit(X, y, weight).predict_proba(X),
        tree.fit(X, y, weight).predict_proba(X),
    )
