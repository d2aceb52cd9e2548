"""Random tensors, the same eagerly and compiled. The functions draw from `default_generator`."""

from pullback.random.distributions import Generator

__all__ = [
    "Generator", "bernoulli", "categorical", "choice", "default_generator", "default_rng",
    "exponential", "gumbel", "integers", "laplace", "load_state_dict", "logistic", "lognormal",
    "manual_seed", "normal", "permutation", "random", "seed", "shuffle", "standard_normal",
    "state_dict", "uniform",
]  # fmt: skip

default_generator = Generator()

bernoulli = default_generator.bernoulli
categorical = default_generator.categorical
choice = default_generator.choice
exponential = default_generator.exponential
gumbel = default_generator.gumbel
integers = default_generator.integers
laplace = default_generator.laplace
load_state_dict = default_generator.load_state_dict
logistic = default_generator.logistic
lognormal = default_generator.lognormal
manual_seed = seed = default_generator.manual_seed
normal = default_generator.normal
permutation = default_generator.permutation
random = default_generator.random
shuffle = default_generator.shuffle
standard_normal = default_generator.standard_normal
state_dict = default_generator.state_dict
uniform = default_generator.uniform


def default_rng(seed: int | Generator | None = None) -> Generator:
    """A new generator with this seed. A generator is returned as it is."""
    return seed if isinstance(seed, Generator) else Generator(seed)
