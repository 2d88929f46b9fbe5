import json
import pickle

import joblib
import pytest
from numpy.testing import assert_allclose
from packaging.version import Version

from sk_dive._data import saving
from tests.members.zoo import python
from tests.saved.make import (
    HERE,
    X,
    Y,
    answer,
    build,
    fitted_models,
    library_versions,
    public_estimators,
)

PUBLIC = public_estimators()


def test_every_estimator_answers_alike_in_a_fresh_process(tmp_path):
    saved = {name: (model, answer(model)) for name, model in fitted_models().items()}
    assert len(saved) > 30
    (tmp_path / "pickle").write_bytes(pickle.dumps(saved))
    joblib.dump(saved, tmp_path / "joblib")
    done = python(
        """
import pickle, sys, joblib, numpy as np
with open(sys.argv[1] + "/pickle", "rb") as file:
    pickled = pickle.load(file)
from tests.saved.make import answer
for saved in pickled, joblib.load(sys.argv[1] + "/joblib", mmap_mode="r"):
    for name, (model, expected) in saved.items():
        np.testing.assert_allclose(answer(model), expected, atol=1e-12, err_msg=name)
""",
        tmp_path,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", PUBLIC)
def test_a_model_from_a_later_release_is_refused(name, monkeypatch):
    model = build(name, PUBLIC[name])
    model = model if isinstance(model, PUBLIC[name]) else model.aggregator
    assert isinstance(model, saving.Versioned)
    assert "_sk_dive_format" not in vars(pickle.loads(pickle.dumps(model)))
    with monkeypatch.context() as later:
        later.setattr(saving, "FORMAT_VERSION", 99)
        content = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"saved in format 99.*upgrade sk_dive"):
        pickle.loads(content)


@pytest.mark.parametrize("number", range(1, saving.FORMAT_VERSION + 1))
def test_models_of_every_format_still_open_and_answer(number):
    made_with = json.loads((HERE / f"format{number}.json").read_text())
    for name, installed in library_versions().items():
        if Version(installed).release[:2] != Version(made_with[name]).release[:2]:
            pytest.skip(f"they were saved with {name} {made_with[name]}")
    saved = joblib.load(HERE / f"format{number}.joblib.xz")
    for name, (model, expected) in saved.items():
        assert_allclose(answer(model), expected, atol=1e-5, err_msg=name)
    assert saved["partial_fit"][0].partial_fit(X, Y).score(X, Y) > 0.6
