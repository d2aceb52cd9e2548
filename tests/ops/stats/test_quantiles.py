"""Quantiles, and the distributions that are made from others, in the middle and in the tails."""

import math

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import pullback as pb
from pullback import stats

CONTINUOUS = {
    "norm": (), "cauchy": (), "halfnorm": (), "expon": (), "t": (2.5,), "gamma": (0.7,),
    "chi2": (5.0,), "weibull_min": (1.5,), "lognorm": (0.8,), "beta": (2.0, 0.6),
}  # fmt: skip
DISCRETE = {"poisson": (3.5,), "binom": (11, 0.3), "nbinom": (2.5, 0.2)}
LEVELS = np.array([-0.1, 0, 1e-9, 0.2, 0.51, 0.9, 1 - 1e-6, 1, 1.1, np.nan])


@pytest.mark.parametrize("name", [*CONTINUOUS, *DISCRETE])
def test_quantiles_are_scipys(name):
    args = (*CONTINUOUS[name], -1, 2) if name in CONTINUOUS else (*DISCRETE[name], 2)
    ours, theirs = getattr(stats, name)(*args), getattr(scipy.stats, name)(*args)
    assert_allclose(ours.ppf(LEVELS), theirs.ppf(LEVELS), rtol=1e-9)
    assert_allclose(ours.isf(LEVELS), theirs.isf(LEVELS), rtol=1e-9)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_quantile_undoes_its_tail_to_second_order(name):
    family, q = getattr(stats, name), np.array([1e-7, 0.3, 0.5, 0.8])

    def there_and_back(parameters):
        lower = family.cdf(family.ppf(q, *parameters), *parameters)
        return ((lower + family.sf(family.isf(q[1:2], *parameters), *parameters)) / q**0.5).sum()

    point = np.array([*CONTINUOUS[name], 0.0, 2.0])
    ones = np.eye(len(point))[0] + np.eye(len(point))[-1]
    for derivative in pb.jvp(pb.grad(there_and_back), (point,), (ones,)):
        assert_allclose(np.delete(derivative, -2), 0, atol=1e-8)


@pytest.mark.parametrize("name", DISCRETE)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_quantile_of_a_counts_own_probability_is_that_count(name, dtype):
    family, counts = getattr(stats, name)(*DISCRETE[name]), np.arange(9, dtype=dtype)
    assert_array_equal(family.ppf(family.cdf(counts)).numpy(), counts, strict=True)
    assert_array_equal(family.isf(family.sf(counts)), counts)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [("t", (0.4,)), ("t", (np.inf,)), ("cauchy", ()), ("halfnorm", ()), ("nbinom", (2.5, 0.2))],
)
def test_tails_and_densities_are_scipys(name, shapes):
    x = np.array([-np.inf, -25, -1.5, 0, 0.5, 1, 3, 25, np.inf, np.nan])
    for method in ("logpmf" if name in DISCRETE else "logpdf", "cdf", "sf", "logcdf", "logsf"):
        with np.errstate(invalid="ignore"):
            expected = getattr(getattr(scipy.stats, name), method)(x, *shapes)
        expected[-2] = -np.inf if method == "logpmf" else expected[-2]  # SciPy has NaN
        assert_allclose(getattr(getattr(stats, name), method)(x, *shapes), expected, 1e-11, 1e-15)


def with_two_derivatives(f, x):
    return [f(x).item(), pb.grad(f)(x), pb.grad(pb.grad(f))(x)]


PI = math.log(math.pi)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (stats.cauchy.logpdf, np.float32(1e18), [-2 * math.log(1e18) - PI, -2e-18, 2e-36]),
        (stats.cauchy.logpdf, 1e300, [-600 * math.log(10) - PI, -2e-300, 0]),
        (stats.cauchy.logsf, 1e150, [-math.log(1e150) - PI, -1e-150, 1e-300]),
        (stats.cauchy.sf, 1e100, np.array([1e-100, -1e-200, 2e-300]) / math.pi),
        (stats.cauchy.logcdf, 1e20, np.array([-1e-20, 1e-40, -2e-60]) / math.pi),
        (stats.cauchy.ppf, 1e-100, np.array([-1e100, 1e200, -2e300]) / math.pi),
        (stats.halfnorm.logsf, np.float32(1e4), [-5e7 - 9.436, -1e4, -1]),
        (lambda x: stats.t.logsf(x, 1), 1e150, [-math.log(1e150) - PI, -1e-150, 1e-300]),
        (lambda x: stats.t.cdf(x, 2), 0.0, [0.5, 8**-0.5, 0]),
        # To first order in 1 / df, the tail is the normal one plus pdf(t) * (t + t**3) / (4 * df).
        (
            lambda df: stats.t.sf(1, df),
            1e12,
            [0.15865525393, *scipy.stats.norm.pdf(1) / 2 * np.array([-1e-24, 2e-36])],
        ),
    ],
)
def test_far_out(f, x, expected):
    assert_allclose(with_two_derivatives(f, x), expected, rtol=1e-6)


@pytest.mark.parametrize("family", [stats.t(1.5), stats.t(5), stats.beta(3, 3), stats.beta(5, 50)])
def test_quantiles_of_tiny_levels(family):
    levels = 10.0 ** -np.arange(1, 300, 3)
    assert_allclose(family.cdf(family.ppf(q=levels)), levels, rtol=1e-11)


def test_shares_are_scipys():
    alpha, x = np.array([0.5, 1, 7]), np.array([[0.2, 0.5], [0.1, 0], [0.7, 0.5]])
    for points in (x, x[:2], x[:, 0], x[:, :1]):
        expected = scipy.stats.dirichlet.logpdf(points, alpha)
        assert_allclose(stats.dirichlet(alpha).logpdf(points).numpy(), expected, strict=True)
    counts, n = np.array([[1, 0, 3], [0, 4, 0], [1, 1, 1], [-1, 2, 3], [0, 0, 0]]), [4, 4, 4, 4, 0]
    for p in x.T:
        assert_allclose(
            stats.multinomial(n, p).pmf(counts), scipy.stats.multinomial.pmf(counts, n, p)
        )
    assert_allclose(pb.grad(stats.multinomial.logpmf, 2)(counts[0], 4, x[:, 1]), [2, 0, 6])


def test_what_is_no_set_of_shares():
    assert stats.dirichlet.logpdf([0.5, 0.6], [1, 2]).item() == -np.inf
    assert np.isnan(stats.dirichlet.logpdf([0.5, 0.5], [1, -2]).item())
    assert np.isnan(stats.multinomial.logpmf([1, 1], 2, [0.5, 0.6]).item())
    with pytest.raises(pb.ShapeError, match="first axis"):
        stats.dirichlet.logpdf(np.full((5, 2), 0.5), [1, 2])


def test_large_terms_do_not_cancel_in_single_precision():
    n, halves = np.float32(2e6), np.float32([0.5, 0.5])
    peak = -0.5 * math.log(math.pi * n / 2)  # that of the normal limit, of variance n / 4
    assert_allclose(stats.multinomial.logpmf(n * halves, n, halves), peak, rtol=1e-6)
    assert_allclose(stats.dirichlet.logpdf(halves, n * halves), peak + math.log(n), rtol=1e-6)
    assert_allclose(stats.nbinom.logpmf(n / 2, n / 2, 0.5), peak - math.log(2), rtol=1e-6)
