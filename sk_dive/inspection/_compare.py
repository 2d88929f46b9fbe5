"""Cross-validate the ensemble beside the controls that could explain its gain."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.pipeline import make_pipeline
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from sk_dive._data.checks import check_groups, check_targets
from sk_dive._data.params import check_choice, check_number, draw_seed
from sk_dive._data.rows import n_rows
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._ensemble.diverse import (
    DiverseEnsemble,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
)
from sk_dive._ensemble.validation import Rows
from sk_dive._members.kinds import has_tags
from sk_dive._members.spec import listed_estimators, templates
from sk_dive.inspection._controls import METHODS, OURS, run_fold
from sk_dive.inspection._scoreboard import Scoreboard
from sk_dive.inspection._unwrap import indexable, steps_of

#: The splitter for a number of folds, by whether there are labels and groups.
_SPLITTERS = {
    (True, False): StratifiedKFold,
    (True, True): StratifiedGroupKFold,
    (False, False): KFold,
    (False, True): GroupKFold,
}


def compare(
    estimator: Any,
    X: Samples,
    y: Any,
    *,
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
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
    diverse             the diverse ensemble itself
    oracle              its 3 best members for each sample; this reads y
    neighbors           no members: 16 neighbours in its embedding answer, weighted
                        by inverse squared distance
    ==================  ============================================================

    Parameters
    ----------
    estimator : estimator, list, "tabular" or None
        A configured :class:`~sk_dive.DiverseEnsembleClassifier` or
        :class:`~sk_dive.DiverseEnsembleRegressor`, which may end a Pipeline. It is
        cloned, any threshold around it is left out, and no checkpoint is written.
        Anything else is taken as the ensemble's ``estimator``.
        None and "tabular" classify, unless y holds fractions.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The samples.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Their labels or numbers.
    cv : int, splitter or iterable of (train, test), default=5
        An integer is that many shuffled folds, which are stratified for a classifier
        and keep each group whole.
    scoring : str or callable, default=None
        A scikit-learn scorer, or its name, for the column ``score``. None takes the
        ensemble's own, if it has one. A configured ensemble keeps its own for its
        choices; one that is made from a member gets this one.
    groups : array-like of shape (n_samples,), default=None
        Each sample's person, site or other group. No group is on both sides of a fold,
        here or inside the fits.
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
        One entry a method, ready for ``pandas.DataFrame``. Each score is computed once,
        on the test samples of all folds together.

        method
            Its name.
        score
            The scorer's value, if there is one. Greater is better.
        accuracy, log_loss
            For a classifier. A class that is missing from a training fold gets
            probability 0, which is clipped as by scikit-learn's ``log_loss``.
        r2, rmse
            For a regressor: R², and the root mean squared error.
        score_se, accuracy_se, r2_se
            The standard error due to the choice of test samples. A group counts as
            one draw, and so does a sample that is tested again.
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
    ours, preprocessor = _ensemble_of(estimator, y, scoring)
    ours, labels = _seeded(ours, random_state), is_classifier(ours)
    X = indexable(ours, X)
    y = check_targets(ours, y, n_rows(X), labels=labels)
    unit = check_groups(groups, np.ones(len(y)))
    groups = None if groups is None else np.ravel(groups)
    folds = _folds(cv, X, y, unit, ours.random_state, labels=labels)
    scoring = ours.scoring if scoring is None else scoring
    board = Scoreboard(X, y, unit, folds, scoring, labels=labels)

    fits = [[method] for method in methods if method not in OURS]
    if shared := [method for method in methods if method in OURS]:
        fits.insert(0, shared)
    tasks = [
        delayed(run_fold)(ours, preprocessor, fit, X, y, groups, fold)
        for fold in folds
        for fit in fits
    ]
    results = Parallel(n_jobs, return_as="generator")(tasks)
    done = list(tqdm(results, total=len(tasks), unit="fit", disable=not verbose))
    rows = [
        {"method": method, **board.row([fit[method] for fit in done if method in fit])}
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


def _ensemble_of(
    estimator: Any, y: Any, scoring: Any
) -> tuple[Estimator, Estimator | None]:
    """Return our ensemble, and the steps of a Pipeline before it."""
    *first, last = steps_of(estimator)
    if isinstance(last, DiverseEnsemble):
        if any(hasattr(step, "fit_resample") for step in first):
            raise ValueError(
                "compare cannot resample before the ensemble, whose validation would "
                "then score made-up samples; put the sampler inside the member, or "
                "give the ensemble a class_weight."
            )
        return last, make_pipeline(*first) if first else None
    if _is_regression(estimator, y):
        return DiverseEnsembleRegressor(estimator, scoring=scoring), None
    return DiverseEnsembleClassifier(estimator, scoring=scoring), None


def _is_regression(spec: Any, y: Any) -> bool:
    """Go by the first member that says what it is, or else by the targets."""
    for member in listed_estimators(spec):
        if has_tags(member) and (is_regressor(member) or is_classifier(member)):
            return is_regressor(member)
    y = np.asarray(y)
    return y.dtype.kind == "f" and bool((y != y.round()).any())


def _seeded(ensemble: Estimator, seed: Seed) -> Estimator:
    """Return a checked, quiet clone whose ``random_state`` is an integer."""
    ours = clone(ensemble)
    ours._check_params()
    n_listed = len(listed_estimators(ours._spec))
    templates(ours._spec, max(n_listed, 1), labels=is_classifier(ours))
    seed = ours.random_state if seed is None else seed
    drawn = draw_seed(seed)
    seed = seed if isinstance(seed, Integral) else drawn
    return ours.set_params(random_state=seed, verbose=0, checkpoint_dir=None)


def _folds(
    cv: Any, X: Samples, y: Array, groups: Array | None, seed: int, *, labels: bool
) -> list[Rows]:
    if isinstance(cv, Integral):
        check_number("cv", cv, 2, integer=True)
        cv = _SPLITTERS[labels, groups is not None](cv, shuffle=True, random_state=seed)
    rows, splitter = np.arange(len(y)), check_cv(cv, y, classifier=labels)
    splits = splitter.split(X, y) if groups is None else splitter.split(X, y, groups)
    # StratifiedGroupKFold may leave a fold empty.
    folds = [(rows[train], rows[test]) for train, test in splits if len(test)]
    if not folds:
        raise ValueError(f"cv={cv!r} gave no folds; pass at least one (train, test).")
    if groups is not None and any(
        np.isin(groups[test], groups[train]).any() for train, test in folds
    ):
        raise ValueError(
            "cv puts samples of one group on both sides of a fold; pass a number of "
            "folds, or a splitter such as GroupKFold."
        )
    return folds
