import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from sk_dive.classic import CascadeClassifier
from tests.classic.cases import blobs, small_net

X, y = blobs(300)


class Counting(KNeighborsClassifier):
    def predict_proba(self, X):
        self.asked_ = len(X)
        return super().predict_proba(X)


def test_each_level_answers_what_it_is_sure_of_and_sees_nothing_answered_before():
    levels = [GaussianNB(), LogisticRegression(), Counting()]
    first, second, last = (level.fit(X, y).predict_proba(X) for level in levels)
    level = np.select([first.max(1) >= 0.8, second.max(1) >= 0.6], [0, 1], 2)
    cascade = CascadeClassifier(levels, threshold=[0.8, 0.6]).fit(X, y)
    assert set(level) == {0, 1, 2}
    assert_array_equal(cascade.predict_level(X), level)
    expected = np.stack([first, second, last])[level, np.arange(300)]
    assert_allclose(cascade.predict_proba(X), expected, atol=1e-6)
    assert cascade.estimators_[2].asked_ == (level == 2).sum()


def test_delegation_trains_a_level_on_exactly_the_samples_passed_to_it():
    first = LogisticRegression().fit(X, y)
    levels = [FrozenEstimator(first), GaussianNB()]
    cascade = CascadeClassifier(levels, delegate=True).fit(X, y)
    passed = first.predict_proba(X).max(axis=1) < 0.8
    expected = GaussianNB().fit(X[passed], y[passed])
    assert_allclose(cascade.estimators_[1].theta_, expected.theta_)


def test_a_level_that_memorises_its_samples_still_delegates_the_hard_ones():
    memoriser = KNeighborsClassifier(weights="distance")
    cascade = CascadeClassifier(
        [memoriser, GaussianNB()], delegate=True, random_state=0
    )
    assert 50 < cascade.fit(X, y).estimators_[1].class_count_.sum() < 250


def test_a_level_that_nothing_reaches_is_dropped():
    cascade = CascadeClassifier([GaussianNB()] * 2, threshold=0, delegate=True)
    assert len(cascade.fit(X, y).estimators_) == 1


def test_appended_probabilities_let_a_line_use_what_earlier_levels_know():
    levels = [KNeighborsClassifier(15), small_net(), LogisticRegression()]
    X, y = blobs(600, n_clusters_per_class=4, class_sep=2)
    plain, appended = (
        CascadeClassifier(levels, threshold=1, append_proba=append, random_state=0).fit(
            X[:300], y[:300]
        )
        for append in (False, True)
    )
    assert appended.estimators_[2].n_features_in_ == 6 + 2 * 3
    test = X[300:], y[300:]
    assert appended.score(*test) > plain.score(*test) + 0.1


def test_texts_pass_down_a_cascade_but_take_no_columns():
    texts, labels = ["good day", "bad day", "good good", "bad bad"], [1, 0, 1, 0]
    cascade = CascadeClassifier([make_pipeline(CountVectorizer(), MultinomialNB())] * 2)
    assert cascade.fit(texts, labels).predict(texts).tolist() == labels
    with pytest.raises(ValueError, match="X is not a table"):
        cascade.set_params(append_proba=True).fit(texts, labels)
