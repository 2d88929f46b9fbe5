"""How the limits, the diversity weights and the loss moved through a fit."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sk_dive._data.types import Estimator
from sk_dive._ensemble.diverse import DiverseEnsemble
from sk_dive.inspection._plot.canvas import panels

#: Each panel's title, and the entries of ``history_`` that it shows.
_PANELS = {
    "Members a sample, at most": ["k"],
    "Samples a member, at most": ["p"],
    "Diversity weights": ["intra", "inter"],
    "Mean loss on assigned samples": ["assigned_loss"],
}


class CurriculumDisplay:
    """The curriculum over its stages: the limits, the diversity weights and the loss.

    There is one point a cycle, with a cross where its proposal was rejected. Make one
    with :meth:`from_estimator`.

    Parameters
    ----------
    history : dict of lists
        A diverse ensemble's ``history_``.

    Attributes
    ----------
    axes_ : ndarray of shape (4,)
        The matplotlib axes of the panels.
    figure_ : matplotlib.figure.Figure
    """

    def __init__(self, history: Mapping[str, list[Any]]) -> None:
        self.history = history

    @classmethod
    def from_estimator(
        cls, ensemble: Estimator, *, ax: Any = None, **kwargs: Any
    ) -> Self:
        """Plot the curriculum that an ensemble went through.

        Parameters
        ----------
        ensemble : DiverseEnsembleClassifier or DiverseEnsembleRegressor
            It must be fitted.
        ax : matplotlib.axes.Axes or array-like of 4, default=None
            Where to draw. A single axes is replaced by the panels, and None makes a
            figure.
        **kwargs : dict
            Passed to each line's ``plot``.

        Returns
        -------
        display : CurriculumDisplay
        """
        if not isinstance(ensemble, DiverseEnsemble):
            raise TypeError(
                f"ensemble is a {type(ensemble).__name__}, which follows no "
                "curriculum; pass a DiverseEnsembleClassifier or "
                "DiverseEnsembleRegressor, taken out of any Pipeline or search."
            )
        check_is_fitted(ensemble, "history_")
        return cls(ensemble.history_).plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the four panels.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or array-like of 4, default=None
            Where to draw. A single axes is replaced by the panels, and None makes a
            figure.
        **kwargs : dict
            Passed to each line's ``plot``.

        Returns
        -------
        display : CurriculumDisplay
        """
        history = {key: np.asarray(values) for key, values in self.history.items()}
        stage = history["stage"]
        cycle = np.arange(len(stage)) - np.searchsorted(stage, stage)
        x = stage + cycle / np.bincount(stage)[stage]
        self.axes_ = panels(ax, len(_PANELS), 2, (3.2, 2.3))
        for panel, (title, keys) in zip(self.axes_, _PANELS.items(), strict=True):
            for key, line in zip(keys, ["-", "--"], strict=False):
                panel.plot(x, history[key], f".{line}", **{"label": key, **kwargs})
            panel.set_title(title, size="medium")
            panel.set_xlabel("Stage")
            panel.set_ylim(0, 1.08 * panel.get_ylim()[1])
            whole = history[keys[0]].dtype.kind == "i"
            panel.locator_params("both" if whole else "x", integer=True)
        self.axes_[2].legend()
        rejected = ~history["accepted"]
        if rejected.any():
            points = x[rejected], history["assigned_loss"][rejected]
            crosses = self.axes_[3].plot(*points, "x", color="C3")
            self.axes_[3].legend(crosses, ["proposal rejected"])
        self.figure_ = self.axes_[0].figure
        return self
