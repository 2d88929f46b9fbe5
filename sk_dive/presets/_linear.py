"""Linear models for raw tables, on ramps, indicators and the words of texts."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.preprocessing import normalize

from sk_dive._data.params import check_number
from sk_dive._data.rows import chunks
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive.preprocessing import TableEncoder
from sk_dive.preprocessing._encoded import EncodedTable, from_texts
from sk_dive.preprocessing._ramps import fit_ramps, ramp_heights
from sk_dive.presets._base import TableClassifier, TableRegressor, ValidatedTableModel

_ALPHAS = 100.0, 10.0, 1.0, 0.1, 0.01
#: The most ramps for a column, the most for a table, and the fewest samples for one.
_MAX_BINS, _MAX_RAMPS, _MIN_BIN_SIZE = 8, 256, 100
#: So few weights gain nothing from more samples than this.
_MAX_SAMPLES = 100_000
#: The power of the Tweedie deviance that each loss is.
_POWERS = {"squared_error": 0, "poisson": 1, "gamma": 2}


class _TableLinear(ValidatedTableModel):
    def __init__(
        self, *, alphas: Sequence[float] = _ALPHAS, encoder: TableEncoder | None = None
    ) -> None:
        self.alphas = alphas
        self.encoder = encoder

    def _check_params(self) -> None:
        for alpha in np.ravel(self.alphas).tolist() or [self.alphas]:
            check_number("alphas", alpha, above=True)

    def _fit(self, data: TrainingSet, validation: TrainingSet) -> None:
        if len(data) > _MAX_SAMPLES and not data.X.words:
            drawn = np.random.default_rng(0).permutation(len(data))[:_MAX_SAMPLES]
            data = data.subset(np.union1d(drawn, _one_of_each_class(data)))
        self._fit_inputs(data)
        X, model, least = self._inputs(data.X), None, np.inf
        for alpha in np.sort(np.ravel(self.alphas))[::-1].tolist():
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model, weights = self._fit_weights(X, data, alpha, model)
            loss = self._total_loss(validation, self._predict(validation.X, *weights))
            if loss >= least:
                break
            least, self.alpha_, (self.coef_, self.intercept_) = loss, alpha, weights

    def _fit_inputs(self, data: TrainingSet) -> None:
        """Choose the inputs. Beside its words, a text's target means would leak."""
        table, weight, plain = data.X, data.weight, ~from_texts(self.encoder_)
        continuous = np.flatnonzero(self.encoder_._continuous() & plain)
        n_bins = min(
            _MAX_BINS,
            _MAX_RAMPS // max(len(continuous), 1),
            len(data) // (_MIN_BIN_SIZE * max(data.task.n_outputs - 1, 1)),
        )
        self.columns_ = np.flatnonzero(plain)
        self.ramps_ = fit_ramps(table.values, continuous, weight, n_bins)
        total = 1 + weight.sum()
        self.idf_ = [1 + np.log(total / (1 + own.T @ weight)) for own in table.words]

    def _inputs(self, table: EncodedTable) -> Samples:
        Z = table.values
        X = np.hstack([Z[:, self.columns_], ramp_heights(Z, self.ramps_)])
        texts = zip(table.words, self.idf_, strict=True)
        tf_idf = [normalize(words @ sparse.diags(idf)) for words, idf in texts]
        return sparse.hstack([sparse.csr_array(X), *tf_idf], "csr") if tf_idf else X

    def _answer(self, table: EncodedTable) -> Array:
        return self._predict(table, self.coef_, self.intercept_)

    def _predict(self, table: EncodedTable, coef: Array, intercept: Array) -> Array:
        parts = chunks(table.shape[0], table.shape[1] + self.ramps_.shape[1])
        scores = [self._inputs(table.take_rows(part)) @ coef.T for part in parts]
        return self._from_scores(np.vstack(scores) + intercept)

    def _fit_weights(
        self, X: Samples, data: TrainingSet, alpha: float, model: Estimator
    ) -> tuple[Estimator, tuple[Array, Array]]:
        """Go on from a model under a stronger penalty, and return the weights too."""
        raise NotImplementedError

    def _from_scores(self, scores: Array) -> Array:
        raise NotImplementedError

    def _total_loss(self, data: TrainingSet, answer: Array) -> float:
        raise NotImplementedError


def _one_of_each_class(data: TrainingSet) -> Any:
    return np.unique(data.y, return_index=True)[1] if data.y.ndim == 1 else [0]


class TableLinearClassifier(TableClassifier, _TableLinear):
    """Logistic regression that reads a raw table.

    A number has a piecewise linear effect, a category has one for each level, and a
    text is read as the TF-IDF of its words.

    Parameters
    ----------
    alphas : sequence of float, default=(100, 10, 1, 0.1, 0.01)
        The L2 penalties to try, as 1 / C. They are tried from the strongest on, for as
        long as the validation loss falls.
    encoder : TableEncoder, default=None
        The settings by which the table is read.

    Attributes
    ----------
    alpha_ : float
        The penalty that was chosen.
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_inputs)
        The weights of the encoder's outputs that are not from texts, then of the
        linear pieces, and then of the words.
    intercept_ : ndarray of shape (n_classes,)
    encoder_ : TableEncoder
        The members of an ensemble share one.
    """

    def _fit_weights(
        self, X: Samples, data: TrainingSet, alpha: float, model: Estimator
    ) -> tuple[Estimator, tuple[Array, Array]]:
        model = model or linear_model.LogisticRegression(warm_start=True)
        model.set_params(C=1 / alpha).fit(X, data.y, data.weight)
        first = data.task.n_outputs - len(model.coef_)  # Of two, one class has weights.
        coef = np.pad(model.coef_, [(first, 0), (0, 0)])
        return model, (coef, np.pad(model.intercept_, (first, 0)))

    def _from_scores(self, scores: Array) -> Array:
        return softmax(scores, axis=1)

    def _total_loss(self, data: TrainingSet, answer: Array) -> float:
        labels = np.arange(data.task.n_outputs)
        return log_loss(data.y, answer, sample_weight=data.weight, labels=labels)


class TableLinearRegressor(TableRegressor, _TableLinear):
    """Ridge, Poisson or gamma regression that reads a raw table.

    A number has a piecewise linear effect, a category has one for each level, and a
    text is read as the TF-IDF of its words.

    Parameters
    ----------
    loss : {"squared_error", "poisson", "gamma"}, default="squared_error"
        For the last two, the logarithm of the prediction is linear.
    quantile : None, default=None
        Not used, since this model predicts no quantiles.
    alphas : sequence of float, default=(100, 10, 1, 0.1, 0.01)
        The L2 penalties to try, as in :class:`~sklearn.linear_model.Ridge`. They are
        tried from the strongest on, for as long as the validation loss falls.
    encoder : TableEncoder, default=None
        The settings by which the table is read.

    Attributes
    ----------
    alpha_ : float
        The penalty that was chosen.
    coef_ : ndarray of shape (1, n_inputs)
        The weights of the encoder's outputs that are not from texts, then of the
        linear pieces, and then of the words.
    intercept_ : ndarray of shape (1,)
    encoder_ : TableEncoder
        The members of an ensemble share one.
    """

    losses = tuple(_POWERS)

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        alphas: Sequence[float] = _ALPHAS,
        encoder: TableEncoder | None = None,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        super().__init__(alphas=alphas, encoder=encoder)

    def _fit_weights(
        self, X: Samples, data: TrainingSet, alpha: float, model: Estimator
    ) -> tuple[Estimator, tuple[Array, Array]]:
        if power := _POWERS[self.loss]:
            model = model or linear_model.TweedieRegressor(power=power, warm_start=True)
            # It penalises the mean deviance, whose unit is that of y^(2 - power).
            alpha /= data.weight.sum() / abs(data.y.mean()) ** (2 - power)
        model = model or linear_model.Ridge()
        model.set_params(alpha=alpha).fit(X, data.y.ravel(), data.weight)
        return model, (model.coef_[None].copy(), np.ravel(model.intercept_))

    def _from_scores(self, scores: Array) -> Array:
        return np.exp(scores) if _POWERS[self.loss] else scores

    def _total_loss(self, data: TrainingSet, answer: Array) -> float:
        return float(self._loss(data.y, answer)[:, 0] @ data.weight)
