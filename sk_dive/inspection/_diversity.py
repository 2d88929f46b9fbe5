"""How differently two members answer."""

import warnings
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.base import is_regressor

from sk_dive._data.checks import check_targets
from sk_dive._data.params import check_choice
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.kinds import has_tags
from sk_dive._members.spec import listed_estimators
from sk_dive.inspection._answers import outputs_of, positions, truth_of
from sk_dive.inspection._unwrap import fitted_ensemble, unwrap

_METRICS = "output_distance", "q_statistic", "double_fault", "error_correlation"


def pairwise_diversity(
    ensemble_or_models: Any,
    X: Samples,
    y: Any = None,
    metric: str = "output_distance",
) -> Array:
    """Measure how differently each pair of members answers.

    Below, a is the share of samples that both members get right, d the share that both
    get wrong, and b and c the shares that only one or only the other gets right.

    =================  ============================================  ===============
    Metric             Formula                                       More diverse if
    =================  ============================================  ===============
    output_distance    the share on which their labels differ        higher
    q_statistic        (ad - bc) / (ad + bc)                         lower
    double_fault       d                                             lower
    error_correlation  (ad - bc) / sqrt((a+b) (c+d) (a+c) (b+d))     lower
    =================  ============================================  ===============

    Regressors have only "output_distance", which for them is the root mean square of
    the difference between their predictions.

    Parameters
    ----------
    ensemble_or_models : fitted ensemble, Pipeline that ends in one, or list
        A list holds fitted classifiers or fitted regressors, which may be (name, model)
        pairs. Its classifiers must all predict the labels in the same coding as ``y``.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The samples.
    y : array-like of shape (n_samples,), default=None
        Their labels, which every metric but "output_distance" needs.
    metric : str, default="output_distance"
        A name from the table.

    Returns
    -------
    diversity : ndarray of shape (n_members, n_members)
        Symmetric. The two ratios are NaN for a member that is always right or always
        wrong, as they are then 0 / 0.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sk_dive.inspection import pairwise_diversity
    >>> X = [[0], [1], [2], [3]]
    >>> models = [DecisionTreeClassifier().fit(X, list(y)) for y in ("aabb", "abbb")]
    >>> pairwise_diversity(models, X)
    array([[0.  , 0.25],
           [0.25, 0.  ]])
    """
    check_choice("metric", metric, _METRICS)
    if predicts_numbers(ensemble_or_models):
        if metric != "output_distance":
            raise ValueError(
                f"metric={metric!r} counts wrong labels, which regressors do not give; "
                "pass metric='output_distance'."
            )
        return _distances(ensemble_or_models, X)
    if y is None and metric != "output_distance":
        raise ValueError(
            f"metric={metric!r} counts errors, but y is None; pass the labels, or "
            "metric='output_distance'."
        )
    if isinstance(ensemble_or_models, list | tuple):
        answers, truth = _ask_models(listed_estimators(ensemble_or_models), X, y)
    else:
        answers, truth = _ask_ensemble(ensemble_or_models, X, y)
    if metric == "output_distance":
        return np.array([(answers != own[:, None]).mean(axis=0) for own in answers.T])
    right = (answers == truth[:, None]).astype(float)
    wrong = 1 - right
    a, b, d = right.T @ right, right.T @ wrong, wrong.T @ wrong
    if metric == "double_fault":
        return d / len(right)
    spread = np.sqrt(a.diagonal() * d.diagonal())
    scale = a * d + b * b.T if metric == "q_statistic" else np.outer(spread, spread)
    with np.errstate(invalid="ignore"):
        return np.clip((a * d - b * b.T) / scale, -1, 1)


def predicts_numbers(pool: Any) -> bool:
    """Tell whether an ensemble, or a list of models, is of regressors."""
    if not isinstance(pool, list | tuple):
        return is_regressor(fitted_ensemble(pool))
    return {has_tags(m) and is_regressor(m) for m in listed_estimators(pool)} == {True}


def _distances(pool: Any, X: Samples) -> Array:
    """Return the (m, m) root mean squared differences between regressors."""
    if isinstance(pool, list | tuple):
        answers = [np.ravel(model.predict(X)) for model in listed_estimators(pool)]
    else:
        answers = [own.ravel() for own in outputs_of(*unwrap(pool, X)).swapaxes(0, 1)]
    return squareform(pdist(answers)) / np.sqrt(len(answers[0]))


def _ask_ensemble(model: Estimator, X: Samples, y: Any) -> tuple[Array, Any]:
    """Return the (n, m) answers and the (n,) truth, if any, in one integer coding."""
    ensemble, X = unwrap(model, X)
    answers = ensemble.member_proba(X).argmax(axis=2)
    return answers, None if y is None else truth_of(ensemble, y, len(answers))


def _ask_models(models: list[Estimator], X: Samples, y: Any) -> tuple[Array, Any]:
    """Do the same for separate models, which may know different classes."""
    if not models:
        raise ValueError("ensemble_or_models is empty; pass at least one classifier.")
    for index, model in enumerate(models):
        if not hasattr(model, "predict") or (has_tags(model) and is_regressor(model)):
            raise TypeError(
                f"Model {index} is a {type(model).__name__}, which predicts no labels; "
                "pass only fitted classifiers, or only fitted regressors."
            )
    labels = [np.ravel(model.predict(X)) for model in models]
    if y is not None:
        labels.append(check_targets(models[0], y, len(labels[0]), labels=True))
    _check_coding(models, labels)
    classes = np.unique(np.concatenate(labels))
    coded = np.column_stack([positions(column, classes) for column in labels])
    return (coded, None) if y is None else (coded[:, :-1], coded[:, -1])


def _check_coding(models: list[Estimator], labels: list[Array]) -> None:
    """Catch a model whose labels are coded unlike the last column, which may be y."""
    wanted = np.unique(labels[-1]).tolist()
    for index, (model, own) in enumerate(zip(models, labels, strict=False)):
        known = np.unique(getattr(model, "classes_", own)).tolist()
        message = (
            f"Model {index} knows the classes {known}, but is compared with the labels "
            f"{wanted}. Members of forests, and nets taken from an ensemble, predict "
            "class indices; encode the labels alike, or pass the sk_dive ensemble."
        )
        if isinstance(known[0], str) != isinstance(wanted[0], str):
            raise ValueError(message)
        if known == list(range(len(wanted))) != wanted:
            warnings.warn(message, UserWarning, stacklevel=4)
