"""Which member is good at which class."""

from typing import Any, Self

import numpy as np

from sk_dive._data.types import Array, Estimator, Samples
from sk_dive.inspection._answers import check_ensemble, member_names
from sk_dive.inspection._plot.canvas import member_labels, one_axes
from sk_dive.inspection._reports import class_accuracy

#: With more members or classes than this, the figures no longer fit in the cells.
_MAX_WRITTEN = 15


class ExpertiseDisplay:
    """A heat map of each member's accuracy on each class.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    accuracy : ndarray of shape (n_members, n_classes)
        NaN, for a class without samples, is left blank.
    members : list of str
        The label of each row.
    classes : array-like of shape (n_classes,)
        The label of each column.

    Attributes
    ----------
    im_ : matplotlib.image.AxesImage
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    """

    def __init__(self, accuracy: Array, *, members: list[str], classes: Any) -> None:
        self.accuracy = accuracy
        self.members = members
        self.classes = classes

    @classmethod
    def from_estimator(
        cls, ensemble: Estimator, X: Samples, y: Any, *, ax: Any = None, **kwargs: Any
    ) -> Self:
        """Score an ensemble's members by class, and plot the result.

        Parameters
        ----------
        ensemble : fitted ensemble classifier
            Its aggregator plays no part.
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Samples that the ensemble did not train on.
        y : array-like of shape (n_samples,)
            Their labels.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a figure.
        **kwargs : dict
            Passed to ``imshow``.

        Returns
        -------
        display : ExpertiseDisplay
        """
        check_ensemble(ensemble)
        display = cls(
            class_accuracy(ensemble, X, y),
            members=member_labels(member_names(ensemble)),
            classes=ensemble.classes_,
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
        crowded = n_classes * max(map(len, classes)) > 55
        ax.set_xticks(range(n_classes), classes, rotation=90 * crowded)
        ax.set_yticks(range(m), self.members)
        ax.set(xlabel="Class", ylabel="Member")
        ax.figure.colorbar(self.im_, ax=ax, label="Accuracy")
        self.ax_, self.figure_ = ax, ax.figure
        return self
