"""The entries of a list are cross-fitted, weighed, and dropped if useless."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.naive_bayes import CategoricalNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sk_dive import (
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    DynamicSelectionClassifier,
    DynamicSelectionRegressor,
)
from tests.members.zoo import NaNAnswers, SpyTree, small

CLASSIFIERS = DiverseEnsembleClassifier, DynamicSelectionClassifier
REGRESSORS = DiverseEnsembleRegressor, DynamicSelectionRegressor
RNG = np.random.default_rng(0)
X = RNG.normal(size=(2400, 4))
NUMBERS = X[:, 0] + X[:, 1] + 0.7 * RNG.normal(size=len(X))
LABELS = NUMBERS > 0
TRAIN, TEST = slice(400), slice(400, None)


def board(model):
    return pd.DataFrame(model.selection_).set_index("candidate")


def on_column(index, model):
    return make_pipeline(FunctionTransformer(lambda X: X[:, [index]]), model)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_bad_entry_costs_next_to_nothing(kind):
    entries = [("good", LogisticRegression()), ("bad", KNeighborsClassifier(1))]
    ours, alone = (
        log_loss(LABELS[TEST], m.fit(X[TRAIN], LABELS[TRAIN]).predict_proba(X[TEST]))
        for m in (kind(entries, random_state=0), LogisticRegression())
    )
    assert ours < 1.03 * alone


def test_a_useless_entry_is_dropped_and_stays_on_the_leaderboard():
    entries = [("guess", DummyRegressor()), ("line", Ridge())]
    model = DiverseEnsembleRegressor(entries, random_state=0)
    model.fit(X[TRAIN], X[TRAIN, 0])
    assert {type(member) for member in model.estimators_} == {Ridge}
    table = board(model)
    assert table.weight["guess"] == 0
    assert table.score["guess"] < table.score["line"]
    assert table.weight.sum() == pytest.approx(1)
    assert (table.fit_time[["guess", "line"]] > 0).all()


def test_a_number_of_members_is_kept_even_if_an_entry_is_useless():
    entries = [DummyClassifier(), LogisticRegression()]
    model = DiverseEnsembleClassifier(entries, 6, random_state=0)
    assert len(model.fit(X[TRAIN], LABELS[TRAIN]).estimators_) == 6
    assert model.score(X[TEST], LABELS[TEST]) > 0.8


@pytest.mark.parametrize("kind", REGRESSORS)
def test_entries_that_each_know_a_part_are_blended(kind):
    entries = [(f"column{i}", on_column(i, Ridge())) for i in range(2)]
    model = kind(entries, random_state=0).fit(X[TRAIN], NUMBERS[TRAIN])
    one = entries[0][1].fit(X[TRAIN], NUMBERS[TRAIN]).score(X[TEST], NUMBERS[TEST])
    assert model.score(X[TEST], NUMBERS[TEST]) > one + 0.15


def test_the_regressor_twin_is_not_fooled_by_a_member_that_memorises():
    entries = [("near", KNeighborsRegressor(1)), ("line", Ridge())]
    model = DynamicSelectionRegressor(entries, random_state=0)
    model.fit(X[TRAIN], NUMBERS[TRAIN])
    assert board(model).weight["line"] > 0.75
    assert model.validation_score_ == pytest.approx(
        model.score(X[TEST], NUMBERS[TEST]), abs=0.05
    )


def test_an_entry_that_fails_is_left_out_and_named():
    entries = [("broken", NaNAnswers()), ("line", LogisticRegression())]
    model = DiverseEnsembleClassifier(entries, random_state=0)
    with pytest.warns(UserWarning, match="'broken' was left out"):
        model.fit(X[TRAIN], LABELS[TRAIN])
    assert np.isnan(board(model).score["broken"])
    assert board(model).note["broken"]
    assert model.score(X[TEST], LABELS[TEST]) > 0.8


def test_generalists_that_win_are_the_members_that_were_validated(spy):
    class Numbered(SpyTree):
        def fit(self, X, y, sample_weight=None):
            self.number_ = spy.CALLS["fit"]
            return super().fit(X, y, sample_weight)

    model = DiverseEnsembleClassifier(Numbered(max_depth=1), 5, random_state=0)
    model.fit(np.linspace(-1, 1, 2000)[:, None], np.arange(2000) >= 1000)
    assert model.init_ == "folds"
    assert (model.assignment_.sum(axis=1) == 4).all()
    assert [member.number_ for member in model.estimators_] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("member", "share"), [(LogisticRegression(), 0.8), (SpyTree(max_depth=1), 0.5)]
)
def test_only_single_trees_give_up_half_of_the_samples(member, share):
    model = DiverseEnsembleClassifier(member, random_state=0)
    model.fit(X[TRAIN, :1], LABELS[TRAIN])
    assert model.init_ == "folds"
    assert model.assignment_.mean() == pytest.approx(share)


class Booster(ClassifierMixin, BaseEstimator):
    """Has the interface of CatBoost, LightGBM and XGBoost."""

    def __init__(self, early_stopping_rounds=None):
        self.early_stopping_rounds = early_stopping_rounds

    def fit(self, X, y, sample_weight=None, eval_set=None):
        self.X_, self.eval_set_ = X, eval_set
        self.model_ = LogisticRegression().fit(X, y, sample_weight)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)

    def predict(self, X):
        return self.model_.predict(X)


@pytest.mark.parametrize("patience", [None, 7])
def test_a_booster_stops_early_on_the_fold_that_it_is_blind_to(patience):
    member = make_pipeline(StandardScaler(), Booster(patience))
    model = DiverseEnsembleClassifier(member, 5, random_state=0)
    model.fit(X[TRAIN], LABELS[TRAIN])
    for index, (scaler, booster) in enumerate(model.estimators_):
        [(X_val, _)], fold = booster.eval_set_, X[TRAIN][~model.assignment_[:, index]]
        assert np.allclose(np.sort(X_val[:, 0]), np.sort(scaler.transform(fold)[:, 0]))
        assert len(booster.X_) + len(fold) == 400
        assert booster.early_stopping_rounds == patience or not patience
        assert booster.early_stopping_rounds


class Forest(Booster):
    """Refuses to stop early, as XGBoost's random forests do."""

    def __init__(self, early_stopping_rounds=None):
        if early_stopping_rounds is not None:
            raise NotImplementedError
        super().__init__()


def test_a_booster_that_refuses_to_stop_early_is_fitted_as_it_is():
    model = DiverseEnsembleClassifier(Forest(), 5, random_state=0)
    model.fit(X[TRAIN], LABELS[TRAIN])
    assert all(forest.eval_set_ is None for forest in model.estimators_)


@pytest.mark.parametrize("make", [DiverseEnsembleClassifier, small])
def test_a_member_that_cannot_answer_for_a_level_does_not_end_the_fit(make):
    rng = np.random.default_rng(0)
    codes = rng.binomial(7, 0.3, (600, 4))
    y = codes[:, 0] + codes[:, 1] > 4
    model = make(CategoricalNB(), n_stages=4, random_state=0).fit(codes, y)
    assert model.score(codes, y) > 0.85


def test_specialists_take_over_the_weight_of_their_entry():
    y = X[:, 0] + 2 * np.abs(X[:, 1]) + X[:, 1] + 0.1 * NUMBERS
    entries = [("bent", on_column(1, Ridge())), ("straight", on_column(0, Ridge()))]
    weights = [
        board(DiverseEnsembleRegressor(entries, random_state=0, **how).fit(X, y)).weight
        for how in ({}, {"embedding": FunctionTransformer(lambda X: X[:, [3]])})
    ]
    assert weights[0]["straight"] == weights[1]["straight"] > 0
    assert weights[0].filter(like="bent specialists").sum() == weights[1]["bent"]


def test_an_entry_that_cannot_take_the_weights_is_left_out():
    model = DiverseEnsembleRegressor([("r", Ridge()), ("k", KNeighborsRegressor())])
    with pytest.warns(UserWarning, match="'k' was left out.* no sample_weight"):
        model.fit(X[TRAIN], NUMBERS[TRAIN], sample_weight=np.exp(X[TRAIN, 3]))
    assert all(isinstance(member, Ridge) for member in model.estimators_)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [([("r", Ridge()), ("bad", None)], "None in estimator"), ("Tabular", "'tabular'")],
)
def test_what_is_no_estimator_is_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        DiverseEnsembleRegressor(estimator).fit(X, NUMBERS)
