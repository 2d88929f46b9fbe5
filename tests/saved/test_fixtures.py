"""The models that each format saved still open, answer and go on learning."""

import json
import lzma
import os
import pickle
from functools import cache

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import Version
from sklearn.base import clone, is_regressor

from sk_dive._data.saving import FORMAT_VERSION
from tests.saved import recipes
from tests.saved.make import HERE, library_versions

FORMATS = range(1, FORMAT_VERSION + 1)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@cache
def pickles(number):
    content = (HERE / f"format{number}.pickle.xz").read_bytes()
    return pickle.loads(lzma.decompress(content))


def saved(group):
    return [(number, name) for number in FORMATS for name in pickles(number)[group]]


def require_libraries(number):
    made_with = json.loads((HERE / f"format{number}.json").read_text())
    for name, installed in library_versions().items():
        if Version(installed).release[:2] != Version(made_with[name]).release[:2]:
            stop = pytest.skip if os.environ.get("SK_DIVE_LOWEST") else pytest.fail
            stop(
                f"The models of format {number} were saved with {name} "
                f"{made_with[name]}, but {installed} is installed; run `make test`, "
                "which installs the releases that they need."
            )


def load(number, group, name):
    require_libraries(number)
    return pickle.loads(pickles(number)[group][name])


def load_fitted(number, name):
    model, X, y, expected = load(number, "fitted", name)
    return model, pd.DataFrame(X) if isinstance(X, dict) else X, y, expected


def assert_answers(model, X, expected, atol=1e-5):
    for method, values in expected.items():
        given = model.labels_ if method == "labels_" else getattr(model, method)(X)
        if values.dtype.kind == "f":
            assert_allclose(given, values, atol=atol, err_msg=method)
        else:
            assert_array_equal(given, values, err_msg=method)


def answer(model, X):
    if hasattr(model, "predict_proba") and not is_regressor(model):
        return model.predict_proba(X)
    return model.predict(X) if hasattr(model, "predict") else model.labels_


@pytest.mark.parametrize(("number", "name"), saved("fitted"))
def test_a_saved_model_answers_as_it_did_and_does_when_saved_again(number, name):
    model, X, _, expected = load_fitted(number, name)
    assert_answers(model, X, expected)
    assert_answers(pickle.loads(pickle.dumps(model)), X, expected)


def test_models_that_joblib_saved_in_format_1_answer_as_they_did():
    require_libraries(1)
    models = joblib.load(HERE / "format1.joblib.xz")
    X, y = recipes.X, recipes.Y
    assert len(models) > 30
    for name, (model, expected) in models.items():
        assert_allclose(answer(model, X), expected, atol=1e-5, err_msg=name)
    assert models["partial_fit"][0].partial_fit(X, y).score(X, y) > 0.6


def steps_taken(model):
    """Count the updates of the members that scikit-learn trains step by step."""
    return sum(getattr(member, "t_", 0) for member in getattr(model, "estimators_", []))


@pytest.mark.filterwarnings("ignore:fit keeps none of its samples")
@pytest.mark.parametrize("number", FORMATS)
@pytest.mark.parametrize("way", ["partial_fit", "warm_start"])
@pytest.mark.slow
def test_saved_models_go_on_from_what_they_learned(number, way):
    went_on = []
    for name in pickles(number)["fitted"]:
        model, X, y, _ = load_fitted(number, name)
        if not hasattr(model, way) or getattr(model, "samples_per_estimator", None):
            continue
        stepwise, fresh = hasattr(model, "partial_fit"), clone(model)
        before, score, steps = answer(model, X), model.score(X, y), steps_taken(model)
        for each in (model, fresh) if stepwise else (model,):
            if way == "warm_start":
                each.set_params(warm_start=True).fit(X, y)
            else:
                each.partial_fit(X, y, None if is_regressor(model) else np.unique(y))
        assert model.score(X, y) > score - 0.35, name
        if stepwise:
            assert not np.array_equal(answer(model, X), before), name
            assert not np.array_equal(answer(model, X), answer(fresh, X)), name
            assert steps_taken(model) > steps or not steps, name
        went_on.append(name)
    assert {"partial_fit", "pruned", "early_stopping", "last_layer"} <= set(went_on)


@pytest.mark.parametrize("number", FORMATS)
def test_a_saved_stream_remembers_the_classes_that_the_next_batch_lacks(number):
    model, X, y, _ = load_fitted(number, "partial_fit_strings")
    model.partial_fit(X[:5], y[:5])
    assert set(y[:5]) == {"setosa"}
    assert len(model.aggregator_samples_) == len(X)
    assert set(model.predict(X)) == set(y)


@pytest.mark.parametrize(("number", "name"), saved("unfitted"))
def test_a_model_that_was_saved_unfitted_fits_as_its_clone_does(number, name):
    model = load(number, "unfitted", name)
    X, y = recipes.X, recipes.Y.astype(float if is_regressor(model) else int)
    twin = clone(model)
    for each in model, twin:
        if hasattr(each, "module"):
            torch.manual_seed(0)
        each.fit(X, y)
    assert_allclose(answer(model, X), answer(twin, X))


@pytest.mark.parametrize(("number", "name"), saved("displays"))
def test_a_saved_display_draws(number, name):
    import matplotlib.pyplot as plt

    figure = load(number, "displays", name).plot().figure_
    assert figure.axes[0].has_data()
    plt.close(figure)


@pytest.mark.parametrize("number", FORMATS)
def test_saved_classes_and_functions_are_those_that_are_exported(number):
    exported = {".".join(path): v for path, v in recipes.public_names().items()}
    for name, content in pickles(number)["exported"].items():
        assert pickle.loads(content) is exported[name]


@pytest.mark.parametrize("number", FORMATS)
def test_the_makefile_pins_the_releases_that_saved_the_models(number):
    makefile = (HERE.parents[1] / "Makefile").read_text()
    for name, made in json.loads((HERE / f"format{number}.json").read_text()).items():
        major, minor = Version(made).release[:2]
        assert f"{name}=={major}.{minor}." in makefile
