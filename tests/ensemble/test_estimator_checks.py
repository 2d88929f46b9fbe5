"""scikit-learn's own checks, with no expected failure. These are the slow tests."""

import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    RandInitEnsembleClassifier,
)

CLASSIFIERS = [
    DiverseEnsembleClassifier,
    BaggingEnsembleClassifier,
    RandInitEnsembleClassifier,
]
DEFAULTS = [
    DiverseEnsembleClassifier(),
    *(
        pytest.param(kind(), marks=pytest.mark.slow)
        for kind in [*CLASSIFIERS[1:], DiverseEnsembleRegressor]
    ),
]
TABULAR = [
    pytest.param(kind("tabular", 4), marks=pytest.mark.slow)
    for kind in (DiverseEnsembleClassifier, DiverseEnsembleRegressor)
]
BOUNDED = [
    pytest.param(
        kind(member, "auto", samples_per_estimator=40, n_stages=1),
        marks=pytest.mark.slow,
    )
    for kind, member in [
        (DiverseEnsembleClassifier, DecisionTreeClassifier()),
        (DiverseEnsembleRegressor, Ridge()),
    ]
]
FEW = {"n_estimators": 3, "n_stages": 2}
OTHERS = [
    *(kind(LogisticRegression(), **FEW) for kind in CLASSIFIERS),
    *(kind(DecisionTreeClassifier(), **FEW) for kind in CLASSIFIERS),
    DiverseEnsembleRegressor(Ridge(), **FEW),
    pytest.param(
        DiverseEnsembleRegressor(DecisionTreeRegressor(), **FEW), marks=pytest.mark.slow
    ),
]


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
