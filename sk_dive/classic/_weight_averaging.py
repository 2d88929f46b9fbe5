"""One model whose weights are the mean of several members' weights."""

import copy
from fractions import Fraction
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from sk_dive._data.params import check_choice, check_number, derive_seed
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._ensemble.starts import bootstrap
from sk_dive._members.answers import member_outputs
from sk_dive._members.kinds import is_incremental, is_net
from sk_dive._members.trainer import Span
from sk_dive.classic._base import ClassicClassifier, one_template
from sk_dive.classic._training import can_weigh, train


class WeightAveragingClassifier(ClassicClassifier):
    """Averages the weights of linear models, or of nets, into one model.

    Each member trains on a bootstrap sample. Nets can only be averaged if their
    units correspond, so they first train as one net and then branch off from it.

    Parameters
    ----------
    estimator : classifier, default=None
        A linear model, a skorch net or an ``MLPClassifier``. None is logistic
        regression. Put any preprocessing in a ``Pipeline`` around this estimator.
    n_estimators : int, default=10
        The number of members.
    shared_fraction : float, default=0.5
        For members that learn step by step, the share of their steps that they take
        as one model, on all the samples.
    keep_estimators : bool, default=False
        Whether to keep the members as well as their average.
    random_state : int, RandomState instance or None, default=None
        Seeds the members and their samples.

    Attributes
    ----------
    estimator_ : classifier
        The averaged model. A net predicts indices into ``classes_``.
    estimators_ : list of classifiers
        The members, if they were kept.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of features.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sk_dive.classic import WeightAveragingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> WeightAveragingClassifier(random_state=0).fit(X, y).estimator_.coef_.shape
    (3, 4)
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        shared_fraction: float = 0.5,
        keep_estimators: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.shared_fraction = shared_fraction
        self.keep_estimators = keep_estimators
        self.random_state = random_state

    def _default(self) -> Estimator:
        return LogisticRegression(max_iter=1000)

    def _fit(self, X: Samples, y: Any, sample_weight: Any) -> None:
        check_number("n_estimators", self.n_estimators, 1, integer=True)
        check_number("shared_fraction", self.shared_fraction, 0, 1, above=True)
        check_choice("keep_estimators", self.keep_estimators, [True, False])
        template = one_template("estimator", self._spec)
        members = self._trainable(self.n_estimators)
        data = self._read(members, X, y, sample_weight)
        weights, seed = self._draws(template, data), derive_seed(self._seed, 0, 0)
        if len(self.classes_) == 1:
            members = train([template], data, data.weight, seed)
        elif is_incremental(template):
            fork = Fraction(self.shared_fraction)
            trunk = train(
                [template], data, data.weight, self._seed, span=Span(stop=fork)
            )
            _check_averageable(trunk[0], shares_start=True)
            members = train(
                members, data, weights, seed, start=trunk[0], span=Span(fork)
            )
        else:
            for index, weight in enumerate(weights.T):
                [members[index]] = train(
                    [template], data, weight, derive_seed(seed, index)
                )
                _check_averageable(members[index], shares_start=False)
        self.estimator_ = members[0] if len(members) == 1 else _average(members)
        if self.keep_estimators:
            self.estimators_ = members

    def _draws(self, template: Estimator, data: TrainingSet) -> Array:
        """Return the (n_samples, n_members) weights of bootstraps with every class."""
        counts = bootstrap(data.weight, self.n_estimators, 1.0, self._seed)
        for label in range(data.task.n_outputs):
            rows = np.flatnonzero(data.y == label)
            counts[rows[0], ~counts[rows].any(axis=0)] = 1
        if (data.weight % 1).any() and can_weigh(template):
            counts *= data.weight.mean()  # a penalty is relative to the total weight
        return counts

    def _proba(self, X: Samples) -> Array:
        return member_outputs([self.estimator_], X, self._task)[:, 0]


def _check_averageable(member: Estimator, *, shares_start: bool) -> None:
    state = vars(member)
    if not (is_net(member) or "coef_" in state or (shares_start and "coefs_" in state)):
        raise ValueError(
            f"The weights of {type(member).__name__} cannot be averaged; pass a linear "
            "model, a skorch net, or an MLPClassifier that trains by partial_fit. Put "
            "any preprocessing in a Pipeline around WeightAveragingClassifier."
        )


def _average(members: list[Estimator]) -> Estimator:
    model = copy.deepcopy(members[0])
    if is_net(model):
        from sk_dive._members.skorch.averaging import load_mean

        load_mean(model, members)
        return model
    for name in {"coef_", "intercept_", "coefs_", "intercepts_"} & vars(model).keys():
        values = [getattr(member, name) for member in members]
        if isinstance(values[0], list):
            mean = [np.mean(layer, axis=0) for layer in zip(*values, strict=True)]
        else:
            mean = np.mean(values, axis=0)
        setattr(model, name, mean)
    return model
