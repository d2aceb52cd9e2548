"""float32 distributions where large terms cancel or a probability underflows, against mpmath."""

import mpmath as mp
import pytest

from pullback import torch
from pullback.torch import distributions as D

t, log, gammaln, kl = torch.tensor, mp.log, mp.loggamma, D.kl_divergence
N, P = 2.0**20, 2.0**-30


def log_choose(n, k):
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def student(df):
    peak = gammaln((df + 1) / 2) - gammaln(df / 2) - log(df * mp.pi) / 2
    return peak - (df + 1) / 2 * mp.log1p(1 / df)


def beta(a):
    return gammaln(a + N) - gammaln(a) - gammaln(N) - (a + N - 2) * log(2)


def gamma_entropy(a):
    return a + gammaln(a) + (1 - a) * mp.digamma(a)


# Each has our function of a parameter, the true one, and the point.
CASES = {
    "poisson": (
        lambda r: D.Poisson(r).log_prob(t(N)),
        lambda r: N * log(r) - r - gammaln(N + 1),
        N + 512,
    ),
    "gamma": (
        lambda a: D.Gamma(a, 1.0).log_prob(t(N)),
        lambda a: (a - 1) * log(N) - N - gammaln(a),
        N,
    ),
    "beta": (lambda a: D.Beta(a, N).log_prob(t(0.5)), beta, N + 64),
    "dirichlet": (
        lambda a: D.Dirichlet(torch.stack([a, t(N)])).log_prob(t([0.5, 0.5])),
        beta,
        N + 64,
    ),
    "student": (lambda df: D.StudentT(df).log_prob(t(1.0)), student, 1e4),
    "cauchy": (
        lambda x: D.Cauchy(0.0, 1.0).log_prob(x),
        lambda x: -log(mp.pi * (1 + x * x)),
        2.0**70,
    ),
    "cauchy tail": (lambda x: D.Cauchy(0.0, 1.0).cdf(x), lambda x: mp.atan(-1 / x) / mp.pi, -1e9),
    "quantile": (
        lambda q: D.Normal(0.0, 1.0).icdf(q),
        lambda q: mp.sqrt(2) * mp.erfinv(2 * q - 1),
        P,
    ),
    "half normal": (lambda x: D.HalfNormal(1.0).cdf(x), lambda x: mp.erf(x / mp.sqrt(2)), P),
    "binomial": (
        lambda p: D.Binomial(N, p).log_prob(t(3.0)),
        lambda p: log_choose(N, 3) + 3 * log(p) + (N - 3) * mp.log1p(-p),
        P,
    ),
    "negative binomial": (
        lambda n: D.NegativeBinomial(n, t(0.5)).log_prob(t(N)),
        lambda n: log_choose(n + N - 1, N) - (n + N) * log(2),
        N + 64,
    ),
    "multinomial": (
        lambda x: D.Multinomial(int(N), logits=torch.stack([x, t(0.0)])).log_prob(t([N / 2] * 2)),
        lambda x: log_choose(N, N / 2) + N / 2 * x - N * mp.log1p(mp.exp(x)),
        2.0**-3,
    ),
    "geometric": (
        lambda x: D.Geometric(logits=x).log_prob(t(2.0)),
        lambda x: x - 3 * mp.log1p(mp.exp(x)),
        30.0,
    ),
    "variance": (lambda x: D.Bernoulli(logits=x).variance, lambda x: mp.sech(x / 2) ** 2 / 4, 30.0),
    "entropy": (lambda a: D.Gamma(a, 1.0).entropy(), gamma_entropy, N),
    "close rates": (
        lambda r: kl(D.Poisson(r), D.Poisson(N)),
        lambda r: r * log(r / N) + N - r,
        N + 64,
    ),
    "weibull": (lambda x: D.Weibull(1.0, 10.0).log_prob(x), lambda x: log(10 * x**9) - x**10, P),
    "inverse gamma": (
        lambda x: D.InverseGamma(2.0, 1.0).log_prob(x),
        lambda x: -3 * log(x) - 1 / x,
        2.0**70,
    ),
    "close normals": (lambda x: kl(D.Normal(x, 1.0), D.Normal(0.0, 1.0)), lambda x: x * x / 2, P),
    "sure choice": (
        lambda x: kl(D.Categorical(t([0.5, 0.5])), D.Categorical(logits=torch.stack([x, t(0.0)]))),
        lambda x: mp.log1p(mp.exp(x)) - x / 2 - log(2),
        200.0,
    ),
}


def test_renorm_of_halves_whose_length_overflows():
    found = torch.renorm(t([[4.5e4, 6e4]]).half(), 2, 0, 1.0)
    assert found.dtype == torch.float16
    assert found[0].tolist() == pytest.approx([0.6, 0.8], rel=2e-3)


@pytest.mark.parametrize(
    "run",
    [lambda f: f, pytest.param(torch.compile, marks=pytest.mark.slow)],
    ids=["eager", "compiled"],
)
@pytest.mark.parametrize("name", CASES)
def test_value_and_slope(name, run):
    ours, true, point = CASES[name]
    slope, value = run(torch.func.grad_and_value(ours))(t(point))
    assert value.dtype == slope.dtype == torch.float32
    with mp.workdps(60):
        assert value.item() == pytest.approx(float(true(mp.mpf(point))), rel=1e-5, abs=0)
        assert slope.item() == pytest.approx(float(mp.diff(true, point)), rel=1e-4, abs=0)
