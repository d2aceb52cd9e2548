"""Random tensors, the same eagerly and compiled. The functions draw from `default_generator`."""

from pullback.random.distributions import Generator

__all__ = [
    "Generator", "bernoulli", "beta", "binomial", "categorical", "chisquare", "choice",
    "default_generator", "default_rng", "dirichlet", "exponential", "gamma", "gumbel", "integers",
    "laplace", "load_state_dict", "logistic", "lognormal", "manual_seed", "negative_binomial",
    "normal", "permutation", "poisson", "random", "seed", "shuffle", "standard_gamma",
    "standard_normal", "standard_t", "state_dict", "uniform",
]  # fmt: skip

default_generator = Generator()

bernoulli = default_generator.bernoulli
beta = default_generator.beta
binomial = default_generator.binomial
categorical = default_generator.categorical
chisquare = default_generator.chisquare
choice = default_generator.choice
dirichlet = default_generator.dirichlet
exponential = default_generator.exponential
gamma = default_generator.gamma
gumbel = default_generator.gumbel
integers = default_generator.integers
laplace = default_generator.laplace
load_state_dict = default_generator.load_state_dict
logistic = default_generator.logistic
lognormal = default_generator.lognormal
manual_seed = seed = default_generator.manual_seed
negative_binomial = default_generator.negative_binomial
normal = default_generator.normal
permutation = default_generator.permutation
poisson = default_generator.poisson
random = default_generator.random
shuffle = default_generator.shuffle
standard_gamma = default_generator.standard_gamma
standard_normal = default_generator.standard_normal
standard_t = default_generator.standard_t
state_dict = default_generator.state_dict
uniform = default_generator.uniform


def default_rng(seed: int | Generator | None = None) -> Generator:
    """A new generator with this seed. A generator is returned as it is."""
    return seed if isinstance(seed, Generator) else Generator(seed)
