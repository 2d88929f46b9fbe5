import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from sk_dive import classic
from tests.classic.cases import answer, blobs, quick_estimators, small_net

X, y = blobs(90)
every = pytest.mark.parametrize(
    "model", quick_estimators(), ids=lambda model: type(model).__name__
)


def fit(model, X=X, y=y, **params):
    return clone(model).set_params(random_state=0).fit(X, y, **params)


def test_every_public_estimator_is_among_the_cases():
    assert {type(m).__name__ for m in quick_estimators()} == set(classic.__all__)


@every
@pytest.mark.filterwarnings("ignore")
def test_passes_check_estimator(model):
    check_estimator(model)


@pytest.mark.slow
@pytest.mark.parametrize("name", classic.__all__)
@pytest.mark.filterwarnings("ignore")
def test_passes_check_estimator_with_its_default_members(name, brief_nets):
    model = getattr(classic, name)()
    if name.startswith("Residual"):  # Further rounds would add only time.
        model.set_params(n_estimators=25)
    check_estimator(model)


@pytest.mark.parametrize("name", classic.__all__)
def test_works_with_no_arguments(name):
    side = np.arange(40) % 2
    points = np.random.default_rng(0).normal(size=(40, 2)) + 8 * side[:, None]
    model = getattr(classic, name)(random_state=0).fit(points, side)
    found = model.labels_ if hasattr(model, "labels_") else model.predict(points)
    assert abs(np.corrcoef(found, side)[0, 1]) > 0.99


@every
def test_frames_sparse_rows_and_text_labels_give_the_answers_of_plain_arrays(model):
    expected = answer(fit(model), X)
    labels = np.array(["ant", "bee", "cat"])[y] if is_classifier(model) else y
    names = list("abcdef")
    for form in (
        pd.DataFrame(X, columns=names, index=np.arange(90) // 2),
        pd.DataFrame(X),
        pl.DataFrame(X, schema=names),
        sparse.csr_array(X),
    ):
        fitted = fit(model, form, labels)
        assert_allclose(answer(fitted, form), expected, atol=1e-5)
        if is_classifier(model):
            assert set(fitted.predict(form)) <= set(labels)


@every
def test_a_failed_fit_leaves_the_fitted_model_as_it_was(model):
    fitted = fit(model)
    before = answer(fitted, X)
    with pytest.raises(ValueError, match="inf"):
        fitted.fit(sparse.csr_array(np.full((90, 300), np.inf)), y + 5)
    assert fitted.n_features_in_ == 6
    assert_array_equal(answer(fitted, X), before)


@every
def test_global_generators_stay_as_they_were_and_pickles_are_stamped(model):
    before = np.random.get_state()[1:3], torch.get_rng_state()  # noqa: NPY002
    fitted = clone(model).fit(X, y)
    expected = answer(fitted, X)
    np.testing.assert_equal(np.random.get_state()[1:3], before[0])  # noqa: NPY002
    assert torch.equal(torch.get_rng_state(), before[1])
    assert "_sk_dive_format" in fitted.__getstate__()
    assert_array_equal(answer(pickle.loads(pickle.dumps(fitted)), X), expected)


def test_a_mixture_of_certain_experts_gives_no_probability_above_one():
    mixture = fit(classic.MixtureOfExpertsClassifier(small_net(), 3), y=np.zeros(90))
    assert mixture.predict_proba(X).max() == 1


@every
def test_a_class_of_one_sample_keeps_its_column(model):
    if is_classifier(model):
        assert fit(model, y=np.r_[7, y[1:]]).predict_proba(X).shape == (90, 4)


def test_models_without_nets_import_neither_torch_nor_numba():
    code = (
        "import sys, sk_dive.classic as c;"
        "c.BoostingClassifier().fit([[0], [1]], [0, 1]).predict([[0]]);"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_named_levels_are_searched_with_routed_weights():
    levels = [("line", LogisticRegression()), ("knn", KNeighborsClassifier())]
    with config_context(enable_metadata_routing=True):
        cascade = classic.CascadeClassifier(levels).set_fit_request(sample_weight=True)
        cascade.set_score_request(sample_weight=False)
        search = GridSearchCV(cascade, {"knn__n_neighbors": [3]}, cv=2)
        search.fit(X, y, sample_weight=y < 2)
    assert search.best_estimator_.estimators_[1].n_neighbors == 3
    assert search.classes_.tolist() == [0, 1]


FROZEN = FrozenEstimator(DummyClassifier().fit(X, y))
LINE = LogisticRegression()


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("BoostingClassifier", {"mode": "x"}, "mode='x'"),
        ("BoostingClassifier", {"n_estimators": 0}, "n_estimators=0"),
        ("BoostingClassifier", {"learning_rate": 0}, "learning_rate=0"),
        ("BoostingClassifier", {"estimator": FROZEN}, "FrozenEstimator"),
        ("BoostingClassifier", {"n_iter_no_change": 0}, "n_iter_no_change=0"),
        (
            "BoostingClassifier",
            {"n_iter_no_change": 1, "validation_fraction": 0.001},
            "sets none of n_samples=90",
        ),
        (
            "BoostingClassifier",
            {"estimator": KNeighborsClassifier(), "mode": "reweight"},
            "pass mode='resample'",
        ),
        ("ResidualBoostingClassifier", {"estimator": LINE}, "regressor"),
        ("ResidualBoostingClassifier", {"subsample": 0}, "subsample=0"),
        ("ResidualBoostingRegressor", {"max_features": 7}, "max_features=7"),
        ("ResidualBoostingRegressor", {"max_features": 1.5}, "max_features=1.5"),
        ("ResidualBoostingRegressor", {"loss": "huber"}, "loss='huber'"),
        ("CascadeClassifier", {"threshold": [0.5, 0.6]}, "a list of 1"),
        ("CascadeClassifier", {"threshold": 80}, "threshold=80"),
        ("CascadeClassifier", {"estimators": []}, "empty"),
        ("CascadeClassifier", {"n_folds": 1}, "n_folds=1"),
        ("DistilledClassifier", {"student": FROZEN}, "cannot learn"),
        ("DistilledClassifier", {"teacher": [LINE]}, "a single classifier"),
        ("DistilledClassifier", {"n_synthetic": -1}, "n_synthetic=-1"),
        ("DropoutEnsembleClassifier", {"estimator": LINE}, "skorch"),
        ("MixtureOfExpertsClassifier", {"estimator": LINE}, "skorch"),
        ("MixtureOfExpertsClassifier", {"top_k": 0}, "top_k=0"),
        ("DecisionDAGClassifier", {"estimator": LINE}, "RandomForestClassifier"),
        ("WeightAveragingClassifier", {"shared_fraction": 0}, "shared_fraction=0"),
        ("WeightAveragingClassifier", {"estimator": make_pipeline(LINE)}, "around"),
        ("ConsensusClustering", {"estimator": LINE}, "fit_predict"),
        ("ConsensusClustering", {"n_clusters": 91}, "n_samples=90"),
    ],
)
def test_a_bad_parameter_is_named(name, params, message):
    with pytest.raises(ValueError, match=message):
        getattr(classic, name)(**params).fit(X, y)
