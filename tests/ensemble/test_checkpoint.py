import contextlib
import errno
import signal
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sk_dive import BaggingEnsembleClassifier, DiverseEnsembleClassifier
from sk_dive._ensemble.checkpoint import Checkpoint
from sk_dive._ensemble.digest import digest
from sk_dive.nets import DefaultModule
from tests.members.zoo import SpySGD, SpyTree, python, sgd, small, small_net

posix = pytest.mark.skipif(
    sys.platform == "win32", reason="needs POSIX signals and limits"
)


def assert_same(model, unbroken, X):
    assert_array_equal(model.predict_proba(X), unbroken.predict_proba(X))
    assert_array_equal(model.assignment_, unbroken.assignment_)
    untimed = {"fit_time": None}
    assert model.selection_ | untimed == unbroken.selection_ | untimed
    assert model.history_.keys() == unbroken.history_.keys()
    for name, column in unbroken.history_.items():
        if not name.endswith("_time"):
            assert_array_equal(model.history_[name], column)


def dropout_net():
    return small_net(module__dropout=0.2)


ONE_FOLD = ShuffleSplit(1, test_size=0.2, random_state=0)
CASES = {
    "mixed": lambda **p: small(
        [SpyTree(max_features=2), sgd()], cycles_per_stage=2, **p
    ),
    "stacked": lambda **p: small(dropout_net(), init=None, **p),
    "separate": lambda **p: small(
        dropout_net(), engine="separate", n_estimators=2, **p
    ),
    "chosen": lambda **p: small(estimators_per_sample="auto", capacity="auto", **p),
    "blended": lambda **p: DiverseEnsembleClassifier(
        [dropout_net(), SpyTree(max_depth=3)], random_state=0, **p
    ),
    "one fold": lambda **p: small(
        sgd(), estimators_per_sample="auto", capacity="auto", cv=ONE_FOLD, **p
    ),
    "stopped": lambda **p: small(sgd(), early_stopping=True, n_iter_no_change=3, **p),
    "bagging": lambda **p: small(sgd(), BaggingEnsembleClassifier, max_features=3, **p),
}


@pytest.mark.parametrize("case", CASES)
def test_a_fit_interrupted_after_every_step_ends_as_an_unbroken_one(
    table, tmp_path, monkeypatch, case
):
    save, saved = Checkpoint.save, []

    def save_and_interrupt(self, progress):
        save(self, progress)
        recipe, state = progress.latest
        saved.append((recipe.name, recipe.name in progress.finals, state.position))
        raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_interrupt)
    model = CASES[case](n_stages=4, checkpoint_dir=tmp_path)
    while len(saved) < 40 and not hasattr(model, "estimators_"):
        with contextlib.suppress(KeyboardInterrupt):
            model.fit(*table)
    assert len(saved) >= 3
    assert len(saved) == len(set(saved))  # no step was taken twice
    assert_same(model, CASES[case](n_stages=4).fit(*table), table[0])


def linear(**params):
    return small(SpySGD(max_iter=8), n_stages=4, **params)


@posix
@pytest.mark.slow
def test_a_killed_process_is_resumed_by_another(tmp_path, spy):
    X, y = load_iris(return_X_y=True)
    unbroken = linear().fit(X, y)
    calls = spy.CALLS["partial_fit"]
    done = python(
        """
import sys
from sklearn.datasets import load_iris
from sk_dive.nets import DefaultModule
from tests.members.zoo import TRAPS, SpySGD, small
TRAPS["partial_fit"] = int(sys.argv[2]), "kill"
model = small(SpySGD(max_iter=8), n_stages=4, checkpoint_dir=sys.argv[1])
model.fit(*load_iris(return_X_y=True))
""",
        tmp_path,
        calls - 1,
    )
    assert done.returncode == -signal.SIGKILL, done.stderr
    [folder] = tmp_path.iterdir()
    (folder / f"0-{'a' * 32}.partial").write_bytes(b"half")
    spy.reset()
    assert_same(linear(checkpoint_dir=tmp_path, n_jobs=1).fit(X, y), unbroken, X)
    assert 0 < spy.CALLS["partial_fit"] <= 4
    assert [path.name for path in folder.iterdir()] == ["checkpoint.bin"]


@posix
def test_a_write_that_runs_out_of_room_keeps_the_last_whole_stage(table, tmp_path, spy):
    import resource

    spy.TRAPS["partial_fit"] = 14, KeyboardInterrupt()
    model = linear(checkpoint_dir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*table)
    [file] = tmp_path.glob("*/*")
    whole, limits = file.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=r"could not be saved.*resumes") as error:
            model.fit(*table)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.value.errno == errno.EFBIG
    assert list(tmp_path.glob("*/*")) == [file]
    assert file.read_bytes() == whole
    assert_same(model.fit(*table), linear().fit(*table), table[0])


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[:-100],
        lambda b: b[:999] + bytes([b[999] ^ 1]) + b[1000:],
    ],
    ids=["empty", "cut", "one bit"],
)
def test_a_damaged_checkpoint_is_reported(table, tmp_path, damage):
    small(checkpoint_dir=tmp_path).fit(*table)
    [file] = tmp_path.glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    model = small(checkpoint_dir=tmp_path)
    with pytest.raises(ValueError, match=r"checkpoint\.bin is damaged.*delete it"):
        model.fit(*table)
    assert not hasattr(model, "estimators_")


def test_a_grid_search_shares_one_folder(table, tmp_path, spy):
    model = small(SpyTree(), checkpoint_dir=tmp_path)
    search = GridSearchCV(model, {"estimator__max_depth": [1, 3]}, cv=2)
    scores = search.fit(*table).cv_results_["mean_test_score"]
    assert len(list(tmp_path.iterdir())) == 2 * 2 + 1
    spy.reset()
    assert_array_equal(search.fit(*table).cv_results_["mean_test_score"], scores)
    assert spy.CALLS["fit"] == 0


def test_without_a_random_state_the_saved_seed_is_taken_up(table, tmp_path):
    def fit():
        params = {"random_state": None, "max_features": 2, "checkpoint_dir": tmp_path}
        return small(kind=BaggingEnsembleClassifier, **params).fit(*table)

    assert_same(fit(), fit(), table[0])


gain = {"built": 1.0, "read": 1.0}


def squash(X):
    return X * gain["read"]


def gained_module(*args, **kwargs):
    module = DefaultModule(*args, **kwargs)
    module.layers[1].weight.data *= gain["built"]
    return module


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("built", lambda: small_net(module=gained_module)),
        ("read", lambda: make_pipeline(FunctionTransformer(squash), SpyTree())),
    ],
)
def test_a_checkpoint_is_not_resumed_once_a_global_that_members_read_has_changed(
    table, tmp_path, monkeypatch, name, make
):
    small(make(), checkpoint_dir=tmp_path).fit(*table)
    monkeypatch.setitem(gain, name, 3.0)
    again = small(make(), checkpoint_dir=tmp_path).fit(*table)
    assert len(list(tmp_path.iterdir())) == 1
    assert_same(again, small(make()).fit(*table), table[0])


def test_nothing_is_written_unless_asked(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small(validation_fraction=0.2).fit(*table)
    assert not list(tmp_path.iterdir())


def test_a_member_that_cannot_be_saved_is_refused_before_training(table, tmp_path, spy):
    member = make_pipeline(FunctionTransformer(lambda X: X), SpyTree())
    with pytest.raises(ValueError, match="needs parameters that can be pickled"):
        small(member, checkpoint_dir=tmp_path).fit(*table)
    assert not spy.CALLS


def test_the_digest_follows_values_and_code_but_not_addresses():
    import torch
    from skorch import NeuralNetClassifier

    def module_class(width):
        scope = {"__name__": "script"}
        exec(f"class Net:\n def __init__(self): self.width = {width}", scope)
        return scope["Net"]

    def net(bias):
        module = torch.nn.Linear(2, 2)
        torch.nn.init.ones_(module.weight)
        torch.nn.init.constant_(module.bias, bias)
        return NeuralNetClassifier(module)

    makers = [
        module_class,
        net,
        lambda v: np.array([[0, v]]),
        lambda v: sparse.csr_array([[0, v]]),
        lambda v: pd.DataFrame({"a": ["x", str(v)]}),
        lambda v: pd.DataFrame({str(v): [1]}),
        lambda v: ["text", f"number {v}"],
        lambda v: SpyTree(class_weight={0: v}),
    ]
    for make in makers:
        first, again, other = make(1), make(1), make(2)
        assert digest(first) == digest(again) != digest(other)


def test_the_digest_of_an_optimiser_is_the_same_after_its_first_use():
    import torch

    class Own(torch.optim.SGD):
        pass

    before = digest([Own, torch.optim.Rprop])
    for kind in Own, torch.optim.Rprop:
        kind([torch.zeros(1)], lr=0.1)
    assert digest([Own, torch.optim.Rprop]) == before


def test_a_strangers_files_are_left_alone(table, tmp_path):
    small(checkpoint_dir=tmp_path).fit(*table)
    [saved] = tmp_path.rglob("checkpoint.bin")
    saved.unlink()
    theirs = [saved.with_name(n) for n in ("notes.partial", "1-draft.partial", "a.txt")]
    abandoned = saved.with_name(f"1-{'0' * 32}.partial")
    for path in *theirs, abandoned:
        path.touch()
    small(checkpoint_dir=tmp_path).fit(*table)
    assert set(saved.parent.iterdir()) == {saved, *theirs}


class DeafSGD(SpySGD):
    def partial_fit(self, X, y, classes=None):
        with contextlib.suppress(KeyboardInterrupt):  # as MLPClassifier does
            signal.raise_signal(signal.SIGINT)
        return super().partial_fit(X, y, classes)


class DeafTree(SpyTree):
    def fit(self, X, y):
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        return super().fit(X, y)


@pytest.mark.parametrize("member", [DeafSGD(), DeafTree()])
def test_ctrl_c_ends_the_fit_though_a_member_catches_it(member):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            small(member).fit(*load_iris(return_X_y=True))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
