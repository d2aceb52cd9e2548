"""Adapted code gives the original's result where a tensor could pass for something else."""

import contextlib
import functools
import math
from collections.abc import Iterable

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, linalg, special

import pullback as pb

X = np.array([0.7, 1.3, 0.4, 2.1])
T = np.linspace(0, 1.5, 6)
ROWS = np.outer(np.sin(3 * T), [1.0, 2.0])
FORCE = interpolate.interp1d(T, ROWS[:, 0])
TABLES = [
    interpolate.interp1d(T, ROWS, axis=0, fill_value="extrapolate"),
    interpolate.interp1d(T, ROWS.T, "cubic", bounds_error=False, fill_value=(1, 2)),
    interpolate.PchipInterpolator(T, ROWS.T, axis=1),
    interpolate.make_interp_spline(T, ROWS.T, axis=1),
    interpolate.UnivariateSpline(T, ROWS[:, 0], s=0, ext="const"),
]


def shuffled(x):
    a = np.outer(x, x)
    np.random.default_rng(0).shuffle(a, axis=1)
    np.random.RandomState(0).shuffle(a)
    return a + np.random.default_rng(1).normal(x, x[0])


def through_blas(x):
    y = np.ones(4)
    linalg.blas.daxpy(T[:4], y)
    return y * x


def asking(x):
    match x[0]:
        case float():
            x = 2 * x
    return x * (1 + hasattr(x[0], "__len__") + 2 * isinstance(x[0], Iterable))


def scaled_sparse(x):
    a = b = scipy.sparse.csr_array((x**2, np.arange(4), np.arange(5)))
    a *= x[0]
    return b @ x


class Store:
    def __init__(self, level):
        self.level = level

    def __iadd__(self, x):
        self.level = self.level + math.sin(x)
        return self

    @functools.cached_property
    def growth(self):
        return math.exp(self.level)


def stored(x):
    store = Store(x[0])
    store += x[1]
    return store.growth


@pytest.mark.parametrize(
    "f",
    [
        shuffled,
        through_blas,
        asking,
        scaled_sparse,
        stored,
        lambda x: linalg.toeplitz(x, x[:3] ** 2),
        lambda x: linalg.toeplitz(x * (1 + 2j)).imag,
        lambda x: linalg.circulant(x) + linalg.hankel(x) + linalg.hankel(x, x**2),
        lambda x: linalg.block_diag(np.outer(x, x[:2]), x[0], [1, 2]),
        lambda x: linalg.solve_toeplitz((x + 3, x), x),
        lambda x: linalg.solveh_banded(np.array([x / 9, x**2 / 9, x + 2]), x),
        lambda x: linalg.solveh_banded(np.array([x + 2, x / 9]), x, lower=True),
        lambda x: linalg.solve_continuous_lyapunov(np.diag(x) + x / 9, np.eye(4)),
        lambda x: linalg.eigvalsh_tridiagonal(x, x[1:], "i", (1, 2)),
        lambda x: linalg.eigh(np.outer(x, x) + np.eye(4), np.diag(x), type=2)[0],
        *[lambda x, table=table: table(x.reshape(2, 2)) for table in TABLES],
    ],
)
def test_values_and_slopes_are_the_originals(f):
    v = np.array([0.3, -1.0, 0.6, 0.2])
    value, slope = pb.jvp(pb.adapt(f), (X,), (v,))
    assert_allclose(value, f(X), atol=1e-12)
    assert_allclose(slope, (f(X + 1e-6 * v) - f(X - 1e-6 * v)) / 2e-6, rtol=1e-6, atol=1e-7)


def test_a_number_finds_its_entry():
    doses = {0.5: 3.0}
    f = pb.adapt(lambda t: t * (doses.get(t, 0) + (t in doses) + doses[t]))
    assert pb.grad(f)(0.5) == 7


def guarded(x):
    try:
        return special.exprel(x)
    except Exception:
        return 1e10


def bare(x):
    try:
        return x.strides[0] * x.sum()
    except:  # noqa: E722
        return 1e10


def test_a_fallback_does_not_hide_a_refusal():
    with pytest.raises(NotImplementedError, match="exprel"):
        pb.grad(pb.adapt(guarded))(1.0)
    with pytest.raises(AttributeError, match="strides"):
        pb.grad(pb.adapt(bare))(X)


def test_other_errors_are_still_caught():
    def f(x):
        with contextlib.suppress(KeyError):
            {}[1]
        try:
            return math.log(-x)
        except ValueError:
            return 2 * x

    assert pb.grad(pb.adapt(f))(1.0) == 2


def test_writes_that_would_differ_are_refused():
    def copied(x):
        a = np.zeros((2, 2), order="F")
        a.ravel()[:] = x
        return a.sum()

    def scaled(t):
        a = b = scipy.sparse.eye_array(2, format="csr")
        a *= t
        return b.sum()

    with pytest.raises(ValueError, match="copied"):
        pb.grad(pb.adapt(copied))(X)
    with pytest.raises(pb.GradientError, match="in place"):
        pb.grad(pb.adapt(scaled))(2.0)
    with pytest.raises(ValueError, match="outside the range"):
        pb.grad(pb.adapt(FORCE))(2.0)


@pytest.mark.slow
def test_a_table_drives_an_equation():
    def end(k):
        def rate(t, y):
            return np.array([k * FORCE(t) if t < 1.2 else 0.0])

        return integrate.solve_ivp(rate, (0, 1.5), [0.0], rtol=1e-7, atol=1e-9).y[0, -1]

    assert_allclose(pb.jit(pb.grad(pb.adapt(end)))(2.0), np.trapezoid(ROWS[:5, 0], T[:5]), 1e-4)


@pytest.mark.slow
def test_a_double_integral():
    area = pb.adapt(
        lambda k: integrate.dblquad(lambda y, x: k * x * y * y, 0, k, 0, lambda x: x)[0]
    )
    assert_allclose(pb.grad(area)(2.0), 6 * 2**5 / 15)
