"""The models for raw tables, alone."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from sk_dive import presets
from sk_dive.nets import DefaultNetRegressor
from sk_dive.preprocessing import TableEncoder

QUICK = {"learning_rate": 0.3, "max_iter": 25, "random_state": 0}
CLASSIFIERS = [
    presets.TableBoostingClassifier(**QUICK),
    presets.TableForestClassifier(8, random_state=0),
    presets.TableLinearClassifier(),
]
REGRESSORS = [
    presets.TableBoostingRegressor(**QUICK),
    presets.TableForestRegressor(8, random_state=0),
    presets.TableLinearRegressor(),
]
NET = DefaultNetRegressor(max_epochs=8, module__hidden_layer_sizes=(16,))
LOSSES = [(model, loss) for model in [*REGRESSORS, NET] for loss in model.losses[1:]]

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": np.where(rng.random(1200) < 0.1, np.nan, rng.normal(size=1200)),
        "town": rng.choice(["north", "south"], 1200),
    }
)
NORTH = (FRAME["town"] == "north").to_numpy()


def name(value):
    return value if isinstance(value, str) else type(value).__name__


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", CLASSIFIERS + REGRESSORS, ids=name)
def test_check_estimator_passes(model):
    results = check_estimator(model, on_fail=None)
    assert len(results) > 50
    assert not [
        (result["check_name"], result["exception"])
        for result in results
        if result["status"] not in ("passed", "skipped")
    ]


@pytest.mark.parametrize("model", CLASSIFIERS, ids=name)
def test_a_raw_frame_is_learnt_even_if_a_number_acts_both_ways(model):
    y = np.where(NORTH & (FRAME["size"].abs() > 0.8), "far", "near")
    assert clone(model).fit(FRAME[:900], y[:900]).score(FRAME[900:], y[900:]) > 0.93


@pytest.mark.parametrize(("model", "loss"), LOSSES, ids=name)
def test_each_loss_aims_at_its_own_statistic(model, loss):
    y = np.random.default_rng(1).exponential(np.where(NORTH, 5.0, 0.05))
    level = {"absolute_error": 0.5, "quantile": 0.9}.get(loss)
    model = clone(model).set_params(loss=loss, quantile=0.9)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        predicted = model.fit(FRAME, y).predict(FRAME)
    if level:
        assert np.mean((y < predicted)[NORTH]) == pytest.approx(level, abs=0.06)
    else:
        assert predicted.min() > 0
        assert predicted[NORTH].mean() == pytest.approx(5, rel=0.2)
        assert predicted[~NORTH].mean() < 0.2


@pytest.mark.parametrize("model", [*REGRESSORS, NET], ids=name)
def test_a_loss_or_a_target_that_cannot_be_trained_by_is_refused(model):
    with pytest.raises(ValueError, match="loss='huber' is not valid"):
        clone(model).set_params(loss="huber").fit(FRAME, 1.0 * NORTH)
    with pytest.raises(ValueError, match="loss='poisson' needs targets of 0 or more"):
        clone(model).set_params(loss="poisson").fit(FRAME, NORTH - 0.5)


def test_the_linear_model_reads_rare_words_as_tf_idf_does():
    # Each of 400 words tells its class, which is far more than topics can hold.
    rng = np.random.default_rng(0)
    word = rng.integers(400, size=2400)
    texts = [f"w{own} and f{rng.integers(30)} or f{rng.integers(30)}" for own in word]
    y = word % 4
    peer = make_pipeline(TfidfVectorizer(min_df=2), LogisticRegression())
    ours, theirs = (
        model.fit(texts[:2000], y[:2000]).score(texts[2000:], y[2000:])
        for model in (presets.TableLinearClassifier(), peer)
    )
    assert ours > theirs - 0.03 > 0.9


def test_the_linear_model_takes_the_penalty_that_the_validation_samples_favour():
    X = np.random.default_rng(0).normal(size=(90, 30))
    model = presets.TableLinearRegressor()
    assert model.fit(X, X[:, 0], X_val=X, y_val=X[:, 0]).alpha_ <= 1
    assert model.fit(X, X[:, 0], X_val=X, y_val=-X[:, 0]).alpha_ == 100


def test_the_forest_answers_as_its_trees_and_never_with_certainty():
    model = presets.TableForestClassifier(3, random_state=0).fit(FRAME, NORTH)
    votes = 3 * model.model_.predict_proba(model.encoder_.transform(FRAME))
    rates = [1 - NORTH.mean(), NORTH.mean()]
    assert_allclose(model.predict_proba(FRAME), (votes + rates) / 4)


def test_no_leaf_of_the_forest_holds_one_samples_number():
    y = np.random.default_rng(0).normal(size=len(FRAME))
    for tree in presets.TableForestRegressor(3).fit(FRAME, y).model_:
        assert not np.isclose(tree.tree_.value.ravel(), y[:, None], 0, 1e-12).any()


@pytest.mark.parametrize("member", dict(presets.tabular_regressors()))
def test_every_family_reads_the_table_by_the_given_encoder(member):
    encoder = TableEncoder(column_types={"town": "drop"})
    model = dict(presets.tabular_regressors(encoder))[member]
    model.set_params(**{"max_epochs": 1} if member == "nets" else {})
    model.set_params(encoder__column_types={"size": "drop"})
    model.fit(FRAME[:60], 1.0 * NORTH[:60])
    assert model.encoder_.column_types_ == {"size": "drop", "town": "category"}
    assert encoder.column_types == {"town": "drop"}
    with pytest.raises(ValueError, match="encoder='auto' is not valid"):
        clone(model).set_params(encoder="auto").fit(FRAME, 1.0 * NORTH)
