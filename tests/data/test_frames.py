"""Every estimator takes pandas, polars and pyarrow alike, under any labels."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from sk_dive import BaggingEnsembleClassifier, DynamicSelectionClassifier, inspection
from sk_dive._data.training_set import training_set
from tests.classic.cases import answer, blobs, quick_estimators
from tests.members.zoo import sgd, small

X, Y = blobs(90)
FRAME = pd.DataFrame(X, columns=list("abcdef"))
FRAMES = {
    "polars": pl.from_pandas(FRAME),
    "pyarrow": pa.Table.from_pandas(FRAME),
    "two levels": pd.concat({"top": FRAME}, axis=1),
    "dates": FRAME.set_axis(pd.date_range("2020", periods=6), axis=1),
}
MODELS = [
    *quick_estimators(),
    small(aggregator="local_loss"),
    small(kind=BaggingEnsembleClassifier, max_features=3),
    DynamicSelectionClassifier([GaussianNB(), LogisticRegression()]),
]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_every_frame_gives_the_answers_of_pandas(model):
    def answers(frame):
        return answer(clone(model).set_params(random_state=0).fit(frame, Y), frame)

    expected = answers(FRAME)
    for name, frame in FRAMES.items():
        assert_allclose(answers(frame), expected, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("kind", FRAMES)
def test_members_get_the_frame_that_the_user_passed(kind):
    class Looking(DecisionTreeClassifier):
        def fit(self, X, y):
            self.seen_ = X[:0]
            return super().fit(X, y)

    for member in small(Looking()).fit(FRAMES[kind], Y).estimators_:
        assert member.seen_.equals(FRAMES[kind][:0])


@pytest.mark.parametrize("kind", FRAMES)
def test_streams_and_reports_take_every_frame(kind):
    def results(frame):
        model = small(sgd(), aggregator="local_loss")
        model.partial_fit(frame[:60], Y[:60], classes=[0, 1, 2])
        model.partial_fit(frame[60:], Y[60:])
        oracle = inspection.oracle_score(model, frame, Y)
        return np.r_[oracle, inspection.prune(model, frame, Y, 2).predict(frame)]

    assert_allclose(results(FRAMES[kind]), results(FRAME))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_territories_are_drawn_on_the_columns_of_any_frame(convert):
    import matplotlib.pyplot as plt

    frame = convert(FRAME[["a", "b"]])
    model = small(aggregator="local_loss").fit(frame, Y)
    figure = inspection.TerritoryDisplay.from_estimator(model, frame).figure_
    assert "a" in {figure.get_supxlabel(), *(ax.get_xlabel() for ax in figure.axes)}
    plt.close(figure)


IDS = 2**60 + np.array([0, 1, 2, 2])


@pytest.mark.parametrize(
    "X",
    [
        IDS[:, None],
        -IDS[:, None, None],
        IDS[:, None].astype(np.uint64),
        IDS[:, None].astype(object),
        sparse.csr_array(IDS[:, None]),
        pd.DataFrame({"id": IDS, "a": 0.5}),
        pd.DataFrame({"id": IDS, "a": "text"}),
        pd.DataFrame({"id": pd.array([*IDS[:2].tolist(), None, None], "Int64")}),
        pl.DataFrame({"id": [*IDS[:2].tolist(), None, None], "a": "text"}),
        pa.table({"id": IDS, "a": [0.5] * 4}),
    ],
)
def test_large_integers_merge_only_if_they_are_equal(X):
    data = training_set(object(), X, np.zeros(4), None, labels=True)
    assert sorted(data.weight) == [1, 1, 2]


def test_decimals_that_float64_cannot_tell_apart_stay_apart():
    X = pd.DataFrame({"a": [Decimal("0.1"), Decimal("0.1000000000000000000001")]})
    assert len(training_set(object(), X, np.zeros(2), None, labels=True)) == 2
