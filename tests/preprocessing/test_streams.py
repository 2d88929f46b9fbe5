"""``partial_fit`` learns from what the first batch did not show."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sk_dive import DiverseEnsembleClassifier
from sk_dive.nets import DefaultNetClassifier

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=700)
NOISE = RNG.normal(size=700)
WORDS = np.array(["cold", "warm"], dtype=object)[Y]
#: The first batch's cell, and the later cells, which decide the label.
COLUMNS = {
    "empty, then numbers": (np.nan, Y + NOISE / 9),
    "constant, then numbers": (0.0, Y + NOISE / 9),
    "empty, then levels": (None, WORDS),
    "one level, then others": ("mild", WORDS),
    "few levels, then many": (
        ["a", "b"] * 50,
        WORDS + RNG.choice([*"abcdefghijklmnopqrst"], 700),
    ),
    "no gaps, then gaps": (NOISE[:100], np.where(Y, np.nan, NOISE / 9)),
    "empty, then texts": (None, [f"a {w} day {i}" for i, w in enumerate(WORDS)]),
}


def streamed(model, X):
    for rows in slice(100), slice(100, 350), slice(350, 600):
        model.partial_fit(X[rows], Y[rows], classes=[0, 1])
        model = pickle.loads(pickle.dumps(model))
    return model.score(X[600:], Y[600:])


def ensemble(**params):
    return DiverseEnsembleClassifier(
        n_estimators=2, steps_per_cycle=20, random_state=0, **params
    )


@pytest.mark.parametrize("case", COLUMNS)
@pytest.mark.parametrize("build", [DefaultNetClassifier, ensemble])
def test_a_column_is_learnt_once_it_shows_something(build, case):
    first, later = COLUMNS[case]
    X = pd.DataFrame({"noise": NOISE[::-1], "c": later})
    X.loc[:99, "c"] = first
    assert streamed(build(), X) > 0.9


@pytest.mark.parametrize("engine", ["auto", "separate"])
def test_columns_of_a_wide_matrix_are_learnt_late_and_kept_apart(engine):
    """The two columns are a power of two apart, so that folding would join them."""
    columns = np.where(np.arange(700) < 100, 0, 7 + 8192 * Y)
    X = sparse.csr_array((np.ones(700), (np.arange(700), columns)), (700, 50_000))
    assert streamed(ensemble(engine=engine), X) == 1


def test_a_wide_dense_matrix_is_not_folded():
    X = np.zeros((100, 4200))
    X[np.arange(100), 7 + 4096 * Y[:100]] = 1
    assert DefaultNetClassifier().fit(X, Y[:100]).score(X, Y[:100]) == 1


def test_new_inputs_move_no_answer_until_they_are_trained():
    X = pd.DataFrame({"x": NOISE, "c": np.where(np.arange(700) < 100, "mild", WORDS)})
    net = DefaultNetClassifier().partial_fit(X[:100], Y[:100])
    before, width = net.predict_proba(X), net.module_.layers[0].in_features
    net.partial_fit(X, Y, epochs=0)
    assert net.module_.layers[0].in_features > width
    assert_allclose(net.predict_proba(X), before)
