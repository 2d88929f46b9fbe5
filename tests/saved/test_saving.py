import pickle

import joblib
import pytest

from sk_dive._data import saving
from tests.members.zoo import python
from tests.saved.recipes import answers, build, fitted_models, public_estimators

PUBLIC = public_estimators()
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.slow
def test_every_estimator_answers_alike_in_a_fresh_process(tmp_path):
    saved = [(model, X, answers(model, X)) for model, X, _ in fitted_models().values()]
    assert len(saved) > 30
    (tmp_path / "pickle").write_bytes(pickle.dumps(saved))
    joblib.dump(saved, tmp_path / "joblib")
    done = python(
        """
import pickle, sys, joblib
with open(sys.argv[1] + "/pickle", "rb") as file:
    pickled = pickle.load(file)
from tests.saved.test_fixtures import assert_answers
for saved in pickled, joblib.load(sys.argv[1] + "/joblib", mmap_mode="r"):
    for model, X, expected in saved:
        assert_answers(model, X, expected, atol=1e-12)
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
