"""One loss runs through the members, the assignment, the router and the choices."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import PoissonRegressor, Ridge, SGDRegressor

from sk_dive import DiverseEnsembleRegressor, DynamicSelectionRegressor
from sk_dive._data.loss import Loss
from sk_dive.presets import TableForestRegressor, TableLinearRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 2))
COST = np.exp(X[:, 0]) * rng.exponential(size=600)
METRICS = {
    Loss("squared_error"): metrics.mean_squared_error,
    Loss("absolute_error"): partial(metrics.mean_pinball_loss, alpha=0.5),
    Loss("quantile", 0.8): partial(metrics.mean_pinball_loss, alpha=0.8),
    Loss("poisson"): metrics.mean_poisson_deviance,
    Loss("gamma"): metrics.mean_gamma_deviance,
}


def constants(*values):
    members = (DummyRegressor(strategy="constant", constant=v) for v in values)
    return [FrozenEstimator(member.fit(X, COST)) for member in members]


@pytest.mark.parametrize("loss", METRICS, ids=repr)
def test_each_loss_is_scikit_learns(loss):
    answer = np.exp(X[:, 1])
    assert loss(COST, answer).mean() == pytest.approx(METRICS[loss](COST, answer))


@pytest.mark.parametrize("aggregator", ["local_loss", "dcs_knn", "gate"])
@pytest.mark.parametrize(("quantile", "best"), [(0.05, 0), (0.95, 1)])
def test_a_router_judges_members_by_the_loss(aggregator, quantile, best):
    model = DynamicSelectionRegressor(
        constants(-2, 2), loss="quantile", quantile=quantile, random_state=0
    )
    model.set_params(aggregator=aggregator).fit(X[:, :1], X[:, 1])
    model.aggregator_.top_k = 1
    if aggregator == "dcs_knn":
        assert model.aggregator_.losses_.mean(axis=0).argmin() == best
    else:
        assert model.member_weights(X[:, :1])[:, best].mean() > 0.9


@pytest.mark.parametrize(("quantile", "best"), [(0.05, 0), (0.95, 1)])
def test_the_assignment_goes_by_the_loss(quantile, best):
    model = DiverseEnsembleRegressor(
        constants(-2, 2),
        2,
        loss="quantile",
        quantile=quantile,
        estimators_per_sample=1,
        capacity=2,
        n_stages=1,
        random_state=0,
    )
    assert model.fit(X[:, :1], X[:, 1]).assignment_[:, best].mean() > 0.85


@pytest.mark.parametrize("quantile", [0.1, 0.9])
@pytest.mark.parametrize("y", [COST, X[:, 1]], ids=["positive", "signed"])
def test_members_of_the_mean_are_moved_to_the_quantile(quantile, y):
    model = DiverseEnsembleRegressor(
        PoissonRegressor() if y is COST else Ridge(), 3, n_stages=1, random_state=0
    )
    model.set_params(loss="quantile", quantile=quantile).fit(X[:, :1], y)
    assert np.mean(y < model.predict(X[:, :1])) == pytest.approx(quantile, abs=0.05)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_predictions_are_positive_whatever_the_members_say(loss):
    model = DiverseEnsembleRegressor(Ridge(), 3, loss=loss, n_stages=1, random_state=0)
    model.set_params(scoring=f"neg_mean_{loss}_deviance").fit(X, COST)
    assert model.member_predictions(3 * X).min() < 0 < model.predict(3 * X).min()
    assert np.isfinite(model.validation_score_)


@pytest.mark.parametrize(
    "make",
    [
        partial(DiverseEnsembleRegressor, n_stages=1),
        partial(DiverseEnsembleRegressor, n_stages=1, init="kmeans"),
        DynamicSelectionRegressor,
    ],
)
def test_a_family_that_cannot_train_by_the_loss_is_left_out_with_a_note(make):
    members = [("forest", TableForestRegressor()), ("ridge", Ridge())]
    model = make(members, loss="absolute_error", random_state=0).fit(X[:99], COST[:99])
    notes = dict(zip(*map(model.selection_.get, ["candidate", "note"]), strict=True))
    assert "cannot train by loss='absolute_error'" in notes["forest"]
    assert set(map(type, model.estimators_)) == {Ridge}
    assert "forest__loss" in model.get_params()


@pytest.mark.parametrize("make", [DiverseEnsembleRegressor, DynamicSelectionRegressor])
def test_a_family_trains_by_the_ensembles_loss_and_is_not_altered(make):
    member = TableLinearRegressor()
    model = make([member], loss="gamma", random_state=0).fit(X[:99], COST[:99])
    assert {own.loss for own in model.estimators_} == {"gamma"}
    assert member.loss == "squared_error"


def test_the_default_nets_train_by_the_ensembles_loss():
    model = DiverseEnsembleRegressor(None, 2, steps_per_cycle=2, n_stages=1)
    model.set_params(loss="quantile", quantile=0.3).fit(X[:30], COST[:30])
    assert {(own.loss, own.quantile) for own in model.estimators_} == {
        ("quantile", 0.3)
    }


def test_exposure_keeps_the_total_of_the_counts():
    years = np.random.default_rng(1).uniform(0.1, 1, 600)
    counts = np.random.default_rng(2).poisson(years * np.exp(X[:, 0] - 1))
    model = DiverseEnsembleRegressor(TableLinearRegressor(), 3, loss="poisson")
    model.set_params(n_stages=1, random_state=0)
    rate = model.fit(X, counts / years, sample_weight=years).predict(X)
    assert_allclose(rate @ years, counts.sum(), rtol=0.02)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"loss": "poisson"}, COST - 1, "loss='poisson' needs targets of 0 or more"),
        ({"loss": "gamma"}, COST.round(), "loss='gamma' needs targets of more than 0"),
        ({"loss": "huber"}, COST, "loss='huber' is not valid"),
        ({"loss": "quantile"}, COST, "quantile=None is not valid"),
        ({"loss": "quantile", "quantile": 1}, COST, "quantile=1 is not valid"),
        ({"quantile": 0.9}, COST, "pass loss='quantile'"),
        (
            {"loss": "absolute_error", "estimator": TableForestRegressor()},
            COST,
            "cannot train by loss='absolute_error'",
        ),
    ],
)
def test_bad_losses_and_targets_are_refused_by_name(params, y, message):
    with pytest.raises(ValueError, match=message):
        DiverseEnsembleRegressor(Ridge()).set_params(**params).fit(X, y)


def test_later_samples_are_held_to_the_loss_which_cannot_change():
    model = DiverseEnsembleRegressor(SGDRegressor(), 2, loss="poisson", n_stages=1)
    model.partial_fit(X[:40], COST[:40])
    with pytest.raises(ValueError, match="needs targets of 0 or more"):
        model.partial_fit(X[:40], -COST[:40])
    with pytest.raises(ValueError, match="loss changed from 'poisson' to 'gamma'"):
        model.set_params(loss="gamma").partial_fit(X[:40], COST[:40])


def test_the_scale_of_a_quantile_does_not_enlarge_answers_below_zero():
    counts = np.random.default_rng(0).poisson(np.exp(X[:, 0] - 1))
    answers = np.where(X[:, 0] > 2, 1e-3, -0.1)  # as nets give for a quantile of 0
    member = FrozenEstimator(Ridge(1e-9).fit(answers[:, None], answers))
    model = DynamicSelectionRegressor(
        [member], loss="quantile", quantile=0.4, random_state=0
    ).fit(answers[:, None], counts)
    assert model.predict(answers[:, None]).min() >= -0.1
