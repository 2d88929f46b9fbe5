"""The time limit, on a clock that moves one second for each call to a spy's fit."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DynamicSelectionClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive._data import clock
from sk_dive._ensemble.checkpoint import Checkpoint
from tests.members.zoo import SpySGD, SpyTree, small


@pytest.fixture
def seconds(spy, monkeypatch):
    def now():
        return spy.CALLS["fit"] + spy.CALLS["partial_fit"]

    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=now))
    return now


def trees(n):
    return [(f"tree{i}", SpyTree(max_depth=3 + i)) for i in range(n)]


def default(estimator, **params):
    return DiverseEnsembleClassifier(estimator, random_state=0, **params)


MODELS = {
    "refitted": lambda **p: default(SpyTree(max_depth=3), **p),
    "stepwise": lambda **p: default(SpySGD("log_loss", max_iter=20), **p),
    "list": lambda **p: default(trees(3), **p),
    "curriculum": lambda **p: small(SpyTree(max_depth=3), n_stages=6, cv=3, **p),
    "bagging": lambda **p: small(SpySGD("log_loss"), BaggingEnsembleClassifier, **p),
    "dynamic": lambda **p: DynamicSelectionClassifier(trees(4), random_state=0, **p),
}


@pytest.mark.parametrize("case", MODELS)
@pytest.mark.parametrize("share", [0.001, 0.4])
def test_a_fit_that_runs_out_of_time_ends_with_a_model(table, seconds, case, share):
    MODELS[case]().fit(*table)
    whole = seconds()
    model = MODELS[case](max_time=share * whole).fit(*table)
    assert seconds() - whole < 0.7 * whole
    assert model.score(*table) > 0.55


@pytest.mark.parametrize("case", MODELS)
def test_a_limit_that_is_not_reached_changes_nothing(table, case):
    free, limited = (MODELS[case](max_time=t).fit(*table) for t in (None, 1e6))
    assert_array_equal(limited.predict_proba(table[0]), free.predict_proba(table[0]))


@pytest.mark.parametrize("case", ["list", "dynamic"])
def test_the_leaderboard_names_the_entries_that_had_no_time(table, seconds, case):
    board = pd.DataFrame(MODELS[case](max_time=1).fit(*table).selection_)
    skipped = board[board.candidate.str.fullmatch(r"tree\d") & board.score.isna()]
    assert len(skipped) >= 2
    assert skipped.note.str.contains("max_time").all()
    assert not skipped.weight.any()


def test_an_interrupted_fit_gives_its_best_model_so_far(
    table, spy, tmp_path, monkeypatch
):
    save = Checkpoint.save

    def save_and_interrupt(self, progress):
        save(self, progress)
        if sum(trial.done for trial in progress.trials.values()) == 2:
            raise KeyboardInterrupt

    model = default(trees(3), checkpoint_dir=tmp_path)
    monkeypatch.setattr(Checkpoint, "save", save_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*table)
    monkeypatch.undo()
    monkeypatch.setattr(clock.Clock, "expired", True)
    before = spy.CALLS["fit"]
    model.set_params(max_time=0.01).fit(*table)
    assert spy.CALLS["fit"] <= before + 1  # to time the third entry on a few samples
    board = pd.DataFrame(model.selection_).set_index("candidate")
    assert board.score[["tree0", "tree1", "tree2"]].notna().tolist() == [1, 1, 0]
    assert model.score(*table) > 0.6


@pytest.mark.parametrize("value", [0, -1, np.nan, "60", True, [5]])
@pytest.mark.parametrize(
    "kind",
    [DiverseEnsembleClassifier, RandInitEnsembleClassifier, DynamicSelectionClassifier],
)
def test_a_limit_that_is_not_a_positive_number_is_refused(table, spy, kind, value):
    with pytest.raises(ValueError, match="max_time"):
        kind(trees(2), max_time=value).fit(*table)
    assert not spy.CALLS["fit"]
