"""Gradient boosting over any regressor."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import RegressorMixin
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import column_or_1d

from sk_dive._data.checks import check_max_features
from sk_dive._data.params import check_choice, check_number, derive_seed
from sk_dive._data.rows import in_chunks
from sk_dive._data.task import Regression
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._ensemble.tasks import ScoresTensors
from sk_dive._members.answers import member_outputs
from sk_dive.classic._base import ClassicClassifier, ClassicPredictor
from sk_dive.classic._losses import (
    AbsoluteError,
    LogLoss,
    Loss,
    SquaredError,
    line_search,
)
from sk_dive.classic._training import EarlyStopping, during, train

_ONE_TARGET = Regression(1, flat=True)
_LOSSES = {"squared_error": SquaredError, "absolute_error": AbsoluteError}


class _ResidualBoosting(ClassicPredictor):
    """Adds members to scores, each along the negative gradient of a loss."""

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        learning_rate: float = 0.1,
        subsample: float = 1.0,
        max_features: float = 1.0,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-4,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.subsample = subsample
        self.max_features = max_features
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.random_state = random_state

    def _default(self) -> Estimator:
        return DecisionTreeRegressor(max_depth=3)

    def _boost(self, loss: Loss, X: Samples, y: Any, sample_weight: Any) -> None:
        check_number("n_estimators", self.n_estimators, 1, integer=True)
        check_number("learning_rate", self.learning_rate, above=True)
        check_number("subsample", self.subsample, 0, 1, above=True)
        members = self._trainable(self.n_estimators, labels=False)
        data = self._read(members, X, y, sample_weight)
        stopping = EarlyStopping(self, data, self._seed)
        data, validation = stopping.training, stopping.validation
        self.baseline_ = loss.start(data)
        self._columns = list(loss.columns(len(self.baseline_)))
        scores, aside = np.tile(self.baseline_, (len(data), 1)), self.baseline_
        stages = []
        for stage, template in enumerate(members):
            with during(f"stage {stage}"):
                stages.append(self._stage(template, loss, data, scores, stage))
            if validation is not None:
                aside = aside + self._change(*stages[-1], validation.X)
                if stopping.should_stop(-loss.losses(validation.y, aside)):
                    break
        kept, weights, features = zip(*stages[stopping.kept], strict=True)
        self.estimators_ = list(kept)
        self.estimator_weights_ = np.array(weights)
        self.estimators_features_ = None if features[0] is None else list(features)
        self.validation_scores_ = np.array(stopping.scores)

    def _stage(
        self,
        template: Estimator,
        loss: Loss,
        data: TrainingSet,
        scores: Array,
        stage: int,
    ) -> tuple[list[Estimator], Array, Array | None]:
        """Fit a member to each column's residuals in turn, and add it to scores."""
        rng = np.random.default_rng(derive_seed(self._seed, stage))
        size = max(1, int(self.subsample * len(data)))
        weight = data.weight * (rng.permutation(len(data)) < size)
        features = None
        if count := check_max_features(self.max_features, data.X):
            features = np.sort(rng.choice(data.X.shape[1], count, replace=False))
        members, steps = [], []
        for column in self._columns:
            residual = loss.residual(data.y, scores, column)
            own = replace(data, y=residual(0)[:, None], task=_ONE_TARGET)
            seed = derive_seed(self._seed, stage, column)
            members += train([template], own, weight, seed, columns=features)
            direction = _predictions(members[-1:], features, data.X)[:, 0]
            step = line_search(residual, direction, weight, loss.reach(data.y, scores))
            steps.append(self.learning_rate * step)
            scores[:, column] += steps[-1] * direction
        return members, np.array(steps), features

    def _change(
        self, members: list[Estimator], steps: Array, features: Any, X: Samples
    ) -> Array:
        """Return what one stage adds to the (n_samples, n_columns) scores."""
        moves = _predictions(members, features, X) * steps
        change = np.zeros((len(moves), len(self.baseline_)))
        change[:, self._columns] = moves
        return change

    def _scores(self, X: Samples) -> Array:
        features = self.estimators_features_ or [None] * len(self.estimators_)
        stages = zip(self.estimators_, self.estimator_weights_, features, strict=True)
        return sum((self._change(*stage, X) for stage in stages), self.baseline_)


def _predictions(members: list[Estimator], features: Array | None, X: Samples) -> Array:
    each = None if features is None else [features] * len(members)
    return in_chunks(
        lambda part: member_outputs(members, part, _ONE_TARGET, None, each)[:, :, 0],
        X,
        len(members),
    )


class ResidualBoostingRegressor(ScoresTensors, RegressorMixin, _ResidualBoosting):
    """Gradient boosting over any regressor.

    Each member is fitted to the negative gradient of the loss. A line search finds
    its weight, which is then shrunk by ``learning_rate``.

    Parameters
    ----------
    estimator : regressor or list of regressors, default=None
        The member; a list is cycled. None is a tree of depth 3.
    n_estimators : int, default=100
        The most stages.
    loss : {"squared_error", "absolute_error"}, default="squared_error"
        What is minimised.
    learning_rate : float, default=0.1
        The shrinkage of each member's weight.
    subsample : float, default=1.0
        The share of the samples that a stage trains on, drawn without replacement.
    max_features : int or float, default=1.0
        The number, or the share, of the features that a stage sees.
    n_iter_no_change : int, default=None
        Stop after this many stages without a fall in validation loss, and keep
        those up to the best. None sets no samples aside.
    validation_fraction : float, default=0.1
        The share of the samples that is set aside for that.
    tol : float, default=1e-4
        The least change that counts as a fall.
    random_state : int, RandomState instance or None, default=None
        Seeds the members, the subsampling and the validation split.

    Attributes
    ----------
    baseline_ : ndarray of shape (1,)
        The constant that boosting starts from.
    estimators_ : list of lists of regressors
        For each stage that was kept, a list with its member.
    estimator_weights_ : ndarray of shape (n_stages_kept, 1)
        Their weights, after shrinkage.
    estimators_features_ : list of ndarray or None
        Each stage's columns of X, or None if all see them all.
    validation_scores_ : ndarray of shape (n_stages,)
        Minus the validation loss after each stage; empty without early stopping.
    n_features_in_ : int
        The number of features.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn.svm import SVR
    >>> from sk_dive.classic import ResidualBoostingRegressor
    >>> X, y = make_friedman1(random_state=0)
    >>> boosted = ResidualBoostingRegressor(SVR(), 10, learning_rate=0.5)
    >>> boosted.fit(X, y).score(X, y) > 0.9
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        loss: str = "squared_error",
        learning_rate: float = 0.1,
        subsample: float = 1.0,
        max_features: float = 1.0,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-4,
        random_state: Seed = None,
    ) -> None:
        super().__init__(
            estimator,
            n_estimators,
            learning_rate=learning_rate,
            subsample=subsample,
            max_features=max_features,
            n_iter_no_change=n_iter_no_change,
            validation_fraction=validation_fraction,
            tol=tol,
            random_state=random_state,
        )
        self.loss = loss

    def _fit(self, X: Samples, y: Any, sample_weight: Any) -> None:
        check_choice("loss", self.loss, _LOSSES)
        y = None if y is None else column_or_1d(y, warn=True)
        self._boost(_LOSSES[self.loss](), X, y, sample_weight)

    def predict(self, X: Samples) -> Array:
        """Predict the target.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        return self._scores(self._checked(X))[:, 0]


class ResidualBoostingClassifier(ClassicClassifier, _ResidualBoosting):
    """Gradient boosting of the log loss over any *regressor*.

    A stage fits one member to each class's residuals, or one in all for two classes.
    A line search finds its weight, which is then shrunk by ``learning_rate``.

    Parameters
    ----------
    estimator : regressor or list of regressors, default=None
        The member; a list is cycled over the stages. None is a tree of depth 3.

    Attributes
    ----------
    baseline_ : ndarray of shape (n_classes,)
        The scores that boosting starts from.
    estimators_ : list of lists of regressors
        For each stage that was kept, a member a class, or one for two classes.
    estimator_weights_ : ndarray of shape (n_stages_kept, n_members_a_stage)
        Their weights, after shrinkage.
    classes_ : ndarray of shape (n_classes,)
        The labels.

    See Also
    --------
    ResidualBoostingRegressor : Describes all the other parameters and attributes.
        Only ``loss`` is missing here.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import Ridge
    >>> from sk_dive.classic import ResidualBoostingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> boosted = ResidualBoostingClassifier(Ridge(), 10, learning_rate=1.0)
    >>> boosted.fit(X, y).score(X, y) > 0.95
    True
    """

    def _fit(self, X: Samples, y: Any, sample_weight: Any) -> None:
        self._boost(LogLoss(), X, y, sample_weight)

    def _proba(self, X: Samples) -> Array:
        return softmax(self._scores(X), axis=1)
