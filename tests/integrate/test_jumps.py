"""Jumps that move, wherever they sit, and functions in which Python branches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from pullback.integrate import quad, solve_ivp

slow = pytest.mark.slow


def step(t, p):
    return np.where(t < p, 1.0, 0.0)


@pb.custom_jvp
def ruled(t, p):
    return p * step(t, p)


ruled.defjvp(lambda args, changes: (ruled(*args), step(*args) * changes[1]))


class Written(pb.Function):
    @staticmethod
    def forward(ctx, t, p):
        ctx.save_for_backward(t, p)
        return p * step(t, p)

    @staticmethod
    def backward(ctx, g):
        return 0 * g, g * step(*ctx.saved_tensors)


def root(f):
    return pb.optimize.root_scalar(f, x0=1.0, method="newton").root


def summed(term, xs):
    return pb.scan(lambda total, x: (total + term(x), None), 0.0, np.array(xs))[0]


def by_quad(f):
    return lambda p: quad(f, 0, 2, args=(p,))[0]


def by_ivp(f):
    return lambda p: solve_ivp(lambda t, y: f(t, p), (0, 2), [0.0], rtol=1e-6).y[0, -1]


JUMPS = {
    "scan": lambda t, p: summed(lambda x: step(t, p * x), [1.0, 1.2]),
    "turns": lambda t, p: pb.while_loop(lambda x: x < t, lambda x: x + p, 0 * p),
    "rule": ruled,
    "function": Written.apply,
    "root": lambda t, p: root(lambda x: x**3 + x - step(t, p) - 1),
    "quad": lambda t, p: quad(lambda x: x * step(t, p), 0, 1)[0],
    "copysign": lambda t, p: np.copysign(1.0, t - p),
    "abs": lambda t, p: (t - p) / abs(t - p),
    "angle": lambda t, p: np.arctan2(t - p, -1.0),
    "if": lambda t, p: 1.0 if t < p else 0.0,
    "after a kink": lambda t, p: np.where(t < p - 1e-4, p - 1e-4 - t, 0) + step(t, p),
}


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[slow] * (x in ("root", "quad", "function"))) for x in JUMPS]
)
def test_quad_refuses_a_jump_that_moves(name):
    with pytest.raises(pb.GradientError, match="jumps"):
        pb.grad(by_quad(JUMPS[name]))(0.7)


@slow
@pytest.mark.parametrize("name", ["scan", "turns", "rule", "function"])
def test_solve_ivp_refuses_a_jump_that_moves(name):
    with pytest.raises(pb.GradientError, match="jumps"):
        pb.jvp(by_ivp(JUMPS[name]), (0.7,), (1.0,))


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda t, p: summed(lambda x: p * step(t, x) + (p - t) * step(t, p), [1.0, 1.2]), 3.6),
        pytest.param(
            lambda t, p: root(lambda x: 2 * x - p * t) + p * step(t, 0.9), 1.9, marks=slow
        ),
        (lambda t, p: p * t if t < 1 else p * p, 1.9),
        (lambda t, p: max(t - p, 0), -1.3),
    ],
)
def test_kinks_and_jumps_that_stay(f, slope):
    assert_allclose(pb.grad(by_quad(f))(0.7), slope, rtol=1e-6)


def dosed(t, p):
    if p < 0:
        raise ArithmeticError("a negative dose")
    if t < 0.5 or 1 < t < 1.5:
        t += 1
        rate = p * t
    elif t >= 0.5:
        rate = -p
    return rate


def test_python_may_branch():
    assert_allclose(by_ivp(dosed)(2.0), 1.5, rtol=1e-3)
    with pytest.raises(ValueError, match="a negative dose"):
        by_ivp(dosed)(pb.asarray(-2.0))


@slow
def test_branches_compile():
    assert_allclose(pb.jit(pb.vmap(pb.grad(by_quad(dosed))))(np.array([1.0, 2.0])), 0.75)


def test_an_error_on_every_path_is_raised_as_it_is():
    with pytest.raises(KeyError):
        quad(lambda x: {}[1] if x < 1 else {}[2], 0, 2)


def test_endless_paths_name_the_remedy():
    def halved(x):
        while x > 1:
            x = x / 2
        return x

    with pytest.raises(pb.CaptureError, match="while_loop"):
        quad(halved, 0, 5)
