"""Named distributions that are a transform of another."""

import math
from typing import Any, ClassVar

import numpy as np

from pullback.torch import _functions as torch
from pullback.torch._askers import speak_torch
from pullback.torch.distributions import constraints
from pullback.torch.distributions._composed import TransformedDistribution
from pullback.torch.distributions._located import Cauchy, Normal
from pullback.torch.distributions._positive import Exponential, Gamma
from pullback.torch.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    ExpTransform,
    PowerTransform,
)
from pullback.torch.distributions.utils import broadcast_all

__all__ = ["HalfCauchy", "HalfNormal", "InverseGamma", "LogNormal", "Pareto", "Weibull"]

speak_torch(__name__)


class LogNormal(TransformedDistribution):
    """The exponential of a normal number of mean `loc` and standard deviation `scale`."""

    def __init__(self, loc: Any, scale: Any, validate_args: Any = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def loc(self) -> Any:
        return self.base_dist.loc

    @property
    def scale(self) -> Any:
        return self.base_dist.scale

    @property
    def mean(self) -> Any:
        return torch.exp(self.loc + self.scale**2 / 2)

    @property
    def mode(self) -> Any:
        return torch.exp(self.loc - self.scale**2)

    @property
    def variance(self) -> Any:
        return torch.expm1(self.scale**2) * torch.exp(2 * self.loc + self.scale**2)

    def entropy(self) -> Any:
        return self.base_dist.entropy() + self.loc


class _Folded(TransformedDistribution):
    """The magnitude of a number that is symmetric about 0."""

    support = constraints.nonnegative
    _whole: Any
    _within: Any  # the probability of a standard magnitude up to this

    def __init__(self, scale: Any, validate_args: Any = None) -> None:
        super().__init__(self._whole(0, scale, validate_args), AbsTransform(), validate_args)

    @property
    def scale(self) -> Any:
        return self.base_dist.scale

    @property
    def mode(self) -> Any:
        return torch.zeros_like(self.scale)

    def log_prob(self, value: Any) -> Any:
        value = self._checked(value)
        return torch.where(value >= 0, self.base_dist.log_prob(value) + math.log(2), -math.inf)

    def cdf(self, value: Any) -> Any:
        return self._within(self._checked(value) / self.scale)

    def icdf(self, value: Any) -> Any:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Any:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(_Folded):
    """The magnitude of a normal number of mean 0."""

    _whole = Normal
    _within = staticmethod(lambda z: torch.erf(z / math.sqrt(2)))

    @property
    def mean(self) -> Any:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Any:
        return self.scale**2 * (1 - 2 / math.pi)


class HalfCauchy(_Folded):
    """The magnitude of a Cauchy number about 0."""

    _whole = Cauchy
    _within = staticmethod(lambda z: torch.atan(z) * (2 / math.pi))

    @property
    def mean(self) -> Any:
        return torch.full_like(self.scale, math.inf)

    @property
    def variance(self) -> Any:
        return torch.full_like(self.scale, math.inf)


class Weibull(TransformedDistribution):
    """`scale` times an exponential number to the power `1 / concentration`."""

    arg_constraints: ClassVar[Any] = dict.fromkeys(("scale", "concentration"), constraints.positive)
    support = constraints.positive

    def __init__(self, scale: Any, concentration: Any, validate_args: Any = None) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        steps = [PowerTransform(1 / self.concentration), AffineTransform(0, self.scale)]
        super().__init__(Exponential(torch.ones_like(self.scale), False), steps, validate_args)

    def log_prob(self, value: Any) -> Any:
        k, z = self.concentration, self._checked(value) / self.scale
        return torch.xlogy(k - 1, z) - z**k + k.log() - self.scale.log()

    def _moment(self, order: int) -> Any:
        return self.scale**order * torch.lgamma(1 + order / self.concentration).exp()

    @property
    def mean(self) -> Any:
        return self._moment(1)

    @property
    def mode(self) -> Any:
        return self.scale * (1 - 1 / self.concentration) ** (1 / self.concentration)

    @property
    def variance(self) -> Any:
        return self._moment(2) - self._moment(1) ** 2

    def entropy(self) -> Any:
        k = self.concentration
        return np.euler_gamma * (1 - 1 / k) + (self.scale / k).log() + 1


class Pareto(TransformedDistribution):
    """Numbers above `scale`, whose tail falls as `x ** -alpha`."""

    arg_constraints: ClassVar[Any] = dict.fromkeys(("alpha", "scale"), constraints.positive)

    def __init__(self, scale: Any, alpha: Any, validate_args: Any = None) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        steps = [ExpTransform(), AffineTransform(0, self.scale)]
        super().__init__(Exponential(self.alpha, validate_args), steps, validate_args)

    @property
    def support(self) -> Any:  # pyright: ignore[reportIncompatibleVariableOverride]
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Any:
        return self.scale * self.alpha / torch.clamp(self.alpha - 1, min=0)

    @property
    def mode(self) -> Any:
        return self.scale

    @property
    def variance(self) -> Any:
        a = torch.clamp(self.alpha, min=2)
        return (self.scale / (a - 1)) ** 2 * a / (a - 2)

    def entropy(self) -> Any:
        return (self.scale / self.alpha).log() + 1 + 1 / self.alpha


class InverseGamma(TransformedDistribution):
    """The reciprocal of a gamma number."""

    support = constraints.positive

    def __init__(self, concentration: Any, rate: Any, validate_args: Any = None) -> None:
        base = Gamma(concentration, rate, validate_args)
        super().__init__(base, PowerTransform(-base.rate.new_ones(())), validate_args)

    @property
    def concentration(self) -> Any:
        return self.base_dist.concentration

    @property
    def rate(self) -> Any:
        return self.base_dist.rate

    @property
    def mean(self) -> Any:
        return torch.where(self.concentration > 1, self.rate / (self.concentration - 1), math.inf)

    @property
    def mode(self) -> Any:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Any:
        a = self.concentration
        return torch.where(a > 2, (self.rate / (a - 1)) ** 2 / (a - 2), math.inf)

    def log_prob(self, value: Any) -> Any:
        x = self._checked(torch.as_tensor(value))
        return self.base_dist.log_prob(1 / x) - 2 * x.log()

    def entropy(self) -> Any:
        return self.base_dist.entropy() + 2 * (self.rate.log() - torch.digamma(self.concentration))
