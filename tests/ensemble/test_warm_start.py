"""A warm start honours every change of parameters, or refuses it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeRegressor

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
)
from sk_dive.aggregation import Average, LocalLoss
from sk_dive.inspection import prune
from tests.ensemble.test_selection import noisy_line
from tests.members.zoo import sgd, small, small_net

UNVALIDATED = pytest.mark.filterwarnings("ignore:Nothing was validated")


def adam():
    import torch

    return torch.optim.Adam


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (
            lambda: MLPClassifier([4], max_iter=2),
            lambda: {"estimator__hidden_layer_sizes": [5]},
        ),
        (lambda: sgd(class_weight={0: 2}), lambda: {"estimator__class_weight": {0: 3}}),
        (small_net, lambda: {"estimator__optimizer": adam()}),
        (sgd, lambda: {"estimator": GaussianNB()}),
        (sgd, lambda: {"max_features": 2}),
        (sgd, lambda: {"class_weight": "balanced"}),
        (small_net, lambda: {"devices": ["cpu"]}),
    ],
)
def test_a_change_that_the_members_would_ignore_is_refused(table, make, change):
    model = small(make(), BaggingEnsembleClassifier, warm_start=True)
    model.fit(*table).fit(*table)
    with pytest.raises(
        ValueError, match=r"(?s)goes on from the fitted members.*undo that change"
    ):
        model.set_params(**change()).fit(*table)


def test_a_frozen_member_that_was_replaced_is_the_one_that_answers(table):
    old, new = (
        FrozenEstimator(m.fit(*table)) for m in (GaussianNB(), LogisticRegression())
    )
    model = small([old, sgd()], warm_start=True).fit(*table)
    assert model.set_params(estimator=[new, sgd()]).fit(*table).estimators_[0] is new


@UNVALIDATED
def test_generalists_stay_so_until_a_course_is_set_and_are_then_routed():
    X, y = noisy_line(300)
    model = DiverseEnsembleClassifier(
        LogisticRegression(), 4, warm_start=True, random_state=0
    )
    params = model.fit(X, y).aggregator_.get_params()
    assert isinstance(model.fit(X, y).aggregator_, Average)
    params["scale"] = model.aggregator_.scale  # The mean is that of the new members.
    assert model.aggregator_.get_params() == params
    model.set_params(estimators_per_sample=1).fit(X, y)
    assert model.assignment_.sum(axis=1).max() == 1
    assert isinstance(model.aggregator_, LocalLoss)


def test_a_fit_whose_members_have_all_changed_is_validated_as_a_new_one():
    X, y = noisy_line(300)
    model = DiverseEnsembleClassifier(
        LogisticRegression(C=1e-3), 4, warm_start=True, random_state=0
    )
    model.fit(X, y).set_params(estimator__C=1).fit(X, y)
    assert_array_equal(model.predict_proba(X), clone(model).fit(X, y).predict_proba(X))
    assert model.validation_score_ > 0.5


@pytest.mark.filterwarnings("error:Nothing was validated")
def test_a_warm_fit_warns_unless_it_has_samples_to_validate_on():
    X, y = noisy_line(300)
    model = DiverseEnsembleClassifier(sgd(), 3, warm_start=True, random_state=0)
    model.fit(X[:200], y[:200])
    with pytest.warns(UserWarning, match="can overfit unnoticed.*X_val"):
        model.fit(X[:200], y[:200])
    model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    assert model.validation_score_ > 0.5


def test_a_warm_fit_warns_even_if_the_earlier_aggregator_was_not_calibrated():
    X, y = noisy_line(300)
    model = DiverseEnsembleClassifier(sgd(), 3, aggregator="average", warm_start=True)
    model.set_params(random_state=0).fit(X, y).set_params(aggregator="auto")
    with pytest.warns(UserWarning, match="can overfit unnoticed"):
        model.fit(X, y)


def test_a_warm_fit_warns_on_a_table_of_few_rows_that_are_often_repeated():
    X, y = (np.repeat(part, 5, axis=0) for part in noisy_line(40))
    model = DiverseEnsembleClassifier(sgd(), 3, warm_start=True, random_state=0)
    assert np.isfinite(model.fit(X, y).validation_score_)
    with pytest.warns(UserWarning, match="can overfit unnoticed"):
        model.fit(X, y)


@UNVALIDATED
def test_a_warm_fit_keeps_the_mean_of_its_own_samples():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 2)), rng.exponential(size=300)
    # Such members answer the median, which is far below the mean only at first.
    member = DecisionTreeRegressor(criterion="absolute_error", max_depth=1)
    model = DiverseEnsembleRegressor(
        member, 3, loss="squared_error", warm_start=True, random_state=0
    )
    model.fit(X, y).fit(X, y + 10)
    assert model.predict(X).mean() == pytest.approx(y.mean() + 10, rel=0.01)


def test_auto_does_not_keep_an_aggregator_that_was_explicit(table):
    model = small(sgd(), aggregator="vote", warm_start=True).fit(*table)
    assert isinstance(
        model.set_params(aggregator="auto").fit(*table).aggregator_, LocalLoss
    )


@pytest.mark.parametrize("method", ["partial_fit", "fit"])
def test_a_pruned_ensemble_goes_on(table, method):
    members = [sgd(), sgd(loss="modified_huber")]
    model = small(members, n_estimators=6, warm_start=True).partial_fit(
        *table, [0, 1, 2]
    )
    pruned = getattr(prune(model, *table, 3), method)(*table)
    assert len(pruned.estimators_) == 3
    assert pruned.score(*table) > 0.6
