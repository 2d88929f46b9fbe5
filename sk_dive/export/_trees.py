"""scikit-learn's trees, forests and histogram boosting, with float64 thresholds.

skl2onnx would write them in float32. Then a value just above a threshold takes the
wrong branch, and a probability of 0 becomes 1e-7, which logarithms and temperatures
magnify. It also sends a tree's gaps down the wrong branch.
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
from sklearn import ensemble, tree
from sklearn.base import is_classifier

from sk_dive._data.types import Array, Estimator
from sk_dive.export._graph import ML, Value

BOOSTING = (
    ensemble.HistGradientBoostingClassifier,
    ensemble.HistGradientBoostingRegressor,
)
#: A single tree is a forest of one.
FORESTS = (
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    tree.ExtraTreeClassifier,
    tree.ExtraTreeRegressor,
)


def forest(model: Estimator, X: Value) -> Value:
    """Compute the probabilities or values of a forest."""
    trees = [own.tree_ for own in getattr(model, "estimators_", [model])]
    each = [_tree_attributes(number, own) for number, own in enumerate(trees)]
    joined = {name: np.concatenate([own[name] for own in each]) for name in each[0]}
    X = X.astype(np.float32).astype(np.float64)  # as scikit-learn reads it
    # The sum comes in float32, which would round away targets that are far from 0.
    center = trees[0].value[0].ravel() * (not is_classifier(model))
    joined["target_weights"] -= center[joined["target_ids"]]
    return _sum_of_leaves(joined, X, len(center)) / len(trees) + center


def boosting(model: Estimator, X: Value) -> Value:
    """Compute the probabilities or values of histogram boosting."""
    if model.is_categorical_ is not None:
        raise ValueError(
            "skl2onnx gets its categorical splits wrong; put a TableEncoder before it, "
            "or pass categorical_features=None."
        )
    trees = _boosting_attributes(model)
    scores = _sum_of_leaves(trees, X, model.n_trees_per_iteration_)
    scores = scores + trees["base_values"]
    if not is_classifier(model):
        return scores.op("Exp") if model.loss in ("poisson", "gamma") else scores
    if len(model.classes_) == 2:
        scores = scores * [0, 1]
    return scores.op("Softmax")


def _sum_of_leaves(trees: dict[str, Any], X: Value, width: int) -> Value:
    """Add the operator, given its attributes by ONNX's names."""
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
    return total.astype(np.float64)


def _tree_attributes(number: int, nodes: Any) -> dict[str, Array]:
    """Describe the ``tree_`` of one estimator."""
    is_leaf = nodes.children_left < 0
    values = nodes.value.reshape(len(is_leaf), -1)[is_leaf]
    leaves, outputs = np.indices(values.shape).reshape(2, -1)
    return {
        "nodes_treeids": np.full(len(is_leaf), number),
        "nodes_nodeids": np.arange(len(is_leaf)),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": nodes.feature * ~is_leaf,
        "nodes_values": nodes.threshold,
        "nodes_truenodeids": nodes.children_left * ~is_leaf,
        "nodes_falsenodeids": nodes.children_right * ~is_leaf,
        "nodes_missing_value_tracks_true": nodes.missing_go_to_left * ~is_leaf,
        "target_treeids": np.full(values.size, number),
        "target_nodeids": np.flatnonzero(is_leaf)[leaves],
        "target_ids": outputs,
        "target_weights": values.ravel(),
    }


def _boosting_attributes(model: Estimator) -> dict[str, Any]:
    """Describe the trees of histogram boosting, which scikit-learn keeps private.

    skl2onnx's converter reads them, and here writes to a stand-in for its container.
    """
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
    return {k.replace("class_", "target_"): v for k, v in attributes.items()}
