"""Thresholds and losses reach the export, and thresholds the reports."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sk_dive import DiverseEnsembleRegressor
from sk_dive.inspection import explain, member_report, prune, uncertainty
from sk_dive.nets import DefaultNetRegressor
from sk_dive.presets import (
    TableBoostingRegressor,
    TableForestRegressor,
    TableLinearRegressor,
)
from tests.export.cases import assert_serves_alike, ensemble, numbers, serve, to_onnx

X, CODES, NEW = numbers(n_classes=2)
Y = np.array(["fraud", "honest"])[CODES]
COST = np.exp(X[:, 0] / 2) * np.random.default_rng(0).exponential(size=len(X))


def classifier():
    return ensemble(
        LogisticRegression(C=0.02), Y, aggregator="average", init="bootstrap"
    )


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def tuned(label):
    scoring = make_scorer(f1_score, pos_label=label)
    return TunedThresholdClassifierCV(scaled(classifier()), scoring=scoring, cv=2)


THRESHOLDS = {
    "low": lambda: FixedThresholdClassifier(classifier(), threshold=0.4),
    "high, first class": lambda: scaled(
        FixedThresholdClassifier(classifier(), threshold=0.6, pos_label="fraud")
    ),
    "frozen": lambda: FixedThresholdClassifier(
        FrozenEstimator(classifier().fit(X, Y)), threshold=0.6
    ),
    "tuned, first class": lambda: tuned("fraud"),
    "tuned, second class": lambda: tuned("honest"),
}


@pytest.mark.parametrize("name", THRESHOLDS)
def test_the_export_and_the_reports_see_through_a_threshold(name):
    model = THRESHOLDS[name]().fit(X, Y)
    labels, proba = model.predict(NEW), model.predict_proba(NEW)
    assert (labels != model.classes_[proba.argmax(axis=1)]).any()

    served = serve(to_onnx(model, X[:5]), NEW)
    assert_array_equal(served[0], labels)
    assert_allclose(served[1], proba, atol=1e-5)

    table = explain(model, NEW)
    assert table["prediction"] == labels.tolist()
    assert_allclose(table["probability"], proba[labels[:, None] == model.classes_])
    assert_allclose(uncertainty(model, NEW)["total"], -(proba * np.log(proba)).sum(1))
    assert_allclose(prune(model, X, Y, 3).predict_proba(NEW), proba)
    assert_array_equal(prune(model, X, Y, 3).predict(NEW), labels)
    assert len(member_report(prune(model, X, Y, 2), X, Y)["member"]) == 2
    assert len(member_report(model, X, Y)["member"]) == 3


def test_a_searched_threshold_is_exported():
    search = GridSearchCV(THRESHOLDS["low"](), {"threshold": [0.3]}, cv=2).fit(X, Y)
    assert_array_equal(serve(to_onnx(search, X[:5]), NEW)[0], search.predict(NEW))


@pytest.mark.parametrize("loss", ["absolute_error", "poisson", "gamma", "quantile"])
def test_the_export_honours_the_loss(loss):
    members = [
        DefaultNetRegressor(max_epochs=2),
        TableBoostingRegressor(),
        TableForestRegressor(),
        TableLinearRegressor(),
    ]
    model = DiverseEnsembleRegressor(members, 4, n_stages=1, aggregator="average")
    model.set_params(loss=loss, quantile=0.8 if loss == "quantile" else None)
    model.set_params(init="bootstrap", random_state=0)
    assert_serves_alike(model.fit(X, COST), NEW)


def test_exported_rates_are_positive_whatever_the_members_say():
    model = ensemble(Ridge(), COST, loss="poisson", aggregator="average").fit(X, COST)
    assert model.member_predictions(9 * NEW).mean(axis=1).min() < 0
    assert serve(to_onnx(model, X[:5]), 9 * NEW)[0].min() > 0
