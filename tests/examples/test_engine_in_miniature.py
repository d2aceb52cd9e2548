"""The miniature agrees with the real engine."""

import ast
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pullback as pb
from examples import engine_in_miniature as mini

# The same few calls on both engines. `staged` records a function, and runs the record.
MINI = SimpleNamespace(
    exp=mini.exp,
    sin=mini.sin,
    cos=mini.cos,
    sum=mini.sum_to,
    grad=mini.grad,
    slope=lambda f, x, t: mini.jvp(f, x, t)[1],
    staged=lambda f: lambda x: mini.Capture(f, np.shape(x)).replay(x),
)
REAL = SimpleNamespace(
    exp=pb.exp,
    sin=pb.sin,
    cos=pb.cos,
    sum=pb.sum,
    grad=pb.grad,
    slope=lambda f, x, t: pb.jvp(f, (x,), (t,))[1],
    staged=lambda f: f,
)


def assert_close(tensor, expected):
    np.testing.assert_allclose(tensor.value, expected, rtol=1e-9, atol=1e-12, strict=True)


def assert_agree(program):
    assert_close(program(MINI), np.asarray(program(REAL)))


def bell(x):
    return x * mini.exp(x * x)


def test_derivatives_known_from_calculus():
    assert_close(bell(mini.as_tensor(1.0)), np.e)
    assert_close(mini.grad(bell)(1.0), 3 * np.e)
    assert_close(mini.grad(mini.grad(bell))(1.0), 10 * np.e)
    value, tangent = mini.jvp(mini.grad(bell), 1.0, 2.0)
    assert_close(value, 3 * np.e)
    assert_close(tangent, 20 * np.e)


def derivative(engine, mode, f):
    return engine.grad(f) if mode == "grad" else lambda x: engine.slope(f, x, 1.0)


@pytest.mark.parametrize("outer", ["grad", "jvp"])
@pytest.mark.parametrize("inner", ["grad", "jvp"])
def test_nested_derivatives_are_not_confused(outer, inner):
    """d/dx (x * d/dy (x + y)) is 1, and 2 if the inner derivative takes x for y."""

    def program(e):
        return derivative(e, outer, lambda x: x * derivative(e, inner, lambda y: x + y)(x))(3.0)

    assert_close(program(MINI), 1.0)
    assert_agree(program)


@pytest.mark.parametrize("shape", [(), (1,), (3,), (2, 1), (1, 3), (2, 3), (4, 1, 1)])
def test_broadcasting(shape):
    rng = np.random.default_rng(0)
    x, t, other = rng.normal(size=shape), rng.normal(size=shape), rng.normal(size=(2, 3))
    assert_agree(lambda e: e.grad(lambda x: e.sum(e.sin(other * x + x)))(x))
    assert_agree(lambda e: e.slope(lambda x: other + x, x, t))


def test_a_result_that_ignores_the_input_has_zero_derivatives():
    assert_close(mini.grad(lambda x: 2.0)(np.ones(3)), np.zeros(3))
    assert_close(mini.jvp(lambda x: mini.exp(np.ones(2)), 1.0, 1.0)[1], np.zeros(2))


def test_a_captured_gradient_replays_without_the_function():
    calls = []

    def f(e, x):
        calls.append(e)
        return e.sum(e.cos(x) * e.sum(x * x))

    captured = mini.Capture(mini.grad(lambda x: f(MINI, x)), (3,))
    compiled = pb.jit(pb.grad(lambda x: f(REAL, x)))
    for x in np.random.default_rng(0).normal(size=(3, 3)):
        assert_close(captured.replay(x), compiled(x))
    assert calls.count(MINI) == 1


def test_a_capture_records_what_the_real_one_does():
    ours = mini.Capture(bell).equations
    theirs = pb.capture(lambda x: x * pb.exp(x * x), 1.0).graph.equations
    assert [e.primitive.name for e in ours] == [e.primitive.name for e in theirs]


def test_a_capture_may_close_over_what_is_being_differentiated_or_captured():
    def cube(w):
        return mini.Capture(lambda x: w * w * x).replay(w)

    assert_close(mini.grad(cube)(2.0), 12.0)
    assert_close(mini.Capture(mini.grad(cube)).replay(3.0), 27.0)


def test_mistakes_raise_and_leave_no_capture_open():
    with pytest.raises(ValueError, match="one number"):
        mini.Capture(mini.grad(mini.sin), (2,))
    with pytest.raises(ValueError, match="captured for"):
        mini.Capture(mini.sin, (2,)).replay(np.ones(3))
    assert_close(mini.sin(0.0), 0.0)


def random_function(e, seed):
    """A function from a vector of 3 to a number, which shares values and broadcasts."""

    def f(x):
        rng = np.random.default_rng(seed)
        values = [x, x * rng.normal(size=(2, 1))]
        for _ in range(8):
            a, b = values[-1], values[rng.integers(len(values))]
            steps = [a + b, a * b, e.sin(a), e.cos(a) * b, e.exp(e.sin(a)), 0.2 * e.sum(a) + b]
            values.append(steps[rng.integers(len(steps))])
        return e.sum(values[-1] * rng.normal(size=(2, 3)))

    return f


@pytest.mark.parametrize("seed", range(40))
def test_random_functions_under_random_nests_of_transforms(seed):
    def program(e, depth):
        rng = np.random.default_rng(seed)
        x, f = rng.normal(size=3), random_function(e, seed)
        for _ in range(depth):
            v = rng.normal(size=3)
            f = [
                lambda x, f=f, v=v: e.sum(e.grad(f)(x) * v),
                lambda x, f=f, v=v: e.slope(f, x, v),
                e.staged(f),
            ][rng.integers(3)]
        return f(x)

    for depth in range(4):
        assert_agree(lambda e, depth=depth: program(e, depth))


def test_it_imports_only_numpy_and_two_standard_modules():
    tree = ast.parse(Path(mini.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    names = {getattr(node, "module", node.names[0].name) for node in imports}
    assert names == {"collections", "itertools", "numpy"}


def test_the_demonstration(capsys):
    runpy.run_path(mini.__file__, run_name="__main__")
    *numbers, listing = capsys.readouterr().out.splitlines()
    printed = [float(line.rpartition(":")[2]) for line in numbers]
    assert printed == pytest.approx([3 * np.e, 10 * np.e, 1, 10 * np.e])
    assert listing.startswith("f' is multiply, exp, multiply")
