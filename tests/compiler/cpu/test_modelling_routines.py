"""The routines for factors, filters and quantiles agree with eager code, and call no Python."""

import numpy as np
import pytest
from compiler.cpu.test_routines import assert_agree, draw, eagerly, natively

import pullback as pb
from pullback import linalg
from pullback.ops.linalg.schur import logm_p, sqrtm_p

pytestmark = pytest.mark.slow

CASES = [(3, (), np.float64), (18, (2,), np.complex64)]


@pytest.mark.parametrize(("n", "stack", "dtype"), CASES)
def test_linear_algebra(n, stack, dtype):
    def function(a, b):
        return [
            *linalg.lu(b, p_indices=True),
            *linalg.eigh(a, "U"),
            linalg.solve_banded((1, 1), a[..., :3, :], b),
            linalg.solve_banded((0, 2), a[..., :3, :], b),
            linalg.solve_sylvester(a, a[..., :2, :2], b),
            sqrtm_p(a),
            logm_p(a),
        ]

    rng = np.random.default_rng(n)
    a = draw(rng, (*stack, n, n), dtype) + n * np.eye(n, dtype=dtype)
    b = draw(rng, (*stack, n, 2), dtype)
    assert_agree(natively(function, a, b), eagerly(function, a, b))


@pytest.mark.parametrize(("order", "stack", "dtype"), [(2, (9,), np.float64), CASES[1]])
def test_feedback(order, stack, dtype):
    def function(a, x):
        return pb.signal.lfilter(a[:1], a, x)

    rng = np.random.default_rng(order)
    a, x = draw(rng, order + 1, dtype), draw(rng, (*stack, 30), dtype)
    a[0] = 2 * order
    assert_agree(natively(function, a, x), eagerly(function, a, x))


def test_the_search_for_a_count():
    def function(q):
        return [pb.stats.nbinom.isf(q, 0.3, 1e-4), pb.stats.binom.ppf(q, 9, 0.5)]

    q = np.array([1e-200, 1e-3, 0.5, 1 - 1e-12, np.nan])
    assert_agree(natively(function, q), eagerly(function, q), 0)


def test_the_slope_of_a_gamma_quantile_in_its_shape():
    slope = pb.grad(lambda a, q: pb.special.gammaincinv(a, q).sum())
    a, q = np.meshgrid([1e-3, 0.5, 1, 3, 40.5, 5000], [0, 1e-30, 0.01, 0.6, 0.9, 1 - 1e-14])
    np.testing.assert_allclose(*natively(slope, a, q), slope(a, q), rtol=1e-10)


def test_a_function_of_small_matrices_stays_native_at_ties():
    def function(a):
        return [linalg.eigh_function(np.exp, a)]

    a = np.eye(3) + np.arange(9.0)[:, None, None]
    assert_agree(natively(function, a), eagerly(function, a))


def test_failures_are_eager_ones():
    with pytest.raises(linalg.LinAlgError, match="0j"):
        pb.jit(sqrtm_p)(np.array([[-1.0, 1], [0, 2]]))
    with pytest.raises(linalg.LinAlgError, match="singular"):
        pb.jit(lambda ab: linalg.solve_banded((1, 1), ab, ab[0]))(np.zeros((3, 3)))
