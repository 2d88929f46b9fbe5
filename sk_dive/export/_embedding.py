"""The encoders of the automatic embedding, as graphs."""

import numpy as np

from sk_dive._data.types import Estimator
from sk_dive._geometry.encoding import LIMIT, ArrayFeatures, TableFeatures
from sk_dive._geometry.reducer import Reducer
from sk_dive.export._graph import Value
from sk_dive.export._reader import encode
from sk_dive.export._table import Table


def features(encoder: Estimator, table: Table) -> Value:
    """Compute what the encoder's ``transform`` does."""
    if isinstance(encoder, ArrayFeatures):
        return _standardised(encoder, reduced(encoder.reducer, table.floats()))
    if not isinstance(encoder, TableFeatures):
        raise ValueError("it was saved by an earlier sk_dive; fit the model again.")
    if encoder.printed:
        raise ValueError(
            f"column {table.label(encoder.printed[0])!r} holds lists or other objects; "
            "convert it to strings or drop it, and fit again."
        )
    return reduced(encoder.reducer, encode(encoder.encoder, table))


def reduced(reducer: Reducer | None, X: Value) -> Value:
    """Project X, if there is a reducer."""
    if reducer is None:
        return X
    X = X if reducer.columns is None else X.take(reducer.columns)
    X = X.fill(_not_finite(X), 0.0)
    X = X if reducer.limit is None else X.clip(-reducer.limit, reducer.limit)
    return X @ reducer.directions


def _standardised(encoder: ArrayFeatures, X: Value) -> Value:
    Z = (X - encoder.mean).fill(_not_finite(X), 0.0) / encoder.scale
    Z = Z.clip(-LIMIT, LIMIT)
    inside = Z.clip(*np.asarray(encoder.fences))
    beyond = Z - inside
    return inside + beyond.op("Sign") * (beyond.op("Abs") + 1).op("Log")


def _not_finite(X: Value) -> Value:
    return (X - X).op("IsNaN")
