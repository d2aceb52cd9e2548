"""Integrals and their derivatives, beside closed forms and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special

import pullback as pb
from pullback.integrate import cumulative_trapezoid, quad, simpson


@pytest.mark.parametrize(
    ("f", "a", "b", "expected"),
    [
        (np.sin, np.pi, 0, -2),
        (lambda x: 3, 1, 1, 0),
        (lambda x: np.cos(40 * x), 0, 3, np.sin(120) / 40),
        (lambda x: np.exp(-((x - 3) ** 2)), -np.inf, np.inf, np.sqrt(np.pi)),
        (lambda x: x**-1.5, np.inf, 1, -2),
        (np.exp, -np.inf, 0, 1),
        (np.log, 0, 1, -1),
        (lambda x: x**-0.9, 0, 1, 10),
        (lambda x: x**-0.5 * (1 - x) ** -0.7, 0, 1, special.beta(0.5, 0.3)),
        (lambda x: np.where(x < 0.3, 1, 0), 0, 1, 0.3),
        (lambda x: np.sqrt(abs(x - 0.3)), 0, 1, (0.3**1.5 + 0.7**1.5) / 1.5),
    ],
)
def test_values(f, a, b, expected):
    value, error = quad(f, a, b)
    assert abs(value - expected) <= max(error, 1e-15) <= 1.5e-8 * max(abs(expected), 1)


def below(x, edge):
    return np.where(x < edge, x, 0)


CASES = {
    "limits": (
        lambda p: quad(lambda x, k: np.cos(k * x), p[0], p[1], args=p[2])[0],
        lambda p: (np.sin(p[2] * p[1]) - np.sin(p[2] * p[0])) / p[2],
    ),
    "to infinity": (
        lambda p: quad(lambda x: np.exp(-p[1] * x), p[0], np.inf)[0],
        lambda p: np.exp(-p[1] * p[0]) / p[1],
    ),
    "singular ends": (
        lambda p: quad(lambda x: x ** (p[0] - 1) * (1 - x) ** (p[1] - 1), 0, 1)[0],
        lambda p: np.exp(special.betaln(p[0], p[1])),
    ),
    "a jump that moves": (
        lambda p: quad(below, 0, p[2], args=(p[0],), points=[p[0], 9])[0],
        lambda p: p[0] ** 2 / 2,
    ),
    "a limit beyond a jump": (
        lambda p: quad(below, p[0], p[2], args=(1,))[0],
        lambda p: (1 - p[0] ** 2) / 2,
    ),
    "complex": (
        lambda p: quad(lambda x: np.exp(1j * p[2] * x), 0, p[0], complex_func=True)[0].imag,
        lambda p: (1 - np.cos(p[2] * p[0])) / p[2],
    ),
}
P, V = np.array([0.6, 0.8, 2.0]), np.array([0.3, -1.1, 0.7])


@pytest.mark.parametrize("name", CASES)
def test_derivatives(name):
    f, exact = CASES[name]
    assert_allclose(pb.grad(f)(P), pb.grad(exact)(P), rtol=1e-6, atol=1e-8)
    assert_allclose(pb.jvp(f, (P,), (V,)), pb.jvp(exact, (P,), (V,)), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_second_derivatives(name):
    f, exact = CASES[name]
    expected = pb.hessian(exact)(P) @ V
    assert_allclose(pb.jvp(pb.grad(f), (P,), (V,))[1], expected, rtol=1e-5, atol=1e-7)
    assert_allclose(pb.grad(lambda p: V @ pb.grad(f)(p))(P), expected, rtol=1e-5, atol=1e-7)


@pytest.mark.slow
def test_a_compiled_batch():
    f, exact = CASES["singular ends"]
    batch = np.stack([P, 3 * P])
    slopes = pb.jit(pb.vmap(pb.grad(f)))
    assert_allclose(slopes(batch), pb.vmap(pb.grad(exact))(batch), rtol=1e-6)
    assert "Fell back to NumPy: nothing" in str(slopes.explain())


@pytest.mark.slow
def test_a_singularity_that_moves_with_a_limit():
    def swing(top, limit):
        return quad(lambda x: (np.cos(x) - np.cos(top)) ** -0.5, 0, limit)[0]

    def period(top):
        return swing(top, top)

    above, below = (np.sqrt(2) * special.ellipk(np.sin(x / 2) ** 2) for x in (1 + 1e-5, 1 - 1e-5))
    slopes = pb.grad(period)(1.0), pb.jvp(period, (1.0,), (1.0,))[1]
    assert_allclose(slopes, (above - below) / 2e-5, rtol=1e-6)
    assert np.isnan(pb.grad(swing, (0, 1))(1.0, 1.0)).all()  # each alone is infinite


@pytest.mark.slow
def test_a_singular_end_that_stays_while_a_point_moves():
    slope = pb.grad(lambda p: quad(lambda x: below(x, p) * x**-1.5, 0, 1, points=[p])[0])
    assert_allclose(slope(0.25), 2)


@pytest.mark.slow
def test_a_jump_that_moves_must_be_a_point():
    with pytest.raises(pb.GradientError, match="points"):
        pb.grad(lambda p: quad(below, 0, 1, args=p)[0])(0.5)
    with pytest.raises(pb.GradientError, match="points"):
        pb.grad(lambda b: quad(lambda x: below(x, 0.5) + np.sqrt(b - x), 0, b)[0])(1.0)
    kinked = pb.grad(lambda p: quad(lambda x: np.where(x < p, p - x, 0), 0, 1)[0])
    assert_allclose(kinked(0.5), 0.5)


def test_an_integrand_that_vanishes_has_an_accurate_derivative():
    slope = pb.grad(lambda k: 1e-20 * quad(lambda x: k * np.cos(40 * x), 0, 3)[0])(0.0)
    assert_allclose(slope, 1e-20 * np.sin(120) / 40)


@pytest.mark.parametrize("power", [-1, -1.5])
def test_a_divergent_integral_warns_and_has_no_derivative(power):
    def f(k, b):
        return quad(lambda x: k * x**power, 0, b, limit=20)[0]

    with pytest.warns(integrate.IntegrationWarning):
        assert np.isnan(pb.grad(f, (0, 1))(1.0, 1.0)).all()
    assert not quad(lambda x: x**power, 0, 1, limit=20, full_output=True)[2]["success"]


def test_bad_input():
    with pytest.raises(TypeError, match="complex_func"):
        quad(lambda x: 1j * x, 0, 1)
    with pytest.raises(pb.ShapeError, match="vmap"):
        quad(lambda x: x * np.ones(2), 0, 1)
    with pytest.raises(ValueError, match="limits"):
        quad(np.sin, 0, [1, 2])


@pytest.mark.parametrize("count", [1, 2, 3, 6, 7])
def test_sampled_values(count):
    rng = np.random.default_rng(count)
    y, x = rng.standard_normal((count, 2)), np.cumsum(rng.uniform(0.5, 1, (count, 2)), axis=0)
    for options in ({"dx": 0.3}, {"x": x}, {"x": x[:, 0]}):
        assert_allclose(simpson(y, axis=0, **options), integrate.simpson(y, axis=0, **options))
        for initial in (None, 0):
            expected = integrate.cumulative_trapezoid(y, axis=0, initial=initial, **options)
            assert_allclose(cumulative_trapezoid(y, axis=0, initial=initial, **options), expected)
    assert pb.gradcheck(
        lambda y, x: simpson(y, x, axis=0) + cumulative_trapezoid(y, x, axis=0, initial=0), (y, x)
    )
