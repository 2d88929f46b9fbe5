"""Checks of X, y and the sample weights, made before any training."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from sk_dive._data.devices import on_host
from sk_dive._data.params import check_number
from sk_dive._data.rows import (
    column_labels,
    gaps,
    has_columns,
    is_frame,
    is_slice_container,
    n_rows,
    numeric_view,
    to_float,
)
from sk_dive._data.task import Classification, Regression, Task
from sk_dive._data.types import Array, Estimator, Samples

_SOFT_LABELS = (
    "y holds probabilities, and a classifier takes no soft labels; pass each sample "
    "once for each class with its probability as sample_weight, or fit them with an "
    "ensemble regressor, whose nets may keep their criterion."
)


@dataclass(frozen=True)
class Needs:
    """What the members are known to refuse. Anything else is left for them to judge."""

    numbers: bool = False
    finite: bool = False
    dense: bool = False


def check_samples(
    owner: Estimator, X: Samples, needs: Needs, *, reset: bool
) -> Samples:
    """Check X and the owner's feature names, and give X in a form that can be indexed.

    Frames, texts and dtypes stay as they are, since a member may depend on them.
    """
    name = type(owner).__name__
    X = _indexable(on_host(X))
    if n_rows(X) == 0:
        raise ValueError(f"X has 0 samples, and {name} needs at least one.")
    if is_slice_container(X):
        return X
    if sparse.issparse(X) and needs.dense:
        raise TypeError(
            f"X is sparse, but a member of {name} needs dense data; pass X.toarray()."
        )
    if isinstance(X, list) or len(X.shape) == 1:
        if needs.numbers or numeric_view(X) is not None:
            raise ValueError(
                f"Expected a 2D array, got 1D input of {n_rows(X)} values. Reshape "
                "your data with X.reshape(-1, 1) if it is one feature or "
                "X.reshape(1, -1) if it is one sample. For raw text, make the member "
                "a Pipeline that starts with a vectorizer."
            )
        if not reset and hasattr(owner, "n_features_in_"):
            raise ValueError(
                f"X is 1D, but {name} is expecting {owner.n_features_in_} features."
            )
        return X
    if X.shape[1] == 0:
        raise ValueError(
            f"Found array with 0 feature(s) (shape={X.shape}) while a minimum of 1 is "
            f"required by {name}."
        )
    # This asks for the owner's tags, and so for every member's, which is slow.
    if reset or not has_fitted_columns(owner, X):
        validate_data(owner, _named_or_bare(X), reset=reset, skip_check_array=True)
    if needs.numbers:
        _check_numbers(X, name, needs.finite)
    return X


def check_fitted(owner: Estimator, attribute: str) -> None:
    """Do what ``check_is_fitted`` does, without asking a fitted owner for its tags."""
    if not hasattr(owner, attribute):
        check_is_fitted(owner, attribute)


def has_fitted_columns(owner: Estimator, X: Samples) -> bool:
    """Tell whether X has the width and the names that the owner was fitted on."""
    names = column_labels(X)
    return (
        X.shape[1] == getattr(owner, "n_features_in_", None)
        and list(getattr(owner, "feature_names_in_", ())) == names
    )


def _named_or_bare(X: Samples) -> Samples:
    """Hide column labels that are not distinct strings, which scikit-learn refuses."""
    labels = column_labels(X)
    names = {label for label in labels if type(label) is str}
    return X if len(names) == len(labels) else np.empty((1, len(labels)))


def _indexable(X: Samples) -> Samples:
    if is_frame(X) or is_slice_container(X):
        return X
    if sparse.issparse(X):
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False)
        if X.indices.dtype != np.int32 and max(X.nnz, *X.shape) < 2**31:
            parts = X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)
            X = type(X)(parts, shape=X.shape)
        return X
    kinds = {kind.__name__ for kind in type(X).__mro__}
    if "DataLoader" in kinds:
        raise TypeError(
            "X is a DataLoader, but the ensemble draws each member's batches itself; "
            "pass skorch.helper.SliceDataset(loader.dataset) as X and its labels as y, "
            "and give the net the loader's settings, as in iterator_train__num_workers."
        )
    if "IterableDataset" in kinds:
        raise TypeError(
            "X is an IterableDataset, from which samples cannot be picked; pass its "
            "batches to partial_fit, or a Dataset with __getitem__ and __len__ in "
            "skorch.helper.SliceDataset."
        )
    if isinstance(X, dict) or "Dataset" in kinds:
        raise TypeError(
            f"X is a {type(X).__name__}, from which samples cannot be picked; wrap a "
            "dict in skorch.helper.SliceDict, or a Dataset in "
            "skorch.helper.SliceDataset."
        )
    if isinstance(X, list | tuple) and not _is_table(X):
        return list(X)
    array = np.asarray(X)
    if array.ndim == 0:
        raise ValueError(f"X={X!r} is not valid; pass a 2D array, a frame or texts.")
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported; pass real numbers as X.")
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        return np.asarray(X, dtype=object)  # keep the numbers among the text
    return array


def _is_table(X: list[Any] | tuple[Any, ...]) -> bool:
    """Tell nested lists of one width from texts, records and ragged sequences."""
    if any(isinstance(row, str | bytes | dict) for row in X):
        return False
    return len({len(row) if hasattr(row, "__len__") else None for row in X}) <= 1


def _check_numbers(X: Samples, name: str, finite: bool) -> None:
    try:
        values = X.data if sparse.issparse(X) else to_float(X)
    except ValueError as error:
        raise ValueError(
            f"X holds text ({error}), but the members of {name} need numbers; encode "
            "it first, or make the member a Pipeline that does."
        ) from error
    try:
        if finite:
            assert_all_finite(values, input_name="X")
    except ValueError as error:
        raise ValueError(
            f"{error} The members of {name} need finite numbers; impute first, or "
            "use members that accept gaps."
        ) from None


def check_max_features(size: Any, X: Samples) -> int | None:
    """Return how many columns ``max_features`` stands for, or None for all."""
    is_count = isinstance(size, Integral)
    if not is_count:
        check_number("max_features", size, 0, 1, above=True)
        if size == 1:
            return None
    if not has_columns(X):
        raise ValueError(
            f"max_features={size} picks columns, but X is not a table; pass "
            "max_features=1.0."
        )
    count = size if is_count else max(1, int(size * X.shape[1]))
    check_number("max_features", count, 1, X.shape[1], integer=True)
    return int(count)


def check_weights(sample_weight: Any, n: int) -> Array:
    """Return (n,) float64 weights, none negative and not all zero."""
    if sample_weight is None:
        return np.ones(n)
    sample_weight = on_host(sample_weight)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n, sample_weight)
    weight = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weight.shape != (n,):
        raise ValueError(
            f"sample_weight has shape {weight.shape}; pass one weight a sample, ({n},)."
        )
    if weight.min() < 0:
        raise ValueError(
            f"Negative values in sample_weight (least: {weight.min()}) are not valid; "
            "pass weights >= 0."
        )
    if not weight.any():
        raise ValueError("sample_weight is all zero; pass at least one weight above 0.")
    return weight


def check_groups(groups: Any, weight: Array) -> Array | None:
    """Return (n,) integers for the groups of the samples that have weight."""
    if groups is None:
        return None
    labels = np.asarray(on_host(groups))
    if labels.shape not in ((len(weight),), (len(weight), 1)):
        raise ValueError(
            f"groups has shape {labels.shape}; pass one label a sample, "
            f"({len(weight)},)."
        )
    labels = labels.ravel()[weight > 0]
    if gaps(labels.astype(object)).any():
        raise ValueError("groups contains NaN or None; give every sample a group.")
    labels = labels.astype(str) if labels.dtype.kind == "O" else labels
    numbers = np.full(len(weight), -1)
    numbers[weight > 0] = np.unique(labels, return_inverse=True)[1]
    return numbers


def check_targets(owner: Estimator, y: Any, n: int, *, labels: bool) -> Array:
    """Return y as (n,) class labels, or as (n,) or (n, n_targets) floats."""
    if y is None:
        raise ValueError(
            f"{type(owner).__name__} requires y to be passed, but the target y is None."
        )
    if sparse.issparse(y):
        raise ValueError("y is sparse, which is not supported; pass y.toarray().")
    y = np.asarray(on_host(y))
    if labels:
        if y.ndim == 2 and y.shape[1] > 1:
            raise ValueError(
                f"y should be a 1d array of labels, and has shape {y.shape}. "
                + _for_columns_of_labels(y)
            )
        y = column_or_1d(y, warn=True)
        if y.dtype.kind == "O" and gaps(y).any():
            raise ValueError("y contains NaN or None; drop the unlabelled samples.")
        assert_all_finite(y, input_name="y")
        if y.dtype.kind == "f" and (y % 1).any() and y.min() >= 0 and y.max() <= 1:
            raise ValueError(f"Unknown label type: continuous. {_SOFT_LABELS}")
        check_classification_targets(y)
    else:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    if len(y) != n:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n} and y has {len(y)}."
        )
    return y


def _for_columns_of_labels(y: Array) -> str:
    if y.dtype.kind in "biuf" and y.min() >= 0 and np.allclose(y.sum(1), 1, atol=0.01):
        one_hot = "It is one-hot; pass y.argmax(axis=1)."
        return _SOFT_LABELS if (y % 1).any() else one_hot
    return (
        "For several labels a sample, wrap the estimator in "
        "sklearn.multioutput.MultiOutputClassifier. Or, if a net has an output a label "
        "under BCELoss, make it a NeuralNetRegressor in an ensemble regressor."
    )


def task_of(y: Array, *, labels: bool) -> Task:
    """Describe the task that checked targets pose."""
    if labels:
        return Classification(np.unique(y))
    return Regression(1 if y.ndim == 1 else y.shape[1], flat=y.ndim == 1)


def declared_task(classes: Any, known: Task | None) -> Task:
    """Check the ``classes`` of ``partial_fit`` against the task of earlier calls."""
    if classes is None and known is not None:
        return known
    if classes is None or np.ndim(classes) != 1 or not len(classes):
        raise ValueError(
            f"classes={classes!r} is not valid in the first call to partial_fit; pass "
            "a list of every label that will ever come."
        )
    task = Classification(np.unique(classes))
    labels = task.classes.tolist()
    if isinstance(known, Classification) and known.classes.tolist() != labels:
        raise ValueError(
            f"classes={labels} is not the same as before, {known.classes.tolist()}; "
            "pass those, or call fit to start again."
        )
    return task


def encode(y: Array, task: Task) -> Array:
    """Return checked targets as class indices or as a (n, n_targets) matrix."""
    if isinstance(task, Regression):
        y = y.reshape(len(y), -1)
        if y.shape[1] != task.n_outputs:
            raise ValueError(
                f"y has {y.shape[1]} targets, but the members were trained on "
                f"{task.n_outputs}."
            )
        return y
    labels, inverse = np.unique(y, return_inverse=True)
    position = {label: index for index, label in enumerate(task.classes.tolist())}
    unknown = [label for label in labels.tolist() if label not in position]
    if unknown:
        raise ValueError(
            f"The labels {unknown} are not among the classes {task.classes.tolist()}."
        )
    return np.array([position[label] for label in labels.tolist()])[inverse]
