"""What the members would score under a router that knew the answer."""

from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from sk_dive._data.checks import check_weights
from sk_dive._data.params import check_choice, check_number
from sk_dive._data.task import error_unit
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive.aggregation._mixing import mix, top_mask
from sk_dive.inspection._answers import outputs_of, true_proba, truth_of
from sk_dive.inspection._unwrap import unwrap


def oracle_score(
    ensemble: Estimator,
    X: Samples,
    y: Any,
    top_k: int = 3,
    *,
    mixing: str = "proba",
    sample_weight: Any = None,
) -> float:
    """Compute the score of averaging, for each sample, its members of lowest loss.

    The choice reads the target, so this is a reference and not a predictor. Members
    that guess differently raise it even if no router could tell which to trust.

    Parameters
    ----------
    ensemble : fitted ensemble, or a Pipeline that ends in one
        Its aggregator plays no part.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The samples.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Their targets. A label that the ensemble never saw counts as an error.
    top_k : int, default=3
        How many members answer for a sample, at most.
    mixing : {"proba", "logit"}, default="proba"
        Average the probabilities, or their logarithms as the paper does. Ignored in
        regression.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each sample counts.

    Returns
    -------
    score : float
        The accuracy of a classifier, or the R² of a regressor.
    """
    ensemble, X = unwrap(ensemble, X)
    check_number("top_k", top_k, 1, integer=True)
    check_choice("mixing", mixing, ["proba", "logit"])
    outputs = outputs_of(ensemble, X)[:, ensemble._active]
    truth = truth_of(ensemble, y, len(outputs))
    answer = oracle_answer(outputs, truth, top_k, mixing)
    weight = check_weights(sample_weight, len(truth))
    if truth.ndim == 2:
        return float(r2_score(truth, answer, sample_weight=weight))
    return float(np.average(answer.argmax(axis=1) == truth, weights=weight))


def oracle_answer(
    outputs: Array, truth: Array, top_k: int = 3, mixing: str = "proba"
) -> Array:
    """Mix the members whose (n, m, n_outputs) outputs are nearest to the truth."""
    if truth.ndim == 1:
        return oracle_proba(outputs, truth, top_k, mixing)
    errors = ((outputs - truth[:, None]) ** 2 / error_unit(truth)).mean(axis=2)
    return mix(outputs, top_mask(-errors, top_k))


def oracle_proba(
    proba: Array, truth: Array, top_k: int = 3, mixing: str = "proba"
) -> Array:
    """Mix the members that give the true class the most, of (n, m, n_classes)."""
    with np.errstate(divide="ignore"):
        chosen = top_mask(np.log(true_proba(proba, truth)), top_k)
    return mix(proba, chosen, mixing)
