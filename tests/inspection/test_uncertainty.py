import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
)
from sk_dive.aggregation import LocalLoss
from sk_dive.inspection import uncertainty


def test_a_plain_average_has_the_mutual_information(table):
    X, y = table
    member = DecisionTreeClassifier(max_depth=2)
    model = BaggingEnsembleClassifier(member, 4, aggregator="average", random_state=0)
    proba, found = model.fit(X, y).member_proba(X), uncertainty(model, X)
    assert_allclose(found["total"], entropy(proba.mean(axis=1), axis=1), atol=1e-12)
    assert_allclose(found["aleatoric"], entropy(proba, axis=2).mean(axis=1), atol=1e-9)
    assert found["epistemic"].max() > 0.1


@pytest.fixture
def specialists(table):
    model = DiverseEnsembleClassifier(LogisticRegression(), 4, init="kmeans")
    return model.set_params(n_stages=1, random_state=0).fit(*table)


@pytest.mark.parametrize(
    "aggregator", ["auto", "stacking", LocalLoss(mixing="logit", temperature=0.3)]
)
def test_the_parts_of_specialists_are_not_negative_and_add_up(
    specialists, table, aggregator
):
    model, X = specialists.with_aggregator(aggregator, *table), 2 * table[0]
    found = uncertainty(model, X)
    assert_allclose(found["total"], entropy(model.predict_proba(X), axis=1), atol=1e-9)
    assert_allclose(found["aleatoric"] + found["epistemic"], found["total"])
    assert min(found["aleatoric"].min(), found["epistemic"].min()) >= 0


def test_members_that_do_not_answer_do_not_count(specialists, table):
    model = specialists.with_aggregator(LocalLoss(top_k=1), *table)
    assert model.member_proba(table[0]).std(axis=1).max() > 0.1
    assert_allclose(uncertainty(model, table[0])["epistemic"], 0, atol=1e-9)


def test_a_regressor_is_pointed_to_its_intervals():
    X = np.arange(20.0)[:, None]
    model = DiverseEnsembleRegressor(Ridge(), 2, n_stages=1).fit(X, X[:, 0])
    with pytest.raises(TypeError, match="predict_interval"):
        uncertainty(model, X)
