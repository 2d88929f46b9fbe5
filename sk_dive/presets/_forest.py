"""Extremely randomised trees for raw tables."""

from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from sk_dive._data.params import check_number, draw_seed, is_auto
from sk_dive._data.types import Array, Samples, Seed
from sk_dive.preprocessing import TableEncoder
from sk_dive.preprocessing._encoded import EncodedTable
from sk_dive.presets._base import TableClassifier, TableModel, TableRegressor

#: A tree is grown on at most this many samples, which bounds its time.
_MAX_SAMPLES = 30_000
#: "auto" gives a tree about this many leaves at most, to bound the model's size.
_MAX_LEAVES = 2000
#: A node takes as many bytes as this many outputs do.
_NODE_SIZE = 8


class _TableForest(TableModel):
    def __init__(
        self,
        n_estimators: int = 40,
        *,
        max_features: float = 0.5,
        min_samples_leaf: int | str = "auto",
        encoder: TableEncoder | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.encoder = encoder
        self.random_state = random_state

    def fit(
        self, X: Samples, y: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> Self:
        """Fit the trees to a raw table.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features), or list of str
            Whatever :class:`~sk_dive.preprocessing.TableEncoder` takes.
        y : array-like of shape (n_samples,)
            Class labels or numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each sample counts.
        groups : array-like of shape (n_samples,), default=None
            A sample's target means come from other groups only.

        Returns
        -------
        self : object
        """
        data = self._training_set(X, y, sample_weight, groups)
        n, leaf = min(len(data), _MAX_SAMPLES), self.min_samples_leaf
        if is_auto(leaf):
            size = n * (1 + data.task.n_outputs // _NODE_SIZE)
            # A leaf of one sample would keep that sample's number in the model.
            leaf = max(1 if is_classifier(self) else 2, round(size / _MAX_LEAVES))
        self.model_ = self._unfitted().set_params(
            n_estimators=self.n_estimators,
            max_features=self.max_features,
            min_samples_leaf=leaf,
            random_state=draw_seed(self.random_state),
        )
        if n < len(data):
            self.model_.set_params(bootstrap=True, max_samples=n)
        self.model_.fit(data.X.values, data.y.ravel(), data.weight)
        if is_classifier(self):
            self.class_prior_ = np.bincount(data.y, data.weight) / data.weight.sum()
        return self

    def _check_params(self) -> None:
        leaf = self.min_samples_leaf
        check_number("min_samples_leaf", leaf, 1, integer=True, also=["auto"])

    def _unfitted(self) -> Any:
        raise NotImplementedError

    def _sum_of_trees(self, table: EncodedTable, method: str) -> Array:
        """Ask each tree directly, since for one row the forest takes 5 times longer."""
        Z, trees = table.values.astype(np.float32), self.model_.estimators_
        return np.asarray(sum(getattr(t, method)(Z, check_input=False) for t in trees))


class TableForestClassifier(TableClassifier, _TableForest):
    """Extremely randomised trees that read a raw table.

    The classes' rates count as one more tree, so that no probability is 0.

    Parameters
    ----------
    n_estimators : int, default=40
        The number of trees. Each is grown on at most 30,000 samples.
    max_features : float, default=0.5
        The share of the encoded columns that each split chooses from.
    min_samples_leaf : int or "auto", default="auto"
        The fewest samples in a leaf. "auto" is 1, or more on a large table.
    encoder : TableEncoder, default=None
        The settings by which the table is read.
    random_state : int, RandomState or None, default=None
        Seeds the splits.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_prior_ : ndarray of shape (n_classes,)
        Each class's share of the training samples.
    encoder_ : TableEncoder
        The members of an ensemble share one.
    model_ : ExtraTreesClassifier
        It takes the encoder's outputs, and predicts positions in ``classes_``.
    """

    def _unfitted(self) -> Any:
        return ExtraTreesClassifier()

    def _answer(self, table: EncodedTable) -> Array:
        total = self._sum_of_trees(table, "predict_proba") + self.class_prior_
        return total / (len(self.model_) + 1)


class TableForestRegressor(TableRegressor, _TableForest):
    """Extremely randomised trees that read a raw table.

    Parameters
    ----------
    n_estimators : int, default=40
        The number of trees. Each is grown on at most 30,000 samples.
    loss : {"squared_error", "poisson", "gamma"}, default="squared_error"
        A leaf predicts its mean. For the last two, splits go by the Poisson deviance,
        and every prediction is positive.
    quantile : None, default=None
        Not used, since a forest predicts no quantiles.
    max_features : float, default=0.5
        The share of the encoded columns that each split chooses from.
    min_samples_leaf : int or "auto", default="auto"
        The fewest samples in a leaf. "auto" is 2, so that no leaf gives away one
        sample's target, or more on a large table.
    encoder : TableEncoder, default=None
        The settings by which the table is read.
    random_state : int, RandomState or None, default=None
        Seeds the splits.

    Attributes
    ----------
    encoder_ : TableEncoder
        The members of an ensemble share one.
    model_ : ExtraTreesRegressor
        It takes the encoder's outputs.
    """

    losses = "squared_error", "poisson", "gamma"

    def __init__(
        self,
        n_estimators: int = 40,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        max_features: float = 0.5,
        min_samples_leaf: int | str = "auto",
        encoder: TableEncoder | None = None,
        random_state: Seed = None,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        super().__init__(
            n_estimators,
            max_features=max_features,
            min_samples_leaf=min_samples_leaf,
            encoder=encoder,
            random_state=random_state,
        )

    def _unfitted(self) -> Any:
        criterion = self.loss if self.loss == "squared_error" else "poisson"
        return ExtraTreesRegressor(criterion=criterion)

    def _answer(self, table: EncodedTable) -> Array:
        return self._sum_of_trees(table, "predict")[:, None] / len(self.model_)
