"""Lists that hold both kinds of member, and members that stop early by themselves."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import make_moons
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sk_dive import (
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    RandInitEnsembleClassifier,
)
from sk_dive.aggregation import Average, LocalLoss
from sk_dive.inspection import prune
from sk_dive.preprocessing import TableEncoder
from sk_dive.presets import tabular_classifiers
from tests.members.zoo import SpyTree, sgd

X, y = make_moons(400, noise=0.25, random_state=0)


class Stops(ClassifierMixin, BaseEstimator):
    """Keeps what it is given to train on and to stop on."""

    def __init__(self, early_stopping=True):
        self.early_stopping = early_stopping

    def fit(self, X, y, sample_weight=None, X_val=None, y_val=None):
        self.X_, self.X_val_, self.y_val_, self.weight_ = X, X_val, y_val, sample_weight
        self.model_ = GaussianNB().fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)

    def predict(self, X):
        return self.model_.predict(X)


def test_each_member_that_stops_early_does_so_on_its_own_groups():
    groups = np.arange(400) % 40
    model = RandInitEnsembleClassifier(Stops(), 4).fit(X, y, groups=groups)
    stopped_on = [np.isin(X[:, 0], member.X_val_[:, 0]) for member in model.estimators_]
    assert np.sum(stopped_on, axis=0).max() == 1
    for member, rows in zip(model.estimators_, stopped_on, strict=True):
        assert set(member.X_[:, 0]) == set(X[~rows, 0])
        assert len(set(groups[rows])) == 4
        assert set(groups[rows]).isdisjoint(groups[~rows])


def test_a_pipelines_last_step_gets_the_users_x_val_transformed_and_the_weights():
    member = make_pipeline(FunctionTransformer(np.negative), Stops())
    labels = np.array(["a", "b"])[y]
    model = RandInitEnsembleClassifier(member, 1)
    model.fit(
        X[:300], labels[:300], np.full(300, 0.5), X_val=X[300:], y_val=labels[300:]
    )
    last = model.estimators_[0][-1]
    given = dict(zip(-X[300:, 0], labels[300:], strict=True))
    assert dict(zip(last.X_val_[:, 0], last.y_val_, strict=True)) == given
    assert_array_equal(last.weight_, np.full(300, 0.5))


@pytest.mark.parametrize("early_stopping", [False, "auto"])
def test_a_member_whose_early_stopping_is_off_trains_on_all(early_stopping):
    [member] = (
        RandInitEnsembleClassifier(Stops(early_stopping), 1).fit(X, y).estimators_
    )
    assert (len(member.X_), member.X_val_) == (400, None)


@pytest.mark.parametrize("trees_know", [True, False])
def test_validation_weighs_the_two_kinds_of_member(trees_know):
    members = [sgd(), DummyClassifier(strategy="stratified")]
    members = [sgd(alpha=100), SpyTree(max_depth=5)] if trees_know else members
    model = DiverseEnsembleClassifier(members, 4, random_state=0)
    weights = model.fit(X, y).member_weights(X)
    assert np.ptp(weights[:, 1::2]) < 1e-9
    assert (weights[0, 1::2].sum() > 0.4) == trees_know


def test_refitted_members_beside_stepwise_ones_are_fitted_once(spy):
    model = DiverseEnsembleClassifier([sgd(), SpyTree(max_depth=1)], 10, random_state=0)
    model.fit(X, y)
    assert spy.CALLS["fit"] == 5
    assert any("SGDClassifier specialists" in c for c in model.selection_["candidate"])


def test_fixed_shares_are_kept_and_the_router_divides_the_rest():
    outputs = np.array([[[0.9, 0.1], [0.1, 0.9], [1.0, 0.0]]] * 2)
    Z, labels, fixed = np.array([[0.0], [1.0]]), np.arange(2), (0, 0, 0.25)
    router = LocalLoss(1, fixed_shares=fixed).fit(Z, outputs, labels)
    assert_allclose(router.select(Z), [[0.75, 0, 0.25], [0, 0.75, 0.25]])
    assert_allclose(Average(fixed_shares=fixed).select(Z[:1]), [[0.375, 0.375, 0.25]])
    for bad in (0.5, 0.6, 0), (0.5, 0):
        with pytest.raises(ValueError, match=r"fixed_shares=.* is not valid"):
            Average(fixed_shares=bad).fit(Z, outputs, labels)


def frame(n=150):
    table = pd.DataFrame(
        {"a": X[:n, 0], "side": np.where(X[:n, 1] > 0.25, "up", "down")}
    )
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.03)


def test_the_preset_fits_a_raw_frame_and_can_be_saved_pruned_and_continued():
    model = DiverseEnsembleClassifier("tabular", 4, warm_start=True, random_state=0)
    assert clone(model).estimator == "tabular"
    model.fit(frame(), y[:150])
    kinds = [type(member).__name__ for member in model.estimators_]
    assert kinds == [type(member).__name__ for _, member in tabular_classifiers()]
    assert model.validation_score_ > 0.8
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict_proba(frame()), model.predict_proba(frame()))
    pruned = prune(loaded, frame(), y[:150], 2)
    assert pruned.fit(frame(), y[:150]).score(frame(), y[:150]) > 0.8


def test_the_preset_takes_numbers_to_predict_and_fractional_weights():
    model = DiverseEnsembleRegressor("tabular", 2, n_stages=1, random_state=0)
    model.fit(frame(), X[:150, 0] ** 2, np.linspace(0.5, 1, 150))
    assert model.validation_score_ > 0.7


class StopsByItself(DummyRegressor):
    """Takes no X_val, like histogram boosting before scikit-learn 1.7."""

    early_stopping = True


def test_a_model_that_stops_by_itself_behind_the_encoder_gets_the_weights():
    weight, member = (
        np.linspace(0.5, 1, 150),
        make_pipeline(TableEncoder(), StopsByItself()),
    )
    model = DiverseEnsembleRegressor(
        member, 1, init="kmeans", aggregator="average", random_state=0
    ).fit(frame(), X[:150, 0], weight)
    mean = np.average(X[:150, 0], weights=weight)
    assert model.predict(frame())[0] == pytest.approx(mean)


def test_the_preset_refuses_a_sparse_matrix_before_training():
    with pytest.raises(TypeError, match=r"pass X.toarray\(\)"):
        DiverseEnsembleClassifier("tabular").fit(sparse.csr_array(X), y)


def test_the_preset_refuses_several_targets_before_training():
    with pytest.raises(ValueError, match="takes one target, and y has 2"):
        DiverseEnsembleRegressor("tabular").fit(X, X)


@pytest.mark.filterwarnings("ignore:Column 'room'")
def test_one_word_among_numbers_does_not_end_a_fit_whichever_fold_holds_it():
    rooms = ["12b"] + [str(100 + index % 10) for index in range(89)]
    table = pd.DataFrame({"room": rooms, "a": X[:90, 0], "b": X[:90, 1]})
    model = DiverseEnsembleClassifier("tabular", 2, n_stages=1, random_state=0)
    assert model.fit(table, y[:90]).validation_score_ > 0.7
