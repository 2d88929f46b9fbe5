"""The default members: small skorch nets that size and scale themselves."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from skorch import NeuralNet, NeuralNetClassifier, NeuralNetRegressor
from skorch.callbacks import LRScheduler
from skorch.utils import is_dataset
from torch import Tensor, nn

from sk_dive._data.migration import serve_old_paths
from sk_dive._data.params import check_choice, check_number
from sk_dive._data.rows import chunks, n_rows, take_rows, to_float
from sk_dive._data.saving import Versioned
from sk_dive._data.types import Array, Samples

__all__ = ["DefaultModule", "DefaultNetClassifier", "DefaultNetRegressor"]

# Every default that depends on the data is in this block.


def _auto_steps(n_samples: int) -> int:
    """Give the mini-batch steps of a whole fit, for ``max_epochs="auto"``."""
    growth = 0.65 if n_samples < 15_000 else 0.35
    return max(100, round(4000 * (n_samples / 15_000) ** growth))


def _auto_batch_size(n_samples: int) -> int:
    return min(max(2 ** round(math.log2(n_samples) / 2), 32), 128)


def _rate(step: int, total: int) -> float:
    """Give the share of ``lr`` at a step: a short warm-up, then a cosine to 0."""
    warm_up = min((step + 1) / (0.05 * total), 1.0)
    return warm_up * (1 + math.cos(math.pi * step / total)) / 2


#: Wider input is folded to this many columns, which bounds the first layer.
_MAX_INPUTS = 4096

_ACTIVATIONS: dict[str, Any] = {
    "relu": partial(nn.ReLU, inplace=True),
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


def _numbers(X: Samples) -> Array:
    try:
        return to_float(X)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Nets take one array of numbers, but X is not one ({error}); encode it "
            "first, for example with sklearn.preprocessing.OneHotEncoder in a Pipeline."
        ) from error


def _features(X: Samples) -> Array:
    """Give dense float64 rows, with column j added into j modulo ``_MAX_INPUTS``."""
    if sparse.issparse(X):
        X = sparse.coo_array(X, dtype=np.float64)
        shape = X.shape[0], min(X.shape[1], _MAX_INPUTS)
        X = sparse.coo_array((X.data, (X.row, X.col % _MAX_INPUTS)), shape).toarray()
    X = np.array(_numbers(X), dtype=np.float64, order="C")
    X = X.reshape(len(X), math.prod(X.shape[1:]))
    if not np.isfinite(X).all():
        column = np.argwhere(~np.isfinite(X))[0, 1]
        raise ValueError(
            f"X contains NaN or infinity (column {column}), which nets cannot take; "
            "fill the gaps first, for example with sklearn.impute.SimpleImputer."
        )
    if X.shape[1] > _MAX_INPUTS:
        X = np.pad(X, [(0, 0), (0, -X.shape[1] % _MAX_INPUTS)])
        X = X.reshape(len(X), -1, _MAX_INPUTS).sum(axis=1)
    return X


def _width(X: Samples) -> int:
    """Count the numbers in one sample."""
    if len(getattr(X, "shape", ())) < 2:
        X = _numbers(take_rows(X, np.arange(1)))
    return math.prod(X.shape[1:])


def _chunks(X: Samples) -> Iterator[tuple[slice, Array]]:
    """Give (rows, their features), a few megabytes at a time."""
    for rows in chunks(n_rows(X), 4 * max(min(_width(X), 16 * _MAX_INPUTS), 256)):
        yield rows, _features(take_rows(X, rows))


def _moments(X: Samples, weight: Array) -> Array:
    """Give the (2, n_columns) weighted centre and scale of the features."""
    weight = weight / weight.sum()
    center: Any = 0.0
    filled: Any = 0.0
    size: Any = np.finfo(np.float64).tiny
    for rows, chunk in _chunks(X):
        center = center + weight[rows] @ chunk
        filled = filled + weight[rows] @ (chunk != 0)
        size = np.maximum(size, np.abs(chunk).max(axis=0))
    # Relative to each column's size, so that squares neither overflow nor vanish.
    shift: Any = 0.0
    square: Any = 0.0
    for rows, chunk in _chunks(X):
        gap = (chunk - center) / size
        shift, square = shift + weight[rows] @ gap, square + weight[rows] @ gap**2
    spread = np.sqrt(np.maximum(square - shift**2, 0))
    # A rare word's deviation is tiny, and dividing by it would drown the common ones.
    rarity = np.sqrt(np.clip(4 * filled, 1e-30, 1))
    scale = np.where(spread > 1e-15, spread / rarity * size, np.maximum(size, 1))
    return np.stack([center + shift * size, scale])


class DefaultModule(nn.Module):
    """The torch module of the default nets: a perceptron that scales its data.

    The nets build it, and pass it their ``module__`` parameters. Its layers compute in
    float32 in training, and in float64 otherwise.

    Parameters
    ----------
    x_moments : ndarray of shape (2, n_features)
        The centre and the scale of each input.
    y_moments : ndarray of shape (2, n_outputs)
        The centre and the scale of each output.
    hidden_layer_sizes : sequence of int
        The hidden layers' widths.
    activation : {"relu", "gelu", "silu", "tanh"}
        The function after each hidden layer.
    dropout : float
        The share of units that training drops after each hidden layer.
    """

    x_moments: Tensor
    y_moments: Tensor

    def __init__(
        self,
        x_moments: Array,
        y_moments: Array,
        hidden_layer_sizes: Sequence[int],
        activation: str,
        dropout: float,
    ) -> None:
        super().__init__()
        check_choice("module__activation", activation, _ACTIVATIONS)
        check_number("module__dropout", dropout, 0, 1, below=True)
        self.register_buffer("x_moments", torch.tensor(x_moments))
        self.register_buffer("y_moments", torch.tensor(y_moments))
        self.layers = nn.Sequential()
        width = x_moments.shape[1]
        for size in np.atleast_1d(hidden_layer_sizes).tolist():
            check_number("module__hidden_layer_sizes", size, 1, integer=True)
            self.layers.extend([nn.Linear(width, size), _ACTIVATIONS[activation]()])
            if dropout:
                self.layers.append(nn.Dropout(dropout))
            width = size
        self.layers.append(nn.Linear(width, y_moments.shape[1]))

    def standardise(self, X: Tensor) -> Tensor:
        """Return X centred and scaled, of shape (n_samples, n_features)."""
        center, scale = self.x_moments
        return ((X.reshape(len(X), -1) - center) / scale).clamp(-1e6, 1e6)

    def forward(self, X: Tensor) -> Tensor:
        """Compute the (n_samples, n_outputs) logits, or values in y's own units."""
        X = self.standardise(X)
        if self.training:
            X = self.layers(X.float())
        else:
            # In float32, a sample's answer would shift with the batch it is in.
            for layer in self.layers:
                if isinstance(layer, nn.Linear):
                    weight, bias = layer.weight.double(), layer.bias.double()
                    X = nn.functional.linear(X, weight, bias)
                else:
                    X = layer(X)
        center, scale = self.y_moments
        return X * scale + center


class _DefaultNet(NeuralNet):
    """All that the classifier and the regressor share."""

    def __init__(self, module: Any = DefaultModule, **kwargs: Any) -> None:
        defaults = {
            "module__hidden_layer_sizes": (128, 128),
            "module__activation": "relu",
            "module__dropout": 0.0,
            "optimizer": torch.optim.AdamW,
            "lr": 0.01,
            "optimizer__weight_decay": 0.1,
            "max_epochs": "auto",
            "batch_size": "auto",
            "iterator_train__shuffle": True,
            "train_split": None,
            "verbose": 0,
        }
        super().__init__(module, **defaults | kwargs)

    def _adapt(self, X: Samples, y: Array, weight: Array) -> None:
        """Take sizes and scales from the training set, before ``initialize``."""
        self.n_features_in_ = _width(X)
        self.moments_ = _moments(X, weight), self._target_moments(y, weight)

    def _plan(self, n_samples: int) -> tuple[int, int]:
        """Give the batch size and the steps of a whole fit."""
        size, epochs = self.batch_size, self.max_epochs
        check_number("lr", self.lr)
        check_number("max_epochs", epochs, integer=True, also=["auto"])
        if size == -1:
            size = n_samples
        check_number("batch_size", size, 1, integer=True, also=["auto"])
        size = _auto_batch_size(n_samples) if size == "auto" else size
        if epochs == "auto":
            return size, _auto_steps(n_samples)
        return size, epochs * math.ceil(n_samples / size)

    def _check_width(self, X: Samples) -> None:
        if _width(X) != self.n_features_in_:
            raise ValueError(
                f"X has {_width(X)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def get_default_callbacks(self) -> list[Any]:
        """Leave out skorch's accuracy, which would compare labels with indices."""
        return [c for c in super().get_default_callbacks() if c[0] != "valid_acc"]

    def initialize_module(self) -> Self:
        """Build the module for the data last seen, or for one column before any."""
        moments = getattr(self, "moments_", [np.array([[0.0], [1.0]])] * 2)
        self.module_ = self.module(*moments, **self.get_params_for("module"))
        return self

    def fit(self, X: Samples, y: Any, **fit_params: Any) -> Self:
        """Train on X of shape (n_samples, ...), from new weights by default."""
        if not self.warm_start and hasattr(self, "moments_"):
            del self.moments_
        return self.partial_fit(X, y, **fit_params)

    def partial_fit(
        self, X: Samples, y: Any, classes: Any = None, **fit_params: Any
    ) -> Self:
        """Train further; the first call fixes the sizes, scales and classes."""
        first = not hasattr(self, "moments_")
        y = self._encode(np.asarray(y), classes, first)
        if first:
            self._adapt(X, y, np.ones(len(y)))
            self.initialize()
        self._check_width(X)
        X = np.concatenate([chunk for _, chunk in _chunks(X)])
        size, steps = self._plan(len(X))
        per_epoch = math.ceil(len(X) / size)
        epochs = fit_params.pop("epochs", math.ceil(steps / per_epoch))
        scheduled = any(isinstance(c, LRScheduler) for _, c in self.callbacks_)
        self.step_, self.n_steps_ = 0, 0 if scheduled else epochs * per_epoch
        self.notify("on_train_begin", X=X, y=y)
        self.fit_loop(X, y, epochs=epochs, **fit_params)
        self.notify("on_train_end", X=X, y=y)
        return self

    def check_data(self, X: Samples, y: Any = None) -> None:
        """Do nothing, since the data was checked when it was converted."""

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        """Give skorch's usual iterator, with ``batch_size="auto"`` worked out."""
        name = "iterator_train" if training else "iterator_valid"
        kwargs = {"batch_size": self._plan(len(dataset))[0]} | self.get_params_for(name)
        return getattr(self, name)(dataset, **kwargs)

    def on_batch_begin(self, net: Any, training: bool = False, **kwargs: Any) -> None:
        """Follow the learning-rate schedule, when the net is fitted alone."""
        super().on_batch_begin(net, training=training, **kwargs)
        if training and getattr(self, "step_", 0) < getattr(self, "n_steps_", 0):
            for group in self.optimizer_.param_groups:
                group["lr"] = self.lr * _rate(self.step_, self.n_steps_)
            self.step_ += 1

    def predict_proba(self, X: Samples) -> Array:
        """Give the (n_samples, n_outputs) float64 probabilities or values."""
        self.check_is_fitted()
        if is_dataset(X):
            return super().predict_proba(X)
        self._check_width(X)
        finish = self._get_predict_nonlinearity()
        parts = [finish(self.evaluation_step((x, None))) for _, x in _chunks(X)]
        return torch.cat(parts).cpu().numpy()


class DefaultNetClassifier(Versioned, _DefaultNet, NeuralNetClassifier):
    """A small multi-layer perceptron: the classifier for ``estimator=None``.

    It takes its sizes from the data and standardises its own input. Images are
    flattened. Input of more than 4,096 columns, sparse or dense, is folded: column
    j is added into column j modulo 4,096. Training is in float32 and prediction in
    float64, so that a sample's answer does not depend on the others in the call.

    Parameters
    ----------
    module : torch.nn.Module class
        :class:`DefaultModule`. For another module, use skorch's own classes.
    **kwargs : dict
        Any parameter of :class:`skorch.NeuralNetClassifier`. These matter most:

        ``module__hidden_layer_sizes``, ``module__dropout``
            The hidden layers' widths, and the share dropped after each.
        ``module__activation``
            ``"relu"``, ``"gelu"``, ``"silu"`` or ``"tanh"``.
        ``lr``, ``optimizer__weight_decay``
            For AdamW. The rate warms up to ``lr``, then decays to 0, unless
            an ``LRScheduler`` callback sets it.
        ``max_epochs``, ``batch_size``
            Integers, or ``"auto"`` to choose from the number of samples.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sk_dive.nets import DefaultNetClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> net = DefaultNetClassifier(module__hidden_layer_sizes=(32,)).fit(X, y)
    >>> net.predict_proba(X).shape
    (150, 3)
    """

    def __init__(self, module: Any = DefaultModule, **kwargs: Any) -> None:
        super().__init__(module, **{"criterion": nn.CrossEntropyLoss} | kwargs)

    def _encode(self, y: Array, classes: Any, first: bool) -> Array:
        if first:
            self.classes_inferred_ = np.unique(y if classes is None else classes)
        unknown = np.setdiff1d(y, self.classes_)
        if len(unknown):
            raise ValueError(
                f"y has the new labels {unknown.tolist()}; pass every label as "
                "classes= to the first partial_fit."
            )
        order = np.argsort(self.classes_)
        return order[np.searchsorted(self.classes_, y, sorter=order)]

    def _target_moments(self, y: Array, weight: Array) -> Array:
        return np.repeat([[0.0], [1.0]], len(self.classes_), axis=1)

    def predict(self, X: Samples) -> Array:
        """Give the (n_samples,) most probable labels."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class DefaultNetRegressor(Versioned, _DefaultNet, NeuralNetRegressor):
    """A small multi-layer perceptron: the regressor for ``estimator=None``.

    It is :class:`DefaultNetClassifier` with a squared loss. It also standardises
    its targets, one or several, and answers in their own units.

    Parameters
    ----------
    module : torch.nn.Module class
        :class:`DefaultModule`. For another module, use skorch's own classes.
    **kwargs : dict
        As for :class:`DefaultNetClassifier`.

    Attributes
    ----------
    n_features_in_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> from sk_dive.nets import DefaultNetRegressor
    >>> X, y = load_linnerud(return_X_y=True)
    >>> DefaultNetRegressor(max_epochs=5).fit(X, y).predict(X).shape
    (20, 3)
    """

    def _encode(self, y: Array, classes: Any, first: bool) -> Array:
        if first:
            self.flat_targets_ = y.ndim == 1
        if not np.isfinite(y := y.astype(np.float64)).all():
            raise ValueError("y contains NaN or infinity; drop those samples.")
        return y.reshape(len(y), -1)

    def _target_moments(self, y: Array, weight: Array) -> Array:
        return _moments(y, weight)

    def get_loss(self, y_pred: Tensor, y_true: Any, *args: Any, **kwargs: Any) -> Any:
        """Give the loss between standardised predictions and targets."""
        center, scale = self.module_.y_moments
        y_true = torch.as_tensor(y_true, device=center.device)
        return self.criterion_((y_pred - center) / scale, (y_true - center) / scale)

    def predict(self, X: Samples) -> Array:
        """Give the targets, as (n_samples,) or (n_samples, n_outputs) like y."""
        values = self.predict_proba(X)
        return values[:, 0] if self.flat_targets_ else values


serve_old_paths()  # `import sk_dive` cannot reach this module without torch.
