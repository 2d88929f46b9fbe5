"""The HTML of a fitted ensemble, and the hooks by which a notebook asks for it."""

from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import Any

from sklearn import get_config
from sklearn.utils import estimator_html_repr

from sk_dive._data.types import Estimator
from sk_dive._display.columns import column_uses
from sk_dive._display.summary import findings, leaderboard

#: The most columns that are named for one type. The others are counted.
_MAX_NAMES = 40
#: No colours are set, so that light and dark themes both work.
_STYLE = """<style>
div.sk-dive {font-family: sans-serif; font-size: 0.9em; max-width: 60em}
div.sk-dive table {border-collapse: collapse; margin: 0.5em 0 1em; table-layout: auto}
div.sk-dive table th, div.sk-dive table td {
  padding: 0.25em 0.7em; text-align: left; vertical-align: top;
  border-bottom: 1px solid #8884}
div.sk-dive table .number {text-align: right; white-space: nowrap}
div.sk-dive table .chosen {font-weight: bold}
div.sk-dive table .note {padding-left: 2em; font-style: italic}
</style>"""


class NotebookMixin:
    """Show a summary of the fit above scikit-learn's diagram.

    Like the diagram, it is turned off by ``sklearn.set_config(display="text")``.
    """

    @property
    def _repr_html_(self) -> Callable[[], str]:
        if get_config()["display"] != "diagram":
            raise AttributeError("_repr_html_ needs set_config(display='diagram').")
        return lambda: _page(self)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = {"text/plain": repr(self)}
        if hasattr(self, "_repr_html_"):
            bundle["text/html"] = self._repr_html_()
        return bundle


def _page(ensemble: Estimator) -> str:
    diagram = _diagram(ensemble)
    if not hasattr(ensemble, "aggregator_"):
        return diagram
    facts = [[_cell(k, "th"), _cell(v)] for k, v in findings(ensemble).items()]
    parts = [
        f"<strong>{_text(type(ensemble).__name__)}</strong>",
        _table(facts),
        _leaderboard(ensemble),
        _columns(ensemble),
    ]
    return f'{_STYLE}<div class="sk-dive">{"".join(parts)}</div>{diagram}'


def _diagram(ensemble: Estimator) -> str:
    """Return scikit-learn's diagram, of a twin that lists only its own parameters.

    The diagram would mark every ``name__param`` of a list as one that the user set.
    """
    twin = object.__new__(type(ensemble))
    vars(twin).update(vars(ensemble))
    twin.get_params = lambda deep=True: ensemble.get_params(deep=False)
    return estimator_html_repr(twin)


def _leaderboard(ensemble: Estimator) -> str:
    if not (columns := leaderboard(ensemble)):
        return ""
    table, width = ensemble.selection_, len(columns)
    styles = ["", *["number"] * (width - 1)]
    rows = [list(map(_cell, columns, ["th"] * width, styles))]
    for at, chosen in enumerate(table["chosen"]):
        texts = zip((own[at] for own in columns.values()), styles, strict=True)
        rows.append([_cell(text, "td", s + " chosen" * chosen) for text, s in texts])
        if note := table["note"][at]:
            rows.append([f'<td class="note" colspan="{width}">{_text(note)}</td>'])
    return _table(rows)


def _columns(ensemble: Estimator) -> str:
    rows = [[_cell("Taken for", "th"), _cell("Columns", "th")]]
    for use, names in column_uses(ensemble).items():
        more = f" and {len(names) - _MAX_NAMES:,} more" if names[_MAX_NAMES:] else ""
        rows.append([_cell(use), _cell(", ".join(names[:_MAX_NAMES]) + more)])
    return _table(rows) if rows[1:] else ""


def _table(rows: Iterable[Sequence[str]]) -> str:
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    return f"<table>{body}</table>"


def _cell(text: str, tag: str = "td", style: str = "") -> str:
    return f'<{tag} class="{style}">{_text(text)}</{tag}>'


def _text(text: str) -> str:
    """Escape text. A "$" gets an element of its own; MathJax reads "$a$" as math."""
    return escape(text).replace("$", "<span>$</span>")
