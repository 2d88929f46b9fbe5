import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.neighbors import KNeighborsClassifier

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    RandInitEnsembleClassifier,
)
from tests.members.zoo import SpySGD, SpyTree, Unweighted, sgd, small, small_net

WEIGHT = np.arange(240) % 3


@pytest.mark.parametrize("kind", [DiverseEnsembleClassifier, BaggingEnsembleClassifier])
@pytest.mark.parametrize("make", [SpyTree, sgd, KNeighborsClassifier, small_net])
def test_weights_equal_shuffled_repeats(table, make, kind):
    X, y = table
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(240), WEIGHT))
    weighted = small(make(), kind).fit(X, y, WEIGHT)
    repeated = small(make(), kind).fit(X[rows], y[rows])
    assert_array_equal(weighted.predict_proba(X), repeated.predict_proba(X))
    assert_array_equal(weighted.assignment_[rows], repeated.assignment_)


def test_samples_of_weight_zero_have_no_influence(table):
    X, y = table
    spoilt = np.where(WEIGHT[:, None], X, 1e9), np.where(WEIGHT, y, 77)
    clean, other = small().fit(X, y, WEIGHT), small().fit(*spoilt, WEIGHT)
    assert_array_equal(clean.predict_proba(X), other.predict_proba(X))
    assert not other.assignment_[WEIGHT == 0].any()


def test_weights_reach_members_of_every_kind_and_the_aggregator(table):
    X, y = table
    members = [SpyTree(), Unweighted(), SpySGD()]
    model = small(members, RandInitEnsembleClassifier, aggregator="local_loss")
    tree, plain, linear, _ = model.fit(X, y, WEIGHT).estimators_

    def times(seen):
        return (X[:, :1] == seen[:, 0]).astype(float)

    assert_array_equal(times(tree.X_) @ tree.weight_, WEIGHT)
    assert_array_equal(times(plain.X_).sum(axis=1), WEIGHT)
    visits = times(linear.seen_).sum(axis=1)
    assert np.abs(visits - WEIGHT * visits.mean()).max() <= 2
    stored = model.aggregator_samples_[model.aggregator_.sample_indices_]
    ratio = model.aggregator_.sample_weight_ / WEIGHT[stored]
    assert np.ptp(ratio) < 1e-6
