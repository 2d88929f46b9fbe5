import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    LogisticRegression,
    Perceptron,
    RidgeClassifier,
    SGDClassifier,
)
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from sk_dive import DynamicSelectionClassifier, aggregation
from sk_dive._data.task import Classification
from sk_dive._members.answers import member_outputs
from sk_dive._members.trainer import MemberError

LINEAR = [LogisticRegression(), Perceptron(), RidgeClassifier(), LinearSVC()]
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)
TASK = Classification(np.array(["ant", "bee", "cat"]))


def frozen_pool(X, y, models=LINEAR):
    return [
        FrozenEstimator(clone(model).fit(X[start::3], y[start::3]))
        for start, model in enumerate(models)
    ]


@pytest.mark.parametrize("model", [*LINEAR, TREE], ids=lambda m: type(m).__name__)
@pytest.mark.parametrize("known", [[0, 1, 2], [1, 2]])
def test_a_members_most_probable_class_is_the_one_that_it_predicts(table, model, known):
    X, y = table
    seen = np.isin(y, known)
    member = clone(model).fit(X[seen], TASK.classes[y[seen]])
    proba = member_outputs([member], X, TASK)[:, 0]
    assert_array_equal(TASK.classes[proba.argmax(axis=1)], member.predict(X))
    assert_allclose(proba.sum(axis=1), 1)


def test_a_member_refuses_what_it_would_refuse_alone(table):
    X, y = pd.DataFrame(table[0], columns=list("abcde")), TASK.classes[table[1]]
    line, tree = LogisticRegression().fit(X, y), DecisionTreeClassifier().fit(X, y)
    for member, bad, cause in [
        (line, X[list("edcba")], "same order"),
        (line, X.where(X > 0), "NaN"),
        (tree, X * 1e300, "too large"),
    ]:
        with pytest.raises(MemberError, match=cause), np.errstate(over="ignore"):
            member_outputs([member], bad, TASK)


@pytest.mark.parametrize(
    "name", ["KNORAU", "KNORAE", "OLA", "LCA", "LocalLoss", "DCSKNN"]
)
@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sparse.csr_array])
def test_predict_is_the_argmax_whether_or_not_the_members_agree(table, name, form):
    X, y = table
    y = TASK.classes[y]
    # This one clips its scores, so its predict is not the argmax of its probabilities.
    clipping = SGDClassifier("modified_huber", random_state=0)
    model = DynamicSelectionClassifier(
        frozen_pool(X, y, [*LINEAR, clipping]), aggregator=getattr(aggregation, name)()
    ).fit(form(X), y)
    best = model.predict_proba(form(X)).argmax(axis=1)
    assert_array_equal(model.predict(form(X)), TASK.classes[best])


@pytest.mark.parametrize("linear", [True, False])
def test_agreement_spares_the_routing_only_of_linear_members(
    table, monkeypatch, linear
):
    X, y = table
    pool = frozen_pool(X, y, LINEAR if linear else [*LINEAR, TREE])
    model = DynamicSelectionClassifier(pool, aggregator="ola").fit(X, y)
    said = np.array([member.predict(X) for member in pool])
    disputed = (said != said[0]).any(axis=0).sum()
    routed, select = [], model.aggregator_.select
    monkeypatch.setattr(
        model.aggregator_, "select", lambda Z: routed.append(len(Z)) or select(Z)
    )
    model.predict(X)
    assert 0 < disputed < len(X)
    assert sum(routed) == (disputed if linear else len(X))
