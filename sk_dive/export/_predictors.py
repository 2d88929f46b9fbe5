"""Choose the graph for each kind of classifier and regressor, ensembles among them."""

import copy

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline

from sk_dive._data.checks import encode
from sk_dive._data.types import Estimator
from sk_dive._ensemble.base import BaseEnsemble
from sk_dive._members.kinds import (
    is_default_net,
    is_net,
    takes_encoded,
    unfrozen,
    unthresholded,
)
from sk_dive.export import _foreign, _trees
from sk_dive.export._aggregator import (
    aggregate,
    check_supported,
    searching_exactly,
    tied,
)
from sk_dive.export._check import Check
from sk_dive.export._families import table_model
from sk_dive.export._graph import Graph, Value
from sk_dive.export._samples import check_samples_allowed
from sk_dive.export._table import Table
from sk_dive.export._transformers import embed, through


def unwrapped(model: Estimator) -> Estimator:
    """Return the model inside a frozen one, a search or a threshold."""
    inner = getattr(unfrozen(model), "best_estimator_", unfrozen(model))
    inner = unthresholded(inner)
    return model if inner is model else unwrapped(inner)


def predict(graph: Graph, model: Estimator, table: Table, check: Check) -> Value:
    """Compute the probabilities of ``classes_``, or (n_samples, n_targets) values."""
    model = unwrapped(model)
    if isinstance(model, Pipeline):
        table, (name, last) = through(graph, model.steps[:-1], table), model.steps[-1]
        with graph.part(f"step {name!r}", last):
            return predict(graph, last, table, check)
    if isinstance(model, BaseEnsemble):
        return _ensemble(graph, model, table, check)
    if is_net(model):
        return _net(model, table)
    if takes_encoded(model):
        return table_model(model, table)
    if type(model) in _trees.BOOSTING:
        return _trees.boosting(model, table.floats())
    if type(model) in _trees.FORESTS:
        return _trees.forest(model, table.floats())
    if type(model) in (DummyClassifier, DummyRegressor):
        ask = model.predict_proba if is_classifier(model) else model.predict
        constant = ask(np.zeros((1, 1))).ravel().astype(np.float64)
        return table.columns[0][0].value.repeat(constant)
    return _foreign.predicted(model, table)


def _net(net: Estimator, table: Table) -> Value:
    # These import torch, which an ensemble without nets must not.
    if is_default_net(net):
        from sk_dive.export._nets import default_net

        outputs = default_net(net, table)
        return outputs.op("Softmax") if is_classifier(net) else outputs
    from sk_dive.export._torch import own_net

    outputs = own_net(net, table)
    return outputs.shares() if is_classifier(net) else outputs


def _ensemble(graph: Graph, model: Estimator, table: Table, check: Check) -> Value:
    """Add each part, and note what it must answer, whether it is selected or not."""
    X, model, labels = table.samples, copy.copy(model), is_classifier(model)
    aggregator = model.aggregator_ = searching_exactly(model.aggregator_)
    answers = model.member_proba(X) if labels else model.member_predictions(X)
    unit = 1.0 if labels else None
    with graph.part("the aggregator", aggregator):
        check_supported(aggregator)
        check_samples_allowed(graph, aggregator)

    Z, places = None, np.empty(0)
    if aggregator.needs_embedding:
        with graph.part("the embedding"):
            Z, places = embed(graph, model.embedding_, table), model.embed(X)
            check.expect(Z, places, np.abs(places).max())

    outputs, features = [], getattr(model, "estimators_features_", None)
    for index in model._active:
        member = model.estimators_[index]
        with graph.part(f"member {index}", member):
            own = table.take(features[index] if features else None)
            output = predict(graph, member, own, check)
            outputs.append(_aligned(output, member, model) if labels else output)
            check.expect(outputs[-1], answers[:, index], unit)

    with graph.part("the aggregator", aggregator):
        answer = aggregate(aggregator, Z, outputs)
        if not labels and np.isfinite(floor := model._task.loss.floor):
            answer = answer.op("Max", floor)
        expected = model.predict_proba(X) if labels else model.predict(X)
        check.expect(answer, expected, unit, tied(aggregator, places))
    return answer


def _aligned(proba: Value, member: Estimator, ensemble: Estimator) -> Value:
    """Return a column for every class of the ensemble, known to the member or not."""
    if is_net(member):  # The ensemble gave it an output for each.
        return proba
    known, n_classes = np.asarray(member.classes_), len(ensemble.classes_)
    if not getattr(member, "predicts_indices_", False):
        known = encode(known, ensemble._task)
    if known.tolist() == list(range(n_classes)):
        return proba
    return proba @ np.eye(n_classes)[known]
