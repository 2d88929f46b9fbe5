"""scikit-learn's own checks, with no expected failure."""

import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    DynamicSelectionRegressor,
    RandInitEnsembleClassifier,
)

CLASSIFIERS = [
    DiverseEnsembleClassifier,
    BaggingEnsembleClassifier,
    RandInitEnsembleClassifier,
]
DEFAULTS = [DiverseEnsembleClassifier(), DiverseEnsembleRegressor()]
# Each net adds to the time of every check.
DEFAULTS += [kind(n_estimators=3) for kind in CLASSIFIERS[1:]]
TABULAR = [
    kind("tabular", 4) for kind in (DiverseEnsembleClassifier, DiverseEnsembleRegressor)
]
BOUND = {"n_estimators": "auto", "samples_per_estimator": 40, "n_stages": 1}
BOUNDED = [
    DiverseEnsembleClassifier(DecisionTreeClassifier(), **BOUND),
    DiverseEnsembleRegressor(Ridge(), **BOUND),
]
FEW = {"n_estimators": 3, "n_stages": 2}
OTHERS = [
    *(kind(LogisticRegression(), **FEW) for kind in CLASSIFIERS),
    *(kind(DecisionTreeClassifier(), **FEW) for kind in CLASSIFIERS),
    DiverseEnsembleRegressor(Ridge(), **FEW),
    DiverseEnsembleRegressor(DecisionTreeRegressor(), **FEW),
    DynamicSelectionRegressor([Ridge(), DecisionTreeRegressor()]),
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    DEFAULTS + TABULAR + BOUNDED + OTHERS,
    ids=lambda e: " ".join(repr(e).split()),
)
def test_check_estimator_passes(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 50
    assert not [
        (result["check_name"], result["exception"])
        for result in results
        if result["status"] not in ("passed", "skipped")
    ]
