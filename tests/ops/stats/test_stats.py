"""The distributions against SciPy's, inside and outside their supports."""

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import pullback as pb
from pullback import stats

POINTS = np.array([-np.inf, -3, 0, 0.25, 1, 2, 2.5, 5, 6, 40, np.nan])
SHAPES = {
    "norm": (),
    "expon": (),
    "t": (3.5,),
    "gamma": (2.5,),
    "chi2": (3.0,),
    "lognorm": (0.7,),
    "weibull_min": (1.5,),
    "beta": (2.0, 0.5),
    "poisson": (2.5,),
    "binom": (5, 0.3),
}
DISCRETE = ("poisson", "binom")


def methods(name):
    densities = ["logpmf", "pmf"] if name in DISCRETE else ["logpdf", "pdf"]
    return densities + ([] if name == "t" else ["cdf", "sf", "logcdf", "logsf"])


@pytest.mark.parametrize("name", SHAPES)
def test_values(name):
    for options in ({}, {"loc": -1} if name in DISCRETE else {"loc": -1, "scale": 3.0}):
        ours, theirs = (getattr(m, name)(*SHAPES[name], **options) for m in (stats, scipy.stats))
        for method in methods(name):
            with np.errstate(all="ignore"):
                expected = getattr(theirs, method)(POINTS)
            assert_allclose(getattr(ours, method)(POINTS).numpy(), expected, 1e-11, 1e-15)


@pytest.mark.parametrize("name", [name for name in SHAPES if name not in ("norm", "t")])
def test_points_outside_the_support_do_not_touch_the_derivatives(name):
    *fixed, last = SHAPES[name] or (-0.5,)
    inside = 1 if name in DISCRETE else 0.5
    for method in methods(name):
        f = getattr(getattr(stats, name), method)

        def total(parameter, x, f=f):
            return pb.sum(f(x, *fixed, parameter))

        for derivative in (pb.grad(total), pb.grad(pb.grad(total)), pb.hessian(total)):
            alone = derivative(last, np.array([inside]))
            assert np.isfinite(alone)
            assert_allclose(derivative(last, np.array([-2, inside, np.inf])), alone)


def test_invalid_parameters_give_nan_with_a_nan_gradient():
    for f in (
        lambda p: stats.norm.logpdf(1.0, 0, p),
        lambda p: stats.gamma.logpdf(1.0, p),
        lambda p: stats.poisson.logpmf(0, p),
        lambda p: stats.binom.logpmf(0, 3, p),
    ):
        assert np.isnan(pb.value_and_grad(f)(-0.5)).all()


def test_parameters_on_their_boundary():
    assert pb.value_and_grad(lambda mu: stats.poisson.logpmf(0, mu))(0.0) == (0, -1)
    assert_allclose(pb.value_and_grad(lambda p: stats.binom.logpmf(4, 4, p))(1.0), (0, 4), 0, 1e-14)
    assert pb.grad(lambda x: stats.t.logpdf(x, np.inf))(2.0) == -2
    assert_allclose(stats.t.logpdf(2.0, 1e12).item(), scipy.stats.norm.logpdf(2.0))


@pytest.mark.parametrize(
    ("x", "mean", "cov"),
    [
        ([0.5, 1.0, 2.0], 1.0, 2.0),
        (0.5, None, 1),
        ([0.5, 1.0], [0.0, 1.0], [2.0, 3.0]),
        ([[0.5, 1.0]], [1.0, 0.0], 2.0),
        (np.arange(12.0).reshape(2, 3, 2), [1.0, 0.0], [[2.0, 0.5], [0.5, 1.0]]),
    ],
)
def test_multivariate_normal_takes_scipys_shapes(x, mean, cov):
    expected = scipy.stats.multivariate_normal.logpdf(x, mean, cov)
    assert_allclose(stats.multivariate_normal.logpdf(x, mean, cov).numpy(), expected, strict=True)
    assert_allclose(stats.multivariate_normal(mean, cov).pdf(x).numpy(), np.exp(expected))


def test_multivariate_normal_with_a_stack_of_covariances():
    covariances = np.array([[[2.0, 0.5], [0.5, 1.0]], [[1.0, 0.0], [0.0, 3.0]]])
    expected = [scipy.stats.multivariate_normal.logpdf([1, 2], None, c) for c in covariances]
    assert_allclose(stats.multivariate_normal.logpdf([1, 2], None, covariances).numpy(), expected)


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"gamma has the parameters \(a, loc=0, scale=1\)"):
        stats.gamma.logpdf(1.0)
    with pytest.raises(pb.ShapeError, match="2 dimensions"):
        stats.multivariate_normal.logpdf(np.ones(3), np.ones(2), np.eye(2))
