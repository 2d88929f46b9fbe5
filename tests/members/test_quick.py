import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Perceptron, RidgeClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from sk_dive import DynamicSelectionClassifier, aggregation
from sk_dive._data.task import Classification
from sk_dive._members.pool import answer, member_outputs
from sk_dive._members.quick import quick_input, quick_labels
from sk_dive._members.trainer import MemberError

PLAIN = [
    DecisionTreeClassifier(max_depth=3, class_weight="balanced", random_state=0),
    ExtraTreeClassifier(random_state=0),
    LogisticRegression(),
    Perceptron(),
    RidgeClassifier(),
    LinearSVC(),
]
TASK = Classification(np.array(["ant", "bee", "cat"]))


def frozen_pool(X, y):
    return [
        FrozenEstimator(clone(model).fit(X[start::3], y[start::3]))
        for start, model in enumerate(PLAIN)
    ]


@pytest.mark.parametrize("model", PLAIN, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("known", [[0, 1, 2], [1, 2]])
@pytest.mark.parametrize("n", [1, 240])
def test_a_plain_member_is_read_as_its_own_methods_answer(table, model, known, n):
    X, y = table
    seen = np.isin(y, known)
    member, X = clone(model).fit(X[seen], TASK.classes[y[seen]]), X[:n]
    numbers = quick_input([member], X)
    labels = quick_labels(member, numbers, TASK)
    assert_array_equal(TASK.classes[labels], member.predict(X))
    assert_allclose(member_outputs([member], X, TASK)[:, 0], answer(member, X, TASK))


def test_a_subclass_answers_by_its_own_method(table):
    class Contrary(LogisticRegression):
        def predict_proba(self, X):
            return super().predict_proba(X)[:, ::-1]

    X, y = table
    member = Contrary().fit(X, TASK.classes[y])
    assert_allclose(member_outputs([member], X, TASK)[:, 0], member.predict_proba(X))


def test_a_plain_member_still_refuses_what_it_would_refuse(table):
    X, y = pd.DataFrame(table[0], columns=list("abcde")), TASK.classes[table[1]]
    line, tree = LogisticRegression().fit(X, y), DecisionTreeClassifier().fit(X, y)
    for member, bad, cause in [
        (line, X[list("edcba")], "same order"),
        (line, X.where(X > 0), "NaN"),
        (tree, X * 1e300, "too large"),
    ]:
        with pytest.raises(MemberError, match=cause), np.errstate(over="ignore"):
            member_outputs([member], bad, TASK)


@pytest.mark.parametrize("name", ["KNORAU", "KNORAE", "OLA", "LCA", "LocalLoss"])
@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sparse.csr_array])
def test_predict_is_the_argmax_whether_or_not_the_members_agree(table, name, form):
    X, y = table
    y = TASK.classes[y]
    model = DynamicSelectionClassifier(
        frozen_pool(X, y), aggregator=getattr(aggregation, name)()
    ).fit(form(X), y)
    best = model.predict_proba(form(X)).argmax(axis=1)
    assert_array_equal(model.predict(form(X)), TASK.classes[best])


def test_only_disputed_samples_are_routed(table, monkeypatch):
    X, y = table
    pool = frozen_pool(X, y)
    model = DynamicSelectionClassifier(pool, aggregator="ola").fit(X, y)
    said = np.array([member.predict(X) for member in pool])
    routed, select = [], model.aggregator_.select
    monkeypatch.setattr(
        model.aggregator_, "select", lambda Z: routed.append(len(Z)) or select(Z)
    )
    model.predict(X)
    assert 0 < sum(routed) == (said != said[0]).any(axis=0).sum() < len(X)


def test_prediction_does_not_ask_for_the_members_tags(table, monkeypatch):
    X, y = pd.DataFrame(table[0], columns=list("abcde")), table[1]
    model = DynamicSelectionClassifier(frozen_pool(X, y), aggregator="ola").fit(X, y)
    expected = model.predict(X)
    monkeypatch.setattr(FrozenEstimator, "__sklearn_tags__", None)
    assert_array_equal(model.predict(X), expected)
