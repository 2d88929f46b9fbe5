"""The space in which regions are drawn and neighbours are found."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from sk_dive._data.rows import chunks, n_rows, numeric_view, take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._geometry.encoding import MAX_WIDTH, Encoder, Reducer
from sk_dive._geometry.metric import learn_metric

#: The automatic embedding learns from at most this many samples.
_MAX_SAMPLES = 30_000


class LearnedEmbedding(BaseEstimator):
    """Encodes any X as numbers, then stretches it so that neighbours share targets."""

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, data: TrainingSet) -> Self:
        seed = self.random_state
        if len(data) > _MAX_SAMPLES:
            rng = np.random.default_rng(seed)
            data = data.subset(np.sort(rng.choice(len(data), _MAX_SAMPLES, False)))
        self.encoder_ = Encoder().fit(data.X, data.weight, seed)
        Z = self.encoder_.transform(data.X)
        self.map_ = np.eye(Z.shape[1])
        if len(data) > 2:
            self.map_ = learn_metric(Z, data.y, data.weight, seed)
        return self

    def transform(self, X: Samples) -> Array:
        """Give the embedded samples, of shape (n_samples, n_components)."""
        parts = chunks(n_rows(X), 8 * len(self.map_))
        own = [X] if len(parts) == 1 else (take_rows(X, part) for part in parts)
        return np.vstack([self.encoder_.transform(rows) @ self.map_ for rows in own])


class GivenEmbedding(BaseEstimator):
    """The user's transformer, or X itself if that is None, as a dense matrix."""

    def __init__(self, transformer: Estimator = None, random_state: int = 0) -> None:
        self.transformer = transformer
        self.random_state = random_state

    def fit(self, data: TrainingSet) -> Self:
        if self.transformer is not None:
            self.transformer.fit(data.X, data.task.decode(data.y))
        Z = self._numbers(data.X)
        wide = sparse.issparse(Z) and Z.shape[1] > 4 * MAX_WIDTH
        self.reducer_ = (
            Reducer().fit(Z, self.random_state, rescale=False) if wide else None
        )
        return self

    def transform(self, X: Samples) -> Array:
        """Give the embedded samples, of shape (n_samples, n_components)."""
        Z = self._numbers(X)
        if self.reducer_:
            return self.reducer_.transform(Z)
        return np.asarray(Z.toarray() if sparse.issparse(Z) else Z, dtype=np.float64)

    def _numbers(self, X: Samples) -> Samples:
        given = self.transformer
        Z = numeric_view(X if given is None else given.transform(X))
        if Z is None or not np.isfinite(Z.data if sparse.issparse(Z) else Z).all():
            raise ValueError(
                f"embedding={'passthrough' if given is None else given!r} gave "
                f"{'text' if Z is None else 'NaN or infinity'}, and distances need "
                "finite numbers; pass embedding='auto', or a transformer that encodes "
                "and imputes."
            )
        return Z.tocsr() if sparse.issparse(Z) else Z.reshape(len(Z), -1)
