"""Tails, edges and shape derivatives of the special functions."""

import functools

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import pullback as pb
from pullback import special


def partial(f, orders):
    """A mixed derivative of an elementwise function, for each element."""
    for position, order in enumerate(orders):
        for _ in range(order):
            f = pb.grad(lambda *args, f=f: pb.sum(f(*args)), position)
    return f


def test_log_ndtr_far_in_both_tails():
    t = np.array([1e3, 1e8, 1e150])
    assert_allclose(partial(special.log_ndtr, [1])(-t), t + 1 / t, rtol=1e-11)
    assert_allclose(partial(special.log_ndtr, [2])(-t), -1 + t**-2, rtol=1e-10)
    assert_allclose(partial(special.log_ndtr, [1])(30.0), np.exp(-450) / np.sqrt(2 * np.pi))
    assert partial(special.log_ndtr, [2])(np.array([50, np.inf])).tolist() == [0, 0]
    assert_allclose(partial(special.log_ndtr, [2])(np.float32(-1e4)), -1, rtol=1e-6)


def test_erfcx_far_out():
    assert_allclose(pb.grad(special.erfcx)(1e9), -1e-18 / np.sqrt(np.pi))


def test_xlogy_at_zero():
    assert special.xlogy(0, 0).item() == special.xlog1py(0, -1).item() == 0
    assert np.isnan(special.xlogy(0, np.nan).item())
    assert pb.grad(special.xlogy, 1)(0.0, 0.0) == 0
    assert pb.grad(special.xlogy, 0)(0.0, 2.0) == np.log(2)
    assert partial(special.xlogy, [1, 1])(0.0, 2.0) == 0.5
    assert pb.grad(pb.grad(special.xlogy, 1), 0)(0.0, 2.0) == 0.5


@pytest.mark.filterwarnings("error")
def test_large_and_infinite_logits():
    x = np.array([1000.0, 0.0, -np.inf])
    assert special.softmax(x).tolist() == [1, 0, 0]
    assert pb.grad(lambda x: special.log_softmax(x)[1])(x).tolist() == [-1, 1, 0]
    assert special.logsumexp(x, b=[0, 2, 1]).item() == np.log(2)
    assert pb.grad(lambda x: special.logsumexp(x, b=[0, 2, 1]))(x).tolist() == [0, 1, 0]
    assert special.log_expit(x).tolist() == [0, -np.log(2), -np.inf]


def test_a_weight_of_zero_has_a_gradient():
    gradient = pb.grad(lambda b: special.logsumexp([1.0, 2.0], b=b))(np.array([1.0, 0.0]))
    assert_allclose(gradient, [1, np.e])


@pytest.mark.parametrize("f", [special.kv, special.jv, special.polygamma])
def test_a_derivative_in_the_order_raises(f):
    with pytest.raises(NotImplementedError, match="its order"):
        pb.grad(f)(1.0, 2.0)
    with pytest.raises(NotImplementedError, match="its order"):
        pb.jvp(f, (1.0, 2.0), (1.0, 0.0))


def test_bessel_functions_at_zero():
    slopes = [pb.grad(f)(0.0) for f in (special.j0, special.j1, special.i1, special.i1e)]
    assert slopes == [0, 0.5, 0.5, 0.5]
    assert partial(special.j0, [2])(0.0) == -0.5


def test_scipys_ufuncs_dispatch():
    assert_allclose(pb.grad(scipy.special.digamma)(1.0), np.pi**2 / 6)
    assert_allclose(pb.grad(lambda x: scipy.special.jn(0, x))(1.0), -scipy.special.j1(1))


def test_shape_derivatives_in_closed_form():
    x = np.array([1e-3, 0.5, 1.9, 2.1, 30.0, 600.0])
    expected = np.exp(-x) * (np.log(x) + np.euler_gamma) + scipy.special.exp1(x)
    assert_allclose(partial(special.gammaincc, [1])(np.ones(6), x), expected, rtol=1e-12)
    x, a = np.array([1e-9, 0.3, 0.9, 0.999]), np.full(4, 2.5)
    for n in (1, 2, 3):  # betainc(a, 1, x) is x ** a
        expected = x**a * np.log(x) ** n
        assert_allclose(partial(special.betainc, [n])(a, 1.0, x), expected, rtol=1e-7)
        assert_allclose(partial(special.betaincc, [0, n])(1.0, a, 1 - x), expected, rtol=1e-6)


def test_shape_derivatives_at_the_ends_and_outside():
    x = np.array([0, np.inf, -1, np.nan])
    for orders in ([1], [2], [1, 1]):
        got = partial(special.gammainc, orders)(np.full(4, 3.0), x)
        assert_allclose(got, [0, 0, np.nan, np.nan])
    assert_allclose(partial(special.betainc, [1])(np.full(3, 2.0), 3.0, [0, 1, 2]), [0, 0, np.nan])
    assert pb.grad(special.gammainc, 1)(1.0, 0.0) == 1


@pytest.mark.slow
@pytest.mark.parametrize("a", [1e-4, 0.3, 1.0, 4.0, 37.5, 2000.0])
def test_gamma_shape_derivatives_against_mpmath(a):
    spread = np.sqrt(a) + 0.5
    for x in (a / 2, a, a + 0.99, a + 1.01, a + 3 * spread, a + 20 * spread):
        for orders in ([1, 0], [2, 0], [3, 0], [1, 1], [2, 1]):
            with mp.workdps(40):
                if x < a:
                    exact = mp.diff(lambda a, x: mp.gammainc(a, 0, x, True), (a, x), orders)
                else:
                    exact = -mp.diff(lambda a, x: mp.gammainc(a, x, mp.inf, True), (a, x), orders)
            floor = 1e-16 * (x <= a + 1.01)  # even derivatives cross zero near the mean
            assert_allclose(partial(special.gammainc, orders)(a, x), float(exact), 1e-9, floor)


@pytest.mark.slow
@pytest.mark.parametrize(("a", "b"), [(1e-3, 0.5), (0.5, 0.6), (2, 3), (40, 1), (150.5, 300)])
def test_beta_shape_derivatives_against_mpmath(a, b):
    for x in (0.02, a / (a + b), 0.5, 0.9):
        for orders in ([1, 0, 0], [0, 1, 0], [2, 0, 0], [1, 1, 0], [0, 2, 0], [1, 1, 1]):
            low = x < a / (a + b)
            tail = functools.partial(mp.betainc, regularized=True)

            def f(a, b, x, low=low, tail=tail):
                return tail(a, b, 0, x) if low else -tail(b, a, 0, 1 - x)

            with mp.workdps(40):
                exact = mp.diff(f, (a, b, x), orders)
            got = partial(special.betainc, orders)(float(a), float(b), x)
            assert_allclose(got, float(exact), rtol=1e-9)
