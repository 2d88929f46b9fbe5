import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from sk_dive import BaggingEnsembleClassifier, DiverseEnsembleClassifier
from sk_dive.classic import CascadeClassifier, DistilledClassifier
from sk_dive.classic._synthetic import synthetic_samples
from tests.classic.cases import blobs, small_net

X, y = blobs(300)


@pytest.mark.parametrize(
    ("student", "error"),
    [(LogisticRegression(C=1e6), 0.01), (small_net(max_epochs=10, lr=0.03), 0.05)],
)
def test_a_student_that_takes_weights_learns_the_probabilities(student, error):
    teacher = LogisticRegression(C=0.02).fit(X, y)
    small = DistilledClassifier(FrozenEstimator(teacher), student, n_synthetic=0)
    proba = small.set_params(random_state=0).fit(X, y).predict_proba(X)
    assert np.abs(proba - teacher.predict_proba(X)).mean() < error


def test_any_other_student_learns_the_teachers_labels_on_every_kind_of_sample():
    small = DistilledClassifier(GaussianNB(), KNeighborsClassifier(1), n_synthetic=50)
    small.fit(X[:100], y[:100], X_unlabeled=X[100:])
    assert small.student_.n_samples_fit_ == 350
    assert_array_equal(small.predict(X), GaussianNB().fit(X[:100], y[:100]).predict(X))


def test_a_distilled_tree_beats_the_tree_trained_on_the_labels():
    X, y = blobs(2000, n_clusters_per_class=3, class_sep=1.5)
    tree, train, test = (
        DecisionTreeClassifier(random_state=0),
        slice(200),
        slice(200, None),
    )
    small = DistilledClassifier(SVC(C=10), tree, n_synthetic=3000, random_state=0)
    scores = [m.fit(X[train], y[train]).score(X[test], y[test]) for m in (small, tree)]
    assert scores[0] > scores[1] + 0.03


def test_a_doubtful_teacher_does_not_multiply_the_default_students_steps():
    def steps(strategy):
        teacher = DummyClassifier(strategy=strategy)
        small = DistilledClassifier(teacher, n_synthetic=0, random_state=0)
        optimizer = small.fit(X, np.arange(len(X)) % 5).student_.optimizer_
        return next(iter(optimizer.state.values()))["step"]

    assert steps("prior") <= steps("most_frequent")


@pytest.mark.parametrize("role", ["teacher", "level", "member"])
def test_an_ensemble_inside_another_is_trained_by_its_fit(role, monkeypatch):
    inner = DiverseEnsembleClassifier(SGDClassifier(), 2, n_stages=1, steps_per_cycle=5)
    outer = {
        "teacher": DistilledClassifier(inner, GaussianNB(), n_synthetic=0),
        "level": CascadeClassifier([inner, GaussianNB()]),
        "member": BaggingEnsembleClassifier(inner, 1),
    }[role]
    monkeypatch.setattr("sk_dive._ensemble.staged.next_round", None)
    assert outer.set_params(random_state=0).fit(X, y).score(X, y) > 0.5


def test_the_teacher_is_left_out_of_the_pickle():
    forest = RandomForestClassifier(20, random_state=0).fit(X, y)
    small = DistilledClassifier(FrozenEstimator(forest), GaussianNB()).fit(X, y)
    before = small.predict_proba(X)
    saved = pickle.dumps(small.set_params(teacher=None))
    assert len(saved) < len(pickle.dumps(forest)) / 20
    assert_array_equal(pickle.loads(saved).predict_proba(X), before)


def test_texts_are_distilled_without_synthetic_samples():
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    small = DistilledClassifier(model, model)
    small.fit(["good", "bad"], [1, 0], X_unlabeled=["good fine", "bad awful"])
    assert small.predict(["fine", "awful"]).tolist() == [1, 0]
    with pytest.raises(ValueError, match="pass n_synthetic=0"):
        small.set_params(n_synthetic=5).fit(["good", "bad"], [1, 0])


def test_unlabelled_samples_must_match_the_labelled_ones():
    small, frame = DistilledClassifier(GaussianNB(), GaussianNB()), pd.DataFrame(X)
    frame.columns = list("abcdef")
    with pytest.raises(ValueError, match=r"X_unlabeled .* 5 features"):
        small.fit(X, y, X_unlabeled=X[:, :5])
    with pytest.raises(ValueError, match="same order"):
        small.fit(frame, y, X_unlabeled=frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="same kind of frame"):
        small.fit(frame, y, X_unlabeled=X)


def test_synthetic_samples_are_new_but_stay_in_their_own_cluster():
    points = np.r_[X[:50], X[50:100] + 100]
    made = synthetic_samples(points, np.r_[np.ones(50), np.full(50, 3)], 2000, 0)
    far = (made > 50).mean(axis=1)
    assert set(far) == {0, 1}
    assert far.mean() == pytest.approx(0.75, abs=0.04)
    assert len(np.unique(np.r_[points, made], axis=0)) > 2090


def test_sparse_and_dense_samples_are_crossed_alike():
    mixed = np.c_[X * (X > 0), (X[:, :2] * 2).round()]
    dense = synthetic_samples(mixed, np.ones(300), 500, 0)
    thin = synthetic_samples(sparse.csr_array(mixed), np.ones(300), 500, 0)
    assert_allclose(thin.toarray(), dense, atol=1e-12)
    assert (dense[:, :6] >= 0).all()
    assert set(dense[:, 6]) <= set(mixed[:, 6])


@pytest.mark.parametrize("polars", [False, True])
def test_synthetic_frames_keep_their_types_categories_and_gaps(polars):
    frame = pd.DataFrame(
        {
            "size": np.where(y == 0, np.nan, X[:, 0]).astype("float32"),
            "count": (X[:, 1] * 3).astype(int) * 10,
            "kind": pd.Categorical(np.array(["a", "b", None])[y]),
            "word": np.array(["x", "y", "z"])[y],
            "flag": X[:, 2] > 0,
        },
        index=np.arange(300)[::-1],
    )
    given = pl.from_pandas(frame) if polars else frame
    made = synthetic_samples(given, np.ones(300), 400, 0)
    assert list(made.dtypes) == list(given.dtypes)
    made = made.to_pandas() if polars else made
    for name in "count", "word", "flag":
        assert made[name].isin(frame[name]).all()
    assert made["size"].isna().mean() == pytest.approx(1 / 3, abs=0.1)
    assert made["size"].dropna().isin(frame["size"]).mean() < 0.2
