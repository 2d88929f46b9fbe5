import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from sk_dive._data.training_set import training_set
from sk_dive._members.used_columns import used_columns
from tests.members.zoo import small

N = 200
X = np.random.default_rng(0).normal(size=(N, 5))
Y = (X[:, 0] * X[:, 1] > X[:, 2]).astype(int)
FRAME = pd.DataFrame(X, columns=list("abcde"))


def on(columns, *steps, first="passthrough"):
    keep = make_column_transformer((first, columns))
    return make_pipeline(keep, *steps, GaussianNB())


def used(members, X=X):
    columns = used_columns(members, training_set(object(), X, Y, None, labels=True), 0)
    return None if columns is None else columns.tolist()


def first_three(frame):
    return np.column_stack([frame[name] for name in "abc"])


def fail(X):
    raise RuntimeError


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ([on([0, 2])], [0, 2]),
        ([on([0]), on([3]), DummyClassifier()], [0, 3]),
        ([on([0]), GaussianNB()], None),
        ([on([0, 1, 2]), on([3, 4])], None),
        ([make_pipeline(StandardScaler(copy=False), on([1]))], [1]),
        (
            [make_pipeline(FunctionTransformer(lambda X: X[:, 3:]), GaussianNB())],
            [3, 4],
        ),
        (
            [FrozenEstimator(make_pipeline(SelectKBest(k=1), GaussianNB()).fit(X, Y))],
            [2],
        ),
        ([make_pipeline(SelectKBest(k=1), GaussianNB())], None),
        ([on([0, 1, 2], SelectKBest(k=1))], [0, 1, 2]),
        ([make_pipeline(FunctionTransformer(fail), GaussianNB())], None),
    ],
)
def test_the_used_columns_are_those_that_reach_some_member(members, expected):
    assert used(members) == expected


def test_a_column_with_one_rare_level_is_used():
    frame = FRAME.assign(rare=["yes"] + ["no"] * (N - 1))
    assert used([on(["rare"], first=OneHotEncoder())], frame) == [5]


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]
)
def test_a_copy_of_the_label_that_no_member_reads_steers_nothing(convert):
    frame = convert(FRAME.assign(outcome=Y))
    member = make_pipeline(FunctionTransformer(first_three), GaussianNB())
    assert used([member], frame) == [0, 1, 2]
    model = small(member, aggregator="local_loss").fit(frame, Y)
    blanked = convert(FRAME.assign(outcome="unknown"))
    assert_array_equal(model.predict_proba(blanked), model.predict_proba(frame))
