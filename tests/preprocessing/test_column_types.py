import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sk_dive.preprocessing import TableEncoder
from tests.members.zoo import small, small_net

RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(120, 3))
Y = VECTORS[:, 1] > 0
FRAME = pd.DataFrame(
    {
        "zip": RNG.choice([1010, 8001], 120),
        "code": RNG.choice(["01", "02", "10"], 120),
        "title": RNG.choice(["red fox", "red hen", "old fox"], 120),
        "born": pd.date_range("2020", periods=120).astype(str),
        "id": [f"r{row}" for row in range(120)],
    }
)


def test_a_declared_type_overrules_the_inferred_one():
    inferred = ["number", "category", "category", "time", "drop"]
    assert list(TableEncoder().fit(FRAME).column_types_.values()) == inferred
    types = {"zip": "category", "code": "number", "title": "text", "born": "drop"}
    encoder = TableEncoder(column_types=types).fit(FRAME)
    assert encoder.column_types_ == types | {"id": "drop"}
    names = encoder.get_feature_names_out().tolist()
    assert names[:4] == ["zip_1010", "zip_8001", "code", "title_topic0"]


def test_an_array_is_declared_by_position():
    encoder = TableEncoder(column_types={0: "category"}).fit(FRAME.to_numpy())
    assert encoder.column_types_[0] == "category"


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ({"zap": "number"}, "'zap', which is not among"),
        ({"zip": "integer"}, "the type 'integer'"),
        ({"born": "%Q"}, "the format '%Q'"),
        ({"id": "number"}, "Column 'id'"),
        ({"title": "time"}, "Column 'title'"),
        (["zip"], "pass a dict"),
    ],
)
def test_a_wrong_declaration_is_named(types, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder(column_types=types).fit(FRAME)


def test_a_table_of_identifiers_and_constants_is_refused_by_name():
    with pytest.raises(ValueError, match=r"no usable column.*'id', 'one'"):
        TableEncoder().fit(FRAME[["id"]].assign(one=1))


def test_a_column_that_was_empty_takes_anything_later():
    X = FRAME.assign(remark=np.nan)
    encoder = TableEncoder().fit(X)
    assert_allclose(encoder.transform(X.assign(remark="late")), encoder.transform(X))


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"v": list(VECTORS)}),
        pd.DataFrame({"v": VECTORS.tolist()}),
        pl.DataFrame({"v": VECTORS.tolist()}),
        pl.DataFrame({"v": VECTORS}),
    ],
)
def test_vectors_are_as_many_numbers(X):
    expected = TableEncoder().fit_transform(VECTORS)
    assert_allclose(TableEncoder().fit_transform(X), expected)


def test_a_vector_of_another_length_names_its_column():
    encoder = TableEncoder().fit(pd.DataFrame({"v": list(VECTORS)}))
    with pytest.raises(TypeError, match=r"Column 'v'.*vectors of one length"):
        encoder.transform(pd.DataFrame({"v": [[1.0, 2.0]]}))


def stacked(X):
    return np.vstack(X["v"])


@pytest.mark.parametrize(
    "member",
    [
        make_pipeline(FunctionTransformer(stacked), LogisticRegression()),
        small_net(max_epochs="auto"),
    ],
)
def test_an_ensemble_learns_from_vectors(member):
    X = pd.DataFrame({"v": list(VECTORS)})
    model = small(member, aggregator="local_loss").fit(X[:90], Y[:90])
    assert model.score(X[90:], Y[90:]) > 0.8


@pytest.mark.parametrize("n_words", [2, 6])
def test_texts_keep_the_signal_of_their_words(n_words):
    """One word of 100 decides among ten classes, and the others are noise."""
    rng = np.random.default_rng(0)
    word = rng.integers(100, size=1000)
    noise = rng.integers(3000, size=(1000, n_words - 1))
    texts = [
        f"k{w} n" + " n".join(map(str, n)) for w, n in zip(word, noise, strict=True)
    ]
    y = word % 10
    ours, theirs = (
        make_pipeline(step, LogisticRegression())
        .fit(texts[:700], y[:700])
        .score(texts[700:], y[700:])
        for step in (TableEncoder(), TfidfVectorizer(min_df=2))
    )
    assert ours > theirs - 0.04
