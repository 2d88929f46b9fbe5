"""Who answered each sample, and what each member is good at."""

from typing import Any

import numpy as np

from sk_dive._data.types import Array, Estimator, Samples
from sk_dive.inspection._answers import (
    check_ensemble,
    mean_where,
    member_names,
    trained_members,
    true_classes,
)


def explain(ensemble: Estimator, X: Samples) -> dict[str, list[Any]]:
    """Tell for each sample which members answered, what they said, and why them.

    Parameters
    ----------
    ensemble : fitted ensemble classifier
        The ensemble to explain.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The samples.

    Returns
    -------
    table : dict of lists
        One entry a sample, ready for ``pandas.DataFrame``. Its ``explode(["members",
        "weights", "answers"])`` has one row for each member that was asked.

        prediction, probability
            The ensemble's label, and the probability that it gives that label.
        members
            The positions in ``estimators_`` of those asked, largest share first.
        weights
            Their shares, which sum to 1. NaN under ``Stacking``, which has none.
        answers
            The label that each of them finds the most probable.
        neighbors, distances
            The training samples that the aggregator consulted, nearest first, and
            their distances in the embedding. They are positions in the X given to
            ``fit``, or later to ``with_aggregator`` or :func:`prune`; of identical
            samples, the first stands for all. Both are empty if the aggregator
            stores no samples.
    """
    check_ensemble(ensemble)
    proba = ensemble.predict_proba(X)
    answers = ensemble.classes_[ensemble.member_proba(X).argmax(axis=2)]
    weights = _weights(ensemble, X, len(proba))
    order = np.argsort(-weights, axis=1, kind="stable")
    asked = [own[row[own] != 0] for row, own in zip(weights, order, strict=True)]
    distances = neighbors = np.empty((len(proba), 0))
    if hasattr(ensemble.aggregator_, "kneighbors"):
        distances, stored = ensemble.aggregator_.kneighbors(ensemble.embed(X))
        neighbors = ensemble.aggregator_samples_[stored]
    return {
        "prediction": ensemble.classes_[proba.argmax(axis=1)].tolist(),
        "probability": proba.max(axis=1).tolist(),
        "members": [own.tolist() for own in asked],
        "weights": [weights[row, own].tolist() for row, own in enumerate(asked)],
        "answers": [answers[row, own].tolist() for row, own in enumerate(asked)],
        "neighbors": neighbors.tolist(),
        "distances": distances.tolist(),
    }


def member_report(ensemble: Estimator, X: Samples, y: Any) -> dict[str, list[Any]]:
    """Tell how much work each member gets, and how well it does it.

    A specialist has a low ``accuracy`` and a high ``routed_accuracy``.

    Parameters
    ----------
    ensemble : fitted ensemble classifier
        The ensemble to report on.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        Samples that the ensemble did not train on.
    y : array-like of shape (n_samples,)
        Their labels. A label that the ensemble never saw counts as an error.

    Returns
    -------
    table : dict of lists
        One entry a member, ready for ``pandas.DataFrame``. An accuracy over no
        samples is NaN.

        member, name
            Its position in ``estimators_``, and its given name or its class's.
        load
            The share of the samples in whose answer it has a part.
        weight
            Its mean share in an answer. NaN under ``Stacking``, which has none.
        accuracy, routed_accuracy
            On all samples, and on those that make up its load.
        accuracy_<label>
            On the samples of that class, for each label in ``classes_``.
    """
    check_ensemble(ensemble)
    right, truth = _verdicts(ensemble, X, y)
    weights = _weights(ensemble, X, len(truth))
    by_class = _by_class(right, truth, len(ensemble.classes_))
    columns = zip(ensemble.classes_.tolist(), by_class.T.tolist(), strict=True)
    return {
        "member": list(range(right.shape[1])),
        "name": member_names(ensemble),
        "load": (weights != 0).mean(axis=0).tolist(),
        "weight": weights.mean(axis=0).tolist(),
        "accuracy": right.mean(axis=0).tolist(),
        "routed_accuracy": mean_where(right, weights != 0).tolist(),
        **{f"accuracy_{label}": column for label, column in columns},
    }


def class_accuracy(ensemble: Estimator, X: Samples, y: Any) -> Array:
    """Give each member's accuracy on each class, as (n_members, n_classes)."""
    return _by_class(*_verdicts(ensemble, X, y), len(ensemble.classes_))


def _verdicts(ensemble: Estimator, X: Samples, y: Any) -> tuple[Array, Array]:
    """Give whether each member is right, as (n, m), and the (n,) true classes."""
    answers = ensemble.member_proba(X).argmax(axis=2)
    truth = true_classes(ensemble, y, len(answers), ensemble.classes_)
    return answers == truth[:, None], truth


def _by_class(right: Array, truth: Array, n_classes: int) -> Array:
    masks = (truth[:, None] == index for index in range(n_classes))
    return np.column_stack([mean_where(right, mask) for mask in masks])


def _weights(ensemble: Estimator, X: Samples, n: int) -> Array:
    """Give the (n, m) shares, with NaN for a member that is asked but has none."""
    if hasattr(ensemble, "member_weights"):
        return ensemble.member_weights(X)
    weights = np.zeros((n, len(ensemble.estimators_)))
    weights[:, trained_members(ensemble)] = np.nan
    return weights
