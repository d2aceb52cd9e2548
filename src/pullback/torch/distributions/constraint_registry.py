"""For each constraint, a transform from all real numbers to its set."""

from collections.abc import Callable
from typing import Any

from pullback.torch._askers import speak_torch
from pullback.torch._spelling import unsupported
from pullback.torch.distributions import constraints
from pullback.torch.distributions.transforms import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    SigmoidTransform,
    SoftmaxTransform,
    StickBreakingTransform,
    Transform,
    identity_transform,
)

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

speak_torch(__name__)


class ConstraintRegistry:
    """Calling it with a constraint gives the transform that is registered for its class."""

    def __init__(self) -> None:
        self._registry: dict[type, Callable[[Any], Transform]] = {}

    def register(self, constraint: Any, factory: Any = None) -> Any:
        """Notes a function from a constraint to its transform. It also serves as a decorator."""
        if factory is None:
            return lambda factory: self.register(constraint, factory)
        self._registry[constraint if isinstance(constraint, type) else type(constraint)] = factory
        return factory

    def __call__(self, constraint: Any) -> Transform:
        if type(constraint) not in self._registry:
            unsupported(f"A transform to {constraint}")
        return self._registry[type(constraint)](constraint)


def _then_affine(first: Transform, loc: Any, scale: Any) -> Transform:
    return ComposeTransform([first, AffineTransform(loc, scale)])


def _to_interval(c: Any) -> Transform:
    if all(type(x) in (int, float) for x in vars(c).values()) and vars(c) == vars(_UNIT):
        return SigmoidTransform()
    return _then_affine(SigmoidTransform(), c.lower_bound, c.upper_bound - c.lower_bound)


def _registry(simplex: type[Transform]) -> ConstraintRegistry:
    registry = ConstraintRegistry()
    for constraint, factory in [
        (constraints.real, lambda c: identity_transform),
        (constraints.greater_than, lambda c: _then_affine(ExpTransform(), c.lower_bound, 1)),
        (constraints.greater_than_eq, lambda c: _then_affine(ExpTransform(), c.lower_bound, 1)),
        (constraints.less_than, lambda c: _then_affine(ExpTransform(), c.upper_bound, -1)),
        (constraints.interval, _to_interval),
        (constraints.half_open_interval, _to_interval),
        (constraints.simplex, lambda c: simplex()),
        (
            constraints.independent,
            lambda c: IndependentTransform(
                registry(c.base_constraint), c.reinterpreted_batch_ndims
            ),
        ),
    ]:
        registry.register(constraint, factory)
    return registry


_UNIT = constraints.unit_interval
biject_to, transform_to = _registry(StickBreakingTransform), _registry(SoftmaxTransform)
transform_to.register(constraints.lower_cholesky, lambda c: LowerCholeskyTransform())
