"""The models of ``sk_dive.presets``. Those that share an encoder share its nodes."""

from sklearn.base import is_classifier

from sk_dive._data.types import Array, Estimator
from sk_dive.export import _trees
from sk_dive.export._graph import Value, hstack
from sk_dive.export._reader import encode
from sk_dive.export._table import Table


def table_model(model: Estimator, table: Table) -> Value:
    """Compute the probabilities or values."""
    Z, trees = encode(model.encoder_, table), getattr(model, "model_", None)
    if trees is None:
        return _linear(model, Z)
    if type(trees) in _trees.BOOSTING:
        return _trees.boosting(trees, Z)
    mean, n = _trees.forest(trees, Z), len(trees)
    return (mean * n + model.class_prior_) / (n + 1) if is_classifier(model) else mean


def with_ramps(inputs: Value, Z: Value, ramps: Array) -> Value:
    """Append the heights of the ramps on Z to some inputs."""
    column, start, end, mean = ramps
    if not len(column):
        return inputs
    return hstack(
        [inputs, ((Z.take(column) - start) / (end - start)).clip(0, 1) - mean]
    )


def _linear(model: Estimator, Z: Value) -> Value:
    inputs = with_ramps(Z.take(model.columns_), Z, model.ramps_)
    scores = inputs @ model.coef_.T + model.intercept_
    if is_classifier(model):
        return scores.op("Softmax")
    return scores if model.loss == "squared_error" else scores.op("Exp")
