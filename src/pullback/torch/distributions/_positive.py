"""The gamma distribution and its relatives."""

from typing import Any, ClassVar

from pullback import special
from pullback.ops.special.extremes import log_beta_density, log_gamma_density
from pullback.torch import _functions as torch
from pullback.torch._askers import speak_torch
from pullback.torch._types import finfo
from pullback.torch.distributions import constraints
from pullback.torch.distributions.distribution import Family
from pullback.torch.distributions.utils import _at_least_tiny, _draw, _in_double

__all__ = ["Beta", "Chi2", "Exponential", "Gamma"]

speak_torch(__name__)


def inside_unit(x: Any) -> Any:
    """A drawn share that has not been rounded to 0 or to 1."""
    limits = finfo(x.dtype)
    return torch.clamp(x, limits.tiny, 1 - limits.eps / 2)


class Exponential(Family):
    """The waiting time for an event that comes at this rate."""

    arg_constraints: ClassVar[Any] = {"rate": constraints.positive}
    support, has_rsample = constraints.nonnegative, True
    rate: Any

    def __init__(self, rate: Any, validate_args: Any = None) -> None:
        self._set_parameters(validate_args, rate=rate)

    @property
    def mean(self) -> Any:
        return 1 / self.rate

    @property
    def mode(self) -> Any:
        return torch.zeros_like(self.rate)

    @property
    def variance(self) -> Any:
        return self.rate**-2

    def rsample(self, sample_shape: Any = ()) -> Any:
        return _draw("exponential", self._extended_shape(sample_shape), self.rate) / self.rate

    def log_prob(self, value: Any) -> Any:
        return self.rate.log() - self.rate * self._checked(value)

    def cdf(self, value: Any) -> Any:
        return -torch.expm1(-self.rate * self._checked(value))

    def icdf(self, value: Any) -> Any:
        return -torch.log1p(-value) / self.rate

    def entropy(self) -> Any:
        return 1 - self.rate.log()


class Gamma(Family):
    """The gamma distribution of shape `concentration` and scale `1 / rate`."""

    arg_constraints: ClassVar[Any] = dict.fromkeys(("concentration", "rate"), constraints.positive)
    support, has_rsample = constraints.nonnegative, True
    concentration: Any
    rate: Any

    def __init__(self, concentration: Any, rate: Any, validate_args: Any = None) -> None:
        self._set_parameters(validate_args, concentration=concentration, rate=rate)

    @property
    def mean(self) -> Any:
        return self.concentration / self.rate

    @property
    def mode(self) -> Any:
        return torch.clamp((self.concentration - 1) / self.rate, min=0)

    @property
    def variance(self) -> Any:
        return self.concentration / self.rate**2

    def rsample(self, sample_shape: Any = ()) -> Any:
        shape, a = self._extended_shape(sample_shape), self.concentration
        return _at_least_tiny(_draw("standard_gamma", shape, a, a) / self.rate)

    def log_prob(self, value: Any) -> Any:
        a, x = self.concentration, self._checked(torch.as_tensor(value, dtype=self.rate.dtype))
        return _in_double(lambda a, b, x: log_gamma_density(a, b * x) + b.log(), a, self.rate, x)

    def cdf(self, value: Any) -> Any:
        return torch.igamma(self.concentration, self.rate * self._checked(value))

    def entropy(self) -> Any:
        def formula(a: Any, rate: Any) -> Any:
            return a + torch.lgamma(a) + (1 - a) * torch.digamma(a) - rate.log()

        return _in_double(formula, self.concentration, self.rate)


class Chi2(Gamma):
    """The sum of `df` squares of standard normal numbers."""

    def __init__(self, df: Any, validate_args: Any = None) -> None:
        super().__init__(0.5 * df, 0.5, validate_args)

    @property
    def df(self) -> Any:
        return 2 * self.concentration


class Beta(Family):
    """The beta distribution, whose density goes as `x ** (a - 1) * (1 - x) ** (b - 1)`."""

    arg_constraints: ClassVar[Any] = dict.fromkeys(
        ("concentration1", "concentration0"), constraints.positive
    )
    support, has_rsample = constraints.unit_interval, True
    concentration1: Any
    concentration0: Any

    def __init__(self, concentration1: Any, concentration0: Any, validate_args: Any = None) -> None:
        self._set_parameters(
            validate_args, concentration1=concentration1, concentration0=concentration0
        )

    @property
    def mean(self) -> Any:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    @property
    def mode(self) -> Any:
        a, b = (torch.clamp(x - 1, min=0) for x in (self.concentration1, self.concentration0))
        is_u_shaped = (self.concentration1 < 1) & (self.concentration0 < 1)
        return torch.where(is_u_shaped, 1, a / (a + b))

    @property
    def variance(self) -> Any:
        a, b = self.concentration1, self.concentration0
        return a * b / ((a + b) ** 2 * (a + b + 1))

    def rsample(self, sample_shape: Any = ()) -> Any:
        a, b = self.concentration1, self.concentration0
        return inside_unit(_draw("beta", self._extended_shape(sample_shape), a, a, b))

    def log_prob(self, value: Any) -> Any:
        a, b, x = self.concentration1, self.concentration0, self._checked(value)
        return _in_double(log_beta_density, a, b, x)

    def entropy(self) -> Any:
        def formula(a: Any, b: Any) -> Any:
            own = (a - 1) * torch.digamma(a) + (b - 1) * torch.digamma(b)
            return (a + b - 2) * torch.digamma(a + b) - own + special.betaln(a, b)

        return _in_double(formula, self.concentration1, self.concentration0)
