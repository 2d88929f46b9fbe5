"""The transformer that reads a table."""

import warnings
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
    is_frame,
)
from sk_dive._data.saving import Versioned
from sk_dive._data.types import Array, Samples
from sk_dive.preprocessing._cells import (
    Labels,
    kind_of,
    looks_like_dates,
    naming,
    read_floats,
    read_labels,
    words_among,
)
from sk_dive.preprocessing._layout import (
    Column,
    Part,
    float_parts,
    label_parts,
    sample_keys,
)
from sk_dive.preprocessing._means import N_FOLDS, TargetMeans, Targets
from sk_dive.preprocessing._parts import Cycles, Numbers

#: The most numbers in one output (8 GiB).
_MAX_CELLS = 2**30
#: With ``target_type="auto"``, whole numbers with more values are not classes.
_MAX_CLASSES = 100


class TableEncoder(Versioned, TransformerMixin, BaseEstimator):
    """Turn a table of numbers, categories, texts, times and gaps into numbers.

    Every output is finite and lies between -3 and 3. The fit decides what each column
    means, and it means the same later, whatever its dtype has become. The order of the
    samples does not matter, and a weight of 2 equals a repeated sample. See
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
    Free text          Up to 32 topics, and the mean targets of its words.
    Identifiers        Nothing.
    ================== ==============================================================

    Parameters
    ----------
    target_type : {"auto", "continuous", "multiclass"}, default="auto"
        Whether y holds numbers, or the labels of two or more classes. "auto" takes one
        column for labels unless it has fractions, or numbers of over 100 values.

    Attributes
    ----------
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
    >>> X = [[31, "north"], [None, "south"], [58, "north"], [44, None]]
    >>> encoder = TableEncoder().fit(X)
    >>> encoder.get_feature_names_out(["age", "ward"]).tolist()
    ['age', 'age_missing', 'ward_missing', 'ward_north', 'ward_south']
    >>> encoder.transform([["44", "south"]])
    array([[0., 0., 0., 0., 1.]])
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    #: How each column is read: as "number", "time", "duration" or "label".
    _kinds: list[str]
    #: For numbers or times that came as strings, the words that the fit saw among them.
    _words: list[list[str] | None]
    #: The blocks of the output in order, by their column and their role.
    _parts: dict[tuple[int, str], Part]
    #: None if no part needs targets, or the fit had none.
    _targets: Targets | None
    #: If False, a cell of another kind than its column's is a gap, and not an error.
    _strict = True

    def __init__(self, *, target_type: str = "auto") -> None:
        self.target_type = target_type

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
            A sample's target means come from other groups only. Without groups they
            come from samples with other features.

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
        return self._encode(X, *self._fit(X, y, sample_weight, groups))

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
        """Do as ``fit_transform`` does, but fit only the target means again.

        They forget the earlier samples. Every output keeps its place and its scaling.
        """
        X = self._check(X, reset=False)
        if self._targets is None:
            return self._encode(X)
        weight = check_weights(sample_weight, X.shape[0])
        kept, columns = weight > 0, self._read(X, weight > 0)
        fold = _units(sample_keys(columns), groups, weight) % N_FOLDS
        classes = self._targets.classes
        targets = self._targets.transform(_read_targets(y, kept, classes))
        parts, crossed = dict(self._parts), {}
        for key, part in self._parts.items():
            if isinstance(part, TargetMeans):
                labels: Any = columns[key[0]]
                parts[key], crossed[key] = part.refit(
                    labels, targets, weight[kept], fold
                )
        self._parts = parts
        return self._encode(X, kept, columns, crossed)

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

    def _fit(
        self, X: Samples, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[Array, list[Column], dict[tuple[int, str], Array]]:
        """Fit, and return the samples with weight, their columns and their means."""
        check_choice(
            "target_type", self.target_type, ("auto", "continuous", "multiclass")
        )
        if hasattr(self, "_parts"):
            del self._parts  # A fit that fails leaves nothing fitted.
        all_weight = check_weights(sample_weight, X.shape[0])
        if y is not None:
            check_consistent_length(all_weight, y)
        kept, categorical = all_weight > 0, categorical_columns(X)
        weight, columns = all_weight[kept], self._fit_kinds(X, kept, categorical)
        keys = sample_keys(columns if "label" in self._kinds else columns[:1])
        unit = _units(keys, groups, all_weight)
        parts: dict[tuple[int, str], Part] = {}
        self._targets, targets, crossed = None, np.empty((len(weight), 0)), {}
        for index, column in enumerate(columns):
            if not isinstance(column, Labels):
                own = float_parts(column, self._kinds[index], weight)
            else:
                own, needs_means = label_parts(
                    column,
                    index,
                    weight,
                    keys,
                    unit,
                    index in categorical,
                    y is not None,
                )
                if needs_means:
                    if y is not None and self._targets is None:
                        targets = self._fit_targets(y, kept, weight)
                    words = getattr(own.get("topics"), "words", None)
                    own["means"], crossed[index, "means"] = TargetMeans.fit(
                        column, words, targets, weight, unit % N_FOLDS
                    )
            parts |= {(index, role): p for role, p in own.items() if p.suffixes}
        self._parts = parts
        return kept, columns, crossed

    def _fit_kinds(
        self, X: Samples, kept: Array, categorical: list[int]
    ) -> list[Column]:
        """Decide how each column is read, and return the kept samples' columns."""
        self._kinds, self._words, columns = [], [], []
        for index, cells in enumerate(columns_of(X)):
            with naming(X, index):
                kind = "label" if index in categorical else kind_of(cells[kept])
                self._kinds.append(kind)
                self._words.append(
                    None if kind == "label" else words_among(cells[kept])
                )
                columns.append(column := self._read_column(X, index, cells[kept], []))
            if isinstance(column, Labels) and looks_like_dates(column.levels):
                self._warn(
                    X,
                    index,
                    "holds dates that are not in ISO 8601 form, and is read as text; "
                    "convert it with pandas.to_datetime",
                )
        return columns

    def _fit_targets(self, y: Any, kept: Array, weight: Array) -> Array:
        labels = self.target_type == "multiclass"
        if self.target_type == "auto":
            labels = _looks_like_labels(np.asarray(y)[kept])
        values = _read_targets(y, kept, [] if labels else None)
        self._targets = Targets.fit(values, weight)
        return self._targets.transform(values)

    def _read(self, X: Samples, rows: Array) -> list[Column]:
        """Read these samples' columns as the fit did."""
        known = {i: getattr(part, "levels", []) for (i, _), part in self._parts.items()}
        columns = []
        for index, cells in enumerate(columns_of(X)):
            with naming(X, index):
                levels = known.get(index, [])
                columns.append(self._read_column(X, index, cells[rows], levels))
        return columns

    def _read_column(
        self, X: Samples, index: int, cells: Array, known: list[str]
    ) -> Column:
        kind, words = self._kinds[index], self._words[index]
        if kind == "label":
            return read_labels(cells, known)
        if words is not None and (new := set(words_among(cells) or []) - set(words)):
            self._warn(
                X,
                index,
                f"holds {min(new)!r} among its {kind}s, which is read as a gap",
            )
        return read_floats(cells, kind, strict=self._strict, words=words is not None)

    def _warn(self, X: Samples, index: int, finding: str) -> None:
        if self._strict:
            label = column_labels(X)[index] if is_frame(X) else index
            warnings.warn(
                f"Column {label!r} of X {finding}.", UserWarning, stacklevel=2
            )

    def _encode(
        self,
        X: Samples,
        kept: Array | None = None,
        columns: list[Column] | None = None,
        crossed: dict[tuple[int, str], Array] | None = None,
    ) -> Array:
        """Compute the outputs, given what a fit has of the samples that it kept."""
        widths = [len(part.suffixes) for part in self._parts.values()]
        shape = X.shape[0], self._width()
        if shape[0] * shape[1] > _MAX_CELLS:
            raise ValueError(
                f"X has {shape[0]:,} samples and would give {shape[1]:,} outputs, but "
                f"TableEncoder gives at most {_MAX_CELLS:,} numbers at once; pass "
                "fewer samples or columns."
            )
        if kept is None or columns is None or not kept.all():
            columns = self._read(X, np.ones(shape[0], dtype=bool))
        Z, ends = np.zeros(shape, order="F"), np.cumsum(widths)
        for key, width, end in zip(self._parts, widths, ends, strict=True):
            block, column = Z[:, end - width : end], columns[key[0]]
            block[:] = self._parts[key].transform(column)  # type: ignore[arg-type]
            if crossed and key in crossed:
                block[kept] = crossed[key]
        return Z


def _units(keys: Array, groups: Any, weight: Array) -> Array:
    """Return a number for each sample with weight: its group's, or else its key's."""
    group = check_groups(groups, weight)
    if group is None:
        return np.unique(keys, return_inverse=True)[1]
    return group[weight > 0]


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
    labels = read_labels(column_or_1d(y), classes)
    if "" in labels.levels and y.dtype.kind != "U":
        raise ValueError("y contains NaN or None; drop the unlabelled samples.")
    return labels
