"""One net with dropout, used as many thinned nets."""

from typing import Any

import numpy as np

from sk_dive._data.params import check_number, derive_seed
from sk_dive._data.rows import in_chunks
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._members.kinds import is_net
from sk_dive._members.members import Members
from sk_dive._members.trainer import Subset
from sk_dive.classic._base import ClassicClassifier, one_template


class DropoutEnsembleClassifier(ClassicClassifier):
    """One net with dropout, used as many thinned nets whose spread is its doubt.

    A member is the net less a fixed set of units, the same for every sample and in
    every call. The answer is the mean of the members' probabilities.

    Parameters
    ----------
    estimator : skorch classifier, default=None
        A net with ``torch.nn.Dropout`` layers, or their 1d, 2d and 3d forms, whose
        input has the samples on its first axis. None is
        :class:`~sk_dive.nets.DefaultNetClassifier` with a dropout of 0.1.
    n_estimators : int, default=20
        The number of thinned nets.
    random_state : int, RandomState instance or None, default=None
        Seeds the training and the choice of units.

    Attributes
    ----------
    estimator_ : skorch classifier
        The whole net, which predicts indices into ``classes_``.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of features.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sk_dive.classic import DropoutEnsembleClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> thinned = DropoutEnsembleClassifier(random_state=0).fit(X, y)
    >>> typical, borderline = thinned.predict_spread(X[[0, 83]])
    >>> bool(typical < borderline)
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 20,
        *,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.random_state = random_state

    def _fit(self, X: Samples, y: Any, sample_weight: Any) -> None:
        from sk_dive._members.skorch.thinning import dropout_layers

        check_number("n_estimators", self.n_estimators, 1, integer=True)
        net = self._net()
        data = self._read([net], X, y, sample_weight)
        with Members([net], data, self._seed) as members:
            if not dropout_layers(members.estimators()[0].module_):
                raise ValueError(
                    f"The module of {type(net).__name__} has no torch.nn.Dropout layer "
                    "with 0 < p < 1, so it cannot be thinned; add one, or give the "
                    "default net module__dropout=0.1."
                )
            members.train([Subset(np.arange(len(data)), data.weight, self._seed)])
            [self.estimator_] = members.export()
        self._mask_seeds = [
            derive_seed(self._seed, 1, index) for index in range(self.n_estimators)
        ]

    def _net(self) -> Estimator:
        from sk_dive.nets import DefaultNetClassifier

        if self.estimator is None:
            return DefaultNetClassifier(module__dropout=0.1)
        if not is_net(self.estimator):
            raise ValueError(
                f"estimator={self.estimator!r} is not valid; pass an unfrozen skorch "
                "classifier with dropout layers."
            )
        return one_template("estimator", self.estimator)

    def _thinned(self, X: Samples) -> Array:
        from sk_dive._members.skorch.thinning import thinned_outputs

        return thinned_outputs(self.estimator_, X, self._task, self._mask_seeds)

    def _proba(self, X: Samples) -> Array:
        cells = len(self._mask_seeds) * len(self.classes_)
        return in_chunks(lambda part: self._thinned(part).mean(axis=1), X, cells)

    def member_proba(self, X: Samples) -> Array:
        """Ask every thinned net for its class probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_estimators, n_classes)
        """
        return self._thinned(self._checked(X))

    def predict_spread(self, X: Samples) -> Array:
        """Measure how much the thinned nets disagree about the predicted class.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        spread : ndarray of shape (n_samples,)
            The standard deviation of their probabilities for it, from 0 to 0.5.
        """

        def spread(part: Samples) -> Array:
            proba = self._thinned(part)
            best = proba.mean(axis=1).argmax(axis=1)
            return proba[np.arange(len(best)), :, best].std(axis=1)

        X = self._checked(X)
        return in_chunks(spread, X, len(self._mask_seeds) * len(self.classes_))
