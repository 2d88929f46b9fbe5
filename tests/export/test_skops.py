"""skops saves without pickle, and asks for trust in each class it does not know."""

import numpy as np
import pytest
import skops.io
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from sk_dive.preprocessing import TableEncoder
from tests.export import cases
from tests.saved import recipes

EXPORTED = {".".join(path) for path in recipes.public_names()}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def round_trip(model):
    """Return the loaded model, and the classes of ours that had to be trusted."""
    content = skops.io.dumps(model)
    asked = skops.io.get_untrusted_types(data=content)
    ours = {name for name in asked if name.startswith("sk_dive")}
    return skops.io.loads(content, trusted=asked), ours


@pytest.mark.slow
def test_every_kind_of_model_answers_alike_and_names_only_exported_classes():
    for name, (model, X, _) in recipes.fitted_models().items():
        loaded, ours = round_trip(model)
        assert ours, name
        assert ours <= EXPORTED, name
        np.testing.assert_equal(
            recipes.answers(loaded, X), recipes.answers(model, X), err_msg=name
        )


def test_a_model_of_a_raw_frame_comes_back():
    frame, y = cases.raw_table()
    lasts = Ridge(), HistGradientBoostingRegressor(max_iter=3)
    model = cases.fitted([make_pipeline(TableEncoder(), m) for m in lasts], frame, y)
    loaded, ours = round_trip(model)
    assert ours == {
        "sk_dive.DiverseEnsembleRegressor",
        "sk_dive.Embedding",
        "sk_dive.aggregation.LocalLoss",
        "sk_dive.preprocessing.TableEncoder",
    }
    new = cases.new_raw_table()
    np.testing.assert_array_equal(loaded.predict(new), model.predict(new))
