"""Which members answer alike."""

import warnings
from typing import Any, Self

from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from sk_dive._data.types import Array, Samples
from sk_dive._display.summary import family_names
from sk_dive._members.spec import entry_name, kept_entries
from sk_dive.inspection._diversity import pairwise_diversity, predicts_numbers
from sk_dive.inspection._plot.canvas import PLAIN, member_labels, one_axes
from sk_dive.inspection._unwrap import fitted_ensemble

_LABELS_DIFFER = "Share of samples on which labels differ"
_NUMBERS_DIFFER = "Root mean squared difference of predictions"


class DendrogramDisplay:
    """The members, clustered by how much their answers differ.

    Two groups join at their mean output distance, so members that join near 0 are
    redundant. Make one with :meth:`from_estimator`.

    Parameters
    ----------
    distances : ndarray of shape (n_members, n_members)
        As :func:`pairwise_diversity` gives them.
    members : list of str
        The label of each member.
    distance_name : str, default="Share of samples on which labels differ"
        The label of the axis of distances.

    Attributes
    ----------
    linkage_ : ndarray of shape (n_members - 1, 4)
        The clustering, as :func:`scipy.cluster.hierarchy.linkage` writes it.
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    """

    distance_name = _LABELS_DIFFER  # for displays that were saved without one

    def __init__(
        self,
        distances: Array,
        *,
        members: list[str],
        distance_name: str = _LABELS_DIFFER,
    ) -> None:
        self.distances = distances
        self.members = members
        self.distance_name = distance_name

    @classmethod
    def from_estimator(
        cls, ensemble_or_models: Any, X: Samples, *, ax: Any = None, **kwargs: Any
    ) -> Self:
        """Measure the members' output distances, and plot their clustering.

        Parameters
        ----------
        ensemble_or_models : fitted ensemble, Pipeline that ends in one, or list
            A list holds fitted models, which may be (name, model) pairs.
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples on which members are compared.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a figure.
        **kwargs : dict
            Passed to :func:`scipy.cluster.hierarchy.dendrogram`.

        Returns
        -------
        display : DendrogramDisplay
        """
        pool = ensemble_or_models
        distances = pairwise_diversity(pool, X)
        if isinstance(pool, list | tuple):
            names = list(map(entry_name, kept_entries(pool)))
        else:
            names = family_names(fitted_ensemble(pool))
        name = _NUMBERS_DIFFER if predicts_numbers(pool) else _LABELS_DIFFER
        display = cls(distances, members=member_labels(names), distance_name=name)
        return display.plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the dendrogram.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a figure.
        **kwargs : dict
            Passed to :func:`scipy.cluster.hierarchy.dendrogram`.

        Returns
        -------
        display : DendrogramDisplay
        """
        m = len(self.distances)
        if m < 2:
            raise ValueError(f"A dendrogram joins members, but there is {m}; pass two.")
        ax = one_axes(ax, (6.4, max(3.6, 1 + m / 5)))
        self.linkage_ = hierarchy.linkage(squareform(self.distances), "average")
        style = {"orientation": "right", "color_threshold": 0, "leaf_font_size": 10}
        style |= kwargs
        with warnings.catch_warnings():
            # Members that always agree all join at 0, which leaves no range to show.
            warnings.filterwarnings("ignore", "Attempting to set identical low")
            hierarchy.dendrogram(self.linkage_, labels=self.members, ax=ax, **style)
        sideways = style["orientation"] in ("left", "right")
        leaves, heights = (ax.yaxis, ax.xaxis) if sideways else (ax.xaxis, ax.yaxis)
        heights.set_label_text(self.distance_name, **PLAIN)
        leaves.set_label_text("Member")
        for tick in leaves.get_major_ticks():
            tick.label1.set(**PLAIN)
            tick.label2.set(**PLAIN)
        self.ax_, self.figure_ = ax, ax.figure
        return self
