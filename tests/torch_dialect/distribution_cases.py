"""Distributions, each made by `(D, p)`: a library's module, and a source of its parameters."""

import numpy as np


class Parameters:
    """Seeded leaves, which are the same for either library."""

    def __init__(self, torch, dtype="float64", seed=0):
        self.torch, self.dtype, self.rng, self.leaves = (
            torch,
            dtype,
            np.random.default_rng(seed),
            [],
        )

    def between(self, low, high, *shape):
        numbers = self.rng.uniform(low, high, shape).astype(self.dtype)
        self.leaves.append(self.torch.tensor(numbers, requires_grad=True))
        return self.leaves[-1]

    def real(self, *shape):
        return self.between(-1.5, 1.5, *shape)

    def positive(self, *shape):
        return self.between(0.4, 2.5, *shape)

    def share(self, *shape):
        return self.between(0.1, 0.9, *shape)

    def definite(self, *shape):
        a = self.real(*shape)
        return a @ a.mT + self.torch.eye(shape[-1])


def _normal(D, p, *shape):
    return D.Normal(p.real(*shape), p.positive(*shape))


def _transformed(transforms, *shape):
    return lambda D, p: D.TransformedDistribution(_normal(D, p, *shape), transforms(D, p))


CASES = {
    "Normal": lambda D, p: D.Normal(p.real(2, 3), p.positive(3)),
    "Normal of a number": lambda D, p: D.Normal(0, p.positive()),
    "Laplace": lambda D, p: D.Laplace(p.real(3), p.positive(3)),
    "Cauchy": lambda D, p: D.Cauchy(p.real(3), p.positive(3)),
    "Gumbel": lambda D, p: D.Gumbel(p.real(3), p.positive(3)),
    "StudentT": lambda D, p: D.StudentT(p.between(6, 9, 3), p.real(3), p.positive(3)),
    "StudentT with no variance": lambda D, p: D.StudentT(p.between(0.5, 1.9, 5)),
    "Uniform": lambda D, p: D.Uniform(-p.positive(3), p.positive(2, 1)),
    "Exponential": lambda D, p: D.Exponential(p.positive(3)),
    "Gamma": lambda D, p: D.Gamma(p.positive(3), p.positive(3)),
    "Chi2": lambda D, p: D.Chi2(p.positive(3)),
    "Beta": lambda D, p: D.Beta(p.positive(6), p.positive(6)),
    "Dirichlet": lambda D, p: D.Dirichlet(p.positive(2, 3)),
    "Dirichlet with peaks": lambda D, p: D.Dirichlet(p.between(0.6, 0.9, 4, 3)),
    "LogNormal": lambda D, p: D.LogNormal(p.real(3), p.share(3) / 2),
    "HalfNormal": lambda D, p: D.HalfNormal(p.positive(3)),
    "HalfCauchy": lambda D, p: D.HalfCauchy(p.positive(3)),
    "Weibull": lambda D, p: D.Weibull(p.positive(3), 1 + p.positive(3)),
    "Pareto": lambda D, p: D.Pareto(p.torch.tensor(2.0).to(p.real().dtype), 8 + p.positive(3)),
    "InverseGamma": lambda D, p: D.InverseGamma(8 + p.positive(3), p.positive(3)),
    "LowRankMultivariateNormal": lambda D, p: D.LowRankMultivariateNormal(
        p.real(2, 3), p.real(3, 2), p.positive(3)
    ),
    "Bernoulli": lambda D, p: D.Bernoulli(p.share(3)),
    "Bernoulli of logits": lambda D, p: D.Bernoulli(logits=p.real(2, 3)),
    "Binomial": lambda D, p: D.Binomial(7, p.share(3)),
    "Binomial of logits": lambda D, p: D.Binomial(p.torch.tensor([4, 4]), logits=p.real(3, 1)),
    "Geometric": lambda D, p: D.Geometric(p.share(3)),
    "NegativeBinomial": lambda D, p: D.NegativeBinomial(p.positive(3), logits=p.real(3)),
    "Poisson": lambda D, p: D.Poisson(p.positive(3)),
    "Categorical": lambda D, p: D.Categorical(p.positive(2, 4)),
    "Categorical of logits": lambda D, p: D.Categorical(logits=p.real(4)),
    "Categorical with a mask": lambda D, p: D.Categorical(
        logits=p.real(2, 3).masked_fill(p.torch.arange(3) == 1, -np.inf)
    ),
    "OneHotCategorical": lambda D, p: D.OneHotCategorical(logits=p.real(2, 4)),
    "OneHotCategoricalStraightThrough": lambda D, p: D.OneHotCategoricalStraightThrough(p.share(4)),
    "RelaxedBernoulli": lambda D, p: D.RelaxedBernoulli(1 + p.positive(), p.share(3)),
    "RelaxedOneHotCategorical": lambda D, p: D.RelaxedOneHotCategorical(
        1 + p.positive(), logits=p.real(2, 3)
    ),
    "Multinomial": lambda D, p: D.Multinomial(5, p.positive(2, 3)),
    "MultivariateNormal": lambda D, p: D.MultivariateNormal(p.real(2, 3), p.definite(3, 3)),
    "MultivariateNormal of a precision": lambda D, p: D.MultivariateNormal(
        p.real(3), precision_matrix=p.definite(2, 3, 3)
    ),
    "MultivariateNormal of a factor": lambda D, p: D.MultivariateNormal(
        p.real(3), scale_tril=p.positive(3, 3).tril()
    ),
    "Independent": lambda D, p: D.Independent(_normal(D, p, 2, 3), 1),
    "MixtureSameFamily": lambda D, p: D.MixtureSameFamily(
        D.Categorical(logits=p.real(2, 3)), _normal(D, p, 2, 3)
    ),
    "MixtureSameFamily of vectors": lambda D, p: D.MixtureSameFamily(
        D.Categorical(p.share(3)), D.Independent(_normal(D, p, 3, 2), 1)
    ),
    "squashed": _transformed(lambda D, p: [D.AffineTransform(0, 0.3), D.TanhTransform()], 3),
    "falling": _transformed(
        lambda D, p: [D.ExpTransform(), D.AffineTransform(p.real(2, 1), -p.positive(3))], 3
    ),
    "composed": _transformed(
        lambda D, p: D.ComposeTransform(
            [D.SigmoidTransform(), D.PowerTransform(p.positive(3)), D.SoftplusTransform().inv]
        ),
        3,
    ),
    "of events": _transformed(lambda D, p: D.AffineTransform(1, p.positive(3), event_dim=1), 2, 3),
    "to shares": _transformed(
        lambda D, p: [D.AffineTransform(0, 0.5), D.biject_to(D.constraints.simplex)], 2, 3
    ),
    "to an interval": _transformed(lambda D, p: D.biject_to(D.constraints.interval(-1, 3)), 3),
}
