"""A pickle names only what is exported, so that all else is free to move."""

import pickle
import pickletools
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sk_dive
from sk_dive._data import migration, plain
from sk_dive.aggregation import Average
from tests.saved import make, recipes
from tests.saved.test_fixtures import load, pickles, require_libraries

EXPORTED = {".".join(path) for path in recipes.public_names()}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def named_in():
    """Return a function that lists what pickles name of ours, in nested ones too."""
    listeners = []

    def hear(event, args):
        if event == "pickle.find_class" and listeners:
            listeners[-1].add(".".join(args))

    def named(contents):
        listeners.append(set())
        for content in contents:
            pickle.loads(content)
        return {name for name in listeners.pop() if name.startswith("sk_dive")}

    sys.addaudithook(hear)
    return named


def test_a_pickle_names_only_exported_classes(named_in):
    groups = make.pickles()
    names = named_in([*groups["fitted"].values(), *groups["unfitted"].values()])
    assert {"sk_dive.Embedding", "sk_dive.nets.DefaultModule"} <= names
    assert names | named_in(groups["exported"].values()) <= EXPORTED


def test_a_model_of_format_1_names_only_exported_classes_when_saved_again(named_in):
    models = [load(1, group, name) for group, g in pickles(1).items() for name in g]
    names = named_in(map(pickle.dumps, models))
    assert "sk_dive.Embedding" in names
    assert names <= EXPORTED


def test_the_old_paths_are_exactly_those_that_format_1_names(named_in):
    require_libraries(1)
    names = named_in(c for group in pickles(1).values() for c in group.values())
    assert names - EXPORTED == set(migration._OLD_PATHS)


def test_the_recipes_hold_every_private_class_that_can_be_saved():
    contents = list(make.pickles()["fitted"].values())
    # Only models of format 1 hold the old encoder.
    contents.append(pickle.dumps(load(1, "fitted", "categories_and_texts")))
    strings = {arg for c in contents for _, arg, _ in pickletools.genops(c)}
    assert set(plain.PRIVATE_CLASSES) <= strings


def test_old_state_gains_new_attributes_and_keeps_its_own(monkeypatch):
    new = {"_added": [], "added_": 1, "mixing": "not the saved one"}
    monkeypatch.setitem(migration._NEW_IN_FORMAT_2, "sk_dive.aggregation.Average", new)
    first, second = (load(1, "fitted", "Average")[0].aggregator_ for _ in range(2))
    assert (first._added, first.added_, first.mixing) == ([], 1, "proba")
    assert first._added is not second._added
    assert not hasattr(pickle.loads(pickle.dumps(Average())), "_added")
    unfitted = load(1, "unfitted", "Average").aggregator
    assert unfitted._added == []
    assert not hasattr(unfitted, "added_")


def test_containers_that_a_user_adds_stay_shared_and_circular():
    aggregator = Average()
    aggregator.first = aggregator.second = {}
    aggregator.first["itself"] = aggregator.first
    loaded = pickle.loads(pickle.dumps(aggregator))
    assert loaded.first is loaded.second is loaded.first["itself"]


def test_an_embedding_of_format_1_opens_without_its_ensemble():
    # As pickle saves a GivenEmbedding: its class, and then its attributes.
    kind = b"csk_dive._geometry.embedding\nGivenEmbedding\n)\x81"
    state = b"(dVtransformer\nNsVrandom_state\nI0\nsVreducer_\nNsb."
    embedding = pickle.loads(kind + state)
    assert embedding.kind_ == "passthrough"
    assert (embedding.transform(recipes.X) == recipes.X).all()


def test_a_module_that_never_existed_is_still_missing():
    with pytest.raises(ModuleNotFoundError):
        __import__("sk_dive._ensemble.divers")
    with pytest.raises(ImportError):
        from sk_dive._ensemble.diverse import Nothing  # noqa: F401


@pytest.mark.slow
def test_format_1_opens_after_every_private_module_has_moved(tmp_path):
    require_libraries(1)
    package = tmp_path / "sk_dive"
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(sk_dive.__file__).parent, package, ignore=caches)
    private = r"(sk_dive(?:\.[a-z]+)?\._)(?=[a-z])"
    for path in package.rglob("*.py"):
        code = path.read_text("utf-8")
        # The migration's strings are the old paths, so only its imports follow.
        start = "from " if path.name == "migration.py" else ""
        path.write_text(re.sub(f"({start}{private})", r"\1moved_", code), "utf-8")
    for path in [*package.glob("[a-z]*/_[a-z]*"), *package.glob("_[a-z]*")]:
        path.rename(path.with_name(f"_moved{path.name}"))
    # An editable install would find the old packages in the checkout.
    script = """
import lzma, pickle, sys
sys.meta_path[:] = [f for f in sys.meta_path if "editable" not in repr(f).lower()]
import joblib, numpy as np
models = joblib.load(sys.argv[1] + "/format1.joblib.xz")
groups = pickle.load(lzma.open(sys.argv[1] + "/format1.pickle.xz"))
opened = {k: [pickle.loads(c) for c in group.values()] for k, group in groups.items()}
for model, X, _, expected in opened["fitted"]:
    if "embed" in expected and not isinstance(X, dict):
        np.testing.assert_allclose(model.embed(X), expected["embed"], atol=1e-5)
assert not hasattr(sys.modules["sk_dive._ensemble.diverse"], "__file__")
"""
    command = [sys.executable, "-c", script, make.HERE]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
