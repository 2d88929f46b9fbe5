"""The export itself: inputs, the model's parts, the check, and outputs."""

import copy

import numpy as np
import onnx
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline

from sk_dive._data.checks import _indexable, check_fitted
from sk_dive._data.rows import own_copy
from sk_dive._data.types import Estimator, Samples
from sk_dive._ensemble.base import BaseEnsemble
from sk_dive._members.kinds import THRESHOLDED, is_frozen, last_step, unfrozen
from sk_dive.export._check import Check
from sk_dive.export._graph import Graph, Value, described
from sk_dive.export._inputs import inputs_for
from sk_dive.export._predictors import predict, unwrapped


def to_onnx(
    model: Estimator, X: Samples, *, allow_samples: bool = False
) -> onnx.ModelProto:
    """Export a fitted ensemble to ONNX, and check the export against it.

    The export holds the table reader, the embedding, the aggregator and the members.
    It needs only an ONNX runtime. See :doc:`/serving` for what can be exported.

    Parameters
    ----------
    model : estimator
        A fitted ensemble of ``sk_dive``, or a ``Pipeline``, a search or a decision
        threshold around one. Those of ``sk_dive.classic`` cannot be exported.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        A few samples, as ``predict`` takes them. They show the types of the inputs,
        and every part of the export must answer for them as the model's does.
    allow_samples : bool, default=False
        Whether the export may hold training samples, as it does with a neighbour
        router, or a member such as k-NN or ``SVC``. Anyone with the file can read them.

    Returns
    -------
    exported : onnx.ModelProto
        An array is one input, ``X``, of its own dtype, and a ``SliceDict`` is one such
        input a key. A frame is one (n_samples, 1) input a column, under its name:
        strings for categories and identifiers, and float64 for the rest. A gap is NaN
        or the empty string, and a time is seconds since 1970 in UTC.

        A classifier's outputs are ``label``, of shape (n_samples,), and
        ``probabilities``, of shape (n_samples, n_classes). A regressor's output is
        ``prediction``, of the shape that ``predict`` gives.

    Raises
    ------
    ValueError
        If a part has no ONNX form, or its export answers otherwise, or it holds
        training samples that are not allowed. The message names the part.

    Examples
    --------
    >>> from onnxruntime import InferenceSession
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sk_dive import DiverseEnsembleClassifier
    >>> from sk_dive.export import to_onnx
    >>> X, y = load_iris(return_X_y=True)
    >>> clf = DiverseEnsembleClassifier(GaussianNB(), 3, aggregator="gate")
    >>> clf = clf.set_params(random_state=0).fit(X, y)
    >>> session = InferenceSession(to_onnx(clf, X[:5]).SerializeToString())
    >>> session.run(["label"], {"X": X[[0, 50, 100]]})[0].tolist()
    [0, 1, 2]
    """
    ensemble, X = _last_ensemble(model), _indexable(X)
    # Its own errors say best what is wrong with X.
    shape = np.shape(model.predict(own_copy(X)))[1:]
    graph, check = Graph(allow_samples=allow_samples), Check()
    inputs = inputs_for(graph, X)
    answer = predict(graph, model, inputs.table, check)
    declared = inputs.declare()
    check.run(graph, declared, inputs.feed(X))

    outputs, taken = [], {own.name for own in declared}
    for name, (value, *kind) in _outputs(model, ensemble, answer, shape).items():
        while name in taken:
            name += "_"
        graph.alias(value, name)
        outputs.append(described(name, *kind))
    return graph.model(declared, outputs)


def _last_ensemble(model: Estimator) -> Estimator:
    model = unwrapped(model)
    if isinstance(model, Pipeline):
        return _last_ensemble(model[-1])
    if not isinstance(model, BaseEnsemble):
        raise TypeError(
            f"Cannot export {type(model).__name__}; pass a fitted ensemble of sk_dive, "
            "other than those of sk_dive.classic, or a Pipeline that ends in one."
        )
    check_fitted(model, "aggregator_")
    return model


def _threshold(model: Estimator) -> tuple[int, float] | None:
    """Return the position of the class that a threshold is for, and the threshold."""
    model = unfrozen(last_step(model))
    if not isinstance(model, THRESHOLDED):
        inner = getattr(model, "best_estimator_", last_step(model))
        return None if inner is model and not is_frozen(model) else _threshold(inner)
    threshold = getattr(model, "best_threshold_", None)
    threshold = model.threshold if threshold is None else threshold
    threshold = 0.5 if threshold == "auto" else float(threshold)
    # A tuned one keeps that class private, so it is asked about even odds.
    probe, X = copy.copy(model), np.zeros((2, 1))
    probe.estimator_ = DummyClassifier().fit(X, model.classes_)
    second = probe.predict(X)[0] == model.classes_[1]
    return int(second == (threshold <= 0.5)), threshold


def _outputs(
    model: Estimator, ensemble: Estimator, answer: Value, shape: tuple[int, ...]
) -> dict[str, tuple]:
    """Return each output's value, its dtype and the shape of one sample."""
    # The model would raise, and NaN probabilities would give the first class.
    answer = answer.unless(answer.op("IsNaN"), "has no answer, as for an infinity in X")
    if not is_classifier(ensemble):
        return {"prediction": (answer.reshape(*shape), np.float64, *shape)}
    classes = np.array(ensemble.classes_.tolist())
    if classes.dtype.kind not in "bif":
        classes = ensemble.classes_.astype(str).astype(object)
    best = answer.op("ArgMax", axis=1, keepdims=0)
    if rule := _threshold(model):
        positive, threshold = rule
        reached = answer.take([positive]).op("GreaterOrEqual", threshold)
        best = (reached if positive else reached.op("Not")).astype(np.int64).reshape()
    return {
        "label": (answer.graph.op("Gather", classes, best), classes.dtype),
        "probabilities": (answer, np.float64, len(classes)),
    }
