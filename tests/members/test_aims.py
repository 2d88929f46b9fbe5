"""Robust, quantile, weighted and resampling members keep what they were built for."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import (
    HuberRegressor,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
    Ridge,
)
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sk_dive import (
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    DynamicSelectionRegressor,
)
from sk_dive._data.loss import Loss
from sk_dive._members.aims import members_class_weight, members_loss
from sk_dive.inspection import prune

rng = np.random.default_rng(0)
X = rng.normal(size=(1400, 3))
NUMBERS = X[:, 0] + 0.3 * rng.normal(size=1400)
MISTYPED = np.r_[np.full(8, 1000), NUMBERS[8:400]]
RARE = (X[:, 0] + rng.normal(size=1400) > 2).astype(int)
BALANCED = LogisticRegression(class_weight="balanced")


class Params(BaseEstimator):
    def __init__(self, **params):
        self.params = params

    def get_params(self, deep=True):
        return self.params


@pytest.mark.parametrize(
    ("params", "loss"),
    [
        ({"loss_function": "Quantile:alpha=0.8"}, Loss("quantile", 0.8)),
        ({"loss_function": "Quantile"}, Loss("quantile", 0.5)),
        ({"loss_function": "MAE"}, Loss("absolute_error")),
        ({"loss_function": "RMSE"}, Loss("squared_error")),
        ({"objective": "count:poisson"}, Loss("poisson")),
        ({"objective": "quantile"}, Loss("quantile", 0.9)),
        ({"objective": "quantile", "alpha": 0.2}, Loss("quantile", 0.2)),
        (
            {"objective": "reg:quantileerror", "quantile_alpha": 0.3},
            Loss("quantile", 0.3),
        ),
        ({"loss": "huber", "alpha": 0.9}, Loss()),
        ({"alpha": 0.9}, Loss()),
    ],
)
def test_a_loss_is_read_as_each_library_spells_it(params, loss):
    assert members_loss([Params(**params)]) == loss


@pytest.mark.parametrize(
    ("member", "class_weight"),
    [
        (Params(class_weights=[1, 8]), (1, 8)),
        (Params(class_weights={"a": 8}), {"a": 8}),
        (Params(auto_class_weights="Balanced"), "balanced"),
        (Params(auto_class_weights="SqrtBalanced"), None),
        (Params(class_weight=[{0: 1}, {0: 2}]), None),
        (Params(scale_pos_weight=1, is_unbalance=False), None),
        (make_pipeline(SelectFromModel(BALANCED), LogisticRegression()), None),
        (GridSearchCV(make_pipeline(PCA(), BALANCED), {}), "balanced"),
        (VotingClassifier([("a", BALANCED), ("b", BALANCED)]), "balanced"),
        (CalibratedClassifierCV(BALANCED), None),
    ],
)
def test_class_weights_are_those_of_the_model_that_answers(member, class_weight):
    assert members_class_weight([member], None, 0) == class_weight


def test_only_a_loss_that_all_last_steps_state_is_adopted():
    selecting = make_pipeline(SelectFromModel(QuantileRegressor(quantile=0.9)), Ridge())
    assert members_loss([selecting]) == Loss()
    assert members_loss([PoissonRegressor(), Ridge()]) == Loss()
    assert members_loss([PoissonRegressor(), Params(loss="poisson")]) == Loss("poisson")


def test_different_quantiles_are_refused_until_one_is_asked_for():
    members = [QuantileRegressor(quantile=q, alpha=0) for q in (0.9, 0.95)]
    model = DiverseEnsembleRegressor(members, 2, n_stages=1, random_state=0)
    with pytest.raises(ValueError, match=r"different quantiles, \[0.9, 0.95\]"):
        model.fit(X[:300], NUMBERS[:300])
    model.set_params(loss="quantile", quantile=0.9).fit(X[:300], NUMBERS[:300])
    assert np.mean(model.predict(X) > NUMBERS) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    "model",
    [
        DiverseEnsembleRegressor(HuberRegressor(), 4, n_stages=1),
        DiverseEnsembleRegressor(HuberRegressor(), 4, n_stages=1, init="kmeans"),
        DynamicSelectionRegressor([HuberRegressor(), HuberRegressor(epsilon=2)]),
    ],
    ids=["generalists", "specialists", "dynamic"],
)
def test_robust_members_do_not_follow_outliers(model):
    model = clone(model).set_params(random_state=0).fit(X[:400], MISTYPED)
    for own in model, prune(model, X[:400], MISTYPED, 2):
        assert np.median(abs(own.predict(X[400:]) - NUMBERS[400:])) < 0.3


def test_a_stated_squared_error_asks_for_the_mean_of_robust_members_too():
    model = DiverseEnsembleRegressor(
        HuberRegressor(), 3, loss="squared_error", n_stages=1, random_state=0
    )
    predicted = model.fit(X[:400], MISTYPED).predict(X[:400])
    assert predicted.mean() == pytest.approx(MISTYPED.mean(), rel=0.05)


@pytest.mark.parametrize("sampler", ["balancing", "halfway", "cleaning"])
def test_a_member_that_resamples_keeps_its_rate(sampler):
    imblearn = pytest.importorskip("imblearn")
    sampler = {
        "balancing": imblearn.over_sampling.SMOTE(random_state=0),
        "halfway": imblearn.over_sampling.SMOTE(sampling_strategy=0.4, random_state=0),
        "cleaning": imblearn.under_sampling.TomekLinks(),
    }[sampler]
    member = imblearn.pipeline.make_pipeline(sampler, LogisticRegression())
    model = DiverseEnsembleClassifier(member, 3, n_stages=1, random_state=0)
    ours, alone = (
        own.fit(X, RARE).predict_proba(X)[:, 1].mean() for own in (model, member)
    )
    assert ours == pytest.approx(alone, rel=0.15)


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_gets_fractional_weights_in_each_step_that_takes_them(routing):
    exposure = np.random.default_rng(1).uniform(0.1, 1, 300)
    rate = np.random.default_rng(2).poisson(exposure * np.exp(X[:300, 0])) / exposure
    member = make_pipeline(StandardScaler(), PoissonRegressor(alpha=0.3))
    with config_context(enable_metadata_routing=routing):
        model = DynamicSelectionRegressor([member], aggregator="average")
        model.fit(X[:300], rate, sample_weight=exposure)
    weights = {f"{name}__sample_weight": exposure for name in member.named_steps}
    alone = member.fit(X[:300], rate, **weights)
    assert_allclose(model.predict(X), alone.predict(X), rtol=1e-4)


def test_whole_weights_stay_repeats_for_a_step_that_takes_none():
    weight = 1 + 9 * (X[:200, 1] > 1)
    member, rows = make_pipeline(PCA(1), Ridge()), np.repeat(np.arange(200), weight)
    model = DynamicSelectionRegressor([member], aggregator="average")
    model.fit(X[:200], NUMBERS[:200], sample_weight=weight)
    assert_allclose(model.predict(X), member.fit(X[rows], NUMBERS[rows]).predict(X))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda own: CalibratedClassifierCV(own, cv=2),
        lambda own: VotingClassifier([("a", own), ("b", own)], voting="soft"),
    ],
)
def test_a_column_that_a_wrapped_pipeline_drops_is_not_embedded(wrap):
    frame = pd.DataFrame(X[:300], columns=list("abc")).assign(outcome=RARE[:300])
    drop = make_column_transformer(("drop", ["outcome"]), remainder="passthrough")
    member = wrap(make_pipeline(drop, LogisticRegression()))
    model = DiverseEnsembleClassifier(member, 2, n_stages=1, random_state=0)
    model.fit(frame, RARE[:300])
    assert_allclose(model.embed(frame), model.embed(frame.assign(outcome=0)))
