import doctest
import importlib
import json
import pkgutil
import re
from pathlib import Path

import pytest

import sk_dive

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.rst",
    *sorted(ROOT.glob("docs/*.rst")),
    *sorted(ROOT.glob("docs/benchmarks/*.rst")),
]
WITH_CODE = [
    str(page.relative_to(ROOT))
    for page in PAGES
    # Sphinx writes sg_execution_times.rst, perhaps while the tests run.
    if page.stem != "sg_execution_times"
    and re.search("^ *>>> ", page.read_text("utf-8"), re.MULTILINE)
]


@pytest.mark.parametrize("page", WITH_CODE)
def test_the_code_on_a_page_prints_what_the_page_says(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    result = doctest.testfile(
        str(ROOT / page),
        module_relative=False,
        verbose=False,
        optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE,
        encoding="utf-8",
    )
    assert result.attempted
    assert not result.failed


def test_the_readme_has_an_example_that_is_run():
    assert "README.rst" in WITH_CODE


def stored_tables():
    return json.loads((ROOT / "benchmarks/results.json").read_text("utf-8"))


def test_the_readmes_figures_are_those_that_the_benchmark_stored():
    stored = [row.split(" | ")[:4] for row in stored_tables()["arena"]]
    rows = re.findall(r"^.*  \d\.\d+$", PAGES[0].read_text("utf-8"), re.MULTILINE)
    assert rows
    assert [row for row in rows if re.split("  +", row) not in stored] == []


def test_each_stored_table_is_shown_once():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    shown = re.findall(r"^\.\. results:: (\w+)", text, re.MULTILINE)
    assert sorted(shown) == sorted(stored_tables())


def public_names():
    modules = [sk_dive] + [
        importlib.import_module(module.name)
        for module in pkgutil.iter_modules(sk_dive.__path__, "sk_dive.")
        if "._" not in module.name
    ]
    return {module.__name__: sorted(module.__all__) for module in modules}


def test_the_api_page_lists_exactly_the_public_names():
    text = (ROOT / "docs/api.rst").read_text("utf-8")
    _, *parts = re.split(r"^\.\. module:: (\S+)$", text, flags=re.MULTILINE)
    listed = {
        module: sorted(re.findall(r"^(?:   |\.\. data:: )(\w+)$", body, re.MULTILINE))
        for module, body in zip(parts[::2], parts[1::2], strict=True)
    }
    assert listed == public_names()
