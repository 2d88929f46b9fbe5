import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from sk_dive import Embedding
from sk_dive._data.rows import take_rows
from sk_dive._data.training_set import training_set
from sk_dive._geometry.embedding import given_embedding, learned_embedding
from sk_dive._geometry.encoding import fit_features
from tests.members.zoo import small

N = 200
RNG = np.random.default_rng(0)
Y = np.arange(N) % 2
NUMBERS = RNG.normal(size=(N, 4)) + 3 * Y[:, None]
COLOURS = np.array(["red", "blue"])[Y].tolist()
TEXTS = [
    " ".join(
        RNG.choice([["cat", "dog", "pet", "the"], ["oak", "elm", "fir", "the"]][y], 6)
    )
    for y in Y
]
DATES = pd.Timestamp("2020") + pd.to_timedelta(Y * 900 + RNG.integers(99, size=N), "D")
NOISE = RNG.normal(size=N)
KINDS = {
    "table": NUMBERS,
    "unlike scales": NUMBERS * [1e-20, 1, 1e10, 1e30],
    "beyond the squares of float64": NUMBERS * 1e200,
    "constant columns": np.c_[NUMBERS, np.full(N, 0.1), np.zeros(N)],
    "gaps": np.where(RNG.random((N, 4)) < 0.1, np.nan, NUMBERS),
    "a column of gaps": np.c_[NUMBERS, np.full(N, np.nan)],
    "booleans": NUMBERS > 1.5,
    "sparse": sparse.csr_array(NUMBERS),
    "wide sparse": sparse.hstack(
        [NUMBERS, sparse.random(N, 5000, 0.0002, random_state=0)], format="csr"
    ),
    "images": np.kron(NUMBERS.reshape(N, 1, 2, 2), np.ones((10, 10))),
    "pandas text": pd.DataFrame({"noise": NOISE, "colour": COLOURS}),
    "pandas category": pd.DataFrame({"colour": pd.Categorical([None, *COLOURS[1:]])}),
    "pandas nullable": pd.DataFrame({"n": pd.array([None, *Y[1:]], dtype="Int64")}),
    "pandas arrow": pd.DataFrame({"c": COLOURS, "x": NOISE}).convert_dtypes(
        dtype_backend="pyarrow"
    ),
    "pandas dates": pd.DataFrame({"when": DATES, "noise": NOISE}),
    "pandas zoned dates": pd.DataFrame({"when": DATES.tz_localize("UTC")}),
    "pandas free text": pd.DataFrame({"noise": NOISE, "review": TEXTS}),
    "polars text": pl.DataFrame({"noise": NOISE, "colour": [None, *COLOURS[1:]]}),
    "polars dates": pl.DataFrame({"when": DATES.to_numpy(), "noise": NOISE}),
    "pyarrow text": pa.table({"noise": NOISE, "colour": COLOURS}),
    "pandas lists": pd.DataFrame({"noise": NOISE, "tags": [[c] for c in COLOURS]}),
    "objects": np.array([NOISE, COLOURS], dtype=object).T,
    "list of texts": TEXTS,
    "array of texts": np.array(TEXTS),
    "records": [{"colour": c, "size": i % 5} for i, c in enumerate(COLOURS)],
}


def labelled(X, y):
    return training_set(object(), X, y, None, labels=True)


def learned(X, y):
    return learned_embedding(labelled(X, y), 0)


@pytest.mark.parametrize("kind", KINDS)
def test_auto_puts_unseen_samples_of_any_kind_near_their_class(kind):
    X, train = KINDS[kind], np.arange(150)
    embedding = learned(take_rows(X, train), Y[train])
    Z = embedding.transform(X)
    assert KNeighborsClassifier().fit(Z[:150], Y[:150]).score(Z[150:], Y[150:]) >= 0.9
    assert_allclose(embedding.transform(take_rows(X, np.array([0]))), Z[:1], atol=1e-8)


def test_new_categories_gaps_and_outliers_are_embedded_as_finite_numbers():
    embedding = learned(KINDS["pandas text"], Y)
    new = pd.DataFrame(
        {"noise": [np.nan, 1e308, np.inf], "colour": ["green", None, ""]}
    )
    assert np.isfinite(embedding.transform(new)).all()


def test_sparse_and_dense_samples_have_one_embedding():
    X, y = load_digits(n_class=2, return_X_y=True)
    dense = learned(X, y).transform(X)
    X = sparse.csr_array(X)
    assert_allclose(learned(X, y).transform(X), dense, atol=1e-3)


def test_passthrough_and_transformers_are_used_as_they_are(table):
    X, y = table
    assert_allclose(small(embedding="passthrough").fit(X, y).embed(X), X)
    pca = PCA(2)
    Z = small(embedding=pca, init="kmeans", aggregator="local_loss").fit(X, y).embed(X)
    assert not hasattr(pca, "components_")
    assert_allclose(Z, pca.fit_transform(X), atol=1e-8)


@pytest.mark.parametrize(("kind", "fault"), [("gaps", "NaN"), ("pandas text", "text")])
def test_passthrough_refuses_what_has_no_distance(kind, fault):
    with pytest.raises(ValueError, match=f"gave {fault}.*embedding='auto'"):
        given_embedding(None, labelled(KINDS[kind], Y), 0)


def test_an_embedding_stays_as_it_is_in_a_pipeline_and_in_another_ensemble(table):
    X, y = table
    first = small(aggregator="local_loss").fit(X, y)
    Z, others = first.embed(X), (X[:60], y[:60])
    for step in first.embedding_, FrozenEstimator(first.embedding_):
        pipeline = clone(make_pipeline(step, KNeighborsClassifier())).fit(*others)
        assert_allclose(pipeline[0].transform(X), Z)
    second = small(aggregator="local_loss", embedding=first.embedding_).fit(*others)
    assert_allclose(second.embed(X), Z)


def test_an_embedding_that_no_ensemble_made_says_where_to_get_one():
    with pytest.raises(NotFittedError, match="embedding_ of a fitted ensemble"):
        Embedding().fit(NUMBERS, Y)


@pytest.mark.parametrize("shape", [(4,), (1, 2, 2), (300,)])
def test_a_few_sentinel_values_do_not_flatten_the_others(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, np.prod(shape)))
    X[:, : max(1, X.shape[1] // 4)] += 5 * Y[:, None]
    spoiled = X.copy()
    for column in spoiled.T[: max(1, X.shape[1] // 4)]:
        column[rng.choice(N, 2)] = -1e9
    Z = learned(spoiled.reshape(N, *shape), Y).transform(X.reshape(N, *shape))
    assert KNeighborsClassifier().fit(Z[:150], Y[:150]).score(Z[150:], Y[150:]) >= 0.9


def test_empty_sparse_columns_take_no_room():
    X = HashingVectorizer().transform(TEXTS)
    assert len(pickle.dumps(learned(X, Y))) < 10_000
    assert len(pickle.dumps(given_embedding(None, labelled(X, Y), 0))) < 10_000


def test_many_columns_of_strings_give_a_narrow_embedding():
    levels = np.random.default_rng(0).choice(list("abcdefghijklmnopqrst"), (N, 30))
    X = pd.DataFrame(levels).assign(colour=COLOURS)
    Z = learned(X, Y).transform(X)
    assert Z.shape[1] == 64
    assert KNeighborsClassifier().fit(Z[:150], Y[:150]).score(Z[150:], Y[150:]) >= 0.9


def test_levels_do_not_carry_their_own_targets_into_the_embedding():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"shop": [f"s{i // 2}" for i in range(N)], "noise": NOISE})
    y = rng.integers(2, size=N)
    Z = learned(X, y).transform(X)
    assert cross_val_score(KNeighborsClassifier(), Z, y).mean() < 0.68


def test_an_instant_has_one_place_in_any_zone_and_unit():
    X = KINDS["pandas zoned dates"]
    later = X.assign(when=X["when"].dt.tz_convert("Asia/Tokyo").dt.as_unit("s"))
    embedding = learned(X, Y)
    assert_allclose(embedding.transform(later), embedding.transform(X))


def test_a_word_among_codes_that_looked_like_numbers_is_a_gap():
    embedding = learned(pd.DataFrame({"zip": (Y + 98100).astype(str)}), Y)
    Z = embedding.transform(pd.DataFrame({"zip": ["V6B 1A1", None]}))
    assert_allclose(Z[0], Z[1])


def test_numbers_that_have_become_strings_keep_their_place():
    X = pd.DataFrame({"a": [np.nan, *NOISE[1:]], "b": Y})
    later = X.astype(str).fillna("N/A").replace("nan", "N/A")
    assert_allclose(learned(X, Y).transform(later), learned(X, Y).transform(X))


def test_codes_in_a_categorical_dtype_have_no_order():
    X = pd.DataFrame({"code": pd.Categorical([1, 2, 300] * 10)})
    Z = fit_features(X, np.ones(30), 0).transform(X[:3])
    assert_allclose(pdist(Z), np.sqrt(2))
