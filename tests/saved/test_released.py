"""What a release offered still stands: see ``released.py`` for the record."""

import json
import pkgutil
from operator import attrgetter

import pytest

from tests.saved import released
from tests.saved.test_fixtures import load, saved

RECORD = json.loads(released.RECORD.read_text())
#: Calls that were broken on purpose. Each has its upgrade step in the changelog.
BROKEN = {"sk_dive.nets.DefaultModule"}


def faults(old, new):
    """List the ways in which a call that suited ``old`` may not suit ``new``."""
    old, new = ([tuple(line.split()) for line in lines] for lines in (old, new))
    kept = [p[:2] for p in new if p[0] in {name for name, _, _ in old}]
    was, now = (
        [p[0] for p in ps if p[1].startswith("POSITIONAL")] for ps in (old, new)
    )
    found = [
        f"{name} is now required"
        for name, kind, need in new
        if need == "required" and (name, kind, need) not in old
    ]
    if kept != [p[:2] for p in old] or now[: len(was)] != was:
        found.append(f"{[p[:2] for p in old]} became {[p[:2] for p in new]}")
    return found


@pytest.mark.parametrize(
    ("function", "breaks"),
    [
        (lambda a, b=2, *, c=1, new=0: 0, False),
        (lambda a=0, b=1, new=0, *, c=1: 0, False),
        (lambda a, new=0, b=1, *, c=1: 0, True),
        (lambda a, b=1, *, c=1, new: 0, True),
        (lambda a, b, *, c=1: 0, True),
        (lambda a, *, b=1, c=1: 0, True),
        (lambda b=1, a=0, *, c=1: 0, True),
        (lambda a, b=1: 0, True),
    ],
)
def test_only_a_change_that_breaks_a_call_is_a_fault(function, breaks):
    old = released.parameters(lambda a, b=1, *, c=1: 0)
    assert bool(faults(old, released.parameters(function))) == breaks


def test_every_released_name_takes_the_calls_that_it_took():
    found = {
        name: faults(old, released.parameters(pkgutil.resolve_name(name)))
        for name, old in RECORD["signatures"].items()
    }
    assert len(found) > 300
    assert {name for name, fault in found.items() if fault} == BROKEN
    changelog = (released.RECORD.parents[2] / "CHANGELOG.rst").read_text("utf-8")
    assert all(f"``{name.rpartition('.')[2]}``" in changelog for name in BROKEN)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", RECORD["attributes"])
def test_a_fit_sets_the_released_attributes(name):
    attrgetter(*RECORD["attributes"][name])(released.fitted_objects()[name])


@pytest.mark.parametrize(("number", "name"), saved("fitted"))
def test_a_saved_model_has_the_released_attributes(number, name):
    model = load(number, "fitted", name)[0]
    assert attrgetter("__class__", *RECORD["attributes"].get(name, []))(model)
