"""A warm start honours every change of parameters, or refuses it."""

import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier

from sk_dive import BaggingEnsembleClassifier, DiverseEnsembleClassifier
from sk_dive.aggregation import Average, LocalLoss
from sk_dive.inspection import prune
from tests.ensemble.test_selection import noisy_line
from tests.members.zoo import sgd, small, small_net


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


def test_generalists_stay_so_until_a_course_is_set_and_are_then_routed():
    X, y = noisy_line(300)
    model = DiverseEnsembleClassifier(
        LogisticRegression(), 4, warm_start=True, random_state=0
    )
    params = model.fit(X, y).aggregator_.get_params()
    assert isinstance(model.fit(X, y).aggregator_, Average)
    assert model.aggregator_.get_params() == params
    model.set_params(estimators_per_sample=1).fit(X, y)
    assert model.assignment_.sum(axis=1).max() == 1
    assert isinstance(model.aggregator_, LocalLoss)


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
