"""The sets that parameters and values lie in. `check` says, for each event, whether it does."""

from collections.abc import Callable, Sequence
from typing import Any

from pullback.torch import _functions as torch
from pullback.torch import linalg
from pullback.torch._askers import speak_torch
from pullback.torch._spelling import absent
from pullback.torch._types import finfo

__all__ = [
    "Constraint", "boolean", "cat", "corr_cholesky", "dependent", "dependent_property",
    "greater_than", "greater_than_eq", "half_open_interval", "independent", "integer_interval",
    "interval", "is_dependent", "less_than", "lower_cholesky", "lower_triangular", "multinomial",
    "nonnegative", "nonnegative_integer", "one_hot", "positive", "positive_definite",
    "positive_integer", "positive_semidefinite", "real", "real_vector", "simplex", "square",
    "stack", "symmetric", "unit_interval",
]  # fmt: skip

speak_torch(__name__)
__getattr__ = absent(__name__)

_TOLERANCE = 1e-6


class Constraint:
    """A set of events, each of which takes up the last `event_dim` axes."""

    is_discrete: Any = False
    event_dim: Any = 0

    def check(self, value: Any) -> Any:
        raise NotImplementedError

    def __repr__(self) -> str:
        numbers = [f"{k}={x}" for k, x in vars(self).items() if type(x) in (int, float)]
        return f"{type(self).__name__.lstrip('_')}({', '.join(numbers)})"


def _constraint(
    name: str, check: Callable[[Any], Any], event_dim: int = 0, is_discrete: bool = False
) -> Constraint:
    """The one member of a new class, since the registry of transforms goes by class."""
    traits = {"check": staticmethod(check), "event_dim": event_dim, "is_discrete": is_discrete}
    kind = globals()[name] = type(name, (Constraint,), {**traits, "__module__": __name__})
    return kind()


class _Dependent(Constraint):
    """Stands for a set that depends on other parameters."""

    def __init__(
        self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented
    ) -> None:
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, **traits: Any) -> Constraint:
        return _Dependent(**{**vars(self), **traits})

    def check(self, value: Any) -> Any:
        raise ValueError("A dependent constraint cannot check a value.")


def is_dependent(constraint: Any) -> bool:
    """Whether it is `dependent`, or a `dependent_property` on its class."""
    return isinstance(constraint, _Dependent)


class dependent_property(property, _Dependent):
    """A property that gives a constraint, and is a dependent one on the class."""

    def __init__(self, fn: Any = None, **traits: Any) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, **traits)

    def __call__(self, fn: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return dependent_property(fn, is_discrete=self.is_discrete, event_dim=self.event_dim)


class independent(Constraint):
    """Makes one event of the last few axes of another constraint's events."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Any) -> Any:
        inside, count = self.base_constraint.check(value), self.reinterpreted_batch_ndims
        if inside.dim() < count:
            raise ValueError(f"An event has {self.event_dim} axes, but the value {value.dim()}.")
        return torch.all(inside, tuple(range(-count, 0))) if count else inside

    def __repr__(self) -> str:
        return f"independent({self.base_constraint}, {self.reinterpreted_batch_ndims})"


class greater_than(Constraint):
    """The numbers above a bound."""

    def __init__(self, lower_bound: Any) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Any) -> Any:
        return value > self.lower_bound


class greater_than_eq(greater_than):
    """The numbers from a bound up."""

    def check(self, value: Any) -> Any:
        return value >= self.lower_bound


class _IntegerGreaterThan(greater_than):
    is_discrete = True

    def check(self, value: Any) -> Any:
        return _is_whole(value) & (value >= self.lower_bound)


class less_than(Constraint):
    """The numbers below a bound."""

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Any) -> Any:
        return value < self.upper_bound


class interval(Constraint):
    """The numbers between two bounds, with both."""

    def __init__(self, lower_bound: Any, upper_bound: Any) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Any) -> Any:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class half_open_interval(interval):
    """The numbers between two bounds, without the upper one."""

    def check(self, value: Any) -> Any:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class integer_interval(interval):
    """The whole numbers between two bounds, with both."""

    is_discrete = True

    def check(self, value: Any) -> Any:
        return _is_whole(value) & super().check(value)


class multinomial(Constraint):
    """Vectors of counts whose sum is at most a bound."""

    is_discrete, event_dim = True, 1

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Any) -> Any:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class cat(Constraint):
    """One constraint for each stretch of an axis."""

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0, lengths: Any = None) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.lengths = [1] * len(self.cseq) if lengths is None else list(lengths)
        self.is_discrete = any(x.is_discrete for x in self.cseq)
        self.event_dim = max(x.event_dim for x in self.cseq)

    def check(self, value: Any) -> Any:
        parts = zip(self.cseq, torch.split(value, self.lengths, self.dim), strict=True)
        return torch.cat([own.check(part) for own, part in parts], self.dim)


class stack(Constraint):
    """One constraint for each position on an axis."""

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.is_discrete = any(x.is_discrete for x in self.cseq)
        inner = max(x.event_dim for x in self.cseq)
        self.event_dim = inner + (dim + inner < 0)

    def check(self, value: Any) -> Any:
        parts = zip(self.cseq, torch.unbind(value, self.dim), strict=True)
        return torch.stack([own.check(part) for own, part in parts], self.dim)


def _is_whole(x: Any) -> Any:
    return x % 1 == 0 if x.is_floating_point() else x == x


def _is_boolean(x: Any) -> Any:
    return (x == 0) | (x == 1)


def _is_simplex(x: Any) -> Any:
    return (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < _TOLERANCE)


def _is_square(x: Any) -> Any:
    return torch.full(x.shape[:-2], x.shape[-2] == x.shape[-1])


def _is_lower(x: Any) -> Any:
    return torch.all(torch.tril(x) == x, (-2, -1))


def _is_factor(x: Any) -> Any:
    return _is_lower(x) & (linalg.diagonal(x) > 0).all(-1)


def _is_correlation_factor(x: Any) -> Any:
    tolerance = 10 * x.shape[-1] * finfo(x.dtype).eps
    return _is_factor(x) & ((linalg.vector_norm(x.detach(), dim=-1) - 1).abs() <= tolerance).all(-1)


def _is_symmetric(x: Any) -> Any:
    if x.shape[-2] != x.shape[-1]:
        return _is_square(x)
    return torch.all(torch.isclose(x, x.mT, atol=_TOLERANCE), (-2, -1))


def _definite(test: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: _is_symmetric(x) & (x.shape[-2] == x.shape[-1] and test(x.detach()))


dependent = _Dependent()
boolean = _constraint("_Boolean", _is_boolean, is_discrete=True)
one_hot = _constraint("_OneHot", lambda x: _is_boolean(x).all(-1) & (x.sum(-1) == 1), 1, True)
nonnegative_integer, positive_integer = _IntegerGreaterThan(0), _IntegerGreaterThan(1)
real = _constraint("_Real", lambda x: x == x)
real_vector = independent(real, 1)
positive, nonnegative, unit_interval = greater_than(0.0), greater_than_eq(0.0), interval(0.0, 1.0)
simplex = _constraint("_Simplex", _is_simplex, 1)
square = _constraint("_Square", _is_square, 2)
symmetric = _constraint("_Symmetric", _is_symmetric, 2)
lower_triangular = _constraint("_LowerTriangular", _is_lower, 2)
lower_cholesky = _constraint("_LowerCholesky", _is_factor, 2)
corr_cholesky = _constraint("_CorrCholesky", _is_correlation_factor, 2)
positive_definite = _constraint(
    "_PositiveDefinite", _definite(lambda x: linalg.cholesky_ex(x).info == 0), 2
)
positive_semidefinite = _constraint(
    "_PositiveSemidefinite", _definite(lambda x: (linalg.eigvalsh(x) >= 0).all(-1)), 2
)
