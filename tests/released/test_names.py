"""Every public name of every release is still there, takes the same calls, and unpickles."""

import importlib
import json
from pathlib import Path

import pytest

from released.surface import find, parameters, unpickle

ROWS = [
    json.loads(line)
    for path in sorted(Path(__file__).parent.glob("*/names.jsonl"))
    for line in path.read_text().splitlines()
]
MODULES = sorted({row[1] for row in ROWS})


def rows(kind, module):
    return [row[2:] for row in ROWS if row[:2] == [kind, module]]


def exists(path):
    try:
        find(path)
    except AttributeError:
        return False
    return True


def takes_the_same_calls(old, new):
    """Whether the parameters `new` are `old` with nothing but optional additions."""
    if old == new:
        return True
    if new is None:
        return False
    (old_places, old_keywords), (new_places, new_keywords) = _split(old), _split(new)
    added = {*new_places, *new_keywords} - {*old_places, *old_keywords}
    # A catch-all may give way to the parameters that it stood for.
    kept = [p for p in old_keywords if not (added and p.startswith("*"))]
    return (
        new_places[: len(old_places)] == old_places
        and {*kept} <= {*new_places, *new_keywords}
        and all("=" in p or p.startswith("*") for p in added)
    )


def _split(text):
    """The parameters that have a position, and the others."""
    parts = text.split(", ") if text else []
    end = next((i for i, part in enumerate(parts) if part.startswith("*")), len(parts))
    return parts[:end], [part for part in parts[end:] if part != "*"]


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        ("x, axis=0, out=None, *, keep=False, more=1", True),
        ("x, axis=0, keep=False", True),
        ("x, axis=1, *, keep=False", False),
        ("x, dim=0, *, keep=False", False),
        ("x, /, axis=0, *, keep=False", False),
        ("x, *, axis=0, keep=False", False),
        ("x, axis=0", False),
        ("x, axis=0, *, keep=False, needed", False),
    ],
)
def test_which_changes_of_a_signature_are_allowed(new, is_compatible):
    assert takes_the_same_calls("x, axis=0, *, keep=False", new) == is_compatible


@pytest.mark.parametrize("module", MODULES)
def test_a_star_import_gives_no_less(module):
    imported = {}
    exec(f"from {module} import *", imported)
    assert {name for (names,) in rows("module", module) for name in names.split()} <= {*imported}


@pytest.mark.parametrize("module", MODULES)
def test_no_name_is_gone(module):
    names = [name for name, _, _ in rows("name", module)]
    assert {name for name in names if "." not in name} <= {*dir(importlib.import_module(module))}
    for owners, members in rows("inherited", module):
        names += [f"{owner}.{member}" for owner in owners.split() for member in members.split()]
    assert [name for name in names if not exists(f"{module}:{name}")] == []


@pytest.mark.parametrize("module", MODULES)
def test_old_calls_still_fit(module):
    pairs = {
        name: (old, parameters(find(f"{module}:{name}")))
        for name, old, _ in rows("name", module)
        if old is not None
    }
    assert {name: pair for name, pair in pairs.items() if not takes_the_same_calls(*pair)} == {}


@pytest.mark.parametrize("module", MODULES)
def test_a_pickled_function_or_class_is_the_present_one(module):
    paths = {name: path for name, _, path in rows("name", module) if path}
    assert [n for n, path in paths.items() if unpickle(path) is not find(f"{module}:{n}")] == []
