import os

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive.aggregation import LocalLoss
from tests.members.zoo import NaNAnswers, SpyTree, sgd, small, small_net

KINDS = [
    DiverseEnsembleClassifier,
    BaggingEnsembleClassifier,
    RandInitEnsembleClassifier,
]
COLUMNS = list("abcde")


@pytest.mark.parametrize("kind", KINDS)
def test_they_work_in_pipelines_cross_validation_and_calibration(iris, kind):
    model = make_pipeline(StandardScaler(), small(LogisticRegression(), kind))
    assert cross_val_score(model, *iris, cv=2).min() > 0.85
    assert CalibratedClassifierCV(model, cv=2).fit(*iris).score(*iris) > 0.85


def test_a_parallel_grid_search_reaches_the_curriculum_members_and_aggregator(table):
    grid = {
        "estimators_per_sample": [(2, 1), (4, 3)],
        "estimator__max_depth": [1, 5],
        "aggregator__top_k": [1, 4],
    }
    model = small(aggregator=LocalLoss(), n_jobs=2)
    search = GridSearchCV(
        model, grid, cv=2, n_jobs=2, scoring="neg_log_loss", error_score="raise"
    )
    scores = search.fit(*table).cv_results_["mean_test_score"]
    assert len(set(scores)) == 8
    serial = small(aggregator=LocalLoss()).set_params(**search.best_params_)
    expected = cross_val_score(serial, *table, cv=2, scoring="neg_log_loss").mean()
    assert search.best_score_ == pytest.approx(expected)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_one_random_state_gives_one_model_at_any_n_jobs(table, backend, monkeypatch):
    monkeypatch.setattr("sk_dive._members.sklearn_trainer._SMALL_DATA", 0)
    X, y = pd.DataFrame(table[0]), table[1]
    members = [SpyTree(max_features=2), sgd()]
    with parallel_config(backend=backend):
        parallel = small(members, n_jobs=2).fit(X, y)
    assert_array_equal(
        parallel.predict_proba(X), small(members).fit(X, y).predict_proba(X)
    )
    assert (parallel.estimators_[0].pid_ != os.getpid()) == (backend == "loky")
    other = small(members, random_state=1).fit(X, y)
    assert (other.predict_proba(X) != parallel.predict_proba(X)).any()


def test_a_member_that_fails_in_a_worker_is_named_with_its_traceback(
    table, monkeypatch
):
    monkeypatch.setattr("sk_dive._members.sklearn_trainer._SMALL_DATA", 0)
    with pytest.raises(ValueError, match=r"stage 0, member 1 \(NaNAnswers\)") as error:
        small([sgd(), NaNAnswers()], n_estimators=2, n_jobs=2).fit(*table)
    assert "its answers contain NaN" in str(error.value.__cause__)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


CONTAINERS = {
    "lists": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "objects": lambda X: X.astype(object),
    "sparse": sparse.coo_array,
    "polars": lambda X: pl.DataFrame(X, schema=COLUMNS),
    "shuffled index": lambda X: pd.DataFrame(
        X, np.arange(len(X)) * 7 % len(X), COLUMNS
    ),
    "nullable": lambda X: pd.DataFrame(X, columns=COLUMNS, dtype="Float64"),
    "arrow": lambda X: pd.DataFrame(X, columns=COLUMNS, dtype="double[pyarrow]"),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("make", [lambda: None, small_net], ids=["tree", "net"])
def test_every_container_gives_the_model_of_a_plain_array(table, make, container):
    X, y = table[0][:90], np.array(["x", "y", "z"])[table[1][:90]]
    weight = np.arange(90) % 3
    expected = small(make()).fit(X, y, weight).predict_proba(X)
    X = CONTAINERS[container](X)
    if container == "polars":
        y, weight = pl.Series(y), pl.Series(weight)
    elif hasattr(X, "iloc"):
        y, weight = pd.Series(y, X.index, "category"), pd.Series(weight, X.index)
    model = small(make()).fit(X, y, weight)
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    assert model.classes_.tolist() == ["x", "y", "z"]
