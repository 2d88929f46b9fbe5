"""Which member is good at which class, or in which range of the target."""

from typing import Any, Self

import numpy as np

from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._display.summary import family_names
from sk_dive.inspection._answers import outputs_of, truth_of
from sk_dive.inspection._plot.canvas import PLAIN, member_labels, one_axes
from sk_dive.inspection._reports import class_accuracy
from sk_dive.inspection._unwrap import unwrap

#: With more members or classes than this, the figures no longer fit in the cells.
_MAX_WRITTEN = 15
#: A regressor's target is cut into this many ranges, of about as many samples each.
_N_RANGES = 5


class ExpertiseDisplay:
    """A heat map of each member's accuracy on each class.

    For a regressor the columns are five ranges of each target. A cell is then 1 minus
    the member's mean squared error in that range, divided by the variance of the whole
    target. As with R², 1 is perfect. Make one with :meth:`from_estimator`.

    Parameters
    ----------
    accuracy : ndarray of shape (n_members, n_classes)
        NaN, for a class without samples, is left blank.
    members : list of str
        The label of each row.
    classes : array-like of shape (n_classes,)
        The label of each column.
    axis_label : str, default="Class"
        What the columns are.
    score_name : str, default="Accuracy"
        The label of the colour bar.

    Attributes
    ----------
    im_ : matplotlib.image.AxesImage
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    """

    axis_label, score_name = "Class", "Accuracy"  # for displays saved without them

    def __init__(
        self,
        accuracy: Array,
        *,
        members: list[str],
        classes: Any,
        axis_label: str = "Class",
        score_name: str = "Accuracy",
    ) -> None:
        self.accuracy = accuracy
        self.members = members
        self.classes = classes
        self.axis_label = axis_label
        self.score_name = score_name

    @classmethod
    def from_estimator(
        cls, ensemble: Estimator, X: Samples, y: Any, *, ax: Any = None, **kwargs: Any
    ) -> Self:
        """Score an ensemble's members by class or by range, and plot the result.

        Parameters
        ----------
        ensemble : fitted ensemble, or a Pipeline that ends in one
            Its aggregator plays no part.
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Samples that the ensemble did not train on.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a figure.
        **kwargs : dict
            Passed to ``imshow``.

        Returns
        -------
        display : ExpertiseDisplay
        """
        ensemble, X = unwrap(ensemble, X)
        outputs = outputs_of(ensemble, X)
        members = member_labels(family_names(ensemble))
        truth = truth_of(ensemble, y, len(outputs))
        if truth.ndim == 1:
            accuracy = class_accuracy(outputs, truth)
            display = cls(accuracy, members=members, classes=ensemble.classes_)
        else:
            scores, ranges = _range_scores(outputs, truth)
            display = cls(
                scores,
                members=members,
                classes=ranges,
                axis_label="Target",
                score_name="1 - squared error / variance",
            )
        return display.plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the heat map.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a figure.
        **kwargs : dict
            Passed to ``imshow``.

        Returns
        -------
        display : ExpertiseDisplay
        """
        accuracy = np.asarray(self.accuracy)
        m, n_classes = accuracy.shape
        ax = one_axes(ax, (max(6.4, 2 + n_classes / 5), max(4.8, 1 + m / 5)))
        limits = {} if "norm" in kwargs else {"vmin": 0, "vmax": 1}
        self.im_ = ax.imshow(accuracy, **{"aspect": "auto", **limits, **kwargs})
        if max(m, n_classes) <= _MAX_WRITTEN:
            for row, column in np.argwhere(np.isfinite(accuracy)):
                value = accuracy[row, column]
                ink = (
                    "black" if np.mean(self.im_.to_rgba(value)[:3]) > 0.45 else "white"
                )
                style = {"ha": "center", "va": "center", "size": "small", "color": ink}
                ax.text(column, row, f"{value:.2f}", **style)
        classes = [str(label) for label in self.classes]
        crowded = n_classes * max(map(len, "\n".join(classes).split("\n"))) > 55
        ax.set_xticks(range(n_classes), classes, rotation=90 * crowded, **PLAIN)
        ax.set_yticks(range(m), self.members, **PLAIN)
        ax.set_xlabel(self.axis_label, **PLAIN)
        ax.set_ylabel("Member")
        ax.figure.colorbar(self.im_, ax=ax).set_label(self.score_name, **PLAIN)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _range_scores(outputs: Array, truth: Array) -> tuple[Array, list[str]]:
    """Return the members' (m, n_ranges) scores, and the ranges' labels."""
    scores, labels = [], []
    for index, target in enumerate(truth.T):
        errors = (outputs[..., index] - target[:, None]) ** 2 / (target.var() or 1)
        edges = np.quantile(target, np.arange(1, _N_RANGES) / _N_RANGES)
        place = np.searchsorted(edges, target)
        name = f"y{index}: " if truth.shape[1] > 1 else ""
        decimals = max(0, 2 - int(np.floor(np.log10(target.std() or 1))))
        for inside in np.unique(place)[:, None] == place:
            scores.append(1 - errors[inside].mean(axis=0))
            low, high = (
                np.format_float_positional(end, decimals, trim="-")
                for end in (target[inside].min(), target[inside].max())
            )
            labels.append(f"{name}{low}\nto {high}")
    return np.column_stack(scores), labels
