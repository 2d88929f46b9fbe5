import io
import threading

import pytest
from sklearn.datasets import make_moons
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from sk_dive import BaggingEnsembleClassifier, DiverseEnsembleClassifier
from sk_dive._data import progress_bar

X, y = make_moons(200, noise=0.3, random_state=0)


def test_the_bar_names_each_entry_and_each_of_its_folds(capsys):
    members = [("bayes", GaussianNB()), ("{tree}", DecisionTreeClassifier(max_depth=2))]
    DiverseEnsembleClassifier(members, 6, verbose=1, random_state=0).fit(X, y)
    drawn = capsys.readouterr().err.split("\r")
    for name, _ in members:
        own = [line for line in drawn if f"Validating {name} generalists" in line]
        assert all(any(f"fold {i}/3" in line for line in own) for i in (1, 2, 3))


def test_the_bar_names_the_users_folds_and_the_fit_on_all_samples(capsys):
    model = DiverseEnsembleClassifier(GaussianNB(), 4, cv=2, verbose=1, random_state=0)
    model.fit(X, y)
    printed = capsys.readouterr().err
    assert "Validating generalists, fold 2/2, stage 0, member 4/4" in printed
    assert "on all samples, stage 0, member 1/4" in printed


def test_the_bar_is_redrawn_while_one_member_trains(monkeypatch):
    written = threading.Event()

    class Stderr(io.StringIO):
        def write(self, text):
            written.set()
            return super().write(text)

    class Waiting(GaussianNB):
        def fit(self, X, y, sample_weight=None):
            written.clear()
            assert written.wait(timeout=30)
            return super().fit(X, y, sample_weight)

    monkeypatch.setattr("sys.stderr", Stderr())
    monkeypatch.setattr(progress_bar, "_TICK", 0.01)
    BaggingEnsembleClassifier(Waiting(), 2, verbose=1, random_state=0).fit(X, y)


def test_a_silent_ensemble_inside_another_leaves_its_bar_alone(capsys):
    inner = BaggingEnsembleClassifier(GaussianNB(), 3)
    BaggingEnsembleClassifier(inner, 2, verbose=1, random_state=0).fit(X, y)
    printed = capsys.readouterr().err
    assert "member 2/2" in printed
    assert "/3" not in printed
    assert "member 3" not in printed


def test_a_failed_fit_closes_its_bar(capsys):
    broken = BaggingEnsembleClassifier(GaussianNB(priors=[1]), 2, verbose=1)
    with pytest.raises(ValueError, match="priors"):
        broken.fit(X, y)
    assert capsys.readouterr().err.endswith("\n")
