"""Sphinx settings. The build needs no network."""

import json
from pathlib import Path

from sphinx.util.docutils import SphinxDirective

import sk_dive

RESULTS = Path(__file__).parents[1] / "benchmarks" / "results.json"

project = "sk_dive"
author = "The sk_dive developers"
copyright = author
release = sk_dive.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]

# A broken link to one of our names is an error. Other projects' names stay plain text.
nitpicky = True
nitpick_ignore_regex = [("py:.*", r"(?!sk_dive\b).*")]

autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "download_all_examples": False,
    "within_subsection_order": "FileNameSortKey",
}

html_theme = "alabaster"
html_theme_options = {"page_width": "1100px", "sidebar_width": "240px"}


def skip_foreign_members(app, what, name, member, skip, options):
    """Leave what is inherited from scikit-learn and skorch to their own manuals."""
    member = getattr(member, "fget", member)
    ours = (getattr(member, "__module__", None) or "").startswith("sk_dive")
    return None if ours else True  # None leaves the choice to Sphinx


class Results(SphinxDirective):
    """``.. results:: name`` shows the table that a benchmark stored under a name."""

    required_arguments = 1

    def run(self):
        """Return the table."""
        self.env.note_dependency(RESULTS)
        lines = [".. list-table::", "   :header-rows: 1", ""]
        for row in json.loads(RESULTS.read_text())[self.arguments[0]]:
            first, *others = row.split(" | ")
            lines += [f"   * - {first}", *(f"     - {cell}" for cell in others)]
        return self.parse_text_to_nodes("\n".join(lines))


def setup(app):
    """Register the hook and the directive."""
    app.connect("autodoc-skip-member", skip_foreign_members)
    app.add_directive("results", Results)
