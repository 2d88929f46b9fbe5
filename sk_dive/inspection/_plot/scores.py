"""The panel of the curriculum plot that shows each candidate's score."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sk_dive.inspection._plot.canvas import PLAIN

#: More rows than this are not all labelled, since the labels would overlap.
MAX_LABELS = 20


@dataclass(frozen=True)
class Row:
    """A candidate or a stage. A ``note`` says why it has no score."""

    name: str
    score: float
    kept: bool
    weight: float = 0.0
    note: str = ""


def candidate_rows(selection: Mapping[str, list[Any]], column: str) -> list[Row]:
    """Return the candidates in the order of their trial, scored by this column."""
    keys = "candidate", column, "chosen", "weight", "note"
    columns = (selection[key] for key in keys if key in selection)
    return [Row(*row) for row in zip(*columns, strict=True)]


def stage_rows(history: Mapping[str, list[Any]], best_stage: int | None) -> list[Row]:
    """Return the stages that were scored. The last was kept, if no other is named."""
    pairs = zip(history["stage"], history.get("validation_score", []), strict=False)
    scores = {stage: score for stage, score in pairs if not math.isnan(score)}
    kept = max(history["stage"]) if best_stage is None else best_stage
    return [Row(f"stage {at}", score, at == kept) for at, score in scores.items()]


def draw_scores(ax: Any, rows: Sequence[Row], style: Mapping[str, Any]) -> None:
    """Draw a point a row, from the top down, and a star on the one that was kept."""
    scores = [row.score for row in rows]
    ax.plot(scores, range(len(rows)), "o", **{"label": "score", **style})
    for y, row in enumerate(rows):
        if row.kept:
            ax.plot(row.score, y, "*", color="C3", markersize=15, label="kept")
        if math.isnan(row.score):
            note = textwrap.shorten(row.note, 45, placeholder=" …")
            place = {"transform": ax.get_yaxis_transform(), "va": "center"}
            ax.text(0.02, y, note, size="small", color="0.4", **place, **PLAIN)
    gap = math.ceil(len(rows) / MAX_LABELS)
    first = next((y for y, row in enumerate(rows) if row.kept), 0) % gap
    ticks = range(first, len(rows), gap)
    ax.set_yticks(ticks, [_label(rows[y]) for y in ticks], size="small", **PLAIN)
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.grid(axis="y", color="0.92")
    ax.locator_params("x", nbins=5)
    ax.margins(x=0.08)
    ax.set_title("Validation (the star was kept)", size="medium")


def _label(row: Row) -> str:
    name = row.name if len(row.name) <= 60 else f"{row.name[:30]}…{row.name[-29:]}"
    return f"{name} ({row.weight:.0%} of the blend)" if 0 < row.weight < 1 else name
