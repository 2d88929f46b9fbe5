import pickle
from unittest import mock

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from sk_dive import (
    BaggingEnsembleClassifier,
    DynamicSelectionClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive.aggregation import Average, Gate, LocalLoss, LossPredict
from tests.export.cases import assert_serves_alike, fitted, numbers, serve, to_onnx
from tests.members.skorch.zoo import make_net
from tests.members.zoo import sgd, small, small_net

X, Y, NEW = numbers()
TARGETS = np.c_[np.sin(X[:, 0]) + X[:, 1], 1000 * X[:, 2] ** 2]
FIXED = [0, 0.4, 0, 0]


@pytest.fixture(scope="module")
def classifier():
    return fitted(LogisticRegression(), X, Y, n_estimators=4)


@pytest.fixture(scope="module")
def regressor():
    return fitted(Ridge(), X, TARGETS, n_estimators=4)


@pytest.mark.parametrize(
    "aggregator",
    [
        Average(),
        Average(mixing="logit", temperature=2, fixed_shares=FIXED),
        Average(temperature=0.5, scale=(1, 2, 3), offset=0.01),
        LocalLoss(),
        LocalLoss(1, n_neighbors=1000, distance_power=0),
        LocalLoss(None, distance_power=6, sharpness=0.5, mixing="logit", offset=0.1),
        LocalLoss(2, fixed_shares=FIXED, max_samples=50),
        LocalLoss(fixed_shares=[0.1, 0.2, 0.3, 0.1]),
        Gate(2, n_hidden=8, temperature=2, scale=(3, 1, 2), offset=(0.1, 0, 0.02)),
        LossPredict(2, n_hidden=8, scale=(1, 2, 3), offset=0.05),
    ],
    ids=repr,
)
def test_a_classifier_is_served_under_each_aggregator(classifier, aggregator):
    weights = 1 + np.arange(len(Y)) % 3
    model = classifier.with_aggregator(aggregator, X, Y, weights)
    assert_serves_alike(model, np.vstack([X[:20], NEW]))


@pytest.mark.parametrize(
    "aggregator",
    [
        Average(scale=(1, 2), offset=(-3, 4)),
        LocalLoss(2),
        Gate(2, n_hidden=8, scale=(2, 1), offset=(-3, 4)),
        LossPredict(2, n_hidden=8, scale=0.5, offset=(1, 2)),
        "auto",
    ],
    ids=repr,
)
def test_a_regressor_of_two_targets_is_served(regressor, aggregator):
    assert_serves_alike(regressor.with_aggregator(aggregator, X, TARGETS), NEW)


def test_members_that_tie_are_chosen_as_the_model_chooses_them():
    tree = DecisionTreeClassifier()  # Its losses are mostly exactly 0.
    model = fitted(tree, X, Y, n_estimators=6, aggregator=LocalLoss(2, n_neighbors=2))
    assert_serves_alike(model, NEW)


@pytest.mark.parametrize(
    ("member", "embedding"),
    [
        (GaussianNB(), "passthrough"),
        (GaussianNB(), PCA(2)),
        (small_net(), "last_layer"),
        (make_net(), "last_layer"),
    ],
    ids=["passthrough", "transformer", "default net", "own net"],
)
def test_each_kind_of_embedding_is_served(member, embedding):
    assert_serves_alike(fitted(member, X, Y, embedding=embedding), NEW)


@pytest.mark.parametrize(
    "model",
    [
        small(kind=BaggingEnsembleClassifier, max_features=2),
        small(sgd(), RandInitEnsembleClassifier),
        DynamicSelectionClassifier(
            [GaussianNB(), LogisticRegression()], random_state=0
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_other_ensembles_are_served(model):
    assert_serves_alike(model.fit(X, Y), NEW)


@pytest.mark.parametrize("top_k", [2, None])
def test_a_router_that_stores_only_candidates_is_served(top_k):
    bound = {"n_estimators": "auto", "samples_per_estimator": 35}
    model = fitted(LogisticRegression(), X, Y, aggregator=LocalLoss(top_k), **bound)
    assert model.aggregator_.candidates_.shape[1] < model.n_estimators_
    assert_serves_alike(model, NEW)


def test_the_export_searches_exactly_and_leaves_the_model_as_it_was(classifier):
    exact = classifier.with_aggregator("local_loss", X, Y)
    with mock.patch("sk_dive._geometry.neighbors.MAX_EXACT", 10):
        model = classifier.with_aggregator("local_loss", X, Y)
    assert model.aggregator_.index_.partition is not None
    before = pickle.dumps(model)
    far = np.ones((len(NEW), 16)), np.tile(np.arange(16), (len(NEW), 1))
    with mock.patch("sk_dive._geometry.neighbors.CellSearch.search", return_value=far):
        exported = to_onnx(model, NEW)
    assert pickle.dumps(model) == before
    np.testing.assert_allclose(
        serve(exported, NEW)[1], exact.predict_proba(NEW), atol=1e-5
    )


def test_equal_samples_with_other_labels_are_found_in_the_models_order():
    rng = np.random.default_rng(0)
    cells, y = rng.normal(size=(40, 3))[rng.integers(40, size=300)], np.arange(300) % 3
    model = fitted(GaussianNB(), cells, y, aggregator=LocalLoss(1, n_neighbors=4))
    assert_serves_alike(model, cells)
