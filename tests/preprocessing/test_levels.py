"""Which spellings are one level, and which levels a saved model may hold."""

import pickle
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sk_dive import BaggingEnsembleClassifier
from sk_dive.preprocessing import TableEncoder
from tests.members.zoo import small, small_net

RNG = np.random.default_rng(0)
N = 400
Y = RNG.integers(2, size=N)
NOISE = RNG.normal(size=N)
CITIES = np.array(["Zürich", "Genève"], dtype=object)[Y]
NAMES = np.array([f"secret{row:03}" for row in range(N)], dtype=object)


def table(cells):
    return pd.DataFrame({"c": list(cells), "noise": NOISE})


def secrets_in(model):
    return pickle.dumps(model).count(b"secret")


@pytest.mark.parametrize(
    "respell", [str.upper, " {} ".format, lambda s: unicodedata.normalize("NFD", s)]
)
def test_spellings_are_one_level_in_the_fit_and_later(respell):
    typed = table(respell(c) if row % 3 == 0 else c for row, c in enumerate(CITIES))
    clean = TableEncoder().fit(table(CITIES), Y)
    expected = clean.transform(table(CITIES))
    assert_array_equal(clean.transform(typed), expected)
    assert_array_equal(TableEncoder().fit_transform(typed, Y), expected)


@pytest.mark.parametrize("y", [Y, Y + NOISE / 2])
def test_spellings_stay_apart_if_the_targets_differ(y):
    encoder = TableEncoder().fit(table(np.array(["aa", "Aa"])[Y]), y)
    assert encoder.get_feature_names_out().tolist() == ["c_Aa", "c_aa", "noise"]
    assert_array_equal(encoder.transform(table([" Aa"] * N))[0, :2], [1, 0])


@pytest.mark.parametrize("weight", [None, 5, 0.1])
@pytest.mark.parametrize(
    "cells",
    [
        np.r_[NAMES[:5], CITIES[5:]],
        np.r_[NAMES[:200], [f"shop{row % 50}" for row in range(200)]],
        [f"seen in {city} by {name}" for city, name in zip(CITIES, NAMES, strict=True)],
        np.r_[NAMES[:2], NOISE[2:].astype(str)],
    ],
    ids=["few levels", "many levels", "texts", "numbers"],
)
@pytest.mark.filterwarnings("ignore:.*read as a gap")
def test_what_one_sample_holds_is_stored_neither_by_name_nor_by_target(cells, weight):
    encoder = TableEncoder().fit(table(cells), Y, weight)
    assert not secrets_in(encoder)
    others = [cell.replace("secret", "nobody") for cell in cells]
    assert_allclose(encoder.transform(table(cells)), encoder.transform(table(others)))


@pytest.mark.parametrize("form", ["{}", "a note on {} and more"])
def test_what_one_group_holds_is_not_stored(form):
    groups = np.arange(N) // 4
    X = table(map(form.format, np.where(groups < 50, NAMES[groups], CITIES)))
    assert secrets_in(TableEncoder().fit(X, Y))
    assert not secrets_in(TableEncoder().fit(X, Y, groups=groups))


@pytest.mark.parametrize(
    "member", [make_pipeline(TableEncoder(), LogisticRegression()), small_net()]
)
@pytest.mark.parametrize(
    "params",
    [
        {"kind": BaggingEnsembleClassifier},
        {"class_weight": "balanced"},
        {"class_weight": {False: 2, True: 5}},
    ],
)
def test_a_sample_that_is_drawn_twice_or_weighted_up_is_still_one(member, params):
    """The other column takes too few values to tell the samples apart."""
    X = pd.DataFrame({"name": NAMES, "city": CITIES})
    model = small(member, aggregator="local_loss", **params).fit(X, NOISE > 1.2)
    assert not secrets_in(model)


@pytest.mark.parametrize("routing", [False, True])
def test_the_encoder_in_a_member_gets_the_ensembles_groups(routing):
    groups = np.arange(N) // 4
    X = table(np.where(groups < 50, NAMES[groups], CITIES))
    member = make_pipeline(TableEncoder(), LogisticRegression())
    with config_context(enable_metadata_routing=routing):
        model = small(member, aggregator="local_loss").fit(X, Y, groups=groups)
    assert not secrets_in(model)


@pytest.mark.parametrize("weight", [None, 1 / N])
def test_equal_samples_share_a_level_if_nothing_could_tell_them_apart(weight):
    Z = TableEncoder().fit_transform(CITIES, Y, weight)
    assert_array_equal(Z, np.eye(2)[1 - Y])


def test_training_samples_get_the_counts_that_new_ones_will():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": [f"s{i % 50}" for i in range(5000)]})
    X["size"], encoder = rng.normal(size=5000), TableEncoder()
    crossed = encoder.fit_transform(X, rng.integers(2, size=5000))
    count = encoder.get_feature_names_out().tolist().index("shop_count")
    assert abs(crossed[:, count].mean() - encoder.transform(X)[:, count].mean()) < 0.5
