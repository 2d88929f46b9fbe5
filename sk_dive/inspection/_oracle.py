"""What the members would score under a router that knew the answer."""

from typing import Any

import numpy as np

from sk_dive._data.checks import check_weights
from sk_dive._data.params import check_choice, check_number
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive.aggregation._mixing import mix, top_mask
from sk_dive.inspection._answers import (
    check_ensemble,
    trained_members,
    true_classes,
    true_proba,
)


def oracle_score(
    ensemble: Estimator,
    X: Samples,
    y: Any,
    top_k: int = 3,
    *,
    mixing: str = "proba",
    sample_weight: Any = None,
) -> float:
    """Give the accuracy of averaging, for each sample, its members of lowest loss.

    The choice reads the label, so this is a reference and not a predictor. Members
    that guess differently raise it even if no router could tell which to trust.

    Parameters
    ----------
    ensemble : fitted ensemble classifier
        Its aggregator plays no part.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The samples.
    y : array-like of shape (n_samples,)
        Their labels. A label that the ensemble never saw counts as an error.
    top_k : int, default=3
        How many members answer for a sample, at most.
    mixing : {"proba", "logit"}, default="proba"
        Average the probabilities, or their logarithms as the paper does.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each sample counts.

    Returns
    -------
    accuracy : float
    """
    check_ensemble(ensemble)
    check_number("top_k", top_k, 1, integer=True)
    check_choice("mixing", mixing, ["proba", "logit"])
    proba = ensemble.member_proba(X)[:, trained_members(ensemble)]
    truth = true_classes(ensemble, y, len(proba), ensemble.classes_)
    right = oracle_proba(proba, truth, top_k, mixing).argmax(axis=1) == truth
    return float(np.average(right, weights=check_weights(sample_weight, len(truth))))


def oracle_proba(
    proba: Array, truth: Array, top_k: int = 3, mixing: str = "proba"
) -> Array:
    """Mix the members that give the true class the most, of (n, m, n_classes)."""
    with np.errstate(divide="ignore"):
        chosen = top_mask(np.log(true_proba(proba, truth)), top_k)
    return mix(proba, chosen, mixing)
