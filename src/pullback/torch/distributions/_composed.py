"""Distributions that are made of others."""

from typing import Any

from pullback.core.mode import no_grad
from pullback.torch import _functions as torch
from pullback.torch._askers import speak_torch
from pullback.torch.distributions import constraints
from pullback.torch.distributions._choices import Categorical
from pullback.torch.distributions.distribution import Family
from pullback.torch.distributions.transforms import ComposeTransform, Transform
from pullback.torch.distributions.utils import _sum_rightmost

__all__ = ["Independent", "MixtureSameFamily", "TransformedDistribution"]

speak_torch(__name__)


class Independent(Family):
    """Makes one event of the last few axes of a distribution's batch."""

    _parts = ("base_dist",)

    def __init__(
        self, base_distribution: Any, reinterpreted_batch_ndims: int, validate_args: Any = None
    ) -> None:
        self.base_dist = base = base_distribution
        self.reinterpreted_batch_ndims = count = reinterpreted_batch_ndims
        if (kept := len(base.batch_shape) - count) < 0:
            raise ValueError(f"A batch of {tuple(base.batch_shape)} has fewer than {count} axes.")
        self.has_rsample = base.has_rsample
        self.has_enumerate_support = base.has_enumerate_support and not count
        event = (*base.batch_shape[kept:], *base.event_shape)
        super().__init__(base.batch_shape[:kept], event, validate_args)

    @constraints.dependent_property
    def support(self) -> Any:
        own, count = self.base_dist.support, self.reinterpreted_batch_ndims
        return constraints.independent(own, count) if count and own is not None else own

    @property
    def mean(self) -> Any:
        return self.base_dist.mean

    @property
    def mode(self) -> Any:
        return self.base_dist.mode

    @property
    def variance(self) -> Any:
        return self.base_dist.variance

    def sample(self, sample_shape: Any = ()) -> Any:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Any = ()) -> Any:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Any) -> Any:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Any:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Any:
        if self.reinterpreted_batch_ndims:
            raise self._lacks("enumerate_support")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"


class _InEveryComponent(constraints.Constraint):
    def __init__(self, base_constraint: Any) -> None:
        self.base_constraint = base_constraint
        self.is_discrete, self.event_dim = base_constraint.is_discrete, base_constraint.event_dim

    def check(self, value: Any) -> Any:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)

    def __repr__(self) -> str:
        return repr(self.base_constraint)


class MixtureSameFamily(Family):
    """A mixture, whose components lie along the last axis of a distribution's batch."""

    def __init__(
        self, mixture_distribution: Any, component_distribution: Any, validate_args: Any = None
    ) -> None:
        weights, components = mixture_distribution, component_distribution
        if not isinstance(weights, Categorical):
            raise ValueError(
                f"A mixture's weights are a Categorical, not {type(weights).__name__}."
            )
        own, batch = tuple(weights.param_shape), tuple(components.batch_shape)
        clashes = any(a != b and 1 not in (a, b) for a, b in zip(own[::-1], batch[::-1]))
        if clashes or own[-1:] != batch[-1:]:
            raise ValueError(f"Weights of shape {own} do not fit a batch of components of {batch}.")
        self.mixture_distribution, self.component_distribution = weights, components
        self._axis = -1 - len(components.event_shape)  # of the components, in their draws
        super().__init__(batch[:-1], components.event_shape, validate_args)

    @constraints.dependent_property
    def support(self) -> Any:
        own = self.component_distribution.support
        return None if own is None else _InEveryComponent(own)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        new = self._get_checked_instance(MixtureSameFamily, _instance)
        weights, components = self.mixture_distribution, self.component_distribution
        components = components.expand((*batch_shape, components.batch_shape[-1]))
        MixtureSameFamily.__init__(
            new, weights.expand(batch_shape), components, self._validate_args
        )
        return new

    def _mixed(self, values: Any) -> Any:
        probs = self.mixture_distribution.probs
        return (probs.reshape(*probs.shape, *[1] * len(self._event_shape)) * values).sum(self._axis)

    @property
    def mean(self) -> Any:
        return self._mixed(self.component_distribution.mean)

    @property
    def variance(self) -> Any:
        components = self.component_distribution
        offsets = components.mean - self.mean.unsqueeze(self._axis)
        return self._mixed(components.variance + offsets**2)

    def sample(self, sample_shape: Any = ()) -> Any:
        with no_grad():
            draws, weights = (
                self.component_distribution.sample(sample_shape),
                self.mixture_distribution,
            )
            if weights.batch_shape != self._batch_shape:
                weights = Categorical(weights.probs.expand((*self._batch_shape, -1)), None, False)
            chosen = weights.sample(sample_shape)
            chosen = chosen.reshape((*chosen.shape, *[1] * -self._axis))
            return torch.take_along_dim(draws, chosen, self._axis).squeeze(self._axis)

    def log_prob(self, value: Any) -> Any:
        logs = self.component_distribution.log_prob(self._checked(value).unsqueeze(self._axis))
        return torch.logsumexp(logs + torch.log_softmax(self.mixture_distribution.logits, -1), -1)

    def cdf(self, value: Any) -> Any:
        below = self.component_distribution.cdf(value.unsqueeze(self._axis))
        return (below * self.mixture_distribution.probs).sum(-1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.mixture_distribution}, {self.component_distribution})"


class TransformedDistribution(Family):
    """What some transforms, applied in turn, make of a distribution's draws."""

    def __init__(self, base_distribution: Any, transforms: Any, validate_args: Any = None) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(
            isinstance(x, Transform) for x in self.transforms
        ):
            raise ValueError(f"transforms is a Transform or a list of them, not {transforms!r}.")
        base, whole = base_distribution, ComposeTransform(self.transforms)
        given, rank = (*base.batch_shape, *base.event_shape), len(base.event_shape)
        if len(given) < (needed := whole.domain.event_dim):
            raise ValueError(
                f"The transforms need {needed} axes, but a draw has the shape {given}."
            )
        shape = whole.forward_shape(given)
        if (wider := tuple(whole.inverse_shape(shape))) != given:
            base = base.expand(wider[: len(wider) - rank])
        self.base_dist = Independent(base, needed - rank) if needed > rank else base
        self.has_rsample = base.has_rsample
        cut = len(shape) - whole.codomain.event_dim - max(rank - needed, 0)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        if not self.transforms:
            return self.base_dist.support
        own = self.transforms[-1].codomain
        extra = len(self._event_shape) - own.event_dim
        return constraints.independent(own, extra) if extra > 0 else own

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        new = super().expand(batch_shape, _instance)
        shape = ComposeTransform(self.transforms).inverse_shape(new._extended_shape())
        new.base_dist = self.base_dist.expand(shape[: len(shape) - len(self.base_dist.event_shape)])
        return new

    def _forward(self, x: Any) -> Any:
        for transform in self.transforms:
            x = transform(x)
        return x

    def sample(self, sample_shape: Any = ()) -> Any:
        with no_grad():
            return self._forward(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Any = ()) -> Any:
        return self._forward(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Any) -> Any:
        y, rank, stretch = self._checked(value), len(self._event_shape), 0.0
        for transform in reversed(self.transforms):
            x, extra = transform.inv(y), rank - transform.codomain.event_dim
            stretch = stretch + _sum_rightmost(transform.log_abs_det_jacobian(x, y), extra)
            y, rank = x, extra + transform.domain.event_dim
        base = self.base_dist
        return _sum_rightmost(base.log_prob(y), rank - len(base.event_shape)) - stretch

    def _ascending(self, share: Any) -> Any:
        """Transforms that reverse the order exchange what lies below with what lies above."""
        sign = ComposeTransform(self.transforms).sign
        return share if type(sign) is int and sign == 1 else 0.5 + sign * (share - 0.5)

    def cdf(self, value: Any) -> Any:
        for transform in reversed(self.transforms):
            value = transform.inv(value)
        return self._ascending(self.base_dist.cdf(value))

    def icdf(self, value: Any) -> Any:
        return self._forward(self.base_dist.icdf(self._ascending(value)))
