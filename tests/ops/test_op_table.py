"""Drives every row of the op table. To run one file of rows: `pytest -k "<its stem>-"`."""

import subprocess
import sys

import numpy as np
import pytest

import pullback as pb
from pullback.core.dispatch import FUNCTIONS
from pullback.core.primitive import PRIMITIVES
from pullback.transforms.tracing import trace
from support.op_table import all_rows, is_inexact

NARROW = {np.dtype(np.float64): np.float32, np.dtype(np.complex128): np.complex64}
STEP = 1e-6


def rows(check="", keep=lambda row: True):
    chosen = [
        pytest.param(row, id=f"{stem}-{row.name}")
        for stem, group in all_rows().items()
        for row in group
        if check not in row.skip and keep(row)
    ]
    return pytest.mark.parametrize("row", chosen)


def numbers(x):
    return x.numpy() if isinstance(x, pb.Tensor) else np.asarray(x)


def random_like(rng, arrays):
    def draw(x):
        parts = rng.standard_normal((2, *x.shape))
        return np.asarray(parts[0] + 1j * parts[1] if x.dtype.kind == "c" else parts[0], x.dtype)

    return [draw(x) for x in arrays]


def assert_close(got, expected, tolerance, dtypes=True):
    assert len(got) == len(expected)
    for a, b in zip(map(numbers, got), map(numbers, expected)):
        assert a.shape == b.shape
        assert a.dtype == b.dtype or not dtypes
        if not np.allclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=True):
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def derivatives(row, function, point):
    """The function's two modes, each as a function of the point and a random seed."""
    count, rng = len(point), row.rng("seeds")

    def reverse(*args):
        return list(pb.vjp(function, *args[:count])[1](list(args[count:])))

    def forward(*args):
        return pb.jvp(function, args[:count], args[count:])[1]

    modes = [(reverse, [*point, *random_like(rng, function(*point))])]
    if "forward" not in row.skip:
        modes.append((forward, [*point, *random_like(rng, point)]))
    return modes


def assert_derivatives(row, function, point, order):
    direction = random_like(row.rng("direction"), point)
    above = function(*[x + STEP * v for x, v in zip(point, direction)])
    below = function(*[x - STEP * v for x, v in zip(point, direction)])
    slopes = [(numbers(a) - numbers(b)) / (2 * STEP) for a, b in zip(above, below)]
    tolerance = max(row.tolerance, 1e-5)
    modes = derivatives(row, function, point)

    reverse, args = modes[0]
    gradients = [numbers(gradient) for gradient in reverse(*args)]
    assert [(g.shape, g.dtype) for g in gradients] == [(x.shape, x.dtype) for x in point]
    got = sum(np.vdot(g, v).real for g, v in zip(gradients, direction))
    expected = sum(np.vdot(g, slope).real for g, slope in zip(args[len(point) :], slopes))
    assert got == pytest.approx(expected, rel=tolerance, abs=tolerance)
    for forward, _ in modes[1:]:
        assert_close(forward(*point, *direction), slopes, tolerance)
    if order > 1:
        for derivative, args in modes:
            assert_derivatives(row, derivative, args, order - 1)


def with_derivatives(row, operands):
    """A function of the operands that gives the outputs, and then their first derivatives."""
    function, point = row.smooth_part(operands)
    modes = derivatives(row, function, point) if row.order and point else []
    seeds = [args[len(point) :] for _, args in modes]

    def everything(*operands):
        function, point = row.smooth_part(operands)
        results = row.ours(*operands)
        if seeds:
            results += pb.vjp(function, *point)[1](seeds[0])
        if seeds[1:]:
            results += pb.jvp(function, point, seeds[1])[1]
        return results

    return everything


def has_inexact(row):
    return any(map(is_inexact, row.operands()))


@rows()
def test_value(row):
    operands = row.operands()
    expected = row.reference(*operands)
    assert_close(row.ours(*operands), expected, row.tolerance, "dtype" not in row.skip)


@rows(keep=lambda row: row.order and has_inexact(row))
def test_derivatives(row):
    assert_derivatives(row, *row.smooth_part(row.operands()), row.order)


@rows("float32", has_inexact)
def test_float32_stays_float32(row):
    wide = row.operands()
    narrow = [x.astype(NARROW.get(x.dtype, x.dtype)) for x in wide]
    expected = [numbers(y) for y in row.ours(*wide)]
    expected = [y.astype(NARROW.get(y.dtype, y.dtype)) for y in expected]
    results = with_derivatives(row, narrow)(*narrow)
    assert_close(results[: len(expected)], expected, 2e-3)
    assert not any(numbers(y).dtype in NARROW for y in results)


@rows("vmap", lambda row: row.captures and row.operands())
def test_vmap_equals_a_loop(row):
    examples = [row.operands(f"example {i}") for i in range(2)]
    count = len(examples[0])
    choices = [[0] * count]
    if count > 1:
        choices += [[0] + [None] * (count - 1), [None] * (count - 1) + [0]]
    for axes in choices:
        function = with_derivatives(row, examples[0]) if axes is choices[0] else row.ours
        columns = [
            column if axis == 0 else column[:1] * 2 for column, axis in zip(zip(*examples), axes)
        ]
        looped = [function(*example) for example in zip(*columns)]
        expected = [np.stack([numbers(y) for y in outputs]) for outputs in zip(*looped)]
        batch = [np.stack(c) if axis == 0 else c[0] for c, axis in zip(columns, axes)]
        assert_close(pb.vmap(function, in_axes=tuple(axes))(*batch), expected, row.tolerance * 100)


@pytest.mark.slow
@rows("jit", lambda row: row.captures)
@pytest.mark.one_in(2)
def test_compiled_equals_eager(row):
    function = with_derivatives(row, row.operands())
    compiled = pb.jit(function)
    for operands in (row.operands(), row.operands("again")):
        assert_close(compiled(*operands), function(*operands), row.tolerance * 100)


@rows(keep=lambda row: not row.captures)
def test_capture_refuses_what_needs_numbers(row):
    with pytest.raises(pb.CaptureError):
        trace(row.ours, row.operands())


@pytest.fixture(scope="module")
def registered():
    """The names of the library's functions and primitives, without those that tests define."""
    script = """
import importlib, pkgutil, pullback
from pullback.core.dispatch import FUNCTIONS
from pullback.core.primitive import PRIMITIVES
for module in pkgutil.walk_packages(pullback.__path__, "pullback."):
    if module.name.split(".")[1] not in ("cli", "onnx", "__main__"):
        importlib.import_module(module.name)
print(*FUNCTIONS)
print(*PRIMITIVES)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    return [set(line.split()) for line in output.splitlines()]


def test_every_function_has_a_row(registered):
    for package in {name.partition(".")[0] for name in registered[0] if "." in name}:
        getattr(pb, package)
    named = {name for group in all_rows().values() for row in group for name in row.covers}
    covered = {FUNCTIONS[name] for name in named & FUNCTIONS.keys()}
    assert sorted(name for name in registered[0] if FUNCTIONS[name] not in covered) == []


def test_every_primitive_is_reached_by_a_row(registered, monkeypatch):
    reached = set()

    def noting(primitive):
        def evaluate(*args, **params):
            reached.add(primitive.name)
            return original(*args, **params)

        original = primitive.evaluate
        return evaluate

    for package in ("fft", "linalg", "nn", "random", "special", "stats", "distributed", "jit"):
        getattr(pb, package)
    for primitive in PRIMITIVES.values():
        monkeypatch.setattr(primitive, "evaluate", noting(primitive))
    for row in (row for group in all_rows().values() for row in group):
        operands = row.operands()
        function = with_derivatives(row, operands)
        function(*[pb.Tensor(x, requires_grad=is_inexact(x)) for x in operands])
        if row.captures:
            graph = trace(function, operands)[0].graph
            reached.update(equation.primitive.name for equation in graph.equations)
    # Only the compiler makes these.
    assert sorted(registered[1] - reached) == ["check_exponent", "pop", "push"]
