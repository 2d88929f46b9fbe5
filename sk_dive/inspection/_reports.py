"""Who answered each sample, and what each member is good at."""

from typing import Any

import numpy as np
from sklearn.base import is_regressor

from sk_dive._data.rows import own_copy
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._display.summary import family_names
from sk_dive.inspection._answers import (
    mean_where,
    outputs_of,
    positions,
    true_proba,
    truth_of,
)
from sk_dive.inspection._unwrap import unwrap


def explain(ensemble: Estimator, X: Samples) -> dict[str, list[Any]]:
    """Tell for each sample which members answered, what they said, and why them.

    Parameters
    ----------
    ensemble : fitted ensemble, or a Pipeline that ends in one
        The ensemble to explain.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The samples.

    Returns
    -------
    table : dict of lists
        One entry a sample, ready for ``pandas.DataFrame``. Its ``explode(["members",
        "weights", "answers"])`` has one row for each member that was asked.

        prediction
            The ensemble's label or number, after any calibration and threshold.
        probability
            The probability that it gives that label. A regressor has no such entry.
        members
            The positions in ``estimators_`` of those asked, largest share first.
        weights
            Their shares, which sum to 1. NaN under ``Stacking``, which has none.
        answers
            The label that each of them finds the most probable, or its number.
        neighbors, distances
            The training samples that the aggregator consulted, nearest first, and
            their distances in the embedding. They are positions in the X given to
            ``fit``, or later to ``with_aggregator`` or :func:`prune`; of identical
            samples, the first stands for all. Both are empty if the aggregator
            stores no samples.
    """
    model, given = ensemble, X
    ensemble, X = unwrap(model, given)
    said = model.predict(own_copy(given))
    verdict = {"prediction": said.tolist()}
    if is_regressor(ensemble):
        answers = ensemble.member_predictions(X)
    else:
        proba, said = ensemble.predict_proba(X), positions(said, ensemble.classes_)
        answers = ensemble.classes_[ensemble.member_proba(X).argmax(axis=2)]
        verdict["probability"] = true_proba(proba, said).tolist()
    weights = _weights(ensemble, X, len(answers))
    order = np.argsort(-weights, axis=1, kind="stable")
    asked = [own[row[own] != 0] for row, own in zip(weights, order, strict=True)]
    distances = neighbors = np.empty((len(answers), 0))
    if hasattr(ensemble.aggregator_, "kneighbors"):
        distances, stored = ensemble.aggregator_.kneighbors(ensemble.embed(X))
        neighbors = ensemble.aggregator_samples_[stored]
    return {
        **verdict,
        "members": [own.tolist() for own in asked],
        "weights": [weights[row, own].tolist() for row, own in enumerate(asked)],
        "answers": [answers[row, own].tolist() for row, own in enumerate(asked)],
        "neighbors": neighbors.tolist(),
        "distances": distances.tolist(),
    }


def member_report(ensemble: Estimator, X: Samples, y: Any) -> dict[str, list[Any]]:
    """Tell how much work each member gets, and how well it does it.

    A specialist does poorly over all samples, and well on those that it is asked about.

    Parameters
    ----------
    ensemble : fitted ensemble, or a Pipeline that ends in one
        The ensemble to report on.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        Samples that the ensemble did not train on.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Their targets. A label that the ensemble never saw counts as an error.

    Returns
    -------
    table : dict of lists
        One entry a member, ready for ``pandas.DataFrame``. A score over no
        samples is NaN.

        member, name
            Its position in ``estimators_``, and its given name or its class's.
        load
            The share of the samples in whose answer it has a part.
        weight
            Its mean share in an answer. NaN under ``Stacking``, which has none.
        accuracy, routed_accuracy
            For a classifier: on all samples, and on those that make up its load.
        accuracy_<label>
            For a classifier: on the samples of each label in ``classes_``.
        rmse, routed_rmse
            For a regressor: the root mean squared error on all samples, and on those
            that make up its load. Several targets give the mean of their errors.
    """
    ensemble, X = unwrap(ensemble, X)
    outputs = outputs_of(ensemble, X)
    truth = truth_of(ensemble, y, len(outputs))
    weights = _weights(ensemble, X, len(truth))
    asked = weights != 0
    if is_regressor(ensemble):
        squares = (outputs - truth[:, None]) ** 2
        scores = {
            "rmse": np.sqrt(squares.mean(axis=0)).mean(axis=1),
            "routed_rmse": np.sqrt(mean_where(squares, asked[..., None])).mean(axis=1),
        }
    else:
        right = outputs.argmax(axis=2) == truth[:, None]
        labels = ensemble.classes_.tolist()
        by_class = zip(labels, class_accuracy(outputs, truth).T, strict=True)
        scores = {
            "accuracy": right.mean(axis=0),
            "routed_accuracy": mean_where(right, asked),
            **{f"accuracy_{label}": column for label, column in by_class},
        }
    columns = {"load": asked.mean(axis=0), "weight": weights.mean(axis=0), **scores}
    return {
        "member": list(range(len(ensemble.estimators_))),
        "name": family_names(ensemble),
        **{key: column.tolist() for key, column in columns.items()},
    }


def class_accuracy(proba: Array, truth: Array) -> Array:
    """Return the (m, n_classes) accuracy on each class, of (n, m, n_classes) proba."""
    right = proba.argmax(axis=2) == truth[:, None]
    masks = (truth[:, None] == index for index in range(proba.shape[2]))
    return np.column_stack([mean_where(right, mask) for mask in masks])


def _weights(ensemble: Estimator, X: Samples, n: int) -> Array:
    """Return the (n, m) shares, with NaN for a member that is asked but has none."""
    if hasattr(ensemble, "member_weights"):
        return ensemble.member_weights(X)
    weights = np.zeros((n, len(ensemble.estimators_)))
    weights[:, ensemble._active] = np.nan
    return weights
