"""Where each member is asked."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.decomposition import PCA

from sk_dive._data.params import check_number
from sk_dive._data.rows import (
    column_labels,
    columns_of,
    is_frame,
    take_rows,
    with_columns,
)
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._display.summary import family_names
from sk_dive._geometry.encoding import fit_features
from sk_dive.inspection._plot.canvas import PLAIN, one_axes, panels
from sk_dive.inspection._unwrap import fitted_ensemble, indexable, unwrap

#: The inches of one map, and the characters in a line of its title.
_SIZE, _TITLE_WIDTH = (2.2, 2.4), 20


class TerritoryDisplay:
    """One map for each member, shaded by its share in the answers.

    If X has two features that are floats, the whole plane is shaded. Otherwise the
    samples are, placed by the first two principal components of their embedding; this
    can put distant samples on top of each other.

    A member whose share is the same in every answer, as a generalist's is, has no
    territory. Such members get no maps, but one bar chart of their shares by family.
    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    points : ndarray of shape (n_samples, 2)
        Where the samples are drawn.
    weights : ndarray of shape (n_samples, n_members) or (n_y, n_x, n_members)
        The shares of the members to draw: at the points, or on the grid.
    members : list of str
        The title of each map.
    grid : (ndarray of shape (n_x,), ndarray of shape (n_y,)), default=None
        The grid's coordinates, if the plane is shaded.
    axis_labels : (str, str), default=("", "")
        The names of the two axes.
    fixed : dict, default=None
        The total share of the members without a territory, by family.

    Attributes
    ----------
    axes_ : ndarray of shape (n_panels,)
        The matplotlib axes of the maps, and then that of any bar chart.
    figure_ : matplotlib.figure.Figure
    """

    fixed: Mapping[str, float] | None = None  # for displays saved without it

    def __init__(
        self,
        points: Array,
        weights: Array,
        *,
        members: list[str],
        grid: Sequence[Array] | None = None,
        axis_labels: Sequence[str] = ("", ""),
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        self.points = points
        self.weights = weights
        self.members = members
        self.grid = grid
        self.axis_labels = axis_labels
        self.fixed = fixed

    @classmethod
    def from_estimator(
        cls,
        ensemble: Estimator,
        X: Samples,
        *,
        members: Sequence[int] | None = None,
        grid_resolution: int = 100,
        n_cols: int = 5,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Find where an ensemble asks each member, and plot it.

        Parameters
        ----------
        ensemble : fitted ensemble, or a Pipeline that ends in one
            Its aggregator must give members shares, as all but ``Stacking`` do.
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples to draw.
        members : list of int, default=None
            The positions in ``estimators_`` of those to draw. None draws those that
            have a territory, or all if ``ax`` holds an axes for each.
        grid_resolution : int, default=100
            The number of points along each side of a shaded plane.
        n_cols : int, default=5
            How many maps stand side by side.
        ax : matplotlib.axes.Axes or array-like of one a member, default=None
            Where to draw. A single axes is replaced by the maps, and None makes a
            figure.
        **kwargs : dict
            Passed to ``pcolormesh`` or to ``scatter``, whichever does the shading.

        Returns
        -------
        display : TerritoryDisplay
        """
        model, ensemble = ensemble, fitted_ensemble(ensemble)
        check_number("grid_resolution", grid_resolution, 2, integer=True)
        if not hasattr(ensemble, "member_weights"):
            raise ValueError(
                f"{type(ensemble.aggregator_).__name__} gives members no shares, so "
                "they have no territories; plot ensemble.with_aggregator('local_loss', "
                "X, y) instead."
            )
        families, picks = family_names(ensemble), members is None and not np.ndim(ax)
        members = list(range(len(families)) if members is None else members)
        for member in members or [None]:  # type: ignore[list-item]
            check_number("members", member, 0, len(families) - 1, integer=True)
        X = indexable(ensemble, X)
        grid = None
        if _is_plane(X):
            points = np.column_stack(columns_of(X))
            grid = [_span(column, grid_resolution) for column in columns_of(X)]
            _, inputs = unwrap(model, _samples_on(grid, X))
            weights = ensemble.member_weights(inputs)
            weights = weights.reshape(grid_resolution, grid_resolution, -1)
            names = list(map(str, column_labels(X) or ["Feature 0", "Feature 1"]))
        else:
            inputs = ensemble._checked(unwrap(model, X)[1])
            points = _project(ensemble, inputs)
            weights = ensemble.member_weights(inputs)
            names = ["Component 1", "Component 2"]
        shares, fixed = weights.reshape(-1, len(families)), dict[str, float]()
        for member in np.flatnonzero(_is_fixed(shares) & picks).tolist():
            members.remove(member)
            family = families[member]
            fixed[family] = fixed.get(family, 0) + float(shares[0, member])
        display = cls(
            points,
            weights[..., members],
            members=[
                f"Member {member}\n{_wrapped(families[member])}" for member in members
            ],
            grid=grid,
            axis_labels=names,
            fixed={family: share for family, share in fixed.items() if share},
        )
        return display.plot(ax, n_cols=n_cols, **kwargs)

    def plot(self, ax: Any = None, *, n_cols: int = 5, **kwargs: Any) -> Self:
        """Draw the maps.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or array-like of one a member, default=None
            Where to draw. A single axes is replaced by the maps, and None makes a
            figure.
        n_cols : int, default=5
            How many maps stand side by side.
        **kwargs : dict
            Passed to ``pcolormesh`` or to ``scatter``, whichever does the shading.

        Returns
        -------
        display : TerritoryDisplay
        """
        check_number("n_cols", n_cols, 1, integer=True)
        n_maps, fixed = len(self.members), self.fixed or {}
        if not n_maps:
            ax = one_axes(ax, (6.4, 1.6 + 0.4 * len(fixed)))
        self.axes_ = panels(ax, n_maps + bool(fixed), n_cols, _SIZE)
        self.figure_ = self.axes_[0].figure
        if n_maps:
            self._draw_maps(self.axes_[:n_maps], kwargs)
        if fixed:
            _draw_fixed(self.axes_[-1], fixed)
        return self

    def _draw_maps(self, axes: Array, kwargs: Mapping[str, Any]) -> None:
        limits = {} if "norm" in kwargs else {"vmin": 0, "vmax": self.weights.max()}
        style = {"cmap": "Blues", **limits, **kwargs}
        for index, panel in enumerate(axes):
            share = self.weights[..., index]
            if self.grid is None:
                panel.scatter(*self.points.T, s=4, c="0.8", linewidths=0)
                asked = np.argsort(share)[np.count_nonzero(share == 0) :]
                dots = {"s": 10, "linewidths": 0, "c": share[asked], **style}
                shade = panel.scatter(*self.points[asked].T, **dots)
            else:
                shade = panel.pcolormesh(*self.grid, share, **style)
                panel.scatter(*self.points.T, s=3, c="C1", linewidths=0)
            if _is_fixed(share.ravel()):
                note = f"No territory:\n{share.flat[0]:.0%} of every answer"
                place = {"ha": "center", "va": "center", "transform": panel.transAxes}
                panel.text(0.5, 0.5, note, size="small", backgroundcolor="w", **place)
            panel.set_title(self.members[index], size="medium", **PLAIN)
            panel.set_xlabel(self.axis_labels[0], **PLAIN)
            panel.set_ylabel(self.axis_labels[1], **PLAIN)
            panel.label_outer()
        self.figure_.colorbar(shade, ax=self.axes_, label="Share in the answer")


def _is_fixed(shares: Array) -> Array:
    """Tell which members' shares are the same in all rows, but for rounding."""
    return np.ptp(shares, axis=0) < 1e-6


def _draw_fixed(ax: Any, fixed: Mapping[str, float]) -> None:
    ax.barh(range(len(fixed)), list(fixed.values()), height=0.8, color="lightsteelblue")
    for y, (family, share) in enumerate(fixed.items()):
        label = f"{_wrapped(family)}: {share:.0%}"
        ax.text(0.03, y, label, va="center", size="small", **PLAIN)
    ax.set(xlim=(0, 1), ylim=(len(fixed) - 0.4, -0.6), yticks=[])
    ax.set_title("No territory: the same\nshare in every answer", size="medium")


def _wrapped(name: str) -> str:
    """Break a name into lines that fit a map, between the words of a class's name."""
    if " " in name:
        return textwrap.fill(name, _TITLE_WIDTH)
    words = re.sub("(?<=[a-z_])(?=[A-Z])", " ", name)
    return textwrap.fill(words, _TITLE_WIDTH).replace(" ", "")


def _is_plane(X: Samples) -> bool:
    """Tell whether X has two features, between whose values others make sense."""
    if not (is_frame(X) or isinstance(X, np.ndarray)) or X.shape[1:] != (2,):
        return False
    return all(c.dtype.kind == "f" and np.isfinite(c).any() for c in columns_of(X))


def _span(column: Array, count: int) -> Array:
    # No margin: a member may refuse values beyond the data, such as negative ones.
    known = column[np.isfinite(column)]
    return np.linspace(known.min(), known.max(), count, dtype=column.dtype)


def _samples_on(grid: Sequence[Array], X: Samples) -> Samples:
    """Return the grid's points in the same kind of container as X."""
    columns = [coordinate.ravel() for coordinate in np.meshgrid(*grid)]
    if is_frame(X):
        rows = take_rows(X, np.zeros(len(columns[0]), dtype=np.intp))
        return with_columns(rows, dict(enumerate(columns)))
    return np.column_stack(columns)


def _project(ensemble: Estimator, X: Samples) -> Array:
    Z = ensemble.embed(X)
    if not Z.shape[1]:  # the aggregator needed no embedding
        Z = fit_features(X, np.ones(len(Z)), 0).transform(X)
    points = np.zeros((len(Z), 2))
    if np.ptp(Z, axis=0).any():
        count = min(2, Z.shape[1])
        points[:, :count] = PCA(count, random_state=0).fit_transform(Z)
    return points
