"""A model that works alone on the data works as a member."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Perceptron, SGDClassifier
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from sk_dive import RandInitEnsembleClassifier
from sk_dive._data.training_set import training_set
from sk_dive._members.answers import member_outputs
from sk_dive._members.members import Members
from sk_dive._members.trainer import Subset
from tests.members.zoo import Unweighted, sgd, small

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
NAMES = np.array(["cat", "dog", "eel"])


def fitted_on(member, X, y, pick):
    """Train one member on the samples that ``pick(data)`` marks."""
    data = training_set(object(), X, y, None, labels=True)
    rows = np.flatnonzero(pick(data))
    with Members([member], data, 0) as members:
        members.train([Subset(rows, data.weight[rows], 0)])
        proba = member_outputs(members.export(), X, data.task)[:, 0]
        return members.export()[0], proba, members.losses()


def one_of_each(data, classes=(0, 2)):
    return np.isin(np.arange(len(data)), [np.argmax(data.y == c) for c in classes])


REFITTED = [
    LogisticRegression(),
    SVC(),
    SVC(decision_function_shape="ovo"),
    LinearSVC(),
    GaussianNB(),
    KNeighborsClassifier(),
    QuadraticDiscriminantAnalysis(),
    HistGradientBoostingClassifier(max_iter=2),
    CalibratedClassifierCV(GaussianNB()),
    MLPClassifier(4, max_iter=3, early_stopping=True),
    MLPClassifier(4, max_iter=3, warm_start=True),
    SGDClassifier(early_stopping=True),
    SGDClassifier(class_weight="balanced"),
    make_pipeline(StandardScaler(), sgd()),
]
INCREMENTAL = [
    sgd(),
    SGDClassifier(max_iter=3),
    Perceptron(max_iter=3),
    MLPClassifier(4, max_iter=3),
]
SUBSETS = {
    "a class missing": lambda data: data.y != 1,
    "one class": lambda data: data.y == 1,
    "two samples": one_of_each,
    "one sample": lambda data: one_of_each(data, [2]),
}


@pytest.mark.parametrize("subset", SUBSETS)
@pytest.mark.parametrize("member", REFITTED + INCREMENTAL, ids=str)
def test_any_subset_gives_probabilities_and_bounded_losses(table, member, subset):
    X, y = table
    # On older releases this one fails on string labels alone too.
    stops_early = isinstance(member, MLPClassifier) and member.early_stopping
    older = sklearn.__version__.startswith(("1.6.", "1.7.", "1.8."))
    labels = y if stops_early and older else NAMES[y]
    _, proba, losses = fitted_on(member, X, labels, SUBSETS[subset])
    assert proba.shape == (240, 3)
    assert_allclose(proba.sum(axis=1), 1)
    assert 0 <= losses.min() <= losses.max() < 7


@pytest.mark.parametrize("member", [LogisticRegression(), SVC(), GaussianNB()], ids=str)
def test_a_constant_stands_in_for_a_member_with_one_class(table, member):
    X, y = table
    fitted, proba, _ = fitted_on(member, X, NAMES[y], SUBSETS["one class"])
    assert isinstance(fitted, DummyClassifier)
    assert (proba == [0, 1, 0]).all()


def test_columns_are_aligned_by_class(table):
    X, y = table
    _, proba, _ = fitted_on(GaussianNB(), X, NAMES[y], SUBSETS["a class missing"])
    alone = GaussianNB().fit(X[y != 1], y[y != 1]).predict_proba(X)
    assert_allclose(proba, np.insert(alone, 1, 0, axis=1))


def test_a_binary_decision_function_becomes_two_columns(table):
    X, y = table
    fitted, proba, _ = fitted_on(LinearSVC(), X, y, SUBSETS["a class missing"])
    assert_allclose(proba[:, 2], expit(fitted.decision_function(X)))


def test_a_member_without_samples_sits_out_unchanged(table):
    data = training_set(object(), *table, None, labels=True)
    subset = Subset(np.arange(50), np.ones(50), 0)
    with Members([sgd(), sgd(), GaussianNB()], data, 0) as members:
        members.train([subset, subset, None])
        before = [member.coef_.copy() for member in members.estimators()[:2]]
        members.train([subset, None, None])
        assert (members.estimators()[0].coef_ != before[0]).any()
        assert_array_equal(members.estimators()[1].coef_, before[1])
        assert members.trained.tolist() == [True, True, False]


def test_a_member_that_never_trained_is_never_asked(table):
    X, y = table[0][:2], [0, 1]
    model = small(n_estimators=6, estimators_per_sample=1, aggregator="average")
    model.set_params(init="kmeans", background=0)
    shares = model.fit(X, y).member_weights(X)
    assert 1 <= shares.any(axis=0).sum() < 6
    assert_allclose(shares.sum(axis=1), 1)
    assert all(hasattr(member, "classes_") for member in model.estimators_)


def test_naive_bayes_counts_each_sample_once(table):
    model = small(GaussianNB(), RandInitEnsembleClassifier, n_stages=3).fit(*table)
    assert_array_equal(model.estimators_[0].class_count_, np.bincount(table[1]))


@pytest.mark.parametrize("wrap", [lambda m: m, make_pipeline])
def test_class_weight_is_honoured_with_and_without_its_class(table, wrap):
    X, y = table
    member = wrap(LogisticRegression(class_weight={"dog": 5, "cat": 2}, tol=1e-8))
    _, proba, _ = fitted_on(member, X, NAMES[y], lambda data: data.y >= 0)
    assert_allclose(proba, clone(member).fit(X, NAMES[y]).predict_proba(X), atol=1e-4)
    _, proba, _ = fitted_on(member, X, NAMES[y], SUBSETS["a class missing"])
    alone = LogisticRegression(class_weight={0: 2}, tol=1e-8).fit(X[y != 1], y[y != 1])
    assert_allclose(proba[:, [0, 2]], alone.predict_proba(X), atol=1e-4)


def test_class_weight_is_honoured_by_an_incremental_member(table):
    X, y = table
    dogs = [
        (
            fitted_on(member, X, NAMES[y], lambda data: data.y >= 0)[1].argmax(1) == 1
        ).mean()
        for member in (sgd(alpha=0.1), sgd(alpha=0.1, class_weight={"dog": 20}))
    ]
    assert dogs[1] > dogs[0] + 0.3


def test_a_member_that_needs_more_samples_gets_only_a_few_more(table):
    fitted, _, _ = fitted_on(KNeighborsClassifier(), *table, one_of_each)
    assert 5 <= fitted.n_samples_fit_ <= 15


def test_an_encoder_is_shown_the_categories_that_its_subset_lacks(table):
    X, y = table
    frame = pd.DataFrame(
        {"x": X[:, 0].round(1), "town": [f"t{i % 30}" for i in range(240)]}
    )
    encode = make_column_transformer(
        (OneHotEncoder(), ["town"]), remainder="passthrough"
    )
    member = make_pipeline(encode, KNeighborsClassifier(1))
    fitted, _, _ = fitted_on(member, frame, y, lambda data: data.X["town"] == "t0")
    assert 8 + 29 <= fitted[-1].n_samples_fit_ <= 8 + 29 + 15


def test_integer_categories_that_a_subset_lacks_do_not_crash(table):
    X, y = np.abs(table[0] * 2).astype(int), table[1]
    _, proba, _ = fitted_on(CategoricalNB(), X, y, one_of_each)
    assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize("convert", [list, np.array, pd.Series])
def test_raw_text_reaches_a_pipeline(convert):
    texts = [f"{animal} number {i}" for i in range(30) for animal in NAMES]
    model = small(make_pipeline(CountVectorizer(), MultinomialNB()))
    model.fit(convert(texts), np.tile(NAMES, 30))
    assert model.predict(convert(["an eel", "my cat"])).tolist() == ["eel", "cat"]


def test_a_frame_reaches_members_with_its_names_and_types(table):
    frame = pd.DataFrame(
        {"x": np.float32(table[0][:, 0]), "kind": pd.Categorical(NAMES[table[1]])}
    )
    model = small(Unweighted(), RandInitEnsembleClassifier).fit(frame, table[1])
    pd.testing.assert_frame_equal(model.estimators_[0].X_.sort_index(), frame)


def test_a_frozen_member_is_neither_trained_nor_seeded(table):
    X, y = table
    own = sgd(random_state=3).fit(X[:50], y[:50])
    before = pickle.dumps(own)
    model = small([FrozenEstimator(own), sgd()], warm_start=True).fit(X, y).fit(X, y)
    assert pickle.dumps(own) == before
    assert_allclose(model.member_proba(X)[:, 0], own.predict_proba(X))


@pytest.mark.parametrize(
    "member", [KNeighborsClassifier(), make_pipeline(KNeighborsClassifier())], ids=str
)
def test_weights_that_cannot_be_honoured_are_refused(table, member):
    with pytest.raises(ValueError, match=r"\w+ takes no sample_weight.* 0\.5 .*whole"):
        small(member).fit(*table, sample_weight=np.full(240, 0.5))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_sgd_goes_on_when_the_precision_of_x_changes(table, convert):
    X, y = table
    model = small(sgd(), RandInitEnsembleClassifier, warm_start=True)
    steps = model.fit(convert(np.float32(X)), y).estimators_[0].t_
    assert model.fit(convert(X), y).estimators_[0].t_ > steps


def test_each_random_member_has_its_own_seed_at_any_depth(table):
    member = make_pipeline(DecisionTreeClassifier(random_state=0))
    model = small(member, RandInitEnsembleClassifier).fit(*table)
    assert len({member[-1].random_state for member in model.estimators_}) == 4


def test_batches_hold_each_sample_as_often_as_its_weight_asks():
    subset = Subset(np.array([2, 5, 9]), np.array([1.0, 0.5, 2.5]), 0)
    drawn = np.unique(subset.batches(10, 8), return_counts=True)
    assert_array_equal(drawn, [[2, 5, 9], [20, 10, 50]])
