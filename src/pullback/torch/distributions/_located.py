"""Distributions on the real line that have a location and a scale, and the uniform one."""

import math
from typing import Any, ClassVar

import numpy as np

from pullback import special, stats
from pullback.ops.special.student import log_t_density
from pullback.torch import _functions as torch
from pullback.torch._askers import speak_torch
from pullback.torch.distributions import constraints
from pullback.torch.distributions.distribution import Family
from pullback.torch.distributions.utils import _draw, _in_double

__all__ = ["Cauchy", "Gumbel", "Laplace", "Normal", "StudentT", "Uniform"]

speak_torch(__name__)

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class _Located(Family):
    """`loc + scale * z`, for a standard `z` whose mode is 0."""

    arg_constraints: ClassVar[Any] = {"loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True
    loc: Any
    scale: Any

    def __init__(self, loc: Any, scale: Any, validate_args: Any = None) -> None:
        self._set_parameters(validate_args, loc=loc, scale=scale)

    def _noise(self, shape: Any) -> Any:
        raise NotImplementedError

    def _log_density(self, z: Any) -> Any:
        raise NotImplementedError

    def _standard(self, value: Any) -> Any:
        return (self._checked(value) - self.loc) / self.scale

    @property
    def mean(self) -> Any:
        return self.loc

    @property
    def mode(self) -> Any:
        return self.loc

    def rsample(self, sample_shape: Any = ()) -> Any:
        return self.loc + self._noise(self._extended_shape(sample_shape)) * self.scale

    def log_prob(self, value: Any) -> Any:
        return self._log_density(self._standard(value)) - self.scale.log()


class Normal(_Located):
    """The normal distribution of mean `loc` and standard deviation `scale`."""

    def _noise(self, shape: Any) -> Any:
        return _draw("standard_normal", shape, self.loc)

    def _log_density(self, z: Any) -> Any:
        return -0.5 * (z * z) - LOG_ROOT_TWO_PI

    @property
    def stddev(self) -> Any:
        return self.scale

    @property
    def variance(self) -> Any:
        return self.scale**2

    def cdf(self, value: Any) -> Any:
        return special.ndtr(z := self._standard(value)).to(z.dtype)  # pyright: ignore[reportAttributeAccessIssue]

    def icdf(self, value: Any) -> Any:
        return self.loc + self.scale * _in_double(special.ndtri, value)

    def entropy(self) -> Any:
        return self.scale.log() + (0.5 + LOG_ROOT_TWO_PI)


class Laplace(_Located):
    """The two-sided exponential distribution."""

    def _noise(self, shape: Any) -> Any:
        return _draw("laplace", shape, self.loc)

    def _log_density(self, z: Any) -> Any:
        return -z.abs() - math.log(2)

    @property
    def variance(self) -> Any:
        return 2 * self.scale**2

    def cdf(self, value: Any) -> Any:
        z = self._standard(value)
        return torch.where(z < 0, 0.5 * z.exp(), 1 - 0.5 * (-z).exp())

    def icdf(self, value: Any) -> Any:
        z = torch.where(value < 0.5, torch.log(2 * value), -torch.log(2 - 2 * value))
        return self.loc + self.scale * z

    def entropy(self) -> Any:
        return 1 + (2 * self.scale).log()


class Cauchy(_Located):
    """The distribution of the ratio of two normal numbers. It has no mean."""

    def _noise(self, shape: Any) -> Any:
        return torch.tan(math.pi * (_draw("random", shape, self.loc) - 0.5))

    def _log_density(self, z: Any) -> Any:
        return -2 * torch.hypot(z, torch.ones_like(z)).log() - math.log(math.pi)

    @property
    def mean(self) -> Any:
        return torch.full_like(self.loc, math.nan)

    @property
    def variance(self) -> Any:
        return torch.full_like(self.loc, math.inf)

    def cdf(self, value: Any) -> Any:
        z = self._standard(value)
        return torch.atan2(torch.ones_like(z), -z) / math.pi

    def icdf(self, value: Any) -> Any:
        return self.loc + self.scale * _in_double(stats.cauchy.ppf, value)

    def entropy(self) -> Any:
        return (4 * math.pi * self.scale).log()


class Gumbel(_Located):
    """Gumbel's distribution of maxima."""

    def _noise(self, shape: Any) -> Any:
        return _draw("gumbel", shape, self.loc)

    def _log_density(self, z: Any) -> Any:
        return -z - (-z).exp()

    @property
    def mean(self) -> Any:
        return self.loc + np.euler_gamma * self.scale

    @property
    def variance(self) -> Any:
        return (math.pi * self.scale) ** 2 / 6

    def cdf(self, value: Any) -> Any:
        return torch.exp(-torch.exp(-self._standard(value)))

    def icdf(self, value: Any) -> Any:
        return self.loc - self.scale * torch.log(-torch.log(value))

    def entropy(self) -> Any:
        return self.scale.log() + (1 + np.euler_gamma)


class StudentT(_Located):
    """Student's t distribution of `df` degrees of freedom."""

    arg_constraints: ClassVar[Any] = {"df": constraints.positive, **_Located.arg_constraints}
    df: Any

    def __init__(
        self, df: Any, loc: Any = 0.0, scale: Any = 1.0, validate_args: Any = None
    ) -> None:
        self._set_parameters(validate_args, df=df, loc=loc, scale=scale)

    def _noise(self, shape: Any) -> Any:
        return _draw("standard_t", shape, self.df, self.df)

    def _log_density(self, z: Any) -> Any:
        return _in_double(log_t_density, self.df, z)

    @property
    def mean(self) -> Any:
        return torch.where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Any:
        finite = self.scale**2 * self.df / (self.df - 2)
        return torch.where(
            self.df > 2, finite, torch.where(self.df > 1, math.inf, math.nan).to(finite.dtype)
        )

    def entropy(self) -> Any:
        def formula(df: Any) -> Any:
            spread = (df + 1) / 2 * (torch.digamma((df + 1) / 2) - torch.digamma(df / 2))
            return spread - log_t_density(df, 0.0)

        return self.scale.log() + _in_double(formula, self.df)


class Uniform(Family):
    """The uniform distribution on [low, high)."""

    arg_constraints: ClassVar[Any] = {"low": constraints.dependent, "high": constraints.dependent}
    has_rsample = True
    low: Any
    high: Any

    def __init__(self, low: Any, high: Any, validate_args: Any = None) -> None:
        self._set_parameters(validate_args, low=low, high=high)
        if self._validate_args:
            self._require(constraints.positive, self.high - self.low, "high - low")

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Any:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Any:
        return torch.full_like(self.high, math.nan)

    @property
    def variance(self) -> Any:
        return (self.high - self.low) ** 2 / 12

    def rsample(self, sample_shape: Any = ()) -> Any:
        return self.icdf(_draw("random", self._extended_shape(sample_shape), self.low))

    def log_prob(self, value: Any) -> Any:
        value = self._checked(value)
        return torch.where((self.low <= value) & (self.high > value), -self.entropy(), -math.inf)

    def cdf(self, value: Any) -> Any:
        return torch.clamp((self._checked(value) - self.low) / (self.high - self.low), 0, 1)

    def icdf(self, value: Any) -> Any:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Any:
        return (self.high - self.low).log()
