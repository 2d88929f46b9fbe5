"""Any other estimator, through skl2onnx.

Whether it converts in float64, and whether it handles gaps rightly, depends on the
estimator. Both are found by trying.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import onnx
from scipy import sparse
from skl2onnx import convert_sklearn
from skl2onnx.common import data_types
from sklearn.base import BaseEstimator, is_classifier

from sk_dive._data.rows import (
    any_columns,
    is_frame,
    is_gap,
    n_rows,
    own_copy,
    take_rows,
    with_columns,
)
from sk_dive._data.task import Classification
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.answers import answer, has_class_scores
from sk_dive.export._check import differs, runner
from sk_dive.export._graph import OPSETS, Graph, Value
from sk_dive.export._inputs import inputs_for
from sk_dive.export._samples import check_samples_allowed
from sk_dive.export._table import Table

_TYPES: dict[Any, Any] = {
    np.float64: data_types.DoubleTensorType,
    np.float32: data_types.FloatTensorType,
    object: data_types.StringTensorType,
}
#: The samples with gaps that an estimator is tried on.
_N_GAPPED = 64


@dataclass(frozen=True, eq=False)
class _Input:
    """Columns that an estimator gets as one tensor."""

    name: str
    columns: list[int]
    dtype: Any
    #: The cell that is a gap in Python. skl2onnx knows it by how it prints.
    gap: Any = np.nan

    def read(self, table: Table, takes_gaps: bool) -> Value:
        if self.dtype is object:
            cells = table.strings(self.columns)
            gaps = cells.op("Equal", "")
            cells = cells.fill(gaps, str(self.gap))
        else:
            cells = table.floats(self.columns).astype(self.dtype)
            gaps = cells.op("IsNaN")
        return cells if takes_gaps else cells.unless(gaps, "takes no gaps in ONNX")


@dataclass(frozen=True, eq=False)
class _Converted:
    """An estimator's graph, and how to feed it."""

    estimator: Estimator
    graph: onnx.GraphProto
    inputs: list[_Input]
    #: An (n_samples, width) answer.
    like: Array
    takes_gaps: bool = True

    def add(self, table: Table) -> Value:
        inputs = [own.read(table, self.takes_gaps) for own in self.inputs]
        outputs = inputs[0].graph.splice(self.graph, inputs)
        if is_classifier(self.estimator):
            return _probabilities(self.estimator, *outputs[:2])
        output = outputs[0].reshape(self.like.shape[1])
        return output if self.like.dtype == object else output.astype(np.float64)


def predicted(estimator: Estimator, table: Table) -> Value:
    """Compute a classifier's probabilities, or a regressor's values."""
    if not is_classifier(estimator):
        return _convert(estimator, table, estimator.predict, None)
    task = Classification(estimator.classes_)
    return _convert(estimator, table, lambda X: answer(estimator, X, task), 1.0)


def transformed(estimator: Estimator, table: Table) -> Value:
    """Compute a transformer's numbers or strings."""
    return _convert(estimator, table, estimator.transform, None)


def matrix(Z: Samples) -> Array:
    """Return a part's output as a dense matrix, of float64 unless it holds strings."""
    Z = Z.toarray() if sparse.issparse(Z) else np.asarray(Z)
    Z = Z.reshape(len(Z), math.prod(Z.shape[1:]))
    is_text = Z.dtype.kind in "OU" and any(isinstance(cell, str) for cell in Z.flat)
    return Z.astype(object if is_text else np.float64)


def _convert(
    estimator: Estimator, table: Table, ask: Callable[..., Any], unit: float | None
) -> Value:
    """Add the first conversion that answers as the estimator does."""
    if _splits_on_gaps(estimator):
        raise ValueError(
            "it holds trees that were fitted on gaps, which skl2onnx cannot convert; "
            "put a TableEncoder or an imputer before it."
        )
    check_samples_allowed(table.columns[0][0].value.graph, estimator)
    X, failures = table.samples, []
    expected = matrix(ask(own_copy(X)))
    for together, dtype in product([True, False], [np.float64, np.float32]):
        if not (inputs := _inputs(table, together, dtype)):
            continue
        try:
            graph = _graph(estimator, inputs)
            converted = _Converted(estimator, graph, inputs, expected)
            if differs(_run(converted, X), expected, unit).any():
                raise ValueError("its graph gives other answers than the estimator")
        except Exception as error:
            failures.append(error)
            continue
        takes_gaps = _takes_gaps(converted, X, ask, unit)
        return replace(converted, takes_gaps=takes_gaps).add(table)
    reason = str(failures[-1]).strip().partition("\n")[0][:300]
    raise ValueError(
        f"skl2onnx fails to convert it ({reason}); register a converter with "
        "skl2onnx.update_registered_converter, or use another estimator. "
        "TableEncoder can be exported with categories and gaps."
    ) from failures[-1]


def _splits_on_gaps(part: Any) -> bool:
    """Look for a tree with an infinite threshold, on which skl2onnx loops for ever."""
    if isinstance(part, BaseEstimator) and hasattr(part, "tree_"):
        return bool(np.isinf(getattr(part.tree_, "threshold", 0)).any())
    if hasattr(part, "predict") or hasattr(part, "predict_proba"):
        part = list(getattr(part, "__dict__", {}).values())
    return isinstance(part, list | tuple) and any(map(_splits_on_gaps, part))


def _inputs(table: Table, together: bool, dtype: Any) -> list[_Input]:
    """Return one input, or one for each column of a frame; none if X does not fit."""
    X, indices = table.samples, list(range(len(table.columns)))
    numbers = sparse.issparse(X) or getattr(X, "dtype", np.dtype("O")).kind in "biuf"
    columns = [] if numbers else any_columns(X)
    texts = [cells for cells in columns if _is_text(cells)]
    if together and len(texts) in (0, len(columns)):
        return [_Input("X", indices, object if texts else dtype, _gap(texts))]
    if together or not is_frame(X):
        return []
    return [
        _Input(str(table.label(index)), [index], object, _gap([cells]))
        if _is_text(cells)
        else _Input(str(table.label(index)), [index], dtype)
        for index, cells in enumerate(columns)
    ]


def _is_text(cells: Array) -> bool:
    return cells.dtype.kind in "OU" and all(
        isinstance(cell, str) or is_gap(cell) for cell in cells
    )


def _gap(texts: list[Array]) -> Any:
    cells = (cell for column in texts for cell in column)
    return next((cell for cell in cells if is_gap(cell) or cell == ""), np.nan)


def _graph(estimator: Estimator, inputs: list[_Input]) -> onnx.GraphProto:
    types = [(own.name, _TYPES[own.dtype]([None, len(own.columns)])) for own in inputs]
    with warnings.catch_warnings(action="ignore"):  # Its answers will judge it.
        model = convert_sklearn(estimator, initial_types=types, target_opset=OPSETS)
    graph = model.graph
    has_trees = any(node.op_type.startswith("TreeEnsemble") for node in graph.node)
    if has_trees and any(own.dtype is np.float64 for own in inputs):
        raise ValueError("its thresholds would be float32 and its inputs float64")
    for node in graph.node:
        if node.op_type == "ZipMap":  # The probabilities would be dicts.
            node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
    return graph


def _probabilities(model: Estimator, labels: Value, scores: Value) -> Value:
    """Read a classifier's outputs as the ensemble reads its methods."""
    scores, classes = scores.astype(np.float64), model.classes_
    if hasattr(model, "predict_proba"):
        return scores.shares()
    classes = classes.astype(object if classes.dtype.kind in "OU" else np.int64)
    chosen = labels.reshape(1).op("Equal", classes).astype(np.float64)
    if not has_class_scores(model):
        return chosen
    if len(classes) == 2:  # Converters differ in the sign that they give this score.
        scores = scores.take([0]).op("Abs") * chosen
    return scores.op("Softmax")


def _run(converted: _Converted, X: Samples) -> Array:
    inputs = inputs_for(graph := Graph(), X)
    output = converted.add(inputs.table)
    return runner(graph, inputs.declare(), [output])(inputs.feed(X))[0]


def _takes_gaps(
    converted: _Converted, X: Samples, ask: Callable[..., Any], unit: float | None
) -> bool:
    """Tell whether the estimator takes gaps, and its graph answers as it does."""
    try:
        X = _gapped(X, converted.inputs)
        with warnings.catch_warnings(action="ignore"):
            return not differs(_run(converted, X), matrix(ask(own_copy(X))), unit).any()
    except Exception:
        return False


def _gapped(X: Samples, inputs: list[_Input]) -> Samples:
    """Return samples like X, with gaps in each column in turn."""
    rows = np.arange(_N_GAPPED)
    X = take_rows(X, rows % n_rows(X))
    X = X if is_frame(X) else matrix(X)
    cells = any_columns(X)
    turn = min(len(cells), _N_GAPPED)
    gapped = {
        index: np.where(rows % turn == index % turn, own.gap, cells[index])
        for own in inputs
        for index in own.columns
    }
    return with_columns(X, gapped)
