"""Smooth stand-ins for discrete draws, which sharpen as the temperature falls.

They are the concrete distributions of Maddison, Mnih and Teh (2017).
"""

import math
from typing import Any

from pullback.torch import _functions as torch
from pullback.torch._askers import speak_torch
from pullback.torch.distributions import constraints
from pullback.torch.distributions._choices import Weighted
from pullback.torch.distributions._counts import Trials
from pullback.torch.distributions.transforms import SigmoidTransform
from pullback.torch.distributions.utils import _at_least_tiny, _draw, _softplus, broadcast_all

__all__ = ["RelaxedBernoulli", "RelaxedOneHotCategorical"]

speak_torch(__name__)

_SIGMOID = SigmoidTransform()


class RelaxedBernoulli(Trials):
    """The sigmoid of `(logits + logistic noise) / temperature`."""

    support, has_rsample = constraints.unit_interval, True

    def __init__(
        self, temperature: Any, probs: Any = None, logits: Any = None, validate_args: Any = None
    ) -> None:
        super().__init__(probs, logits, validate_args)
        self.temperature = temperature

    def rsample(self, sample_shape: Any = ()) -> Any:
        noise = _draw("logistic", self._extended_shape(sample_shape), self._param)
        return _SIGMOID((self.logits + noise) / self.temperature)

    def log_prob(self, value: Any) -> Any:
        x, temperature = broadcast_all(_SIGMOID.inv(y := self._checked(value)), self.temperature)
        noise = temperature * x - self.logits
        density = temperature.log() - _softplus(noise) - _softplus(-noise)
        return density - _SIGMOID.log_abs_det_jacobian(x, y)


class RelaxedOneHotCategorical(Weighted):
    """The softmax of `(logits + Gumbel noise) / temperature`."""

    support, has_rsample = constraints.simplex, True

    def __init__(
        self, temperature: Any, probs: Any = None, logits: Any = None, validate_args: Any = None
    ) -> None:
        self._set_weights(probs, logits, True, validate_args)
        self.temperature = temperature

    def rsample(self, sample_shape: Any = ()) -> Any:
        noise = _draw("gumbel", self._extended_shape(sample_shape), self._param)
        return _at_least_tiny(torch.softmax((self.logits + noise) / self.temperature, -1))

    def log_prob(self, value: Any) -> Any:
        logs, count = self._checked(value).log(), self._num_events
        temperature = torch.as_tensor(self.temperature, dtype=logs.dtype)
        scores = torch.log_softmax(self.logits - temperature * logs, -1)
        return (scores - logs).sum(-1) + math.lgamma(count) + (count - 1) * temperature.log()
