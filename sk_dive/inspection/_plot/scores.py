"""The panel of the curriculum plot that shows the validation score."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

#: More labels than this would overlap.
_MAX_TICKS = 10


@dataclass(frozen=True)
class Point:
    """The score of the members after a ``step`` of the fit, under an aggregator."""

    step: str
    aggregator: str
    score: float
    kept: bool


def scored_points(
    history: Mapping[str, list[Any]],
    selection: Mapping[str, list[Any]] | None,
    best_stage: int | None,
) -> list[Point]:
    """Return the candidates in order, or the stages if more of those were scored.

    A stage is scored but is no candidate if the fit may not end there.
    """
    scores = zip(history["stage"], history.get("validation_score", []), strict=False)
    by_stage = {stage: score for stage, score in scores if not math.isnan(score)}
    if selection and len(set(selection["stage"])) >= len(by_stage):
        keys = "candidate", "validation_score", "chosen"
        rows = zip(*(selection[key] for key in keys), strict=True)
        return [
            Point(name.rpartition(", ")[0], name.rpartition(", ")[2], score, chosen)
            for name, score, chosen in rows
        ]
    if selection and set(selection["stage"]) == {max(by_stage)}:
        best_stage = max(by_stage)
    return [
        Point(f"stage {stage}", "ensemble", score, stage == best_stage)
        for stage, score in by_stage.items()
    ]


def draw_scores(ax: Any, points: Sequence[Point], style: Mapping[str, Any]) -> None:
    """Draw a line for each aggregator, the point that was kept, and the last step."""
    ax.set_title(
        "Validation score" if points else "Nothing was validated", size="medium"
    )
    if not points:
        return
    steps = list(dict.fromkeys(point.step for point in points))
    for aggregator in dict.fromkeys(point.aggregator for point in points):
        own = [point for point in points if point.aggregator == aggregator]
        x, y = [steps.index(p.step) for p in own], [p.score for p in own]
        ax.plot(x, y, "o-", **{"label": aggregator, **style})
    for kept in (point for point in points if point.kept):
        star = {"color": "C3", "markersize": 15, "label": "kept"}
        ax.plot(steps.index(kept.step), kept.score, "*", **star)
    ax.axvline(len(steps) - 1, color="0.5", linestyle=":", label="stopped", zorder=0)
    ticks = range(0, len(steps), math.ceil(len(steps) / _MAX_TICKS))
    ax.set_xticks(ticks, [textwrap.fill(steps[i], 11) for i in ticks], size="x-small")
    ax.margins(y=0.1)
    ax.legend()
