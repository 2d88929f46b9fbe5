"""The axes that a display draws on, and the members' labels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sk_dive._data.types import Array

#: Draws the user's names and labels as they are. Matplotlib would read "$" as math.
PLAIN = {"parse_math": False, "usetex": False}


def one_axes(ax: Any, size: tuple[float, float] | None = None) -> Any:
    """Return ``ax``, or else the axes of a new figure of ``size`` inches."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need the 'plot' extra; get it with pip install matplotlib."
        ) from error
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def panels(ax: Any, count: int, n_cols: int, size: tuple[float, float]) -> Array:
    """Return ``count`` axes: those in ``ax``, or a grid in the place of a single one.

    ``size`` is the inches of one panel, if a figure has to be made.
    """
    if np.ndim(ax):
        if np.size(ax) != count:
            raise ValueError(
                f"ax holds {np.size(ax)} axes, but the plot has {count} panels; pass "
                "one for each, or a single axes to divide."
            )
        return np.ravel(ax)
    n_cols = min(n_cols, count)
    n_rows = math.ceil(count / n_cols)
    ax = one_axes(ax, (size[0] * n_cols + 1, size[1] * n_rows + 0.5))
    figure, grid = ax.figure, ax.get_subplotspec().subgridspec(n_rows, n_cols)
    ax.remove()
    return np.array([figure.add_subplot(grid[index]) for index in range(count)])


def member_labels(names: Sequence[str]) -> list[str]:
    """Label members by position, and by name too if the names tell them apart."""
    alike = len(set(names)) == 1
    return [str(i) if alike else f"{i} {name}" for i, name in enumerate(names)]
