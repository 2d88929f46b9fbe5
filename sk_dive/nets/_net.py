"""The default members, as skorch nets."""

import copy
import math
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from skorch import NeuralNet, NeuralNetClassifier, NeuralNetRegressor
from skorch.callbacks import LRScheduler
from skorch.utils import is_dataset, to_tensor
from torch import Tensor, nn

from sk_dive._data.devices import nearest_device, on_host
from sk_dive._data.loss import LOSSES, Loss
from sk_dive._data.params import check_choice, check_number, is_auto
from sk_dive._data.rows import take_rows
from sk_dive._data.saving import Versioned
from sk_dive._data.splits import holders
from sk_dive._data.task import Classification, Regression, Task
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Samples
from sk_dive.nets._embedding import NumberEmbedding
from sk_dive.nets._features import (
    MAX_INPUTS,
    feature_chunks,
    features,
    moments,
    row_chunks,
    sample_width,
    wire,
)
from sk_dive.nets._loss import RegressionLoss
from sk_dive.nets._module import DefaultModule, has_float64
from sk_dive.nets._tables import Encoded, is_table
from sk_dive.preprocessing import TableEncoder
from sk_dive.preprocessing._encoded import EncodedTable, encoded_set, known_encoding

#: What a net takes from its training set before it has any weights.
_ADAPTED = "n_features_in_", "moments_", "encoder_", "wiring_", "weight_decay_"
#: AdamW forgets old gradients sooner than by default, which suits short fits.
_BETAS = 0.9, 0.95

# Every default that depends on the data is in this block.


def _auto_steps(n_samples: int) -> int:
    """Return the mini-batch steps of a whole fit, for ``max_epochs="auto"``."""
    growth = 0.65 if n_samples < 15_000 else 0.35
    return max(100, round(4000 * (n_samples / 15_000) ** growth))


def _auto_batch_size(n_samples: int) -> int:
    return min(max(2 ** round(math.log2(n_samples) / 2), 32), 128)


def _auto_weight_decay(n_samples: int, *, labels: bool) -> float:
    """Return a decay whose sum over the steps is the same for any number of samples.

    A classifier's logits would grow without end, so it needs more than a regressor.
    """
    return min((450 if labels else 60) / _auto_steps(n_samples), 0.8)


def _embedded(continuous: Array) -> Array:
    """Return the positions of the numbers to embed.

    Many numbers are mostly pixels or the like, in which no one has a sharp effect.
    Embedding them would triple the time for nothing.
    """
    return np.flatnonzero(continuous & (continuous.sum() <= 24))


def rate_share(step: int, total: int, n_cycles: int = 1) -> float:
    """Return the share of ``lr`` at a step: a warm-up and a cosine to 0, in each cycle.

    The cycles end after all the steps, half of them, a quarter and so on. An ensemble
    scores its nets there, so one that it stops early has settled too.
    """
    ends = [0, *(math.ceil(total / 2**halved) for halved in reversed(range(n_cycles)))]
    start, stop = next(pair for pair in pairwise(ends) if step < pair[1])
    warm_up = min((step - start + 1) / (0.05 * total), 1.0)
    return warm_up * (1 + math.cos(math.pi * (step - start) / (stop - start))) / 2


def _dense(X: Samples) -> Samples:
    return X.toarray() if sparse.issparse(X) else X


class _DefaultNet(NeuralNet):
    """All that the classifier and the regressor share."""

    def __init__(
        self,
        module: Any = DefaultModule,
        *,
        encoder: TableEncoder | None = None,
        lr_cycles: int = 1,
        **kwargs: Any,
    ) -> None:
        self.encoder = encoder
        self.lr_cycles = lr_cycles
        defaults = {
            "module__hidden_layer_sizes": (128, 128),
            "module__activation": "relu",
            "module__dropout": 0.0,
            "module__n_frequencies": 8,
            "optimizer": torch.optim.AdamW,
            "lr": 0.01,
            "optimizer__weight_decay": "auto",
            "max_epochs": "auto",
            "batch_size": "auto",
            "iterator_train__shuffle": True,
            "train_split": None,
            "verbose": 0,
        }
        super().__init__(module, **defaults | kwargs)

    def set_params(self, **kwargs: Any) -> Self:
        """Set parameters, with those of the encoder as ``encoder__param``."""
        nested = {k: kwargs.pop(k) for k in list(kwargs) if k.startswith("encoder__")}
        super().set_params(**kwargs)
        return BaseEstimator.set_params(self, **nested)

    def _adapt(self, data: TrainingSet) -> None:
        """Take sizes and scales from the training set."""
        X, weight = data.X, data.weight
        self.n_features_in_, self.encoder_ = sample_width(X), None
        is_wide = sparse.issparse(X) and self.n_features_in_ > MAX_INPUTS
        self.wiring_ = wire(X) if is_wide else None
        self.weight_decay_ = _auto_weight_decay(len(data), labels=data.y.ndim == 1)
        y_moments, numbers = self._target_moments(data.y, weight), []
        if is_table(X):
            dense = replace(data, X=_dense(X)) if sparse.issparse(X) else data
            table = encoded_set(self.encoder, dense).X
            X, self.encoder_ = table.values, table.encoder
            numbers = [_embedded(table.encoder._continuous())]
        self.moments_ = self._input_moments(X, weight), y_moments, *numbers

    def _adapt_like(self, other: "_DefaultNet") -> bool:
        """Take another net's sizes and scales if they suit, and tell if they do."""
        if (self._positive, repr(self.encoder)) != (
            other._positive,
            repr(other.encoder),
        ):
            return False
        for name in _ADAPTED:
            setattr(self, name, getattr(other, name))
        return True

    @property
    def _positive(self) -> bool:
        """Whether every output must be above 0."""
        return False

    def _readapt(self, data: TrainingSet) -> Samples:
        """Return the samples to train on, whose target means become the net's.

        A column or a level that is new to the net gets inputs of its own.
        """
        X, weight = data.X, data.weight
        self._check_width(X)
        width = before = self.moments_[0].shape[1]
        if self.encoder_ is not None:
            if table := known_encoding(self.encoder_, data):
                return table.values.view(Encoded)
            self.encoder_ = copy.copy(self.encoder_)  # Other nets may share it.
            Z = self.encoder_._refit_transform(_dense(X), data.y, weight, holders(data))
            X, width = Z.view(Encoded), Z.shape[1]
        if self.wiring_ is not None:
            self.wiring_ = wire(X, self.wiring_)
            width = self.wiring_[1].max() + 1
        if width > before:
            self._widen(self._input_moments(X, weight)[:, before:])
        return X

    def _read_like(self, other: "_DefaultNet") -> None:
        """Follow a net that took the same inputs until it was adapted again."""
        self.encoder_, self.wiring_ = other.encoder_, other.wiring_
        self._widen(other.moments_[0][:, self.moments_[0].shape[1] :])

    def _input_moments(self, X: Samples, weight: Array) -> Array:
        scales = moments(X, weight, self.wiring_)
        if self.encoder_ is not None and self.wiring_ is None:
            # A rare level must not drown the others.
            scales[1, ~self.encoder_._continuous()] = 1
        return scales

    def _widen(self, new_moments: Array) -> None:
        """Add inputs with these scales, and weights of 0 so that no answer moves."""
        at, n_new = self.moments_[0].shape[1], new_moments.shape[1]
        if not n_new:
            return
        self.moments_ = np.c_[self.moments_[0], new_moments], *self.moments_[1:]
        self.module_.x_moments = self.module_.x_moments.new_tensor(self.moments_[0])
        layer = next(own for own in self.module_.layers if isinstance(own, nn.Linear))
        layer.in_features += n_new
        self._pad(layer.weight, at, n_new)
        if isinstance(first := self.module_.layers[0], NumberEmbedding):
            self._pad(first.scale, at, n_new, first.UNIT_SCALE)

    def _pad(self, weight: Tensor, at: int, n_new: int, value: float = 0.0) -> None:
        """Insert columns into a parameter, and into what the optimizer knows of it."""

        def padded(old: Tensor, value: float) -> Tensor:
            new = old.new_full((*old.shape[:-1], n_new), value)
            return torch.cat([old[..., :at], new, old[..., at:]], dim=-1)

        state = self.optimizer_.state.get(weight, {})
        for name, own in state.items():
            if getattr(own, "shape", None) == weight.shape:
                state[name] = padded(own, 0.0)
        # In place, since the optimizer holds this very parameter.
        weight.grad, weight.data = None, padded(weight.data, value)

    def _features(self, X: Samples) -> Array:
        """Return the (n_samples, n_inputs of the module) float64 features."""
        if isinstance(X, EncodedTable):
            X = X.values
        elif not isinstance(X, Encoded):
            self._check_width(X)
            if self.encoder_ is not None:
                X = self.encoder_.transform(_dense(X))
        return features(X, self.wiring_)

    def _plan(self, n_samples: int) -> tuple[int, int]:
        """Return the batch size and the steps of a whole fit."""
        size, epochs = self.batch_size, self.max_epochs
        check_number("lr", self.lr)
        check_number("lr_cycles", self.lr_cycles, 1, integer=True)
        check_number("max_epochs", epochs, integer=True, also=["auto"])
        if size == -1:
            size = n_samples
        check_number("batch_size", size, 1, integer=True, also=["auto"])
        size = _auto_batch_size(n_samples) if size == "auto" else size
        if epochs == "auto":
            return size, _auto_steps(n_samples)
        return size, epochs * math.ceil(n_samples / size)

    def _check_width(self, X: Samples) -> None:
        if (width := sample_width(X)) != self.n_features_in_:
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        device = nearest_device(state["device"])
        # skorch loads every tensor onto the device, the float64 scales too.
        direct = has_float64(device)
        super().__setstate__(state | {"device": device if direct else "cpu"})
        if not direct:
            self.device = device
            if self.initialized_:
                self._move_to_device()

    def _move_to_device(self) -> None:
        self.module_.to(self.device)
        if self.optimizer_ is not None:  # A trimmed net has none, and no criterion.
            self.criterion_.to(self.device)
            saved = self.optimizer_.state_dict()
            self.initialize_optimizer().optimizer_.load_state_dict(saved)

    def infer(self, x: Any, **fit_params: Any) -> Any:
        """Run the module, which moves its float64 input to where it can be held."""
        return self.module_(to_tensor(x, device=None), **fit_params)

    def get_default_callbacks(self) -> list[Any]:
        """Leave out skorch's accuracy, which would compare labels with indices."""
        return [c for c in super().get_default_callbacks() if c[0] != "valid_acc"]

    def initialize_module(self) -> Self:
        """Build the module for the data last seen, or for one column before any."""
        scales = getattr(self, "moments_", [np.array([[0.0], [1.0]])] * 2)
        params = self.get_params_for("module")
        self.module_ = self.module(*scales, positive=self._positive, **params)
        return self

    def get_params_for_optimizer(self, prefix: str, named_parameters: Any) -> Any:
        """Return the optimizer's arguments, with ``weight_decay="auto"`` worked out."""
        args, kwargs = super().get_params_for_optimizer(prefix, named_parameters)
        if is_auto(kwargs.get("weight_decay")):
            kwargs["weight_decay"] = getattr(self, "weight_decay_", 0.0)
        if self.optimizer is torch.optim.AdamW:
            kwargs.setdefault("betas", _BETAS)
        return args, kwargs

    def fit(self, X: Samples, y: Any, **fit_params: Any) -> Self:
        """Train on X of shape (n_samples, ...), from new weights by default."""
        if not self.warm_start and hasattr(self, "moments_"):
            del self.moments_
        return self.partial_fit(X, y, **fit_params)

    def partial_fit(
        self, X: Samples, y: Any, classes: Any = None, **fit_params: Any
    ) -> Self:
        """Train further; later calls keep the first one's scales and classes."""
        first = not hasattr(self, "moments_")
        X, y = on_host(X), self._encode(np.asarray(on_host(y)), classes, first)
        data = TrainingSet(X, y, np.ones(len(y)), self._task(y))
        if first:
            self._adapt(data)
            self.initialize()
        X = self._readapt(data)
        X = np.concatenate([chunk for _, chunk in feature_chunks(X, self.wiring_)])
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
        """Return skorch's usual iterator, with ``batch_size="auto"`` worked out."""
        name = "iterator_train" if training else "iterator_valid"
        kwargs = {"batch_size": self._plan(len(dataset))[0]} | self.get_params_for(name)
        return getattr(self, name)(dataset, **kwargs)

    def on_batch_begin(self, net: Any, training: bool = False, **kwargs: Any) -> None:
        """Follow the learning-rate schedule, when the net is fitted alone."""
        super().on_batch_begin(net, training=training, **kwargs)
        if training and getattr(self, "step_", 0) < getattr(self, "n_steps_", 0):
            for group in self.optimizer_.param_groups:
                group["lr"] = self.lr * rate_share(
                    self.step_, self.n_steps_, self.lr_cycles
                )
            self.step_ += 1

    def predict_proba(self, X: Samples) -> Array:
        """Return the (n_samples, n_outputs) float64 probabilities or values."""
        self.check_is_fitted()
        if is_dataset(X):
            return super().predict_proba(X)
        X, finish = on_host(X), self._get_predict_nonlinearity()
        parts = [
            finish(self.evaluation_step((self._features(take_rows(X, rows)), None)))
            for rows in row_chunks(X)
        ]
        return torch.cat(parts).cpu().numpy()


class DefaultNetClassifier(Versioned, _DefaultNet, NeuralNetClassifier):
    """A small multi-layer perceptron: the classifier for ``estimator=None``.

    It takes its sizes from the data, and reads a table with categories, texts, times
    and gaps through :class:`~sk_dive.preprocessing.TableEncoder`. Images, sparse
    matrices of over 256 columns and tables of over 4,096 must hold finite numbers. They
    are flattened and standardised. Training is in float32 and prediction in float64, so
    that a sample's answer does not depend on the others in the call.

    Parameters
    ----------
    module : torch.nn.Module class
        :class:`DefaultModule`. For another module, use skorch's own classes.
    **kwargs : dict
        Any parameter of :class:`skorch.NeuralNetClassifier`. These matter most:

        ``module__hidden_layer_sizes``, ``module__dropout``
            The hidden layers' widths, and the share dropped after each.
        ``encoder``
            A ``TableEncoder``, by whose settings a table is read.
        ``module__n_frequencies``
            The sines that embed each number of a table with up to 24 numbers. With 0
            there is no :class:`NumberEmbedding`.
        ``module__activation``
            ``"relu"``, ``"gelu"``, ``"silu"`` or ``"tanh"``.
        ``lr``, ``optimizer__weight_decay``
            For AdamW. The rate rises to ``lr`` and falls to 0, unless an
            ``LRScheduler`` callback sets it. A decay of ``"auto"`` is stronger for
            fewer samples.
        ``lr_cycles``
            How often the rate rises and falls, in ever longer cycles. Several suit
            noisy tables, on which training stops early.
        ``max_epochs``, ``batch_size``
            Integers, or ``"auto"`` to choose from the number of samples.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    encoder_ : TableEncoder or None
        None if X was not a table. The nets of an ensemble share one.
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
        kwargs.setdefault("criterion", nn.CrossEntropyLoss)
        super().__init__(module, **kwargs)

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

    def _task(self, y: Array) -> Task:
        return Classification(self.classes_)

    def _target_moments(self, y: Array, weight: Array) -> Array:
        return np.repeat([[0.0], [1.0]], len(self.classes_), axis=1)

    def get_loss(self, y_pred: Tensor, y_true: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the loss, in float32 on a device that has no float64."""
        if y_pred.is_cpu and not has_float64(self.device):
            y_pred = y_pred.float().to(self.device)
        return super().get_loss(y_pred, y_true, *args, **kwargs)

    def predict(self, X: Samples) -> Array:
        """Return the (n_samples,) most probable labels."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class DefaultNetRegressor(Versioned, _DefaultNet, NeuralNetRegressor):
    """A small multi-layer perceptron: the regressor for ``estimator=None``.

    It is :class:`DefaultNetClassifier` for numbers. It also standardises its targets,
    one or several, and answers in their own units.

    Parameters
    ----------
    module : torch.nn.Module class
        :class:`DefaultModule`. For another module, use skorch's own classes.
    loss : {"squared_error", "absolute_error", "poisson", "gamma", "quantile"}, \
            default="squared_error"
        What training minimises. For "poisson" and "gamma" every prediction is positive.
    quantile : float, default=None
        The level for ``loss="quantile"``, between 0 and 1.
    **kwargs : dict
        As for :class:`DefaultNetClassifier`.

    Attributes
    ----------
    encoder_ : TableEncoder or None
        None if X was not a table. The nets of an ensemble share one.
    n_features_in_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> from sk_dive.nets import DefaultNetRegressor
    >>> X, y = load_linnerud(return_X_y=True)
    >>> DefaultNetRegressor(max_epochs=5).fit(X, y).predict(X).shape
    (20, 3)
    """

    losses = LOSSES

    def __init__(
        self,
        module: Any = DefaultModule,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        super().__init__(module, **kwargs)

    def _encode(self, y: Array, classes: Any, first: bool) -> Array:
        if first:
            self.flat_targets_ = y.ndim == 1
        if not np.isfinite(y := y.astype(np.float64)).all():
            raise ValueError("y contains NaN or infinity; drop those samples.")
        return y.reshape(len(y), -1)

    def _task(self, y: Array) -> Task:
        return Regression(y.shape[1], self.flat_targets_)

    @property
    def _positive(self) -> bool:
        return self.loss in ("poisson", "gamma")

    def _target_moments(self, y: Array, weight: Array) -> Array:
        if not self._positive:
            return moments(y, weight)
        Loss(self.loss).check_range(y)
        mean = np.average(y, axis=0, weights=weight)
        return np.stack([np.zeros_like(mean), np.where(mean > 0, mean, 1)])

    def initialize_criterion(self) -> Self:
        """Build the criterion that ``loss`` names."""
        check_choice("loss", self.loss, self.losses)
        if self.loss == "squared_error":
            return super().initialize_criterion()
        if self.criterion is not nn.MSELoss:
            raise ValueError(
                f"loss={self.loss!r} and criterion={self.criterion!r} are both set; "
                "pass only one of them."
            )
        self.criterion_ = RegressionLoss(self.loss, self.quantile)
        return self

    def get_loss(self, y_pred: Tensor, y_true: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the loss between standardised predictions and targets."""
        center, scale = self.module_.y_moments
        y_true = torch.as_tensor(y_true, device=center.device)
        return self.criterion_((y_pred - center) / scale, (y_true - center) / scale)

    def predict(self, X: Samples) -> Array:
        """Return the targets, as (n_samples,) or (n_samples, n_outputs) like y."""
        values = self.predict_proba(X)
        return values[:, 0] if self.flat_targets_ else values
