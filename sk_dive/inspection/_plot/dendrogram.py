"""Which members answer alike."""

import warnings
from typing import Any, Self

from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from sk_dive._data.types import Array, Samples
from sk_dive._members.spec import listed_estimators
from sk_dive.inspection._answers import member_names, model_name
from sk_dive.inspection._diversity import pairwise_diversity
from sk_dive.inspection._plot.canvas import member_labels, one_axes


class DendrogramDisplay:
    """The members, clustered by how often their labels differ.

    Two groups join at their mean output distance, so members that join near 0 are
    redundant. Make one with :meth:`from_estimator`.

    Parameters
    ----------
    distances : ndarray of shape (n_members, n_members)
        As :func:`pairwise_diversity` gives them.
    members : list of str
        The label of each member.

    Attributes
    ----------
    linkage_ : ndarray of shape (n_members - 1, 4)
        The clustering, as :func:`scipy.cluster.hierarchy.linkage` writes it.
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    """

    def __init__(self, distances: Array, *, members: list[str]) -> None:
        self.distances = distances
        self.members = members

    @classmethod
    def from_estimator(
        cls, ensemble_or_models: Any, X: Samples, *, ax: Any = None, **kwargs: Any
    ) -> Self:
        """Measure the members' output distances, and plot their clustering.

        Parameters
        ----------
        ensemble_or_models : fitted ensemble classifier, or list of fitted classifiers
            A list may hold (name, classifier) pairs.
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
            names = list(map(model_name, listed_estimators(pool), pool))
        else:
            names = member_names(pool)
        return cls(distances, members=member_labels(names)).plot(ax, **kwargs)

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
        titles = ["Share of samples on which labels differ", "Member"]
        x, y = titles if style["orientation"] in ("left", "right") else titles[::-1]
        ax.set(xlabel=x, ylabel=y)
        self.ax_, self.figure_ = ax, ax.figure
        return self
