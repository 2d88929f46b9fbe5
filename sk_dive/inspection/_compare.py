"""Cross-validate the ensemble beside the controls that could explain its gain."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from sk_dive._data.checks import Needs, check_samples, check_targets
from sk_dive._data.params import check_choice, check_number, draw_seed
from sk_dive._data.rows import n_rows
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._ensemble.diverse import DiverseEnsembleClassifier
from sk_dive._members.spec import templates
from sk_dive.inspection._controls import METHODS, OURS, Outcome, run_fold


def compare(
    estimator: Any,
    X: Samples,
    y: Any,
    *,
    cv: Any = 5,
    methods: Sequence[str] | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> dict[str, list[Any]]:
    """Tell whether the method helps on your data, against fair controls.

    All methods get the same folds, members, seed, ``embedding`` parameter and most
    mini-batch steps a member. A "routed" control also gets the ensemble's
    ``aggregator`` parameter, so "auto" chooses for each of them on its own.

    ==================  ============================================================
    Method              What it is
    ==================  ============================================================
    single              one member on all samples (the first, if there is a list)
    bagging             members on bootstrap samples, averaged
    bagging_routed      the same, routed
    rand_init           members that differ only in their seed, averaged
    rand_init_routed    the same, routed
    kmeans_routed       each sample trains the members of its 2 nearest k-means
                        centres; routed
    diverse             the :class:`~sk_dive.DiverseEnsembleClassifier`
    oracle              its 3 best members for each sample; this reads the labels
    neighbors           no members: 16 neighbours in its embedding vote, weighted
                        by inverse squared distance
    ==================  ============================================================

    Parameters
    ----------
    estimator : classifier, list, DiverseEnsembleClassifier or None
        The member (None is the default net), or a configured ensemble, which may be
        the last step of a Pipeline. It is cloned, and no checkpoint is written.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The samples.
    y : array-like of shape (n_samples,)
        Their labels.
    cv : int, splitter or iterable of (train, test), default=5
        An integer is that many stratified, shuffled folds. For groups, pass
        ``list(splitter.split(X, y, groups))``.
    methods : list of str, default=None
        The methods to run, in the order wanted. None runs all.
    random_state : int, RandomState instance or None, default=None
        Seeds the fits, and the folds if ``cv`` is an integer. None takes the
        ensemble's own.
    n_jobs : int, default=None
        How many fits run at once. Their times are then less reliable.
    verbose : bool, default=True
        Whether to show a progress bar.

    Returns
    -------
    table : dict of lists
        One entry a method, ready for ``pandas.DataFrame``.

        method
            Its name.
        accuracy, log_loss
            Over all test samples. A class that is missing from a training fold
            gets probability 0, which is clipped as by scikit-learn's ``log_loss``.
        accuracy_se
            The standard error due to the choice of test samples:
            ``sqrt(accuracy * (1 - accuracy) / n)`` if n samples are tested once
            each. Testing a sample again does not count as a new sample.
        fit_time, predict_time
            Median seconds a fold. For "neighbors" the embedding is already learned.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sk_dive.inspection import compare
    >>> X, y = load_iris(return_X_y=True)
    >>> table = compare(
    ...     GaussianNB(), X, y, cv=2, methods=["bagging", "diverse"], verbose=False
    ... )
    >>> table["method"]
    ['bagging', 'diverse']
    """
    methods = _check_methods(methods)
    ours, preprocessor = _ensemble_of(estimator, random_state)
    X = check_samples(clone(ours), X, Needs(), reset=True)
    y = check_targets(ours, y, n_rows(X), labels=True)
    fits = [[method] for method in methods if method not in OURS]
    if shared := [method for method in methods if method in OURS]:
        fits.insert(0, shared)
    tasks = [
        delayed(run_fold)(ours, preprocessor, fit, X, y, fold)
        for fold in _folds(cv, X, y, ours.random_state)
        for fit in fits
    ]
    results = Parallel(n_jobs, return_as="generator")(tasks)
    done = list(tqdm(results, total=len(tasks), unit="fit", disable=not verbose))
    rows = [
        {"method": method, **_summary([fit[method] for fit in done if method in fit])}
        for method in methods
    ]
    return {key: [row[key] for row in rows] for key in rows[0]}


def _check_methods(methods: Sequence[str] | None) -> list[str]:
    if methods is None:
        return list(METHODS)
    if isinstance(methods, str) or not len(methods):
        raise ValueError(
            f"methods={methods!r} is not valid; pass None, or a list such as "
            "['bagging', 'diverse']."
        )
    for method in methods:
        check_choice("methods", method, METHODS)
    return list(dict.fromkeys(methods))


def _ensemble_of(estimator: Any, seed: Seed) -> tuple[Estimator, Estimator | None]:
    """Give our checked and seeded ensemble, and the steps of a Pipeline before it."""
    preprocessor = None
    if isinstance(estimator, Pipeline) and isinstance(
        estimator[-1], DiverseEnsembleClassifier
    ):
        preprocessor = estimator[:-1] if len(estimator) > 1 else None
        estimator = estimator[-1]
    if not isinstance(estimator, DiverseEnsembleClassifier):
        estimator = DiverseEnsembleClassifier(estimator)
    ours = clone(estimator)
    ours._check_params()
    templates(ours._spec, ours.n_estimators, labels=True)
    seed = ours.random_state if seed is None else seed
    drawn = draw_seed(seed)
    seed = seed if isinstance(seed, Integral) else drawn
    ours.set_params(random_state=seed, verbose=0, checkpoint_dir=None)
    return ours, preprocessor


def _folds(cv: Any, X: Samples, y: Array, seed: int) -> list[tuple[Array, Array]]:
    if isinstance(cv, Integral):
        check_number("cv", cv, 2, integer=True)
        cv = StratifiedKFold(cv, shuffle=True, random_state=seed)
    rows = np.arange(len(y))
    splits = check_cv(cv, y, classifier=True).split(X, y)
    folds = [(rows[train], rows[test]) for train, test in splits]
    if not folds:
        raise ValueError(f"cv={cv!r} gave no folds; pass at least one (train, test).")
    return folds


def _summary(outcomes: list[Outcome]) -> dict[str, float]:
    rows = np.concatenate([outcome.rows for outcome in outcomes])
    right = np.concatenate([outcome.right for outcome in outcomes])
    # A sample's tests are not independent, so they are summed before they are squared.
    deviations = np.bincount(rows, right - right.mean())
    return {
        "accuracy": float(right.mean()),
        "accuracy_se": float(np.linalg.norm(deviations) / len(right)),
        "log_loss": float(np.concatenate([o.loss for o in outcomes]).mean()),
        "fit_time": float(np.median([o.fit_time for o in outcomes])),
        "predict_time": float(np.median([o.predict_time for o in outcomes])),
    }
