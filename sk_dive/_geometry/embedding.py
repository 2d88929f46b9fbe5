"""The space in which regions are drawn and neighbours are found."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sk_dive._data.rows import (
    numeric_view,
    own_copy,
    row_chunks,
    take_columns,
)
from sk_dive._data.saving import Versioned
from sk_dive._data.splits import holders
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._geometry.encoding import fit_features
from sk_dive._geometry.metric import learn_metric
from sk_dive._geometry.reducer import MAX_WIDTH, Reducer

#: The automatic embedding learns from at most this many samples.
_MAX_SAMPLES = 30_000


class Embedding(Versioned, BaseEstimator):
    """The space in which a fitted ensemble draws regions and finds neighbours.

    An ensemble makes one as its ``embedding_``. Like scikit-learn's
    ``FrozenEstimator`` it stays as it is when it is fitted or cloned, so it can be a
    step of a pipeline, or the ``embedding`` of another ensemble.

    Attributes
    ----------
    kind_ : {"auto", "last_layer", "passthrough", "transformer"}
        What the ensemble's ``embedding`` parameter came to.
    transformer : transformer or None
        The fitted copy of that parameter, if it was a transformer.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sk_dive import DiverseEnsembleClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> clf = DiverseEnsembleClassifier(GaussianNB(), aggregator="local_loss")
    >>> clf.fit(X, y).embedding_.transform(X).shape
    (150, 4)
    """

    kind_: str
    transformer: Estimator
    #: The columns of X that the encoder reads, or None for all.
    _columns: Array | None = None
    #: Anything whose ``transform`` gives finite numbers, and a matrix to follow it.
    _encoder: Estimator
    _map: Array | None
    #: Without an encoder, this narrows what is too wide to be made dense.
    _reducer: Reducer | None

    def fit(self, X: Samples, y: Any = None) -> Self:
        """Return the embedding as it is, since only its ensemble fits it.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Ignored.
        y : array-like of shape (n_samples,), default=None
            Ignored.

        Returns
        -------
        self : object
        """
        self._check_fitted()
        return self

    def transform(self, X: Samples) -> Array:
        """Compute the samples' places in the embedding.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Samples like those that the ensemble was fitted on. The ensemble's
            ``embed`` also checks that they are.

        Returns
        -------
        Z : ndarray of shape (n_samples, n_dimensions)
        """
        self._check_fitted()
        if self._encoder is None:
            Z = _given_numbers(self.transformer, X)
            if self._reducer:
                return self._reducer.transform(Z)
            return np.asarray(Z.toarray() if sparse.issparse(Z) else Z, np.float64)
        if self._map is None:
            return self._encoder.transform(X)
        parts = row_chunks(take_columns(X, self._columns), 8 * len(self._map))
        return np.vstack([self._encoder.transform(part) @ self._map for part in parts])

    def _features(self, X: Samples) -> Array:
        """Return the encoded columns, before any learned map has mixed them."""
        if self._encoder is None or self._map is None:
            return self.transform(X)
        return self._encoder.transform(take_columns(X, self._columns))

    def _check_fitted(self) -> None:
        if not hasattr(self, "kind_"):
            raise NotFittedError(
                "This Embedding is empty; take the embedding_ of a fitted ensemble."
            )

    def __sklearn_clone__(self) -> Self:
        return self


def make_embedding(
    kind: str,
    *,
    columns: Array | None = None,
    encoder: Estimator = None,
    linear_map: Array | None = None,
    transformer: Estimator = None,
    reducer: Reducer | None = None,
) -> Embedding:
    """Return an embedding of parts that are already fitted."""
    embedding = Embedding()
    embedding.kind_, embedding.transformer = kind, transformer
    embedding._encoder, embedding._map = encoder, linear_map
    embedding._columns, embedding._reducer = columns, reducer
    return embedding


def learned_embedding(
    data: TrainingSet, seed: int, columns: Array | None = None
) -> Embedding:
    """Fit an encoder of these columns, and a map that gives neighbours like targets."""
    data = data.with_columns(columns)
    if len(data) > _MAX_SAMPLES:
        rng = np.random.default_rng(seed)
        data = data.subset(np.sort(rng.choice(len(data), _MAX_SAMPLES, False)))
    encoder = fit_features(data.X, data.weight, seed, data.y, holders(data))
    Z = encoder.transform(data.X)
    linear_map = np.eye(Z.shape[1])
    if len(data) > 2:
        linear_map = learn_metric(Z, data.y, data.weight, seed)
    return make_embedding(
        "auto", columns=columns, encoder=encoder, linear_map=linear_map
    )


def given_embedding(transformer: Estimator, data: TrainingSet, seed: int) -> Embedding:
    """Fit the user's transformer in place, or take X itself if that is None."""
    if transformer is not None:
        transformer.fit(own_copy(data.X), data.task.decode(data.y))
    Z = _given_numbers(transformer, data.X)
    wide = sparse.issparse(Z) and Z.shape[1] > 4 * MAX_WIDTH
    return make_embedding(
        "passthrough" if transformer is None else "transformer",
        transformer=transformer,
        reducer=Reducer.fit(Z, seed, rescale=False) if wide else None,
    )


def _given_numbers(given: Estimator, X: Samples) -> Samples:
    Z = numeric_view(X if given is None else given.transform(own_copy(X)))
    if Z is None or not np.isfinite(Z.data if sparse.issparse(Z) else Z).all():
        raise ValueError(
            f"embedding={'passthrough' if given is None else given!r} gave "
            f"{'text' if Z is None else 'NaN or infinity'}, and distances need "
            "finite numbers; pass embedding='auto', or a transformer that encodes "
            "and imputes."
        )
    return Z.tocsr() if sparse.issparse(Z) else Z.reshape(len(Z), -1)
