"""How the validation score and the curriculum moved through a fit."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sk_dive._data.types import Array, Estimator
from sk_dive._display.summary import score_name
from sk_dive._ensemble.diverse import DiverseEnsemble
from sk_dive.inspection._plot.canvas import PLAIN, one_axes, panels
from sk_dive.inspection._plot.scores import (
    MAX_LABELS,
    Row,
    candidate_rows,
    draw_scores,
    stage_rows,
)
from sk_dive.inspection._unwrap import steps_of

#: Each panel's title, and the entries of ``history_`` that it shows.
_PANELS = {
    "Members a sample,\nat most": ["k"],
    "Samples a member,\nat most": ["p"],
    "Diversity\nweights": ["intra", "inter"],
    "Mean loss on\nassigned samples": ["assigned_loss"],
}
#: The inches of the figure's width, and of one of those panels.
_WIDTH, _SIZE = 9.0, (3.2, 2.3)


class CurriculumDisplay:
    """The score of each candidate, above the curriculum of the members that were kept.

    The top panel lists the candidates in the order of their trial, with the score that
    chose among them, and a star on the one that was kept. One that leads by less than
    a standard error loses to a simpler one. If there was no choice, the panel lists the
    stages that were scored.

    The panels below show the limits, the diversity weights and the loss. They have one
    point a cycle, with a cross where its proposal was rejected. A panel with nothing to
    show is left out, so generalists have only the first. Make one with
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
        The name of the metric in ``validation_score``.
    by_loss : bool, default=False
        Whether a loss chose among the candidates, and not that metric.

    Attributes
    ----------
    axes_ : ndarray of shape (n_panels,)
        The matplotlib axes of the curriculum's panels.
    score_ax_ : matplotlib.axes.Axes or None
        That of the validation score.
    figure_ : matplotlib.figure.Figure
    """

    # For displays that were saved without them.
    selection: Mapping[str, list[Any]] | None = None
    best_stage: int | None = None
    score_name, by_loss = "Score", False

    def __init__(
        self,
        history: Mapping[str, list[Any]],
        *,
        selection: Mapping[str, list[Any]] | None = None,
        best_stage: int | None = None,
        score_name: str = "Score",
        by_loss: bool = False,
    ) -> None:
        self.history = history
        self.selection = selection
        self.best_stage = best_stage
        self.score_name = score_name
        self.by_loss = by_loss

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
        best_stage = getattr(ensemble, "best_stage_", None)
        display = cls(
            ensemble.history_,
            selection=ensemble.selection_,
            best_stage=best_stage,
            score_name=score_name(ensemble),
            by_loss=ensemble.scoring is None,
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
        rows, label = self._scores()
        history = {key: np.asarray(values) for key, values in self.history.items()}
        assigned = not np.isnan(history["assigned_loss"]).all()
        titles = [
            title
            for title, keys in _PANELS.items()
            if assigned and any(history[key].any() for key in keys)
        ]
        if np.ndim(ax):
            self.score_ax_, self.axes_ = _given_panels(ax, titles)
            self.figure_ = np.ravel(ax)[0].figure
        else:
            n_rows = 0 if titles and len(rows) == 1 else len(rows)  # A lone point.
            self.score_ax_, self.axes_ = _new_panels(ax, n_rows, len(titles))
            self.figure_ = (self.score_ax_ or self.axes_[0]).figure
        for panel, title in zip(self.axes_, titles, strict=True):
            _draw_cycles(panel, title, history, kwargs)
        if self.score_ax_ is not None and rows:
            draw_scores(self.score_ax_, rows, kwargs)
            self.score_ax_.set_xlabel(label, **PLAIN)
        elif self.score_ax_ is not None:
            self.score_ax_.set_axis_off()
            self.score_ax_.text(0.5, 0.5, "No validation scores", ha="center")
        return self

    def _scores(self) -> tuple[list[Row], str]:
        """Return the rows of the top panel, and the name of their score."""
        stages = stage_rows(self.history, self.best_stage)
        n_candidates = len(self.selection["candidate"]) if self.selection else 0
        if not self.selection or n_candidates < min(len(stages), 2):
            return stages, self.score_name
        if self.best_stage is not None:  # Early stopping goes by the reported score.
            return candidate_rows(self.selection, "validation_score"), self.score_name
        name = "Minus the loss (greater is better)" if self.by_loss else self.score_name
        return candidate_rows(self.selection, "score"), name


def _given_panels(ax: Any, titles: list[str]) -> tuple[Any, Array]:
    """Return the score's axes and those of ``titles``, and blank the others."""
    score_ax = None
    if np.size(ax) == len(_PANELS) + 1:
        *ax, score_ax = np.ravel(ax)
    axes, used = panels(ax, len(_PANELS), 2, _SIZE), np.isin(list(_PANELS), titles)
    for panel in axes[~used]:
        panel.set_axis_off()
    return score_ax, axes[used]


def _new_panels(ax: Any, n_rows: int, count: int) -> tuple[Any, Array]:
    """Return axes for so many rows of scores, and ``count`` more below them."""
    top = 1.2 + 0.25 * min(n_rows, MAX_LABELS)
    if not count:
        return one_axes(ax, (_WIDTH, top)), np.array([])
    if not n_rows:
        return None, panels(ax, count, 2, _SIZE)
    score_ax, below = panels(one_axes(ax, (_WIDTH, top + _SIZE[1])), 2, 1, _SIZE)
    below.get_gridspec().set_height_ratios([top, _SIZE[1]])
    return score_ax, panels(below, count, count, _SIZE)


def _draw_cycles(
    ax: Any, title: str, history: Mapping[str, Array], style: Mapping[str, Any]
) -> None:
    stage, keys = history["stage"], _PANELS[title]
    cycle = np.arange(len(stage)) - np.searchsorted(stage, stage)
    x = stage + cycle / np.bincount(stage)[stage]
    for key, line in zip(keys, ["-", "--"], strict=False):
        ax.plot(x, history[key], f".{line}", **{"label": key, **style})
    ax.set_title(title, size="medium")
    ax.set_xlabel("Stage")
    ax.set_ylim(0, 1.08 * ax.get_ylim()[1])
    whole = history[keys[0]].dtype.kind == "i"
    ax.locator_params("both" if whole else "x", integer=True, min_n_ticks=1)
    if keys[1:]:
        ax.legend(fontsize="small")
    if keys == ["assigned_loss"] and (rejected := ~history["accepted"]).any():
        crosses = ax.plot(x[rejected], history[keys[0]][rejected], "x", color="C3")
        ax.legend(crosses, ["rejected"], fontsize="small")
