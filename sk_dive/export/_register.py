"""Teach skl2onnx our ensembles, so that it converts a pipeline that ends in one."""

from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import (
    Int64TensorType,
    StringTensorType,
    guess_numpy_type,
)
from sklearn.base import is_classifier

from sk_dive._data.types import Estimator, Samples
from sk_dive._ensemble.diverse import (
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
)
from sk_dive._ensemble.dynamic import (
    DynamicSelectionClassifier,
    DynamicSelectionRegressor,
)
from sk_dive._ensemble.siblings import (
    BaggingEnsembleClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive.export._export import to_onnx
from sk_dive.export._graph import OPSETS, Graph, Value, hstack

_CLASSIFIERS = (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DynamicSelectionClassifier,
    RandInitEnsembleClassifier,
)
_CLASSIFIER_OPTIONS: dict[str, Any] = {
    "zipmap": [True, False, "columns"],
    "output_class_labels": [False, True],
    "nocl": [False],
}
_WAY_OUT = "pass the whole model and a few samples to sk_dive.export.to_onnx"


def register() -> None:
    """Register a converter for every ensemble that can be exported."""
    for kind in *_CLASSIFIERS, DiverseEnsembleRegressor, DynamicSelectionRegressor:
        options = {"allow_samples": [False, True]}
        options |= _CLASSIFIER_OPTIONS if kind in _CLASSIFIERS else {}
        alias = f"SkDive{kind.__name__}"
        update_registered_converter(kind, alias, _shapes, _convert, options=options)


def _shapes(operator: Any) -> None:
    model, n = operator.raw_operator, operator.inputs[0].get_first_dimension()
    operator.outputs[-1].type.shape = [n, model._task.n_outputs]
    if is_classifier(model):
        is_text = isinstance(model.classes_[0], str)
        kind = StringTensorType if is_text else Int64TensorType
        operator.outputs[0].type = kind([n])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, name = operator.raw_operator, type(operator.raw_operator).__name__
    if any(isinstance(own.type, StringTensorType) for own in operator.inputs):
        raise ValueError(f"Through skl2onnx, {name} takes only numbers; {_WAY_OUT}.")
    if container.target_opset < OPSETS[""]:
        raise ValueError(
            f"target_opset={container.target_opset} is too low for {name}; pass at "
            f"least {OPSETS['']}."
        )
    allow = container.get_options(model, {"allow_samples": False})["allow_samples"]
    try:
        exported = to_onnx(model, _made_up_samples(model), allow_samples=allow).graph
    except ValueError as error:
        if "allow_samples" in str(error):
            raise ValueError(
                f"{error} Through skl2onnx, that is options={{type(ensemble): "
                "{'allow_samples': True}}."
            ) from error
        raise ValueError(
            f"{error} skl2onnx gives {name} no samples, so it was tried on random "
            f"numbers. If those are the cause, {_WAY_OUT}."
        ) from error

    graph = Graph(scope.get_unique_variable_name("sk_dive") + "_")
    inputs = [Value(graph, own.full_name).astype(np.float64) for own in operator.inputs]
    X, width = hstack(inputs), len(exported.input)
    inputs = [X.take([index]) for index in range(width)] if width > 1 else [X]
    outputs = graph.splice(exported, inputs)
    outputs[-1] = outputs[-1].reshape(model._task.n_outputs)
    for value, own in zip(outputs, operator.outputs, strict=True):
        is_text = isinstance(own.type, StringTensorType)
        value = value if is_text else value.astype(guess_numpy_type(own.type))
        graph.alias(value, own.full_name)
    _copy(graph, container)


def _made_up_samples(model: Estimator) -> Samples:
    X = np.random.default_rng(0).normal(size=(16, model.n_features_in_))
    if not hasattr(model, "feature_names_in_"):
        return X
    import pandas  # Members may pick their columns by name.

    return pandas.DataFrame(X, columns=model.feature_names_in_)


def _copy(graph: Graph, container: Any) -> None:
    for tensor in graph.constants:
        cells = numpy_helper.to_array(tensor)
        container.add_initializer(
            tensor.name, tensor.data_type, cells.shape, cells.ravel()
        )
    for node in graph.nodes:
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_domain=node.domain,
            op_version=OPSETS[node.domain],
            name=node.name or node.output[0],
            **{own.name: helper.get_attribute_value(own) for own in node.attribute},
        )
