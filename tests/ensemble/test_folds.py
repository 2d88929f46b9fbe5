"""Which samples validate, and that they train nothing which they then judge."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DynamicSelectionClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive._data.splits import fold_numbers
from sk_dive.preprocessing import TableEncoder
from tests.members.zoo import SpyTree, Unweighted, small

X, y = make_moons(200, noise=0.25, random_state=0)


#: Each answer of a member or an embedding, as (what it learned from, what it answered).
ANSWERS = []
#: What the scorer was given.
SCORED = []


class Remembers(ClassifierMixin, BaseEstimator):
    """Knows each of its samples by heart, and can only guess at any other."""

    def fit(self, X, y):
        self.seen_, self.classes_ = dict(zip(X[:, 0], y, strict=True)), np.arange(2)
        return self

    def predict_proba(self, X):
        ANSWERS.append((set(self.seen_), set(X[:, 0])))
        ones = np.array([self.seen_.get(x, 0.5) for x in X[:, 0]])
        return np.c_[1 - ones, ones]

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


class RememberingEmbedding(TransformerMixin, BaseEstimator):
    """Gives away the label of each of its samples."""

    def fit(self, X, y):
        self.seen_ = dict(zip(X[:, 0], y, strict=True))
        return self

    def transform(self, X):
        return np.c_[X[:, 1:], [100 * self.seen_.get(x, 0.5) for x in X[:, 0]]]


def spying_scorer(model, X, y):
    SCORED.append(set(X[:, 0]))
    return model.score(X, y)


@pytest.fixture(autouse=True)
def _forget():
    ANSWERS.clear()
    SCORED.clear()


def best_score(model):
    return max(model.selection_["validation_score"])


def fit(kind=DiverseEnsembleClassifier, X=X, y=y, groups=None, **params):
    params = {"aggregator": "auto", "n_stages": 2, "random_state": 0} | params
    params["scoring"] = spying_scorer
    model = kind(Remembers(), 4, embedding=RememberingEmbedding(), **params)
    return model.fit(X, y, groups=groups)


@pytest.mark.parametrize(
    "kind", [DiverseEnsembleClassifier, RandInitEnsembleClassifier]
)
@pytest.mark.parametrize("n", [200, 2000])
def test_scored_samples_trained_nothing_and_in_the_end_all_train(kind, n):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n, 2)), np.arange(n) % 2
    model = fit(kind, X, y)
    assert best_score(model) < 0.6  # A member that had seen them would be perfect.
    assert len(set().union(*SCORED)) >= min(n, 800)
    members = [member for member in model.estimators_ if hasattr(member, "seen_")]
    assert set().union(*(member.seen_ for member in members)) == set(X[:, 0])
    assert model.assignment_.any(axis=1).all()


def test_two_generalists_leave_no_sample_out():
    X, y = make_classification(40, random_state=0)
    model = DiverseEnsembleClassifier(SpyTree(), 2, random_state=0).fit(X, y)
    assert {x for member in model.estimators_ for x in member.X_[:, 0]} == set(X[:, 0])


@pytest.mark.parametrize(
    "params",
    [{}, {"cv": 4}, {"cv": GroupKFold(2)}, {"validation_fraction": 0.3}],
    ids=repr,
)
def test_no_group_is_on_both_sides(params):
    # The first feature tells the group, and the group tells the label.
    groups = np.arange(400) % 40
    X = np.c_[groups, np.random.default_rng(0).normal(size=400)]
    assert best_score(fit(X=X, y=groups % 2, groups=groups, **params)) < 0.7
    if "GroupKFold" not in repr(params):
        assert best_score(fit(X=X, y=groups % 2, **params)) > 0.95


def people(n=60, visits=10):
    """Each person has features of their own, and a label that is a coin's."""
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(n), visits)
    X = rng.normal(size=(n, 4))[person] + rng.normal(0, 0.01, (len(person), 4))
    return X, rng.integers(0, 2, n)[person], person


@pytest.mark.parametrize(
    "model",
    [
        DiverseEnsembleClassifier(DecisionTreeClassifier(), 3, n_stages=1),
        BaggingEnsembleClassifier(DecisionTreeClassifier(), 3, cv=3),
        DynamicSelectionClassifier([DecisionTreeClassifier(), GaussianNB()]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_with_groups_the_score_is_that_of_new_groups(model):
    X, y, person = people()
    model.set_params(random_state=0)
    assert model.fit(X, y).validation_score_ > 0.95
    assert model.fit(X, y, groups=person).validation_score_ < 0.7


def test_equal_rows_of_different_groups_do_not_merge():
    twice = np.r_[X, X], np.r_[y, y]
    model = small(SpyTree(), RandInitEnsembleClassifier)
    assert len(model.fit(*twice, groups=np.arange(400) // 200).estimators_[0].X_) == 400
    assert len(model.fit(*twice, groups=np.arange(400) % 2).estimators_[0].X_) == 200


def test_the_table_encoder_takes_groups_around_the_ensemble_and_in_a_member():
    X, y, person = people()
    member = make_pipeline(TableEncoder(), DecisionTreeClassifier())
    model = make_pipeline(
        TableEncoder(), small(member, RandInitEnsembleClassifier, cv=2)
    )
    with sklearn.config_context(enable_metadata_routing=True):
        assert model.fit(X, y, groups=person)[-1].validation_score_ < 0.8


def test_groups_are_routed_by_default_and_reach_members_that_request_them():
    X, y, person = people()
    with sklearn.config_context(enable_metadata_routing=True):
        members = [
            Unweighted().set_fit_request(tags="groups"),
            DecisionTreeClassifier(),
        ]
        for member in members:
            model = small(member, RandInitEnsembleClassifier, cv=2)
            [fitted, _] = cross_validate(
                model,
                X,
                y,
                cv=GroupKFold(2),
                params={"groups": person},
                return_estimator=True,
            )["estimator"]
            assert fitted.validation_score_ < 0.8
            first = fitted.estimators_[0]
            assert member is members[1] or len(first.tags_) == len(first.X_) == 300


def test_a_splitter_is_applied_to_the_users_own_rows():
    fit(BaggingEnsembleClassifier, cv=TimeSeriesSplit(3))
    expected = [
        tuple(set(X[rows, 0]) for rows in f) for f in TimeSeriesSplit(3).split(X)
    ]
    unseen = [(seen, asked) for seen, asked in ANSWERS if seen.isdisjoint(asked)]
    for train, test in expected:
        members = [seen for seen, asked in unseen if asked == test]
        assert set().union(*members) <= train
        assert len(members) == 4


def test_copies_of_a_row_merge_only_within_a_side_of_the_users_fold():
    rows, fold = np.r_[:200, :50, :50], (np.r_[:200], np.r_[200:300])
    model = small(SpyTree(), RandInitEnsembleClassifier, cv=[fold]).fit(
        X[rows], y[rows]
    )
    assert model.validation_score_ == 1
    assert model.estimators_[0].weight_.sum() == 300


@pytest.mark.parametrize(
    ("given", "n_scored"),
    [({}, 50), ({"X_val": X[:30] + 1, "y_val": y[:30]}, 30)],
    ids=["fraction", "X_val"],
)
def test_x_val_overrides_the_fraction_which_overrides_cv(given, n_scored):
    small(cv=5, validation_fraction=0.25, scoring=spying_scorer).fit(X, y, **given)
    assert len(set().union(*SCORED)) == n_scored


@pytest.mark.parametrize(
    ("params", "groups", "message"),
    [
        ({"cv": 1}, None, "cv=1 is not valid"),
        ({"cv": "loo"}, None, "cv='loo' is not valid"),
        ({"cv": KFold}, None, "a splitter such as"),
        ({"cv": [([0, 1], [1])]}, None, "a row of X on both sides"),
        ({"cv": GroupKFold(2)}, None, "'groups' parameter"),
        ({"cv": []}, None, "gives no fold"),
        ({"cv": [([0, 1], [900])]}, None, "positions among the 200 samples"),
        ({"cv": KFold(2)}, np.arange(200) % 5, "one group on both sides"),
        ({"cv": 3}, np.zeros(200), "from 1 groups"),
        ({}, np.arange(5), r"groups has shape \(5,\)"),
        ({}, [None] + ["a"] * 199, "groups contains NaN or None"),
    ],
)
def test_bad_folds_are_refused_before_training(spy, params, groups, message):
    with pytest.raises(ValueError, match=message):
        small(SpyTree(), **params).fit(X, y, groups=groups)
    assert not spy.CALLS


@pytest.mark.parametrize(
    ("model", "n"),
    [
        (BaggingEnsembleClassifier(GaussianNB()), 200),
        (DiverseEnsembleClassifier(GaussianNB()), 49),
    ],
    ids=["no choice", "few samples"],
)
def test_a_fit_that_validates_nothing_says_so(model, n):
    model.fit(X[:n], y[:n])
    assert np.isnan(model.validation_score_)
    assert pd.DataFrame(model.selection_).empty
    assert type(model.aggregator_).__name__ == "Average"


def test_every_fold_gets_like_targets():
    rng, unit = np.random.default_rng(0), np.arange(1000)
    labels = 1 * (unit < 50)
    assert_array_equal(np.bincount(fold_numbers(labels, unit, 5, 0), labels), [10] * 5)
    numbers = rng.normal(size=(1000, 1))
    means = np.bincount(fold_numbers(numbers, unit, 5, 0), numbers[:, 0]) / 200
    assert np.ptp(means) < 0.02  # at random, a mean's deviation would be 0.07


def test_a_category_that_only_validation_has_does_not_end_the_validation():
    codes = np.c_[(X[:, 0] * 2).round(), (X[:, 1] * 2).round()]
    codes[0, 0] = 99
    member = make_pipeline(OneHotEncoder(), LogisticRegression())
    model = DiverseEnsembleClassifier(member, 2, n_stages=1, cv=2, random_state=0)
    assert model.fit(codes, y).validation_score_ > 0.7


def test_a_member_that_needs_every_sample_is_fitted_without_validation():
    labels = np.where(np.arange(200) < 3, 2, y)
    model = DiverseEnsembleClassifier(CalibratedClassifierCV(GaussianNB(), cv=3), 2)
    with pytest.warns(UserWarning, match="Nothing was validated.*3-fold"):
        model.fit(X, labels)
    assert model.score(X, labels) > 0.75
    with pytest.raises(ValueError, match="3-fold"):
        model.set_params(cv=2).fit(X, labels)


def test_many_rows_of_few_patterns_are_validated():
    X = np.random.default_rng(0).integers(0, 2, (3000, 5)) * 1.0
    y = X[:, 0] != X[:, 1]
    model = DiverseEnsembleClassifier(LogisticRegression(), random_state=0)
    assert model.fit(X, y).score(X, y) == 1


def test_groups_that_allow_no_fold_are_reported():
    with pytest.warns(UserWarning, match="Nothing was validated, since every group"):
        small().fit(X, y, groups=y)


def test_a_checkpoint_is_not_resumed_on_other_folds(tmp_path):
    for _ in range(2):
        small(cv=KFold(2, shuffle=True), checkpoint_dir=tmp_path).fit(X, y)
        small(cv=KFold(2).split(X), checkpoint_dir=tmp_path).fit(X, y)
    assert len(list(tmp_path.iterdir())) == 3


def test_a_share_that_warm_members_have_trained_on_is_reported():
    model = small(warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="have trained on the validation samples"):
        model.set_params(validation_fraction=0.2).fit(X, y)
