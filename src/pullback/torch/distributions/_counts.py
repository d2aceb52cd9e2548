"""Distributions of whole numbers. Their draws are floats, as in PyTorch."""

import math
from typing import Any, ClassVar

from pullback import random, special
from pullback.core.mode import no_grad
from pullback.ops.special.extremes import log_poisson
from pullback.torch import _functions as torch
from pullback.torch._askers import speak_torch
from pullback.torch._tensor import fresh
from pullback.torch.distributions import constraints
from pullback.torch.distributions.distribution import Family
from pullback.torch.distributions.utils import (
    _draw,
    _in_double,
    _softplus,
    broadcast_all,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)

__all__ = ["Bernoulli", "Binomial", "Geometric", "NegativeBinomial", "Poisson"]

speak_torch(__name__)


def one_of(probs: Any, logits: Any) -> dict[str, Any]:
    if (probs is None) == (logits is None):
        raise ValueError("Give either probs or logits, and not both.")
    return {"logits": logits} if probs is None else {"probs": probs}


def _poisson(rate: Any, shape: Any) -> Any:
    return fresh(random.poisson(rate, tuple(shape))).to(rate.dtype)


class Trials(Family):
    """Trials that each succeed with the probability `probs`, whose log-odds are `logits`."""

    arg_constraints: ClassVar[Any] = {
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: Any = None) -> None:
        self._is_logits = probs is None
        self._set_parameters(validate_args, **one_of(probs, logits))

    def _set_trials(self, count: Any, probs: Any, logits: Any, validate_args: Any) -> None:
        ((name, chance),) = one_of(probs, logits).items()
        chance, count = broadcast_all(chance, count)
        self._is_logits = probs is None
        self._set_parameters(validate_args, total_count=count.to(chance.dtype), **{name: chance})

    @lazy_property
    def probs(self) -> Any:
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Any:
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def _misses(self) -> Any:
        return torch.sigmoid(-self.logits) if self._is_logits else 1 - self.probs

    @property
    def _param(self) -> Any:
        return self.logits if self._is_logits else self.probs

    @property
    def param_shape(self) -> Any:
        return self._batch_shape

    def _exact_logits(self, chance: Any) -> Any:
        """From `_param` in double precision. Unlike `logits`, they are limited only at 0 and 1."""
        if self._is_logits:
            return chance
        return torch.where((chance > 0) & (chance < 1), torch.logit(chance), self.logits)

    def _log_chance(self, successes: Any, failures: Any, logits: Any = None) -> Any:
        """Of one order of these. An outcome that does not occur may be impossible."""
        logits = self.logits if logits is None else logits
        won, lost = successes * _softplus(-logits), failures * _softplus(logits)
        is_sure = logits.isinf()
        return -torch.where(is_sure & (successes == 0), 0, won) - torch.where(
            is_sure & (failures == 0), 0, lost
        )


class Bernoulli(Trials):
    """1 with the probability `probs`, and otherwise 0."""

    support, has_enumerate_support = constraints.boolean, True

    @property
    def mean(self) -> Any:
        return self.probs

    @property
    def mode(self) -> Any:
        return torch.where(self.probs == 0.5, math.nan, (self.probs > 0.5).to(self.probs.dtype))

    @property
    def variance(self) -> Any:
        return self.probs * self._misses

    def sample(self, sample_shape: Any = ()) -> Any:
        with no_grad():
            return torch.bernoulli(self.probs.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Any) -> Any:
        value = self._checked(value)
        return self._log_chance(value, 1 - value)

    def entropy(self) -> Any:
        return -self._log_chance(self.probs, self._misses)

    def enumerate_support(self, expand: bool = True) -> Any:
        return self._over_batch(torch.arange(2, dtype=self._param.dtype), expand)


class Binomial(Trials):
    """How many of `total_count` trials succeed."""

    arg_constraints: ClassVar[Any] = {
        "total_count": constraints.nonnegative_integer,
        **Trials.arg_constraints,
    }
    has_enumerate_support = True
    total_count: Any

    def __init__(
        self, total_count: Any = 1, probs: Any = None, logits: Any = None, validate_args: Any = None
    ) -> None:
        self._set_trials(total_count, probs, logits, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Any:
        return self.total_count * self.probs

    @property
    def mode(self) -> Any:
        return torch.minimum(torch.floor((self.total_count + 1) * self.probs), self.total_count)

    @property
    def variance(self) -> Any:
        return self.mean * self._misses

    def sample(self, sample_shape: Any = ()) -> Any:
        shape = tuple(self._extended_shape(sample_shape))
        with no_grad():
            return fresh(random.binomial(self.total_count, self.probs, shape)).to(self.probs.dtype)

    def log_prob(self, value: Any) -> Any:
        n, k = self.total_count, self._checked(value)

        def formula(n: Any, k: Any, chance: Any) -> Any:
            orders = torch.lgamma(n + 1) - torch.lgamma(n - k + 1) - torch.lgamma(k + 1)
            return orders + self._log_chance(k, n - k, self._exact_logits(chance))

        return _in_double(formula, n, k, self._param)

    def entropy(self) -> Any:
        logs = self.log_prob(self.enumerate_support(False))
        return -(logs.exp() * logs).sum(0)

    def enumerate_support(self, expand: bool = True) -> Any:
        count = int(self.total_count.max().item())
        if self.total_count.min().item() != count:
            raise NotImplementedError("The support can be listed only if all counts are equal.")
        return self._over_batch(torch.arange(count + 1, dtype=self._param.dtype), expand)


class Geometric(Trials):
    """How many trials fail before the first succeeds."""

    support = constraints.nonnegative_integer

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: Any = None) -> None:
        super().__init__(probs, logits, validate_args)
        if self._validate_args and probs is not None:
            self._require(constraints.positive, self.probs, "The parameter probs")

    @property
    def mean(self) -> Any:
        return self._misses / self.probs

    @property
    def mode(self) -> Any:
        return torch.zeros_like(self.probs)

    @property
    def variance(self) -> Any:
        return self.mean / self.probs

    def sample(self, sample_shape: Any = ()) -> Any:
        with no_grad():
            times = _draw("exponential", self._extended_shape(sample_shape), self.probs)
            return torch.floor(times / -torch.log1p(-self.probs))

    def log_prob(self, value: Any) -> Any:
        k, p = self._checked(value), self.probs
        if self._is_logits:
            return self._log_chance(torch.ones_like(p), k)
        return torch.where((k == 0) & (p == 1), 0, k * torch.log1p(-p)) + p.log()

    def entropy(self) -> Any:
        return -self._log_chance(self.probs, self._misses) / self.probs


class NegativeBinomial(Trials):
    """How many trials succeed before `total_count` have failed."""

    arg_constraints: ClassVar[Any] = {
        "total_count": constraints.nonnegative,
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    total_count: Any

    def __init__(
        self, total_count: Any, probs: Any = None, logits: Any = None, validate_args: Any = None
    ) -> None:
        self._set_trials(total_count, probs, logits, validate_args)

    @property
    def mean(self) -> Any:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Any:
        return torch.floor((self.total_count - 1) * self.logits.exp()).clamp(min=0)

    @property
    def variance(self) -> Any:
        return self.mean * (1 + self.logits.exp())

    def sample(self, sample_shape: Any = ()) -> Any:
        shape, n = self._extended_shape(sample_shape), self.total_count
        with no_grad():
            return _poisson(_draw("standard_gamma", shape, n, n) * self.logits.exp(), shape)

    def log_prob(self, value: Any) -> Any:
        def formula(n: Any, k: Any, chance: Any) -> Any:
            orders = torch.where(k == 0, 0, -special.betaln(n, k + 1) - torch.log(n + k))
            return orders + self._log_chance(k, n, self._exact_logits(chance))

        return _in_double(formula, self.total_count, self._checked(value), self._param)


class Poisson(Family):
    """How many events occur, at this mean."""

    arg_constraints: ClassVar[Any] = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    rate: Any

    def __init__(self, rate: Any, validate_args: Any = None) -> None:
        self._set_parameters(validate_args, rate=rate)

    @property
    def mean(self) -> Any:
        return self.rate

    @property
    def mode(self) -> Any:
        return self.rate.floor()

    @property
    def variance(self) -> Any:
        return self.rate

    def sample(self, sample_shape: Any = ()) -> Any:
        with no_grad():
            return _poisson(self.rate, self._extended_shape(sample_shape))

    def log_prob(self, value: Any) -> Any:
        rate, k = broadcast_all(self.rate, self._checked(value))
        return _in_double(log_poisson, k, rate)
