"""Cheap members that answer when they are confident, and pass the rest on."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from sk_dive._data.params import check_choice, check_number, derive_seed
from sk_dive._data.rows import has_columns, n_rows, take_rows
from sk_dive._data.splits import contested, deal_folds
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._members.answers import member_outputs
from sk_dive._members.kinds import is_frozen
from sk_dive._members.spec import listed_estimators, templates
from sk_dive.classic._base import ClassicClassifier
from sk_dive.classic._tables import append_columns
from sk_dive.classic._training import during, train


class CascadeClassifier(ClassicClassifier):
    """Levels that each answer the samples they are sure of, and pass the rest on.

    Parameters
    ----------
    estimators : list of classifiers or of (name, classifier) pairs, default=None
        The levels, cheapest first. One in a ``FrozenEstimator`` is used as it is, on
        the original features. None is a random forest of 10 trees, then one of 200.
    threshold : float or list of float, default=0.8
        A level answers where its highest probability is at least this. A list has a
        value for each level but the last, which answers all that reach it.
    delegate : bool, default=False
        Train each level only on the samples that are passed to it. A level that
        none reach is dropped.
    append_proba : bool, default=False
        Append the earlier levels' probabilities to each level's features. In a
        frame their names are ``level0_proba0`` and so on.
    n_folds : int, default=3
        Those two options need a level's answers on the training samples, which are
        taken from this many folds, as its own would be too sure.
    random_state : int, RandomState instance or None, default=None
        Seeds the members and the folds.

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted levels.
    thresholds_ : ndarray of shape (len(`estimators_`),)
        Each level's threshold; the last is 0.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of features.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.svm import SVC
    >>> from sk_dive.classic import CascadeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> cascade = CascadeClassifier([GaussianNB(), SVC()], threshold=0.99).fit(X, y)
    >>> cascade.predict_level(X[[0, 70]]).tolist()
    [0, 1]
    """

    _spec_name = "estimators"

    def __init__(
        self,
        estimators: Any = None,
        *,
        threshold: Any = 0.8,
        delegate: bool = False,
        append_proba: bool = False,
        n_folds: int = 3,
        random_state: Seed = None,
    ) -> None:
        self.estimators = estimators
        self.threshold = threshold
        self.delegate = delegate
        self.append_proba = append_proba
        self.n_folds = n_folds
        self.random_state = random_state

    def _default(self) -> list[Estimator]:
        return [RandomForestClassifier(10), RandomForestClassifier(200)]

    def _fit(self, X: Samples, y: Any, sample_weight: Any) -> None:
        levels, thresholds = self._levels()
        data = self._read(levels, X, y, sample_weight)
        self._appends = self.append_proba
        if self._appends and not has_columns(data.X):
            raise ValueError(
                "append_proba=True adds columns, but X is not a table; turn it into "
                "one before the cascade, or pass append_proba=False."
            )
        self.estimators_: list[Estimator] = []
        earlier: list[Array] = []
        weight = data.weight
        for level, template in enumerate(levels):
            own = replace(data, X=self._inputs(template, data.X, earlier))
            seed = derive_seed(self._seed, level)
            with during(f"level {level}"):
                frozen = is_frozen(template)
                member = template if frozen else train([template], own, weight, seed)[0]
                self.estimators_.append(member)
                if level + 1 < len(levels) and (self.delegate or self._appends):
                    earlier.append(self._out_of_fold(template, own, weight, seed))
                    if self.delegate:
                        weight = weight * ~_sure(earlier[-1], thresholds[level])
            if not weight.any():
                break
        self.thresholds_ = np.array([*thresholds[: len(self.estimators_) - 1], 0.0])

    def _levels(self) -> tuple[list[Estimator], list[float]]:
        """Check the parameters, and give the templates and their thresholds."""
        check_choice("delegate", self.delegate, [True, False])
        check_choice("append_proba", self.append_proba, [True, False])
        check_number("n_folds", self.n_folds, 2, integer=True)
        count = len(listed_estimators(self._spec))
        levels = templates(self._spec, count, labels=True, name="estimators")
        thresholds = self.threshold
        if not isinstance(thresholds, list | tuple | np.ndarray):
            thresholds = [thresholds] * (count - 1)
        if len(thresholds) != count - 1:
            raise ValueError(
                f"threshold={self.threshold!r} is not valid; pass one number, or a "
                f"list of {count - 1}: one for each level but the last."
            )
        for threshold, level in zip(thresholds, levels, strict=False):
            check_number("threshold", threshold, 0, 1)
            methods = "predict_proba", "decision_function"
            if not any(hasattr(level, method) for method in methods):
                raise ValueError(
                    f"{type(level).__name__} has neither predict_proba nor "
                    "decision_function, so it would never pass a sample on; make it "
                    "the last level."
                )
        return levels, list(thresholds)

    def _out_of_fold(
        self, template: Estimator, data: TrainingSet, weight: Array, seed: int
    ) -> Array:
        """Answer for each training sample with a member that did not train on it."""
        if is_frozen(template):
            return member_outputs([template], data.X, data.task)[:, 0]
        proba = np.empty((len(data), data.task.n_outputs))
        for index, rows in enumerate(deal_folds(data, self.n_folds, seed)):
            rest = weight.copy()
            rest[rows] *= contested(data)[rows]
            member = train([template], data, rest, derive_seed(seed, index, 0))
            X = take_rows(data.X, rows)
            proba[rows] = member_outputs(member, X, data.task)[:, 0]
        return proba

    def _inputs(self, member: Estimator, X: Samples, earlier: list[Array]) -> Samples:
        if self._appends and not is_frozen(member):
            for level, proba in enumerate(earlier):
                X = append_columns(X, proba, f"level{level}_proba")
        return X

    def _descend(self, X: Samples) -> tuple[Array, Array]:
        """Return each sample's probabilities, and the level that they came from."""
        rows = np.arange(n_rows(X))
        answers = np.empty((len(rows), len(self.classes_)))
        levels = np.empty(len(rows), dtype=np.intp)
        earlier: list[Array] = []
        for level, member in enumerate(self.estimators_):
            with during(f"level {level}"):
                own = self._inputs(member, X, earlier)
                proba = member_outputs([member], own, self._task)[:, 0]
            answers[rows], levels[rows] = proba, level
            passed = np.flatnonzero(~_sure(proba, self.thresholds_[level]))
            if not len(passed):
                break
            X, rows = take_rows(X, passed), rows[passed]
            earlier = [seen[passed] for seen in [*earlier, proba]]
        return answers, levels

    def _proba(self, X: Samples) -> Array:
        return self._descend(X)[0]

    def predict_level(self, X: Samples) -> Array:
        """Tell which level answers each sample.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        level : ndarray of shape (n_samples,)
            Positions in ``estimators_``.
        """
        return self._descend(self._checked(X))[1]


def _sure(proba: Array, threshold: float) -> Array:
    # Eight votes of ten reach 0.8, however their sum was rounded.
    return proba.max(axis=1) >= threshold - 1e-12
