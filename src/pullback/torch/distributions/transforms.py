"""Maps with an inverse and a Jacobian, from which `TransformedDistribution` makes densities."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from pullback.core.tensor import Tensor
from pullback.torch import _functions as torch
from pullback.torch import linalg
from pullback.torch._askers import speak_torch
from pullback.torch._spelling import absent
from pullback.torch._types import finfo
from pullback.torch.distributions import constraints
from pullback.torch.distributions._invertible import (
    ComposeTransform,
    IndependentTransform,
    Transform,
    identity_transform,
)
from pullback.torch.distributions.utils import _softplus, _sum_rightmost, broadcast_all

__all__ = [
    "AbsTransform", "AffineTransform", "ComposeTransform", "ExpTransform", "IndependentTransform",
    "LowerCholeskyTransform", "PowerTransform", "SigmoidTransform", "SoftmaxTransform",
    "SoftplusTransform", "StickBreakingTransform", "TanhTransform", "Transform",
    "identity_transform",
]  # fmt: skip

speak_torch(__name__)
__getattr__ = absent(__name__)


class _Plain(Transform):
    """One with no parameters, so that all of its class are equal."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    __hash__ = object.__hash__

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else type(self)(cache_size=cache_size)


class _Rising(_Plain):
    domain, bijective, sign = constraints.real, True, 1


class ExpTransform(_Rising):
    """`exp(x)`."""

    codomain = constraints.positive

    def _call(self, x: Any) -> Any:
        return torch.exp(x)

    def _inverse(self, y: Any) -> Any:
        return torch.log(y)

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return x


def _within_unit(y: Any) -> Any:
    limits = finfo(y.dtype)
    return torch.clamp(y, limits.tiny, 1 - limits.eps)


class SigmoidTransform(_Rising):
    """`sigmoid(x)`, which is kept from reaching 0 and 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Any) -> Any:
        return _within_unit(torch.sigmoid(x))

    def _inverse(self, y: Any) -> Any:
        return torch.logit(_within_unit(y))

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return -_softplus(x) - _softplus(-x)


class SoftplusTransform(_Rising):
    """`log(1 + exp(x))`."""

    codomain = constraints.positive

    def _call(self, x: Any) -> Any:
        return _softplus(x)

    def _inverse(self, y: Any) -> Any:
        return y + torch.log(-torch.expm1(-y))

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return -_softplus(-x)


class TanhTransform(_Rising):
    """`tanh(x)`. Its inverse is infinite where that rounds to 1, which `cache_size=1` avoids."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Any) -> Any:
        return torch.tanh(x)

    def _inverse(self, y: Any) -> Any:
        return torch.atanh(y)

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return 2 * (math.log(2) - torch.logaddexp(x, -x))  # the slope is 1 / cosh(x) ** 2


class AbsTransform(_Plain):
    """`abs(x)`, which has no true inverse."""

    domain, codomain = constraints.real, constraints.positive

    def _call(self, x: Any) -> Any:
        return torch.abs(x)

    def _inverse(self, y: Any) -> Any:
        return y


class SoftmaxTransform(_Plain):
    """`softmax(x)` along the last axis, which has no true inverse."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Any) -> Any:
        return torch.softmax(x, -1)

    def _inverse(self, y: Any) -> Any:
        return torch.log(y)


class StickBreakingTransform(_Plain):
    """From n numbers to n + 1 shares. Each number takes a part of what the earlier ones left."""

    domain, codomain, bijective = constraints.real_vector, constraints.simplex, True

    def _offsets(self, like: Any, count: int) -> Any:
        """With these, zeros give equal shares."""
        return torch.arange(count, 0, -1, dtype=like.dtype).log()

    def _call(self, x: Any) -> Any:
        taken = _within_unit(torch.sigmoid(x - self._offsets(x, x.shape[-1])))
        one = taken.new_ones((*x.shape[:-1], 1))
        return torch.cat([taken, one], -1) * torch.cat([one, torch.cumprod(1 - taken, -1)], -1)

    def _inverse(self, y: Any) -> Any:
        shares = y[..., :-1]
        left = torch.clamp(1 - shares.cumsum(-1), min=finfo(y.dtype).tiny)
        return shares.log() - left.log() + self._offsets(y, shares.shape[-1])

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return (y[..., :-1].log() - _softplus(x - self._offsets(x, x.shape[-1]))).sum(-1)

    def forward_shape(self, shape: Any) -> Any:
        return (*shape[:-1], shape[-1] + 1)

    def inverse_shape(self, shape: Any) -> Any:
        return (*shape[:-1], shape[-1] - 1)


class LowerCholeskyTransform(_Plain):
    """The lower triangle, with the exponential of the diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky

    def _call(self, x: Any) -> Any:
        return torch.tril(x, -1) + torch.diag_embed(linalg.diagonal(x).exp())

    def _inverse(self, y: Any) -> Any:
        return torch.tril(y, -1) + torch.diag_embed(linalg.diagonal(y).log())


class _Parametric(Transform):
    """A map of scalars, whose parameters broadcast with them."""

    bijective = True

    def _parameters(self) -> Sequence[Any]:
        raise NotImplementedError

    def __eq__(self, other: Any) -> bool:
        if type(other) is not type(self):
            return False
        pairs = zip(self._parameters(), other._parameters())
        results = (a is b or a == b for a, b in pairs)
        return all(x.all().item() if isinstance(x, Tensor) else x for x in results)

    __hash__ = object.__hash__

    def with_cache(self, cache_size: int = 1) -> Transform:
        kind: Any = type(self)
        return self if cache_size == self._cache_size else kind(*self._parameters(), cache_size)

    def forward_shape(self, shape: Any) -> Any:
        return torch.broadcast_shapes(shape, *[getattr(x, "shape", ()) for x in self._parameters()])

    inverse_shape = forward_shape


class PowerTransform(_Parametric):
    """`x ** exponent`."""

    domain = codomain = constraints.positive

    def __init__(self, exponent: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    def _parameters(self) -> Sequence[Any]:
        return (self.exponent,)

    @property
    def sign(self) -> Any:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.exponent.sign()

    def _call(self, x: Any) -> Any:
        return torch.pow(x, self.exponent)

    def _inverse(self, y: Any) -> Any:
        return torch.pow(y, 1 / self.exponent)

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return torch.log(torch.abs(self.exponent * y / x))


class AffineTransform(_Parametric):
    """`loc + scale * x`, on events of `event_dim` axes."""

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        real = constraints.real
        self.domain = self.codomain = (
            constraints.independent(real, event_dim) if event_dim else real
        )

    def _parameters(self) -> Sequence[Any]:
        return self.loc, self.scale, self.event_dim

    @property
    def sign(self) -> Any:  # pyright: ignore[reportIncompatibleVariableOverride]
        scale = self.scale
        return torch.sign(scale) if isinstance(scale, Tensor) else int(scale > 0) - int(scale < 0)

    def _call(self, x: Any) -> Any:
        return self.loc + self.scale * x

    def _inverse(self, y: Any) -> Any:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        _, scale = broadcast_all(x, self.scale)
        return _sum_rightmost(scale.abs().log(), self.event_dim)
