"""The samplers that have a shape parameter."""

import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import pullback as pb


@pytest.mark.parametrize(
    ("name", "args", "reference"),
    [
        ("gamma", (0.05, 2.0), scipy.stats.gamma(0.05, scale=2)),
        ("standard_gamma", (3,), scipy.stats.gamma(3)),
        ("gamma", (1e7,), scipy.stats.gamma(1e7)),
        ("chisquare", (2.5,), scipy.stats.chi2(2.5)),
        ("standard_t", (1.5,), scipy.stats.t(1.5)),
        ("beta", (0.3, 4), scipy.stats.beta(0.3, 4)),
    ],
)
def test_continuous_draws_follow_their_distribution(name, args, reference):
    draws = getattr(pb.Generator(1), name)(*args, size=3000).numpy()
    assert scipy.stats.kstest(draws, reference.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("name", "args", "reference"),
    [
        *[("poisson", (mean,), scipy.stats.poisson(mean)) for mean in (0.01, 3.5, 1e4)],
        ("binomial", (12, 0.9), scipy.stats.binom(12, 0.9)),
        ("negative_binomial", (0.2, 0.01), scipy.stats.nbinom(0.2, 0.01)),
    ],
)
def test_counts_are_the_quantiles_of_uniform_numbers(name, args, reference):
    draws = getattr(pb.Generator(1), name)(*args, size=500).numpy()
    assert draws.dtype == np.int64
    assert_array_equal(draws, reference.ppf(pb.Generator(1).random(500).numpy()))


@pytest.mark.parametrize("shape", [1e-3, 9999.0, 10001.0])
def test_each_formula_for_a_gamma_draw_is_its_quantile(shape):
    expected = scipy.special.gammaincinv(shape, pb.Generator(2).random(200).numpy())
    assert_allclose(pb.Generator(2).gamma(shape, size=200), expected, rtol=1e-10, atol=1e-300)


def test_tiny_concentrations_still_give_shares():
    alpha = np.array([1e-5, 3e-5, 0])
    shares = pb.Generator(3).dirichlet(alpha, 4000).numpy()
    assert_allclose(shares.sum(-1), 1)
    assert_allclose(shares.mean(0), [0.25, 0.75, 0], atol=0.03)


def test_the_gradient_of_a_mean_is_that_of_the_expectation():
    alpha = np.array([0.5, 2.0, 1.5])
    gradient = pb.grad(lambda a: pb.Generator(4).dirichlet(a, 4000)[:, 0].mean())(alpha)
    assert_allclose(gradient, np.array([3.5, -0.5, -0.5]) / 16, rtol=0.05)
    assert_allclose(pb.grad(lambda a: pb.Generator(4).gamma(a, size=99).mean())(1e12), 1, 1e-5)


def test_ends_of_the_parameters():
    rng = pb.Generator(5)
    assert rng.gamma(0.0).item() == rng.poisson(0).item() == rng.binomial(0, 0.5).item() == 0
    assert rng.binomial(7, [0, 1]).tolist() == [0, 7]
    assert rng.negative_binomial(3, 1.0).item() == 0
    assert rng.beta(np.ones(2, np.float32), 2.0, (3, 2)).dtype == np.float32
    assert rng.dirichlet(np.ones((4, 2)), (3, 4)).shape == (3, 4, 2)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("gamma", (-1,)),
        ("beta", (1, 0)),
        ("dirichlet", ([1, -1],)),
        ("dirichlet", (1.0,)),
        ("poisson", (np.nan,)),
        ("binomial", (2.5, 0.5)),
        ("negative_binomial", (2, 0)),
    ],
)
def test_bad_parameters(name, args):
    with pytest.raises(ValueError, match=r"draw|concentrations"):
        getattr(pb.Generator(0), name)(*args)


def test_compiled_draws_and_errors_are_eager_ones():
    rng = pb.Generator(0)

    def draw(a):
        return rng.gamma(a), rng.poisson(100 * a)

    compiled, a = pb.jit(draw), np.array([0.01, 1.0, 30.0])
    expected = [draw(a), draw(a)]
    rng.manual_seed(0)
    assert_allclose([compiled(a), compiled(a)], expected, rtol=1e-12)
    with pytest.raises(ValueError, match="cannot be negative"):
        compiled(-a)
