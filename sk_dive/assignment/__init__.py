"""Who gets which sample: the greedy solver and the objective that it raises."""

from sk_dive._data.saving import publish
from sk_dive.assignment._solve import assign, objective

__all__ = ["assign", "objective"]

publish(__name__)
