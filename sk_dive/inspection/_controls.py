"""The methods that ``compare`` runs, and how each is fitted and asked on a fold."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from sk_dive._data.rows import take_rows
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._ensemble.diverse import (
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
)
from sk_dive._ensemble.siblings import PlainEnsemble
from sk_dive._members.spec import listed_estimators
from sk_dive.aggregation._mixing import shares
from sk_dive.aggregation._neighbors import closeness
from sk_dive.inspection._answers import outputs_of, positions
from sk_dive.inspection._oracle import oracle_answer

#: Each control's start and its size, and whether it takes our aggregator or averages.
_CONTROLS = {
    "single": (("all", 1.0), False),
    "bagging": (("bagging", 1.0), False),
    "bagging_routed": (("bagging", 1.0), True),
    "rand_init": (("all", 1.0), False),
    "rand_init_routed": (("all", 1.0), True),
    "kmeans_routed": (("kmeans", 2), True),
}
#: The methods that read one fit of our ensemble.
OURS = "diverse", "oracle", "neighbors"
METHODS = *_CONTROLS, *OURS

_N_NEIGHBORS = 16


@dataclass(frozen=True, eq=False)
class Outcome:
    """One method on one fold: its (n_test, n_outputs) answer, and the seconds taken."""

    answer: Array
    fit_time: float
    predict_time: float


class _Control(PlainEnsemble):
    """Put before a diverse ensemble, it keeps the members on their ``start``."""

    start: tuple[str, float]

    def _start(self) -> tuple[str, float]:
        return self.start

    def _n_members(self, n_samples: int) -> int:
        """Follow our ensemble, but let a single member keep to a bound too."""
        return 1 if self.n_estimators == 1 else super()._n_members(n_samples)


class _ControlClassifier(_Control, DiverseEnsembleClassifier):
    pass


class _ControlRegressor(_Control, DiverseEnsembleRegressor):
    pass


def control(ours: Estimator, method: str) -> Estimator:
    """Return an unfitted control, which is our ensemble without its curriculum."""
    start, routed = _CONTROLS[method]
    params = clone(ours).get_params(deep=False)
    # A control has one cycle a stage, so each of our cycles is a stage there.
    params["n_stages"] *= ours.cycles_per_stage
    params["n_iter_no_change"] *= ours.cycles_per_stage
    if not routed:
        params["aggregator"] = "average"
    if method == "single":
        first = next(iter(listed_estimators(ours._usable)), None)
        params.update(estimator=first, n_estimators=1)
    model = (_ControlClassifier if is_classifier(ours) else _ControlRegressor)(**params)
    model.start = start
    return model


def run_fold(
    ours: Estimator,
    preprocessor: Estimator | None,
    methods: Sequence[str],
    X: Samples,
    y: Array,
    groups: Array | None,
    fold: tuple[Array, Array],
) -> dict[str, Outcome]:
    """Make one fit, of a control or of our ensemble, and answer by ``methods``."""
    train, test = fold
    X_train, X_test = take_rows(X, train), take_rows(X, test)
    if preprocessor is not None:
        preprocessor = clone(preprocessor)
        X_train = preprocessor.fit_transform(X_train, y[train])
        X_test = preprocessor.transform(X_test)
    model = clone(ours) if methods[0] in OURS else control(ours, methods[0])
    groups = None if groups is None else groups[train]
    _, fit_time = _timed(model.fit, X_train, y[train], groups=groups)
    outcomes = {}
    for method in methods:
        own_time = fit_time
        if method == "neighbors":
            predict, own_time = _timed(_fit_neighbors, model, X_train, y[train])
            answer, predict_time = _timed(predict, X_test)
        elif method == "oracle":
            answer, predict_time = _timed(_ask_oracle, model, X_test, y[test])
        else:
            answer, predict_time = _timed(_ask, model, X_test)
        if is_classifier(model):
            answer = _for_classes(np.unique(y), answer, model.classes_)
        outcomes[method] = Outcome(answer, own_time, predict_time)
    return outcomes


def _ask(model: Estimator, X: Samples) -> Array:
    if is_classifier(model):
        return model.predict_proba(X)
    return np.column_stack([model.predict(X)])


def _ask_oracle(ensemble: Estimator, X: Samples, y: Array) -> Array:
    outputs = outputs_of(ensemble, X)[:, ensemble._active]
    return oracle_answer(outputs, _encoded(ensemble, y))


def _fit_neighbors(
    ensemble: Estimator, X: Samples, y: Array
) -> Callable[[Samples], Array]:
    """Return a function that answers by neighbours, under the same class weights."""
    factors = ensemble._class_weighted(ensemble._labelled(X, y)).class_weight
    kind = KNeighborsClassifier if is_classifier(ensemble) else KNeighborsRegressor
    voters = kind(min(_N_NEIGHBORS, len(y)), weights=closeness)
    voters.fit(ensemble.embed(X), _encoded(ensemble, y))

    def answer(X: Samples) -> Array:
        votes = _ask(voters, ensemble.embed(X))
        return votes if factors is None else shares(votes * factors)

    return answer


def _encoded(ensemble: Estimator, y: Array) -> Array:
    if is_classifier(ensemble):
        return positions(y, ensemble.classes_)
    return y.reshape(len(y), -1)


def _for_classes(classes: Array, proba: Array, known: Array) -> Array:
    """Return probabilities for all classes, with 0 for those that a fold lacked."""
    full = np.zeros((len(proba), len(classes)))
    full[:, positions(known, classes)] = proba
    return full


def _timed(work: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*args, **kwargs), time.perf_counter() - start
