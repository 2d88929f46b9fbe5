"""The transformer that reads a table."""

import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d

from sk_dive._data.checks import (
    Needs,
    check_fitted,
    check_groups,
    check_samples,
    check_weights,
)
from sk_dive._data.params import check_choice
from sk_dive._data.rows import (
    categorical_columns,
    column_labels,
    columns_of,
    holds_numbers,
)
from sk_dive._data.saving import Versioned
from sk_dive._data.types import Array, Samples
from sk_dive.preprocessing._cells import Labels, naming, read_labels
from sk_dive.preprocessing._choice import check_type
from sk_dive.preprocessing._fitting import Fitting, Key, by_column, known_levels
from sk_dive.preprocessing._layout import Part
from sk_dive.preprocessing._means import TargetMeans, Targets
from sk_dive.preprocessing._misread import check_separator
from sk_dive.preprocessing._parts import Cycles, Numbers
from sk_dive.preprocessing._reading import Column, Reading

#: The most numbers in one output (8 GiB).
_MAX_CELLS = 2**30
#: With ``target_type="auto"``, whole numbers with more values are not classes.
_MAX_CLASSES = 100
#: The kinds of reading that ``column_types_`` gives another name.
_TYPES = {"vector": "number", "duration": "time"}


class TableEncoder(Versioned, TransformerMixin, BaseEstimator):
    """Turn a table of numbers, categories, texts, times and gaps into numbers.

    Every output is finite and lies between -3 and 3. The fit decides what each column
    means, and it means the same later, whatever its dtype has become. The order of the
    samples does not matter, and a weight of 2 equals a repeated sample. A level or a
    word that only one sample or group holds is not stored. See
    :doc:`/tables` for the rules and the limits.

    ================== ==============================================================
    A column of        Gives
    ================== ==============================================================
    Numbers, durations The distance from the median in interquartile ranges, clipped
                       smoothly, and a flag if the fit saw gaps.
    Times              The same for the instant, and its place in the day, the week
                       and the year, in UTC.
    Up to 32 levels    An indicator for each level.
    More levels        The level's smoothed mean target, and the log of its weight.
    Free text          Up to 128 topics, and the mean targets of its words.
    Vectors            A number for each place.
    Identifiers        Nothing.
    ================== ==============================================================

    Parameters
    ----------
    target_type : {"auto", "continuous", "multiclass"}, default="auto"
        Whether y holds numbers, or the labels of two or more classes. "auto" takes one
        column for labels unless it has fractions, or numbers of over 100 values.
    column_types : dict, default=None
        The type of some columns, by label, or by position if X is no frame: "number",
        "category", "text", "time", "drop", or a ``strftime`` format. "1,234.5" and
        "1.234,5" declare a number with that decimal mark. Other columns are inferred.

    Attributes
    ----------
    column_types_ : dict
        What each column was taken for: "number", "category", "text", "time" or "drop".
        Vectors count as numbers, and durations as times.
    n_features_in_ : int
        The number of columns. A list of texts is one.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        The columns' names, if they are distinct strings.

    Notes
    -----
    ``fit(X, y).transform(X)`` is not ``fit_transform(X, y)``. Train a model on the
    second, in which no sample's target means have seen its own target.

    Examples
    --------
    >>> from sk_dive.preprocessing import TableEncoder
    >>> X = [["$1,200", "north"], [None, "South"], ["$80.50", "NORTH"], ["$3", "South"]]
    >>> encoder = TableEncoder().fit(X)
    >>> encoder.column_types_
    {0: 'number', 1: 'category'}
    >>> encoder.get_feature_names_out(["fee", "ward"]).tolist()
    ['fee', 'fee_missing', 'ward_NORTH', 'ward_South']
    >>> encoder.transform([[80.5, "south"]])
    array([[0., 0., 0., 1.]])
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    _readings: dict[int, Reading]
    #: The blocks of the output, in order.
    _parts: dict[Key, Part]
    #: None until something needs the targets.
    _targets: Targets | None
    #: False in the embedding, which must take whatever the members may take, and whose
    #: distances no target mean may decide.
    _strict = True

    def __init__(
        self,
        *,
        target_type: str = "auto",
        column_types: Mapping[Any, str] | None = None,
    ) -> None:
        self.target_type = target_type
        self.column_types = column_types

    def fit(
        self, X: Samples, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit an encoding for each column.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features), or list of str
            A table of pandas, polars or pyarrow, an array of any dtype, or texts.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            Without targets, a column of many levels gives indicators for the 32
            commonest in place of target means.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each sample counts.
        groups : array-like of shape (n_samples,), default=None
            A sample's target means come from other groups only, and a level that only
            one group holds is not stored. Without groups, equal samples form one.

        Returns
        -------
        self : object
        """
        self._fit(self._check(X, reset=True), y, sample_weight, groups)
        return self

    def fit_transform(
        self, X: Samples, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Array:
        """Fit, and encode each sample with the target means of the other folds.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features), or list of str
            The training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each sample counts.
        groups : array-like of shape (n_samples,), default=None
            Labels of the samples that must share a fold.

        Returns
        -------
        Z : ndarray of shape (n_samples, n_outputs)
        """
        X = self._check(X, reset=True)
        return self._encode(X, self._fit(X, y, sample_weight, groups))

    def transform(self, X: Samples) -> Array:
        """Encode samples, with the target means of all the training samples.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features), or list of str
            The samples.

        Returns
        -------
        Z : ndarray of shape (n_samples, n_outputs)
        """
        check_fitted(self, "_parts")
        return self._encode(self._check(X, reset=False))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the outputs' names, each of which starts with its column's.

        Parameters
        ----------
        input_features : array-like of shape (`n_features_in_`,), default=None
            The columns' names. None takes ``feature_names_in_``, or "x0", "x1", ...

        Returns
        -------
        names : ndarray of shape (n_outputs,)
        """
        columns = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names: dict[str, None] = {}
        for (index, _), part in self._parts.items():
            for suffix in part.suffixes:
                name = f"{columns[index]}{suffix}"
                while name in names:
                    name += "_"
                names[name] = None
        return np.array(list(names) or ["constant"], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_parts")

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_parts" in state:  # skops cannot save a dict whose keys are tuples.
            state["_parts"] = list(state["_parts"].items())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_parts" in state:
            state = state | {"_parts": dict(state["_parts"])}
        super().__setstate__(state)

    def _width(self) -> int:
        """Count the outputs. A table that gives none has one of zeros."""
        return max(sum(len(part.suffixes) for part in self._parts.values()), 1)

    def _uses(self) -> dict[Any, str]:
        """Return ``column_types_`` in words, with why a column tells nothing."""
        uses, parts = {}, by_column(self._parts)
        for index, (name, kind) in enumerate(self.column_types_.items()):
            reason = self._readings[index].reason
            if (self.column_types or {}).get(name) == "drop":
                uses[name] = "dropped, as column_types says"
            elif kind == "drop":
                uses[name] = f"dropped, since {reason}" if reason else "dropped"
            elif any(getattr(part, "varies", True) for part in parts[index]):
                uses[name] = kind
            else:
                uses[name] = "dropped, since it is constant"
        return uses

    def _continuous(self) -> Array:
        """Mark the outputs that are numbers of over two values, times or means."""
        marks: list[bool] = []
        for part in self._parts.values():
            if isinstance(part, Numbers):
                marks += [part.continuous] + [False] * part.flag
            else:
                marks += [isinstance(part, Cycles | TargetMeans)] * len(part.suffixes)
        return np.array(marks or [False])

    def _refit_transform(
        self, X: Samples, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Array:
        """Do as ``fit_transform`` does, but keep each output's place and scaling.

        The target means forget the earlier samples. A column or a level that those did
        not show gets new outputs, after all the others.
        """
        X = self._check(X, reset=False)
        return self._encode(X, self._extend(X, y, sample_weight, groups))

    def _check(self, X: Samples, *, reset: bool) -> Samples:
        if sparse.issparse(X):
            raise TypeError("X is sparse, but TableEncoder needs a dense table.")
        if isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1:
            cells = np.fromiter(X, dtype=object, count=len(X))
            if not holds_numbers(cells) or all(cell is None for cell in cells):
                rows = any(np.ndim(cell) for cell in cells[:1])
                X = X if rows else cells[:, None]
        X = check_samples(self, X, Needs(), reset=reset)
        if len(getattr(X, "shape", ())) != 2:
            raise ValueError(
                "TableEncoder needs a 2D table or a list of texts, but X has rows of "
                "several lengths or dimensions; give every sample the same columns."
            )
        return X

    def _fit(self, X: Samples, y: Any, sample_weight: Any, groups: Any) -> Fitting:
        check_choice(
            "target_type", self.target_type, ("auto", "continuous", "multiclass")
        )
        self._readings, self._parts, self._targets = {}, {}, None
        try:
            labels = column_labels(X)
            if self._strict and len(labels) == 1 and not self.column_types:
                check_separator(labels[0], columns_of(X)[0])
            fitting = self._extend(X, y, sample_weight, groups)
            if self._strict:
                self._check_usable(fitting)
        except BaseException:
            del self._parts  # A fit that fails leaves nothing fitted.
            raise
        return fitting

    def _extend(self, X: Samples, y: Any, sample_weight: Any, groups: Any) -> Fitting:
        """Add the parts that these samples need, and estimate the target means."""
        weight = check_weights(sample_weight, X.shape[0])
        if y is not None:
            check_consistent_length(weight, y)
        kept, group = weight > 0, check_groups(groups, weight)
        fitting = Fitting(
            dict(self._readings),  # Copies, since other nets may hold these.
            dict(self._parts),
            dict.fromkeys(categorical_columns(X), "category") | self._declared(X),
            kept,
            weight[kept],
            None if group is None else group[kept],
            cache(lambda: self._encode_targets(y, kept, weight[kept])),
            supervised=y is not None and self._strict,
            strict=self._strict,
        )
        fitting.run(X)
        self._readings, self._parts = fitting.readings, fitting.parts
        self.column_types_ = {
            name: _TYPES.get(reading.kind, reading.kind)
            for name, reading in zip(_names(X), self._readings.values(), strict=True)
        }
        return fitting

    def _declared(self, X: Samples) -> dict[int, str]:
        """Check ``column_types``, and return it by the columns' positions."""
        types, names = {} if self.column_types is None else self.column_types, _names(X)
        if not isinstance(types, Mapping):
            raise ValueError(
                f"column_types={types!r} is not valid; pass a dict from a column to "
                "its type."
            )
        for name, declared in types.items():
            check_type(declared)
            if name not in names:
                raise ValueError(
                    f"column_types names {name!r}, which is not among the columns of "
                    f"X: {names[:50]}."
                )
        return {names.index(name): declared for name, declared in types.items()}

    def _check_usable(self, fitting: Fitting) -> None:
        """Raise if the outputs are constant, unless the samples are too."""
        if any(getattr(part, "varies", True) for part in self._parts.values()):
            return
        kinds = [self._readings[index].kind for index in fitting.columns]
        if "drop" in kinds or not kinds:
            raise ValueError(
                f"X has no usable column: each of {list(self.column_types_)[:50]} is "
                "dropped, empty or constant, or has no level or word that two samples "
                "or groups share. Check how the table was read, or declare a type with "
                "TableEncoder(column_types=...)."
            )

    def _encode_targets(self, y: Any, kept: Array, weight: Array) -> Array:
        """Return the (n_kept, n_means) targets, which have no columns without y."""
        if y is None:
            return np.empty((len(weight), 0))
        if self._targets is not None:
            values = _read_targets(y, kept, self._targets.classes)
            return self._targets.transform(values)
        labels = self.target_type == "multiclass"
        if self.target_type == "auto":
            labels = _looks_like_labels(np.asarray(y)[kept])
        values = _read_targets(y, kept, [] if labels else None)
        self._targets = Targets.fit(values, weight)
        return self._targets.transform(values)

    def _read(self, X: Samples) -> dict[int, Column]:
        """Read the columns that give outputs, as the fit did."""
        columns, parts = {}, by_column(self._parts)
        for index, cells in enumerate(columns_of(X)):
            if not parts[index]:
                continue
            reading = self._readings[index]
            known = known_levels(reading, parts[index])
            with naming(X, index):
                columns[index], strays = reading.read(cells, known)
                new = self._strict and reading.new_words(cells, columns[index], strays)
            if new:
                warnings.warn(
                    f"Column {_names(X)[index]!r} of X holds {new[0]!r} among its "
                    f"{reading.kind}s, which is read as a gap.",
                    UserWarning,
                    stacklevel=2,
                )
        return columns

    def _encode(self, X: Samples, fitting: Fitting | None = None) -> Array:
        """Compute the outputs, given what a fit has of the samples that it kept."""
        widths = [len(part.suffixes) for part in self._parts.values()]
        shape = X.shape[0], self._width()
        if shape[0] * shape[1] > _MAX_CELLS:
            raise ValueError(
                f"X has {shape[0]:,} samples and would give {shape[1]:,} outputs, but "
                f"TableEncoder gives at most {_MAX_CELLS:,} numbers at once; pass "
                "fewer samples or columns."
            )
        columns = fitting.columns if fitting and fitting.kept.all() else self._read(X)
        Z, ends = np.zeros(shape, order="F"), np.cumsum(widths)
        for key, width, end in zip(self._parts, widths, ends, strict=True):
            block, column = Z[:, end - width : end], columns[key[0]]
            block[:] = self._parts[key].transform(column)  # type: ignore[arg-type]
            if fitting and key in fitting.crossed:
                block[fitting.kept] = fitting.crossed[key]
        return Z


def _names(X: Samples) -> list[Any]:
    """Return the columns' labels, or their positions if those cannot serve as keys."""
    labels = column_labels(X)
    usable = {label for label in labels if isinstance(label, str | int)}
    return labels if len(usable) == X.shape[1] else list(range(X.shape[1]))


def _looks_like_labels(y: Array) -> bool:
    if y.size != len(y):
        return False
    if not holds_numbers(y):
        return True
    values = np.unique(y.astype(np.float64))
    return len(values) <= _MAX_CLASSES and bool((values == values.round()).all())


def _read_targets(y: Any, kept: Array, classes: list[str] | None) -> Labels | Array:
    """Return labels, spelled as ``classes`` are, or numbers if that is None."""
    check_consistent_length(kept, y)
    y = np.asarray(y)[kept]
    if classes is None:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return y.reshape(len(y), -1)
    labels = read_labels(column_or_1d(y), classes, respell=False)
    if "" in labels.levels and y.dtype.kind != "U":
        raise ValueError("y contains NaN or None; drop the unlabelled samples.")
    return labels
