"""How the validation score and the curriculum moved through a fit."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from sk_dive._data.types import Estimator
from sk_dive._ensemble.diverse import DiverseEnsemble
from sk_dive.inspection._plot.canvas import PLAIN, panels
from sk_dive.inspection._plot.scores import draw_scores, scored_points
from sk_dive.inspection._unwrap import steps_of

#: Each panel's title, and the entries of ``history_`` that it shows.
_PANELS = {
    "Members a sample, at most": ["k"],
    "Samples a member, at most": ["p"],
    "Diversity weights": ["intra", "inter"],
    "Mean loss on assigned samples": ["assigned_loss"],
}


class CurriculumDisplay:
    """The validation score along a fit, above the curriculum that it went through.

    The top panel has a point for each candidate that was scored, up to where the search
    stopped, and a star on the one that was kept. That need not be the highest: without
    ``scoring`` the fit chooses by its loss, and a near tie goes to a plain average. The
    panel is left out if nothing was validated.

    The four panels below show the limits, the diversity weights and the loss. They have
    one point a cycle, with a cross where its proposal was rejected. Make one with
    :meth:`from_estimator`.

    Parameters
    ----------
    history : dict of lists
        A diverse ensemble's ``history_``.
    selection : dict of lists, default=None
        Its ``selection_``.
    best_stage : int, default=None
        Its ``best_stage_``, if it stopped early.
    score_name : str, default="Score"
        The label of the validation score's axis.

    Attributes
    ----------
    axes_ : ndarray of shape (4,)
        The matplotlib axes of the curriculum's panels.
    score_ax_ : matplotlib.axes.Axes or None
        That of the validation score.
    figure_ : matplotlib.figure.Figure
    """

    # For displays that were saved without them.
    selection: Mapping[str, list[Any]] | None = None
    best_stage: int | None = None
    score_name = "Score"

    def __init__(
        self,
        history: Mapping[str, list[Any]],
        *,
        selection: Mapping[str, list[Any]] | None = None,
        best_stage: int | None = None,
        score_name: str = "Score",
    ) -> None:
        self.history = history
        self.selection = selection
        self.best_stage = best_stage
        self.score_name = score_name

    @classmethod
    def from_estimator(
        cls, ensemble: Estimator, *, ax: Any = None, **kwargs: Any
    ) -> Self:
        """Plot the curriculum that an ensemble went through.

        Parameters
        ----------
        ensemble : DiverseEnsembleClassifier or DiverseEnsembleRegressor
            It must be fitted, and may end a Pipeline.
        ax : matplotlib.axes.Axes or array-like of 4 or 5, default=None
            Where to draw. A single axes is replaced by the panels, and None makes a
            figure. Four get the curriculum, and a fifth gets the validation score.
        **kwargs : dict
            Passed to each line's ``plot``.

        Returns
        -------
        display : CurriculumDisplay
        """
        ensemble = steps_of(ensemble)[-1]
        if not isinstance(ensemble, DiverseEnsemble):
            raise TypeError(
                f"ensemble is a {type(ensemble).__name__}, which follows no "
                "curriculum; pass a DiverseEnsembleClassifier or "
                "DiverseEnsembleRegressor, or the best_estimator_ of a search."
            )
        check_is_fitted(ensemble, "history_")
        scoring = ensemble.scoring or ("R²" if is_regressor(ensemble) else "Accuracy")
        display = cls(
            ensemble.history_,
            selection=ensemble.selection_,
            best_stage=getattr(ensemble, "best_stage_", None),
            score_name=scoring if isinstance(scoring, str) else "Score",
        )
        return display.plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the panels.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or array-like of 4 or 5, default=None
            Where to draw. A single axes is replaced by the panels, and None makes a
            figure. Four get the curriculum, and a fifth gets the validation score.
        **kwargs : dict
            Passed to each line's ``plot``.

        Returns
        -------
        display : CurriculumDisplay
        """
        points = scored_points(self.history, self.selection, self.best_stage)
        self.score_ax_ = None
        if np.size(ax) == len(_PANELS) + 1:
            *ax, self.score_ax_ = np.ravel(ax)
        elif points and not np.ndim(ax):
            self.score_ax_, ax = panels(ax, 2, 1, (6.4, 3.7))
            ax.get_gridspec().set_height_ratios([2, 3])
        self.axes_ = panels(ax, len(_PANELS), 2, (3.2, 2.3))
        self.figure_ = self.axes_[0].figure
        self._draw_curriculum(kwargs)
        if self.score_ax_ is not None:
            draw_scores(self.score_ax_, points, kwargs)
            self.score_ax_.set_ylabel(self.score_name, **PLAIN)
        return self

    def _draw_curriculum(self, style: Mapping[str, Any]) -> None:
        history = {key: np.asarray(values) for key, values in self.history.items()}
        stage = history["stage"]
        cycle = np.arange(len(stage)) - np.searchsorted(stage, stage)
        x = stage + cycle / np.bincount(stage)[stage]
        for panel, (title, keys) in zip(self.axes_, _PANELS.items(), strict=True):
            for key, line in zip(keys, ["-", "--"], strict=False):
                panel.plot(x, history[key], f".{line}", **{"label": key, **style})
            panel.set_title(title, size="medium")
            panel.set_xlabel("Stage")
            panel.set_ylim(0, 1.08 * panel.get_ylim()[1])
            whole = history[keys[0]].dtype.kind == "i"
            panel.locator_params("both" if whole else "x", integer=True, min_n_ticks=1)
        self.axes_[2].legend()
        if np.isnan(history["assigned_loss"]).all():
            note = "The members were kept\nas they started"
            centred = {"ha": "center", "transform": self.axes_[3].transAxes}
            self.axes_[3].text(0.5, 0.4, note, **centred)
        rejected = ~history["accepted"]
        if rejected.any():
            points = x[rejected], history["assigned_loss"][rejected]
            crosses = self.axes_[3].plot(*points, "x", color="C3")
            self.axes_[3].legend(crosses, ["proposal rejected"])
