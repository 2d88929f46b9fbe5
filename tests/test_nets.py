import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import LRScheduler
from skorch.dataset import ValidSplit

from sk_dive._data.task import Classification
from sk_dive._data.training_set import TrainingSet
from sk_dive._members.skorch import start_nets
from sk_dive._members.skorch.schedule import make_plan, timetable
from sk_dive._members.trainer import Budget
from sk_dive.nets import DefaultNetClassifier, DefaultNetRegressor

X, y = load_iris(return_X_y=True)


def fit(X, y, kind=DefaultNetClassifier, **params):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return kind(**{"max_epochs": 6} | params).fit(X, y)


def test_the_classifier_works_alone_on_a_frame_with_string_labels():
    labels = np.array(["c", "a", "b"])[y]
    net = fit(pd.DataFrame(X), labels, max_epochs="auto")
    assert net.classes_.tolist() == ["a", "b", "c"]
    assert net.score(pd.DataFrame(X), labels) > 0.95
    assert_array_equal(pickle.loads(pickle.dumps(net)).predict(X), net.predict(X))


def test_parameters_can_be_cloned_set_and_searched():
    net = clone(DefaultNetClassifier(max_epochs=2, train_split=ValidSplit(5)))
    net.set_params(module__activation="tanh", optimizer__weight_decay=0.5)
    search = GridSearchCV(net, {"module__hidden_layer_sizes": [(7,)]}, cv=2).fit(X, y)
    best = search.best_estimator_
    assert isinstance(best.module_.layers[2], torch.nn.Tanh)
    assert best.module_.layers[1].weight.shape == (7, 16)
    assert best.optimizer_.defaults["weight_decay"] == 0.5


def test_a_second_fit_forgets_the_first():
    net = fit(X, y).fit(X[:100, :2], y[:100] + 5)
    assert net.classes_.tolist() == [5, 6]
    with pytest.raises(ValueError, match=r"X has 4 features.*expecting 2"):
        net.predict(X)


def test_partial_fit_takes_its_classes_from_the_first_call():
    net = DefaultNetClassifier(max_epochs=1).partial_fit(
        X[:9], y[:9], classes=[0, 1, 2]
    )
    assert net.partial_fit(X, y).predict_proba(X).shape == (150, 3)
    with pytest.raises(ValueError, match=r"new labels \[3\]"):
        net.partial_fit(X, y + 1)


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e30, 0), (1e200, 0), (1e-30, 0), (1, 1e9), (1e24, 1e30)]
)
def test_the_units_of_the_input_do_not_matter(scale, offset):
    plain = np.column_stack([X, np.ones(150)])
    moved = plain * scale + offset
    expected = fit(plain, y).predict_proba(plain)
    assert_allclose(fit(moved, y).predict_proba(moved), expected, atol=1e-3)


def test_a_members_scales_are_the_weighted_ones_of_the_whole_training_set():
    weight = np.arange(150) % 4 + 1
    images = X.reshape(-1, 2, 2)
    data = TrainingSet(images, y, weight.astype(float), Classification(np.arange(3)))
    [net] = start_nets([DefaultNetClassifier()], [0], [0], data)
    repeated = np.repeat(X, weight, axis=0)
    assert_allclose(net.module_.x_moments, [repeated.mean(0), repeated.std(0)])


def test_a_scheduler_callback_replaces_the_built_in_schedule():
    net = fit(X, y, lr=0.1, callbacks=[LRScheduler("StepLR", step_size=3)])
    assert_allclose(net.history[:, "event_lr"], [0.1] * 3 + [0.01] * 3)
    assert_allclose(net.optimizer_.param_groups[0]["lr"], 0.001)


def test_a_rare_column_is_not_scaled_up_above_the_common_ones():
    rare = np.arange(150)[:, None] == 0
    module = fit(rare[:, None], y, max_epochs=0).module_
    assert 1.9 < module.standardise(torch.ones(1, 1)) < 2.1  # Its z-score is 12.


def test_images_are_flattened():
    images = X.reshape(-1, 1, 2, 2)
    flat = X[:, None]
    expected = fit(flat, y).predict_proba(flat)
    assert_array_equal(fit(images, y).predict_proba(images), expected)


def test_wide_sparse_input_is_read_like_dense_input():
    rng = np.random.default_rng(0)
    labels = np.arange(30) % 2
    wide = sparse.lil_array((30, 100_000))
    wide[np.arange(30), rng.integers(100_000, size=30)] = 1
    wide[labels == 1, 99_999] = 1
    net = fit(wide.tocsr(), labels, module__hidden_layer_sizes=(8,), max_epochs="auto")
    assert net.module_.layers[0].in_features == len(set(wide.nonzero()[1]))
    assert net.score(wide.tocsr(), labels) == 1
    some = wide.tocsr()[:3]
    assert_allclose(net.predict_proba(some), net.predict_proba(some.toarray()))


@pytest.mark.parametrize("targets", [X[:, 3] * 1e30, X[:, 2:] * [1e-6, 1] + [0, 1e9]])
def test_the_regressor_learns_targets_of_any_size_and_shape(targets):
    net = fit(X[:, :3], targets, DefaultNetRegressor, max_epochs=15)
    assert net.predict(X[:, :3]).shape == targets.shape
    assert net.score(X[:, :3], targets) > 0.9


@pytest.mark.parametrize(
    "params",
    [
        {"module__activation": "swish"},
        {"module__dropout": 1},
        {"module__hidden_layer_sizes": 0},
        {"batch_size": "all"},
        {"max_epochs": 1.5},
    ],
)
def test_a_bad_parameter_is_named(params):
    [(name, value)] = params.items()
    with pytest.raises(ValueError, match=f"{name}={value!r} is not valid"):
        fit(X, y, **params)


def test_each_cycle_of_the_rate_ends_near_0_and_is_as_long_as_all_before():
    net = DefaultNetClassifier(lr=1.0, lr_cycles=3, max_epochs=80, batch_size=-1)
    table = timetable(net.initialize(), make_plan(net, 150, Budget()))
    rates = np.array([settings["lr"] for [settings] in table])
    rises = np.flatnonzero(np.diff(np.sign(np.diff(rates))) > 0) + 2
    assert rises.tolist() == [20, 40]
    assert rates[[19, 39, 79]].max() < 0.01 < 0.9 < rates[20:40].max()


def test_the_embedding_lets_a_net_follow_a_number_that_acts_in_waves():
    x = np.random.default_rng(0).uniform(-1, 1, (800, 1))
    params = {"max_epochs": 12, "module__hidden_layer_sizes": (16,)}
    embedded, plain = (
        fit(x, np.sin(14 * x), DefaultNetRegressor, module__n_frequencies=n, **params)
        for n in (8, 0)
    )
    assert (
        plain.score(x, np.sin(14 * x)) < 0.5 < 0.9 < embedded.score(x, np.sin(14 * x))
    )
