"""Choices among the positions of a last axis."""

import math
from typing import Any, ClassVar

from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor
from pullback.torch import _functions as torch
from pullback.torch._askers import speak_torch
from pullback.torch._tensor import dialect
from pullback.torch._types import finfo
from pullback.torch.distributions import constraints
from pullback.torch.distributions._counts import Binomial, one_of
from pullback.torch.distributions.distribution import Distribution, Family
from pullback.torch.distributions.utils import (
    _in_double,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)

__all__ = ["Categorical", "Multinomial", "OneHotCategorical", "OneHotCategoricalStraightThrough"]

speak_torch(__name__)


class Weighted(Family):
    """Has a probability for each position. `probs` and `logits` are normalized when given."""

    arg_constraints: ClassVar[Any] = {
        "probs": constraints.simplex,
        "logits": constraints.real_vector,
    }

    def _set_weights(self, probs: Any, logits: Any, is_vector: bool, validate_args: Any) -> None:
        ((name, given),) = one_of(probs, logits).items()
        if not (isinstance(given, Tensor) and given.ndim):
            raise ValueError(f"{name} must be a tensor with at least one axis.")
        given = dialect(given)
        if probs is None:
            self.logits = torch.log_softmax(given, -1)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
        self._num_events, self._is_logits = given.shape[-1], probs is None
        Distribution.__init__(self, given.shape[:-1], given.shape[-1:] * is_vector, validate_args)

    @lazy_property
    def probs(self) -> Any:
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Any:
        return probs_to_logits(self.probs)

    @property
    def _param(self) -> Any:
        return self.logits if self._is_logits else self.probs

    @property
    def param_shape(self) -> Any:
        return self._param.shape

    def _positions(self, sample_shape: Any) -> Any:
        with no_grad():
            rows = self.probs.reshape(-1, self._num_events)
            drawn = torch.multinomial(rows, math.prod(sample_shape), True)
            return drawn.T.reshape((*sample_shape, *self._batch_shape))

    def _logit_at(self, positions: Any) -> Any:
        places, logits = torch.broadcast_tensors(positions.long().unsqueeze(-1), self.logits)
        return torch.gather(logits, -1, places[..., :1]).squeeze(-1)

    def _one_hot(self, positions: Any) -> Any:
        return (positions.unsqueeze(-1) == torch.arange(self._num_events)).to(self._param.dtype)

    def _entropy(self) -> Any:
        logits = self.logits
        return -(torch.clamp(logits, min=finfo(logits.dtype).min) * self.probs).sum(-1)


class Categorical(Weighted):
    """A position, drawn in proportion to `probs` or to `exp(logits)`."""

    has_enumerate_support = True

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: Any = None) -> None:
        self._set_weights(probs, logits, False, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Any:
        return torch.full(self._batch_shape, math.nan, dtype=self._param.dtype)

    @property
    def mode(self) -> Any:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Any:
        return torch.full(self._batch_shape, math.nan, dtype=self._param.dtype)

    def sample(self, sample_shape: Any = ()) -> Any:
        return self._positions(sample_shape)

    def log_prob(self, value: Any) -> Any:
        return self._logit_at(self._checked(value))

    def entropy(self) -> Any:
        return self._entropy()

    def enumerate_support(self, expand: bool = True) -> Any:
        return self._over_batch(torch.arange(self._num_events), expand)


class OneHotCategorical(Weighted):
    """`Categorical`, as vectors that are 1 at the position and 0 elsewhere."""

    support, has_enumerate_support = constraints.one_hot, True

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: Any = None) -> None:
        self._set_weights(probs, logits, True, validate_args)

    @property
    def mean(self) -> Any:
        return self.probs

    @property
    def mode(self) -> Any:
        return self._one_hot(self.probs.argmax(-1))

    @property
    def variance(self) -> Any:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Any = ()) -> Any:
        return self._one_hot(self._positions(sample_shape))

    def log_prob(self, value: Any) -> Any:
        return self._logit_at(self._checked(value).argmax(-1))

    def entropy(self) -> Any:
        return self._entropy()

    def enumerate_support(self, expand: bool = True) -> Any:
        return self._over_batch(torch.eye(self._num_events, dtype=self._param.dtype), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its `rsample` has the value of a draw, and the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Any = ()) -> Any:
        probs = self.probs
        return self.sample(sample_shape) + (probs - probs.detach())


class Multinomial(Weighted):
    """How often each position comes up in `total_count` draws."""

    def __init__(
        self, total_count: int = 1, probs: Any = None, logits: Any = None, validate_args: Any = None
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("The total_count of Multinomial is one Python int.")
        self.total_count = total_count
        self._set_weights(probs, logits, True, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> Any:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Any:
        return self.total_count * self.probs

    @property
    def variance(self) -> Any:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Any = ()) -> Any:
        positions = self._positions((self.total_count, *sample_shape)).movedim(0, -1)
        counts = torch.zeros(self._extended_shape(sample_shape), dtype=positions.dtype)
        return counts.scatter_add(-1, positions, torch.ones_like(positions)).to(self._param.dtype)

    def log_prob(self, value: Any) -> Any:
        def formula(counts: Any, logits: Any) -> Any:
            logs = torch.log_softmax(logits, -1)  # their rounding, times a large count, would show
            orders = torch.lgamma(counts.sum(-1) + 1) - torch.lgamma(counts + 1).sum(-1)
            return orders + (torch.where((counts == 0) & logs.isinf(), 0, logs) * counts).sum(-1)

        return _in_double(formula, self._checked(value), self.logits)

    def entropy(self) -> Any:
        """Each count alone is binomial, which gives the mean of its log-factorial."""
        n, probs = self.total_count, self.probs
        counts = torch.arange(n + 1, dtype=probs.dtype).reshape(-1, *[1] * probs.dim())
        chances = Binomial(n, probs, validate_args=False).log_prob(counts).exp()
        factorials = (chances * torch.lgamma(counts + 1)).sum((0, -1))
        return n * self._entropy() - math.lgamma(n + 1) + factorials
