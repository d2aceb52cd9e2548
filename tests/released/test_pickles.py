"""What a release pickled still opens, and does what it did there."""

import base64
import importlib
import inspect
import json
import os
import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import pullback as pb
from pullback._moved import MOVED
from released import stored
from released.surface import unpickle

HERE = Path(__file__).parent
PICKLES = {
    f"{path.parent.name} {name}": (name, base64.b64decode(data), outcome)
    for path in sorted(HERE.glob("*/pickles.jsonl"))
    for name, data, outcome in map(json.loads, path.read_text().splitlines())
}


@pytest.fixture(autouse=True)
def keep_the_random_state():
    state = pb.random.state_dict()
    yield
    pb.random.load_state_dict(state)


def test_every_case_was_recorded():
    assert {name for name, _, _ in PICKLES.values()} == {*stored.CASES}


@pytest.mark.parametrize("key", PICKLES)
def test_a_stored_object_works(key):
    name, data, expected = PICKLES[key]
    near = [pytest.approx(x, rel=1e-4, abs=1e-5) if type(x) is float else x for x in expected]
    assert stored.outcome(name, pickle.loads(data)) == near


def test_a_pickle_opens_before_pullback_is_imported(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(pb.__file__).parents[1]), prepend=os.pathsep)
    _, data, _ = PICKLES["0.1.0 jit of a library function"]
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([1.0, 2.0]).tolist())"
    run = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True)
    assert run.stdout.strip() == b"[1.0, 3.0]", run.stderr.decode()


def test_each_moved_name_is_in_its_new_home():
    for old, homes in MOVED.items():
        for name, home in homes.items():
            assert unpickle(f"pullback.{old}:{name}").__module__ == f"pullback.{home}"


def test_no_stand_in_hides_a_real_module():
    real = {module.name for module in pkgutil.walk_packages(pb.__path__, "pullback.")}
    assert not real & {f"pullback.{old}" for old in MOVED}


def test_stand_ins_stay_out_of_sight():
    for old in MOVED:
        module = importlib.import_module(f"pullback.{old}")
        assert not hasattr(module, "__file__")  # or `inspect` would take it for that file's module
        assert inspect.getmembers(module, inspect.isfunction) == []
    assert pb.ops.identity is pb.identity
