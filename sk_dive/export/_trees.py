"""Histogram boosting and forests, in float64.

skl2onnx reads the trees, but would write them in float32. Then a value just above a
threshold takes the wrong branch, and a probability of 0 becomes 1e-7, which logarithms
and temperatures magnify. So its converter writes to a stand-in for its container.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
from onnx import numpy_helper
from skl2onnx.common.data_types import DoubleTensorType
from skl2onnx.operator_converters.random_forest import (
    convert_sklearn_random_forest_classifier,
    convert_sklearn_random_forest_regressor_converter,
)
from sklearn import ensemble
from sklearn.base import is_classifier

from sk_dive._data.types import Estimator
from sk_dive.export._graph import ML, Value, hstack

BOOSTING = (
    ensemble.HistGradientBoostingClassifier,
    ensemble.HistGradientBoostingRegressor,
)
FORESTS = ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier


def boosting(model: Estimator, X: Value) -> Value:
    """Compute the probabilities or values of histogram boosting."""
    if model.is_categorical_ is not None:
        raise ValueError(
            "skl2onnx gets its categorical splits wrong; put a TableEncoder before it, "
            "or pass categorical_features=None."
        )
    scores = _sum_of_leaves(model, X, model.n_trees_per_iteration_)
    if not is_classifier(model):
        return scores.op("Exp") if model.loss in ("poisson", "gamma") else scores
    if len(model.classes_) == 2:
        scores = scores * [0, 1]
    return scores.op("Softmax")


def forest(model: Estimator, X: Value) -> Value:
    """Compute the probabilities of a forest."""
    X = X.unless(X.op("IsNaN"), "takes no gaps in ONNX")
    X = X.astype(np.float32).astype(np.float64)  # as scikit-learn reads it
    if len(model.classes_) != 2:
        return _sum_of_leaves(model, X, len(model.classes_))
    second = _sum_of_leaves(model, X, 1)
    return hstack([second * -1 + 1, second])


def _sum_of_leaves(model: Estimator, X: Value, width: int) -> Value:
    trees = {k.replace("class_", "target_"): v for k, v in _attributes(model).items()}
    lists = {
        name: [value if isinstance(value, str) else int(value) for value in values]
        for name, values in trees.items()
        if name.endswith(("ids", "modes", "tracks_true"))
    }
    tensors = {
        f"{name}_as_tensor": numpy_helper.from_array(trees[name])
        for name in ("nodes_values", "target_weights")
    }
    total = X.op(
        "TreeEnsembleRegressor", domain=ML, n_targets=width, **lists, **tensors
    )
    return total.astype(np.float64) + trees.get("base_values", 0)


def _attributes(model: Estimator) -> dict[str, Any]:
    """Return what skl2onnx would write into the node of these trees."""
    attributes: dict[str, Any] = {}
    variable = SimpleNamespace(type=DoubleTensorType(), full_name="")
    operator = SimpleNamespace(
        raw_operator=model,
        inputs=[variable],
        outputs=[variable, variable],
        input_full_names=[],
    )
    notes = SimpleNamespace(
        get_unique_operator_name=str,
        get_options=lambda _, defaults: defaults,
        add_node=lambda *_, **written: attributes.update(written),
    )
    if is_classifier(model):
        convert_sklearn_random_forest_classifier(notes, operator, notes, op_version=3)
    else:
        convert_sklearn_random_forest_regressor_converter(notes, operator, notes)
    return attributes
