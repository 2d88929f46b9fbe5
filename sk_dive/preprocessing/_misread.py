"""Refuse a frame that was plainly read from its file in the wrong way."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from sk_dive._data.types import Array

#: What pandas, polars and pyarrow call a column that has no header.
_UNNAMED = re.compile(r"\d+|Unnamed: \d+|column_\d+|f\d+|_duplicated_\d+|")
#: The samples in which a separator is looked for.
_N_PROBED = 100


def check_separator(label: Any, cells: Array) -> None:
    """Raise if a frame's only column holds whole lines."""
    lines = [cell for cell in cells[:_N_PROBED] if isinstance(cell, str)]
    is_named = not _UNNAMED.fullmatch(str(label))
    for separator in ";\t|,":
        counts = {line.count(separator) for line in lines}
        if is_named and separator in str(label):
            # Decimal commas may have cut the lines up, and left little of them.
            found = separator in ";\t" or str(label).count(separator) in counts
        else:
            found = not is_named and separator in ";\t" and len(counts) == 1
            found = found and 0 not in counts
        if found:
            raise ValueError(
                f"X has the one column {label!r}, which seems to hold whole lines of a "
                f"file; read the file with sep={separator!r}. If it is one column, "
                "declare its type with TableEncoder(column_types=...)."
            )


def check_header(
    labels: list[Any], columns: list[Array], strays: Mapping[int, Array]
) -> None:
    """Raise if a sample is a header, given each column's rows of words among values."""
    names = list(map(str, labels))
    unnamed = sum(bool(_UNNAMED.fullmatch(name)) for name in names)
    if len(columns) < 2 or columns[-1].dtype.kind != "O":
        return
    if 2 * unnamed < len(names):  # Files that were joined repeat their header.
        rows = [row for row, cell in enumerate(columns[-1]) if names[-1] == str(cell)]
    else:
        rows = np.concatenate([[], *strays.values()]).astype(int).tolist()
    for row in sorted(set(rows))[:_N_PROBED]:
        cells = [column[row] for column in columns]
        is_header = list(map(str, cells)) == names or (
            2 * unnamed >= len(names)
            and all(row in own for own in strays.values())
            and all(isinstance(cell, str) for cell in cells)
            and len(set(cells)) == len(cells)
        )
        if is_header:
            raise ValueError(
                f"X has its header among the samples, as {cells[:6]}; read the file "
                "with that line as the header, and skip any title above it and any "
                "repeat of it."
            )
