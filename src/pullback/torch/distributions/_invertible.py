"""The base class of transforms, and the transforms that are made of others."""

from __future__ import annotations

import math
from typing import Any

from pullback.torch import _functions as torch
from pullback.torch._askers import speak_torch
from pullback.torch.distributions import constraints
from pullback.torch.distributions.utils import Watched, _sum_rightmost

speak_torch(__name__)


class Transform(Watched):
    """A map from `domain` to `codomain`. A subclass gives `_call`, `_inverse` and the Jacobian.

    Args:
        cache_size: With 1, the latest result is taken back to the very tensor that gave it.
    """

    bijective: Any = False
    domain: Any
    codomain: Any
    sign: Any  # +1 or -1, for a map of scalars that rises or falls

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size is 0 or 1, not {cache_size}.")
        self._cache_size, self._cached_x_y = cache_size, (None, None)
        super().__init__()

    @property
    def event_dim(self) -> int:
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("The domain and the codomain each have an event_dim of their own.")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse, which shares this one's cache."""
        return _InverseTransform(self)

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same map with this size of cache."""
        if cache_size == self._cache_size:
            return self
        if type(self).__init__ is not Transform.__init__:
            raise NotImplementedError(f"{type(self).__name__} has no with_cache.")
        return type(self)(cache_size)

    def __call__(self, x: Any) -> Any:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        return self._cached_x_y[1]

    def _inv_call(self, y: Any) -> Any:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        return self._cached_x_y[0]

    def _call(self, x: Any) -> Any:
        raise NotImplementedError

    def _inverse(self, y: Any) -> Any:
        raise NotImplementedError

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        """The logarithm of the factor by which the map stretches volumes at `x`, giving `y`."""
        raise NotImplementedError(f"{type(self).__name__} has no Jacobian.")

    def forward_shape(self, shape: Any) -> Any:
        """The shape of the result for an argument of this shape."""
        return shape

    def inverse_shape(self, shape: Any) -> Any:
        """The same for the inverse."""
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _InverseTransform(Transform):
    def __init__(self, transform: Transform) -> None:
        super().__init__()
        self._inv = transform

    domain = property(lambda self: self._inv.codomain)
    codomain = property(lambda self: self._inv.domain)
    bijective = property(lambda self: self._inv.bijective)
    sign = property(lambda self: self._inv.sign)

    @property
    def inv(self) -> Transform:
        return self._inv

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _InverseTransform) and self._inv == other._inv

    __hash__ = object.__hash__

    def _call(self, x: Any) -> Any:
        return self._inv._inv_call(x)

    def _inverse(self, y: Any) -> Any:
        return self._inv(y)

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Any) -> Any:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Any) -> Any:
        return self._inv.forward_shape(shape)

    def __repr__(self) -> str:
        return f"{self._inv}.inv"


def _with_rank(constraint: Any, rank: int) -> Any:
    extra = rank - constraint.event_dim
    return constraints.independent(constraint, extra) if extra else constraint


class ComposeTransform(Transform):
    """Some transforms, applied in turn."""

    def __init__(self, parts: list[Transform], cache_size: int = 0) -> None:
        super().__init__()
        self.parts = [x.with_cache(cache_size) for x in parts] if cache_size else parts

    def _ranks(self) -> list[int]:
        """How many axes an event has before each part, and after the last."""
        growth, least = [0], 0
        for part in self.parts:
            least = max(least, part.domain.event_dim - growth[-1])
            growth.append(growth[-1] + part.codomain.event_dim - part.domain.event_dim)
        return [least + extra for extra in growth]

    @property
    def domain(self) -> Any:  # pyright: ignore[reportIncompatibleVariableOverride]
        return (
            _with_rank(self.parts[0].domain, self._ranks()[0]) if self.parts else constraints.real
        )

    @property
    def codomain(self) -> Any:  # pyright: ignore[reportIncompatibleVariableOverride]
        own = self.parts[-1].codomain if self.parts else constraints.real
        return _with_rank(own, self._ranks()[-1])

    bijective = property(lambda self: all(part.bijective for part in self.parts))
    sign = property(lambda self: math.prod(part.sign for part in self.parts))

    @property
    def inv(self) -> Transform:
        return ComposeTransform([part.inv for part in reversed(self.parts)])

    def with_cache(self, cache_size: int = 1) -> Transform:
        return ComposeTransform([part.with_cache(cache_size) for part in self.parts])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ComposeTransform) and self.parts == other.parts

    __hash__ = object.__hash__

    def _call(self, x: Any) -> Any:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Any) -> Any:
        return self.inv(y)

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        points = [x]
        for part in self.parts[:-1]:
            points.append(part(points[-1]))
        terms = [
            _sum_rightmost(part.log_abs_det_jacobian(a, b), rank - part.domain.event_dim)
            for part, a, b, rank in zip(self.parts, points, [*points[1:], y], self._ranks())
        ]
        return sum(terms[1:], terms[0]) if terms else torch.zeros_like(x)

    def forward_shape(self, shape: Any) -> Any:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Any) -> Any:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.parts})"


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """A transform whose events take up a few more axes, over which its Jacobian is summed."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__()
        self.base_transform = base = base_transform.with_cache(cache_size)
        self.reinterpreted_batch_ndims = count = reinterpreted_batch_ndims
        self.domain = constraints.independent(base.domain, count)
        self.codomain = constraints.independent(base.codomain, count)
        self.bijective = base.bijective

    sign = property(lambda self: self.base_transform.sign)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return IndependentTransform(self.base_transform, self.reinterpreted_batch_ndims, cache_size)

    def _call(self, x: Any) -> Any:
        return self.base_transform(x)

    def _inverse(self, y: Any) -> Any:
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        own = self.base_transform.log_abs_det_jacobian(x, y)
        return _sum_rightmost(own, self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Any) -> Any:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Any) -> Any:
        return self.base_transform.inverse_shape(shape)
