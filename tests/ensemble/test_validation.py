import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.linear_model import SGDRegressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sk_dive import DiverseEnsembleRegressor, RandInitEnsembleClassifier
from tests.members.zoo import SpyTree, sgd, small, small_net


@pytest.fixture
def halves(table):
    X, y = table
    return (X[:160], y[:160]), {"X_val": X[160:], "y_val": y[160:]}


@pytest.mark.parametrize("make", [SpyTree, sgd, small_net])
def test_each_stage_is_scored_and_scoring_changes_no_member(halves, make):
    train, val = halves
    weight = np.arange(80) % 4
    model = small(make(), n_stages=3).fit(*train, **val, sample_weight_val=weight)
    scores = model.history_["validation_score"]
    assert len(scores) == 3
    predicted = model.predict(val["X_val"])
    assert scores[-1] == pytest.approx(
        accuracy_score(val["y_val"], predicted, sample_weight=weight)
    )
    unscored = small(make(), n_stages=3, aggregator="ola").fit(*train)
    assert_array_equal(model.member_proba(train[0]), unscored.member_proba(train[0]))
    assert "validation_score" not in unscored.history_


def test_the_score_stands_in_the_last_cycle_of_its_stage(table):
    model = small(sgd(), cycles_per_stage=2, validation_fraction=0.2).fit(*table)
    assert np.isnan(model.history_["validation_score"]).tolist() == [1, 0, 1, 0]


def test_the_fraction_is_stratified_and_no_copy_of_it_is_trained_on(table):
    X, y = np.tile(table[0], (2, 1)), np.tile(table[1], 2)
    model = small(SpyTree(), RandInitEnsembleClassifier, validation_fraction=0.25)
    model.set_params(aggregator="local_loss").fit(X, y)
    aside = ~np.isin(X[:, 0], model.estimators_[0].X_[:, 0])
    assert np.abs(np.bincount(y[aside]) - 0.25 * np.bincount(y)).max() <= 2
    assert_array_equal(model.assignment_[:, 0], ~aside)
    assert not aside[model.aggregator_samples_].any()
    assert model.history_["validation_score"][-1] == model.score(X[aside], y[aside])


def test_a_class_of_one_sample_is_never_set_aside(table):
    y = np.r_[3, table[1][1:]]
    model = small(kind=RandInitEnsembleClassifier, validation_fraction=0.99)
    assert set(y[model.fit(table[0], y).assignment_[:, 0]]) == {0, 1, 2, 3}


def test_early_stopping_stops_and_restores_the_best_stage(table):
    # Training moves away from these validation targets, so the first stage is best.
    X, y = table[0], table[0][:, 0]
    member = SGDRegressor(learning_rate="constant", eta0=1e-4)
    params = {"n_stages": 9, "steps_per_cycle": 3, "n_iter_no_change": 2}
    model = small(member, DiverseEnsembleRegressor, early_stopping=True, **params)
    scores = model.fit(X, y, X_val=X, y_val=-y).history_["validation_score"]
    assert scores[0] > scores[1] > scores[2]
    assert (len(scores), model.best_stage_) == (3, 0)
    assert r2_score(-y, model.predict(X)) == pytest.approx(scores[0])
    model.fit(X, y, X_val=X, y_val=y)
    assert model.best_stage_ == 8
    assert not hasattr(model.set_params(early_stopping=False).fit(X, y), "best_stage_")


def test_early_stopping_restores_nets_that_trained_on_in_place(halves):
    train, val = halves
    val["y_val"] = (val["y_val"] + 1) % 3
    model = small(
        small_net(), RandInitEnsembleClassifier, n_stages=6, early_stopping=True
    )
    scores = model.fit(*train, **val).history_["validation_score"]
    assert model.score(val["X_val"], val["y_val"]) == max(scores) > scores[-1]


def test_early_stopping_alone_sets_a_tenth_aside(table):
    model = small(kind=RandInitEnsembleClassifier, early_stopping=True).fit(*table)
    assert model.assignment_[:, 0].sum() == 216


def test_a_pipeline_transforms_x_val_when_asked(halves):
    (X, y), val = halves
    val["X_val"] = val["X_val"] + 100
    with sklearn.config_context(enable_metadata_routing=True):
        model = small().set_fit_request(X_val=True, y_val=True)
        steps = [("scale", StandardScaler()), ("model", model)]
        pipeline = Pipeline(steps, transform_input=["X_val"]).fit(X + 100, y, **val)
    assert model.history_["validation_score"][-1] == pipeline.score(*val.values())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        ({"y_val": None}, "y_val is None"),
        (
            {"X_val": np.ones((80, 2))},
            "X_val and y_val are not valid. X has 2 features",
        ),
        ({"y_val": np.full(80, 9)}, r"X_val and y_val are not valid. The labels \[9\]"),
    ],
)
def test_bad_validation_samples_are_refused_before_training(
    halves, spy, spoil, message
):
    with pytest.raises(ValueError, match=message):
        small(SpyTree()).fit(*halves[0], **halves[1] | spoil)
    assert not spy.CALLS


def test_a_fraction_of_too_few_samples_is_refused():
    with pytest.raises(ValueError, match="can spare none of the 2"):
        small(validation_fraction=0.5).fit(np.eye(2), [0, 1])
