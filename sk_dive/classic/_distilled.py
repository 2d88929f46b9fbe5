"""A small student that mimics a large teacher."""

import math
from typing import Any, Self

import numpy as np
from scipy import sparse

from sk_dive._data.params import check_number, derive_seed
from sk_dive._data.rows import is_frame, n_rows, stack_rows, take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._ensemble.diverse import DiverseEnsembleClassifier
from sk_dive._members.answers import member_outputs
from sk_dive._members.kinds import is_default_net, is_frozen
from sk_dive.classic._base import ClassicClassifier, one_template
from sk_dive.classic._synthetic import synthetic_samples
from sk_dive.classic._tables import is_array_or_frame
from sk_dive.classic._training import can_weigh, during, train
from sk_dive.preprocessing import TableEncoder

#: ``n_synthetic="auto"``: so many a real sample, up to so many samples and numbers.
_PER_SAMPLE, _MAX_SAMPLES, _MAX_CELLS = 5, 100_000, 20_000_000
#: A class that is less probable than this is left out of a soft target.
_LEAST_PROBABILITY = 0.02
#: The default student's passes over the samples that the teacher labels.
_EPOCHS = 20


class DistilledClassifier(ClassicClassifier):
    """A small student trained to mimic a large teacher, which is then dropped.

    The teacher labels the training samples, any unlabelled ones, and synthetic ones
    near them. A student that takes weights, as every net does, learns the teacher's
    probabilities. Any other learns its most probable class.

    Parameters
    ----------
    teacher : classifier, default=None
        None is :class:`~sk_dive.DiverseEnsembleClassifier`. Wrap a fitted one in
        ``FrozenEstimator`` to use it as it is, and call ``set_params(teacher=None)``
        after the fit to leave it out of a pickle.
    student : classifier, default=None
        None is :class:`~sk_dive.nets.DefaultNetClassifier` with two layers of 96,
        trained for 20 epochs with little weight decay.
    n_synthetic : int or "auto", default="auto"
        The number of synthetic samples, each a cross of two real neighbours. "auto"
        is five for each real one, up to 100,000, fewer for wide data, and none for
        texts or skorch's containers.
    random_state : int, RandomState instance or None, default=None
        Seeds the teacher, the student and the synthetic samples.

    Attributes
    ----------
    student_ : classifier
        The fitted student. A net predicts indices into ``classes_``.
    n_synthetic_ : int
        The number of synthetic samples that were drawn.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of features.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sk_dive.classic import DistilledClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest, tree = RandomForestClassifier(20), DecisionTreeClassifier(max_depth=3)
    >>> small = DistilledClassifier(forest, tree, random_state=0)
    >>> small.fit(X[::2], y[::2], X_unlabeled=X[1::2]).score(X, y) > 0.9
    True
    """

    def __init__(
        self,
        teacher: Any = None,
        student: Any = None,
        *,
        n_synthetic: int | str = "auto",
        random_state: Seed = None,
    ) -> None:
        self.teacher = teacher
        self.student = student
        self.n_synthetic = n_synthetic
        self.random_state = random_state

    @property
    def _spec(self) -> list[Estimator]:
        return [model for model in (self.teacher, self.student) if model is not None]

    def fit(
        self,
        X: Samples,
        y: Any,
        sample_weight: Any = None,
        *,
        X_unlabeled: Samples = None,
    ) -> Self:
        """Train the teacher and then the student. If this fails, nothing changes.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Or anything else that both models take.
        y : array-like of shape (n_samples,)
            The labels, which only the teacher sees.
        sample_weight : array-like of shape (n_samples,), default=None
            Unlabelled and synthetic samples count as much as the median sample.
        X_unlabeled : like X, of shape (n_unlabeled, n_features), default=None
            More samples for the teacher to label. A ``Pipeline`` around this
            estimator does not transform them, unless by its ``transform_input``.

        Returns
        -------
        self : object
        """
        return self._fit_atomically(X, y, sample_weight, X_unlabeled)

    def _fit(self, X: Samples, y: Any, sample_weight: Any, unlabeled: Samples) -> None:
        check_number("n_synthetic", self.n_synthetic, integer=True, also=["auto"])
        teacher, student = self._models()
        data = self._read([teacher, student], X, y, sample_weight)
        if is_default_net(student):
            _check_readable(data.X)
        X, weight = self._transfer_samples(data, unlabeled)
        with during("the teacher"):
            if not is_frozen(teacher):
                teacher = train([teacher], data, data.weight, self._seed)[0]
            proba = member_outputs([teacher], X, data.task)[:, 0]
        rows, labels, share = _targets(proba, soft=can_weigh(student))
        subset = TrainingSet(
            take_rows(X, rows), labels, weight[rows] * share, data.task
        )
        if self.student is None:
            # The subset repeats a sample for each class that the teacher finds likely.
            epochs = max(1, round(_EPOCHS * len(proba) / len(rows)))
            student.set_params(max_epochs=epochs)
        with during("the student"):
            seed = derive_seed(self._seed, 0, 1)
            self.student_ = train([student], subset, subset.weight, seed)[0]

    def _models(self) -> tuple[Estimator, Estimator]:
        teacher, student = self.teacher, self.student
        if teacher is None:
            teacher = DiverseEnsembleClassifier()
        if student is None:
            from sk_dive.nets import DefaultNetClassifier

            # A mimic fails by underfitting, so it trains long and is held back little.
            student = DefaultNetClassifier(
                module__hidden_layer_sizes=(96, 96),
                optimizer__weight_decay=0.01,
            )
        if is_frozen(student):
            raise ValueError(
                "student is a FrozenEstimator, which cannot learn; pass the model "
                "itself."
            )
        return one_template("teacher", teacher), one_template("student", student)

    def _transfer_samples(
        self, data: TrainingSet, unlabeled: Samples
    ) -> tuple[Samples, Array]:
        """Return all the samples for the teacher to label, and their weights."""
        X = data.X
        if unlabeled is not None:
            X = stack_rows([X, self._checked_unlabeled(unlabeled, X)])
        usual = np.quantile(data.weight, 0.5, method="lower")
        weight = np.r_[data.weight, np.full(n_rows(X) - len(data), usual)]
        self.n_synthetic_ = size = self._count_synthetic(X)
        if size:
            seed = derive_seed(self._seed, 0, 2)
            X = stack_rows([X, synthetic_samples(X, weight, size, seed)])
        return X, np.r_[weight, np.full(size, usual)]

    def _checked_unlabeled(self, unlabeled: Samples, X: Samples) -> Samples:
        if is_frame(X) and type(unlabeled) is not type(X):
            raise ValueError(
                f"X is a frame, but X_unlabeled is a {type(unlabeled).__name__} from "
                f"{type(unlabeled).__module__}; pass both as the same kind of frame."
            )
        try:
            return self._checked(unlabeled)
        except ValueError as error:
            raise ValueError(f"X_unlabeled is not valid: {error}") from error

    def _count_synthetic(self, X: Samples) -> int:
        size = self.n_synthetic
        if not is_array_or_frame(X):
            if size in ("auto", 0):
                return 0
            raise ValueError(
                f"n_synthetic={size} crosses the features of samples, but X is a "
                f"{type(X).__name__} without any; pass n_synthetic=0."
            )
        if not isinstance(size, str):
            return int(size)
        cells = X.nnz if sparse.issparse(X) else math.prod(X.shape)
        affordable = _MAX_CELLS * n_rows(X) // max(cells, 1)
        return min(_PER_SAMPLE * n_rows(X), _MAX_SAMPLES, affordable)

    def _proba(self, X: Samples) -> Array:
        return member_outputs([self.student_], X, self._task)[:, 0]


def _check_readable(X: Samples) -> None:
    """Refuse a table that a default student cannot read, before the teacher trains."""
    from sk_dive.nets._tables import is_table

    if is_table(X) and not sparse.issparse(X):
        TableEncoder().fit(X)


def _targets(proba: Array, *, soft: bool) -> tuple[Array, Array, Array]:
    """Return rows, labels and shares: a soft target repeats a row for each class."""
    if not soft:
        return np.arange(len(proba)), proba.argmax(axis=1), np.ones(len(proba))
    least = np.minimum(_LEAST_PROBABILITY, proba.max(axis=1, keepdims=True) / 2)
    rows, labels = np.nonzero(proba >= least)
    share = proba[rows, labels]
    return rows, labels, share / np.bincount(rows, share)[rows]
