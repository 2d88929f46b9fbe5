import numpy as np
import pytest

from sk_dive import presets
from tests.export import cases
from tests.export.cases import assert_serves_alike, fitted, to_onnx
from tests.members.zoo import small_net
from tests.saved.test_fixtures import load_fitted

FRAME, VALUES = cases.raw_table(450)
NEW = cases.new_raw_table()
ONE = {"n_estimators": 1, "aggregator": "average"}
CLASSIFIERS = [
    presets.TableBoostingClassifier(max_iter=4),
    presets.TableForestClassifier(3),
    presets.TableLinearClassifier(),
]
REGRESSORS = [
    presets.TableBoostingRegressor(max_iter=4),
    presets.TableForestRegressor(3),
    presets.TableLinearRegressor(),
    small_net(regressor=True, max_epochs=1),
]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_classifiers_are_served_and_read_the_frame_once(n_classes):
    labels = np.array(["a", "b", "c"])[VALUES.argsort().argsort() * n_classes // 450]
    model = fitted(CLASSIFIERS, FRAME, labels, aggregator="average")
    alone = to_onnx(fitted(CLASSIFIERS[0], FRAME, labels, **ONE), FRAME[:5])
    together = assert_serves_alike(model, NEW)
    clips = [[n.op_type for n in m.graph.node].count("Sqrt") for m in (alone, together)]
    assert clips[0] == clips[1] > 0


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize("model", REGRESSORS, ids=lambda model: type(model).__name__)
def test_the_regressors_are_served(model, loss):
    assert_serves_alike(fitted(model, FRAME, VALUES, loss=loss, **ONE), NEW)


def test_a_net_is_served_on_a_table_without_numbers():
    net = fitted(REGRESSORS[-1], FRAME[["ward"]], VALUES, **ONE)
    assert_serves_alike(net, NEW[["ward"]])


def test_nets_of_format_2_are_served_with_their_ramps():
    model, X, *_ = load_fitted(2, "ramps")
    assert model.estimators_[0].module_.ramps.numel()
    assert_serves_alike(model, X)


def test_free_text_is_refused_by_its_column():
    frame = FRAME.assign(note=[f"word{i % 7} of {i % 50} in all" for i in range(450)])
    with pytest.raises(ValueError, match="column 'note' holds free text"):
        to_onnx(fitted(REGRESSORS[2], frame, VALUES, **ONE), frame[:5])
