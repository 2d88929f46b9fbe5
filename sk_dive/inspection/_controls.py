"""The methods that ``compare`` runs, and how each is fitted and scored on a fold."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier

from sk_dive._data.rows import take_rows
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._ensemble.siblings import (
    BaggingEnsembleClassifier,
    RandInitEnsembleClassifier,
    RegionEnsembleClassifier,
)
from sk_dive._members.spec import listed_estimators
from sk_dive.aggregation._neighbors import closeness
from sk_dive.inspection._answers import positions, trained_members, true_proba
from sk_dive.inspection._oracle import oracle_proba

#: Each control's class, and whether it takes our aggregator or averages.
_CONTROLS = {
    "single": (RandInitEnsembleClassifier, False),
    "bagging": (BaggingEnsembleClassifier, False),
    "bagging_routed": (BaggingEnsembleClassifier, True),
    "rand_init": (RandInitEnsembleClassifier, False),
    "rand_init_routed": (RandInitEnsembleClassifier, True),
    "kmeans_routed": (RegionEnsembleClassifier, True),
}
#: The methods that read one fit of our ensemble.
OURS = "diverse", "oracle", "neighbors"
METHODS = *_CONTROLS, *OURS

_N_NEIGHBORS = 16


@dataclass(frozen=True, eq=False)
class Outcome:
    """One method on one fold. The arrays have one entry a test sample."""

    rows: Array
    right: Array
    loss: Array
    fit_time: float
    predict_time: float


def control(ours: Estimator, method: str) -> Estimator:
    """Give an unfitted control with our members, steps, embedding and seed."""
    kind, routed = _CONTROLS[method]
    shared = kind().get_params(deep=False)
    params = {k: v for k, v in ours.get_params(deep=False).items() if k in shared}
    # A control has one cycle a stage, so each of our cycles is a stage there.
    params["n_stages"] *= ours.cycles_per_stage
    params["n_iter_no_change"] *= ours.cycles_per_stage
    if not routed:
        params["aggregator"] = "average"
    if method == "single":
        first = next(iter(listed_estimators(ours._spec)), None)
        params.update(estimator=first, n_estimators=1)
    return kind(**params)


def run_fold(
    ours: Estimator,
    preprocessor: Estimator | None,
    methods: Sequence[str],
    X: Samples,
    y: Array,
    fold: tuple[Array, Array],
) -> dict[str, Outcome]:
    """Make one fit, of a control or of our ensemble, and score ``methods`` by it."""
    train, test = fold
    X_train, X_test = take_rows(X, train), take_rows(X, test)
    if preprocessor is not None:
        preprocessor = clone(preprocessor)
        X_train = preprocessor.fit_transform(X_train, y[train])
        X_test = preprocessor.transform(X_test)
    model = clone(ours if methods[0] in OURS else control(ours, methods[0]))
    _, fit_time = _timed(model.fit, X_train, y[train])
    truth = positions(y[test], model.classes_)
    outcomes = {}
    for method in methods:
        own_time = fit_time
        if method == "neighbors":
            predict, own_time = _timed(_fit_neighbors, model, X_train, y[train])
            proba, predict_time = _timed(predict, X_test)
        elif method == "oracle":
            proba, predict_time = _timed(_ask_oracle, model, X_test, truth)
        else:
            proba, predict_time = _timed(model.predict_proba, X_test)
        # The floor is scikit-learn's, so the figure compares with its log_loss.
        loss = -np.log(np.maximum(true_proba(proba, truth), np.finfo(float).eps))
        right = proba.argmax(axis=1) == truth
        outcomes[method] = Outcome(test, right, loss, own_time, predict_time)
    return outcomes


def _ask_oracle(ensemble: Estimator, X: Samples, truth: Array) -> Array:
    return oracle_proba(ensemble.member_proba(X)[:, trained_members(ensemble)], truth)


def _fit_neighbors(
    ensemble: Estimator, X: Samples, y: Array
) -> Callable[[Samples], Array]:
    voters = KNeighborsClassifier(min(_N_NEIGHBORS, len(y)), weights=closeness)
    voters.fit(ensemble.embed(X), positions(y, ensemble.classes_))
    return lambda X: voters.predict_proba(ensemble.embed(X))


def _timed(work: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*args), time.perf_counter() - start
