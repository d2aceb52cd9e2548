"""Kernels and whole programs from the cache on disk: when they are found, and when not."""

import dataclasses
import math
import os
import subprocess
import sys
import types
import warnings
import weakref
from unittest import mock

import numpy as np
import pytest

import pullback as pb
from fuzz import fuzzer
from pullback.compiler import cpu, stages
from pullback.compiler.cpu import codegen, digest, machine_code, processor, runtime
from pullback.compiler.cpu.digest import program_key
from pullback.compiler.cpu.processor import host
from pullback.compiler.cpu.routines import table
from pullback.compiler.program import Program
from pullback.core.native import on_floats
from pullback.ops.elementwise.family import unary
from pullback.staging.launch import source
from pullback.transforms.tracing import build
from support.compiler_modes import small_machine

rng = np.random.default_rng(0)
X = rng.normal(size=(64, 9))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    runtime.runtime()
    monkeypatch.setenv("PULLBACK_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cpu, "IMPORTED_AT", math.inf)  # the checkout may be seconds old
    return tmp_path


def after_restart(f, *args):
    """The program's results, and how much of the compiler's work had to be done for it."""
    with (
        mock.patch.object(codegen, "_compiled", weakref.WeakValueDictionary()),
        mock.patch.object(table, "_compiled", weakref.WeakValueDictionary()),
        mock.patch.object(stages, "plan", wraps=stages.plan) as plan,
        mock.patch.object(machine_code, "_emit", wraps=machine_code._emit) as emit,
    ):
        made = Program(build(f, args))
    work = types.SimpleNamespace(plans=plan.call_count, kernels=len(emit.call_args_list))
    return made(*args), work


def entries(folder):
    return [path for path in folder.glob("*/*") if path.name != "tally"]


def tiled(x):
    weights = np.arange(81.0).reshape(9, 9) / 81
    return np.sum(np.tanh(np.tanh(x @ weights) @ weights.T), axis=0)


def looped(x):
    return pb.scan(lambda total, row: (total + row * np.arange(9.0), None), x[0], x[1:])[0]


@pytest.mark.parametrize(
    ("f", "wanted"), [(tiled, tiled(X)), (looped, X[0] + X[1:].sum(0) * np.arange(9))]
)
def test_a_stored_program_runs_no_stage_and_gives_the_same_bits(f, wanted):
    with small_machine():
        (first,), work = after_restart(f, X)
        assert work.plans == 1 and work.kernels > 0
        (second,), work = after_restart(f, X)
    assert work.plans == work.kernels == 0 and first.tobytes() == second.tobytes()
    np.testing.assert_allclose(second, wanted)


def test_a_stored_program_can_be_explained():
    fresh, stored = (Program(build(tiled, [X])) for _ in range(2))
    assert stored.kernels() == fresh.kernels() and stored.arena_bytes == fresh.arena_bytes
    assert all(report.seconds > 0 for report in stored.kernels((X,)))


def test_a_long_launcher_is_found_and_checks_its_own_variant():
    def restarted(weights):
        source._compiled.cache_clear()
        f = pb.jit(lambda x: sum(x * w for w in weights))
        with mock.patch.object(source, "compile", wraps=compile, create=True) as compiling:
            np.testing.assert_allclose(f(X), X * sum(w.item() for w in weights))
        return f, compiling.call_count

    assert restarted([pb.tensor(1.0) for _ in range(200)])[1] == 1
    f, compiles = restarted(weights := [pb.tensor(2.0) for _ in range(200)])
    assert compiles == 0
    weights[150] = pb.tensor(3.0)
    np.testing.assert_allclose(f(X), X * 401)
    assert restarted(weights[1:])[1] == 1


def test_a_stored_program_imports_no_stage():
    script = """
import math, sys, numpy as np, pullback as pb
from pullback.compiler import cpu
cpu.IMPORTED_AT = math.inf
print(pb.jit(np.sum)(np.ones(5)), "pullback.compiler.lowering" in sys.modules)
"""
    outputs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert outputs == ["5.0 True\n", "5.0 False\n"]


def test_another_program_finds_the_kernels_that_it_shares():
    def f(x, y):
        return np.tanh(x), np.sin(y)

    assert after_restart(f, X, np.ones(100))[1].kernels == 2
    (a, b), work = after_restart(f, X, np.ones(200))
    assert (work.plans, work.kernels) == (1, 1)
    np.testing.assert_allclose([*a.flat, *b], [*np.tanh(X).flat, *np.sin(np.ones(200))])


def test_routines_are_found_though_their_tables_have_moved():
    def f(x):
        return np.fft.irfft(np.fft.rfft(x.ravel()) * 2), np.linalg.eigvalsh(x @ x.T)

    after_restart(f, X)
    results, work = after_restart(f, X)
    assert work.kernels == 0
    for got, wanted in zip(results, f(X)):
        np.testing.assert_allclose(got, wanted, atol=1e-11)


@pytest.mark.parametrize("damage", [lambda x: x[: len(x) // 2], lambda x: x[:-99] + b"\xcc" * 99])
def test_damaged_entries_are_compiled_again_and_mended(folder, damage):
    after_restart(tiled, X)
    for path in entries(folder):
        path.write_bytes(damage(path.read_bytes()))
    (got,), work = after_restart(tiled, X)
    np.testing.assert_allclose(got, tiled(X))
    assert work.plans + work.kernels == len(entries(folder))
    assert after_restart(tiled, X)[1].plans == 0


def test_another_processor_or_llvm_has_other_code(folder, monkeypatch):
    source = "define void @f() { ret void }"
    machine_code.object_code([source], host())
    machine_code.object_code([source], dataclasses.replace(host(), features=""))
    monkeypatch.setattr(machine_code, "RECIPE", ())
    machine_code.object_code([source], host())
    assert len(entries(folder)) == 3


def key(f, *args, in_place=None, target=None):
    return program_key(build(f, args or [X]), in_place or {}, target or host())


def test_whatever_differs_gives_another_key():
    changed = np.ones(5000)
    changed[2500] = 2
    functions = [
        *(lambda x, c=c: x * c for c in (2, 2.0, 0.0, -0.0, np.nan, -np.nan, 2j, np.float32(2))),
        *(lambda x, c=c: x[0, 0] * c for c in (np.ones(5000), changed, changed.view(int))),
        *(lambda x, i=i: x[i] for i in (1, 2, slice(1, 2), slice(1, 2000, 2), (slice(None), 1))),
        *(lambda x, c=c: pb.scan(lambda s, y: (s * c + y, None), x[0], x)[0] for c in (2, 3)),
        *(lambda x, t=t: x.astype(t) for t in ("<f4", ">f4", "<i4")),
        lambda x: (y := np.sin(x)) - x * y,
        lambda x: (y := np.sin(x), x - x * y)[1],
        lambda x: (x, -x),
        lambda x: (-x, x),
        np.sin,
        np.cos,
    ]
    keys = [*map(key, functions), key(np.sin, X.T), key(np.sin, X.astype("f"))]
    keys += [key(np.sin, in_place={0: 0}), key(np.sin, target=processor.aarch64("other"))]
    with mock.patch.object(processor, "usable_cores", lambda: 37):
        keys.append(key(np.sin))
    assert None not in keys and len(set(keys)) == len(keys)
    assert list(map(key, functions)) == keys[: len(functions)]


def test_the_source_is_in_the_key_unless_it_changed_since_the_import(folder, monkeypatch):
    monkeypatch.setattr(digest, "_PACKAGE", folder)
    monkeypatch.setattr(digest, "_installed", digest._installed.__wrapped__)
    keys = [key(np.sin)]
    for name, text in (("rule.py", "a = 1"), ("rule.py", "a = 2"), ("runtime.ll", "")):
        (folder / name).write_text(text)
        keys.append(key(np.sin))
    assert keys[0] is None and len(set(keys)) == 4
    monkeypatch.setattr(cpu, "IMPORTED_AT", (folder / "rule.py").stat().st_mtime - 1)
    assert key(np.sin) is None


def test_code_from_outside_has_no_key():
    class Double(pb.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

    triple = unary("cached_triple", lambda x: 3 * x, native=on_floats(lambda m, x: x * 3))
    try:
        assert key(Double.apply) is None and key(triple) is None
    finally:
        del (
            pb.core.primitive.PRIMITIVES["cached_triple"],
            pb.core.dispatch.FUNCTIONS["cached_triple"],
        )


def test_errors_are_raised_after_a_restart_too():
    for _ in range(2):
        with pytest.raises(IndexError, match="index 70 is out of bounds for size 64"):
            after_restart(lambda x, i: x[i], X, np.array([1, 70]))
        with pytest.raises(ValueError, match="negative"):
            after_restart(lambda n: n**n, np.array([1, -2]))


@pytest.mark.parametrize("seed", [0, 1, 40, 41, 48, 49, 88, 90])
def test_random_programs_are_right_from_the_cache(seed):
    kind, number = fuzzer.kind_of(seed)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), small_machine():
        kind.check(number)
        with mock.patch.object(machine_code, "_emit", wraps=machine_code._emit) as emit:
            kind.check(number)
    assert not emit.called


SCRIPT = """
import math, sys
from unittest import mock
import numpy as np, scipy.special, pullback as pb
from pullback.compiler import cpu, stages
from pullback.compiler.cpu import machine_code

cpu.IMPORTED_AT = math.inf
x = np.random.default_rng(0).uniform(1, 2, (40, 40))
functions = [
    lambda x: np.tanh(x @ x / 99).sum(0) * np.arange(40.0),
    lambda x: scipy.special.kv(x, x),
    lambda x: np.linalg.svd(x, compute_uv=False) + np.fft.fft(x[0]).real,
]
with (
    mock.patch.object(stages, "plan", wraps=stages.plan) as plan,
    mock.patch.object(machine_code, "_emit", wraps=machine_code._emit) as emit,
):
    results = [pb.jit(f)(x) for f in functions]
for f, got in zip(functions, results):
    np.testing.assert_allclose(got, f(x), atol=1e-11)
print(plan.call_count, emit.call_count, b"".join(y.tobytes() for y in results).hex()[::97])
"""


def start(**variables):
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True)


def finish(process):
    output = process.communicate()[0]
    assert process.returncode == 0
    return output.split()


@pytest.mark.slow
def test_a_new_process_compiles_nothing():
    plans, kernels, bits = finish(start(PYTHONHASHSEED="1"))
    assert plans == "3" and int(kernels) > 3
    # Those that call SciPy are planned again, and their kernels are found.
    assert finish(start(PYTHONHASHSEED="2", OMP_NUM_THREADS="3")) == ["2", "0", bits]


@pytest.mark.slow
def test_eight_processes_fill_one_cache_at_once(folder):
    results = list(map(finish, [start() for _ in range(8)]))
    assert {bits for _, _, bits in results} == {results[0][2]}
    assert finish(start())[1:] == ["0", results[0][2]]
    assert not any(path.suffix for path in entries(folder))
