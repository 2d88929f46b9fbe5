"""Multi-class AdaBoost (SAMME) for any classifier."""

import warnings
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.tree import DecisionTreeClassifier

from sk_dive._data.params import check_choice, check_number, derive_seed
from sk_dive._data.rows import in_chunks
from sk_dive._data.task import Task
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._ensemble.starts import bootstrap
from sk_dive._members.answers import member_outputs
from sk_dive.classic._base import ClassicClassifier
from sk_dive.classic._training import EarlyStopping, can_weigh, during, train

#: Errors are kept this far from 0 and from chance, where rounding would decide.
_MARGIN = 1e-12


class BoostingClassifier(ClassicClassifier):
    """Multi-class AdaBoost (SAMME) for any classifier, k-NN and nets included.

    Each member concentrates on the samples that those before it got wrong. Boosting
    ends early at a member that is perfect, or no better than chance.

    Parameters
    ----------
    estimator : classifier or list of classifiers, default=None
        The member; a list is cycled. None is a decision stump.
    n_estimators : int, default=50
        The most members.
    mode : {"auto", "reweight", "resample"}, default="auto"
        "reweight" gives each member sample weights, scaled to the total of the
        training set. "resample" draws its samples by those weights, which works for
        any member. "auto" reweights where the member allows it.
    learning_rate : float, default=1.0
        Multiplies each member's say.
    n_iter_no_change : int, default=None
        Stop after this many members without a gain in validation accuracy, and keep
        those up to the best. None sets no samples aside.
    validation_fraction : float, default=0.1
        The share of the samples that is set aside for that.
    tol : float, default=1e-4
        The least change that counts as a gain.
    random_state : int, RandomState instance or None, default=None
        Seeds the members, the draws and the validation split.

    Attributes
    ----------
    estimators_ : list of classifiers
        The members that were kept.
    estimator_weights_ : ndarray of shape (len(`estimators_`),)
        Each member's say in the vote.
    estimator_errors_ : ndarray of shape (len(`estimators_`),)
        Each member's error on the samples as they were weighted for it.
    validation_scores_ : ndarray of shape (n_stages,)
        The validation accuracy after each stage; empty without early stopping.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of features.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sk_dive.classic import BoostingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> knn = KNeighborsClassifier(15)
    >>> boosted = BoostingClassifier(knn, 10, mode="resample", random_state=0)
    >>> boosted.fit(X, y).score(X, y) > 0.97
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 50,
        *,
        mode: str = "auto",
        learning_rate: float = 1.0,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-4,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.mode = mode
        self.learning_rate = learning_rate
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.random_state = random_state

    def _default(self) -> Estimator:
        return DecisionTreeClassifier(max_depth=1)

    def _fit(self, X: Samples, y: Any, sample_weight: Any) -> None:
        members = self._members()
        data = self._read(members, X, y, sample_weight)
        stopping = EarlyStopping(self, data, self._seed)
        data, validation = stopping.training, stopping.validation
        n_classes = data.task.n_outputs
        log_weight, votes = np.log(data.weight), np.zeros(1)
        stages: list[tuple[Estimator, float, float]] = []
        for stage, template in enumerate(members):
            share = softmax(log_weight)
            with during(f"stage {stage}"):
                member = self._train(template, data, share, stage)
                wrong = _votes([member], [1], data.X, data.task).argmax(1) != data.y
            error = share[wrong].sum()
            if error > 0 and error >= 1 - 1 / n_classes - _MARGIN:
                if not stages:
                    _warn_of_chance(template, error)
                    stages.append((member, 1.0, error))
                break
            odds = (1 - error) / max(error, _MARGIN) * max(n_classes - 1, 1)
            say = self.learning_rate * np.log(odds)
            stages.append((member, say, error))
            log_weight += say * wrong
            if validation is not None:
                votes = votes + _votes([member], [say], validation.X, data.task)
                if stopping.should_stop(votes.argmax(axis=1) == validation.y):
                    break
            if error == 0:
                break
        kept, says, errors = zip(*stages[stopping.kept], strict=True)
        self.estimators_ = list(kept)
        self.estimator_weights_ = np.array(says)
        self.estimator_errors_ = np.array(errors)
        self.validation_scores_ = np.array(stopping.scores)

    def _members(self) -> list[Estimator]:
        """Check the parameters, and give a template a stage."""
        check_number("n_estimators", self.n_estimators, 1, integer=True)
        check_choice("mode", self.mode, ["auto", "reweight", "resample"])
        check_number("learning_rate", self.learning_rate, above=True)
        members = self._trainable(self.n_estimators)
        for member in members if self.mode == "reweight" else []:
            if not can_weigh(member):
                raise ValueError(
                    f"mode='reweight' needs a member that takes sample_weight, and "
                    f"{type(member).__name__} does not; pass mode='resample'."
                )
        return members

    def _train(
        self, template: Estimator, data: TrainingSet, share: Array, stage: int
    ) -> Estimator:
        seed = derive_seed(self._seed, stage)
        if self.mode != "resample" and can_weigh(template):
            return train([template], data, share * data.weight.sum(), seed)[0]
        whole = not (data.weight % 1).any()
        size = int(data.weight.sum()) if whole else len(data)
        return train([template], data, bootstrap(share, 1, size, seed), seed)[0]

    def _proba(self, X: Samples) -> Array:
        says = self.estimator_weights_ / self.estimator_weights_.sum()
        votes = _votes(self.estimators_, says, X, self._task)
        # A vote counts 1 for its class and -1 / others for each of the others.
        others = max(len(self.classes_) - 1, 1)
        return softmax(votes * (1 + 1 / others) / others, axis=1)


def _votes(members: list[Estimator], says: Any, X: Samples, task: Task) -> Array:
    """Add up the say of the members behind each class, as (n_samples, n_classes)."""

    def count(part: Samples) -> Array:
        choices = member_outputs(members, part, task).argmax(axis=2)
        votes = np.zeros((len(choices), task.n_outputs))
        for choice, say in zip(choices.T, says, strict=True):
            votes[np.arange(len(votes)), choice] += say
        return votes

    return in_chunks(count, X, len(members) * task.n_outputs)


def _warn_of_chance(template: Estimator, error: float) -> None:
    warnings.warn(
        f"The first member ({type(template).__name__}) has an error of {error:.3f}, "
        "no better than chance, so it is used alone; pass a stronger estimator.",
        UserWarning,
        stacklevel=5,
    )
