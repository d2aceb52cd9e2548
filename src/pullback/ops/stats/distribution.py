"""What all distributions of one variable share: arguments, support and invalid parameters."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.dispatch import dispatched
from pullback.core.halves import widened
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.creation.filled import ones
from pullback.ops.elementwise.arithmetic import floor, isinf, logical_and, where
from pullback.ops.elementwise.transcendental import exp, log
from pullback.ops.special.counts import count_quantile
from pullback.ops.special.evaluation import floats


class Frozen:
    """A distribution with fixed parameters: `norm(1, 2).logpdf(x)` is `norm.logpdf(x, 1, 2)`."""

    def __init__(self, distribution: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.dist, self.args, self.kwds = distribution, args, kwargs

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(self.dist, name)

        def frozen(*point: Any, **named: Any) -> Tensor:
            if len(point) + len(named) != 1 or named.keys() - {"x", "k", "q"}:
                raise TypeError(f"The {name} of a frozen distribution takes one array of points.")
            return method(*point, *named.values(), *self.args, **self.kwds)

        return frozen


class Distribution:
    """A subclass gives the formulas of the standard form, in `z = (x - loc) / scale`.

    They may give anything outside the support: zero is strong, so the gradient there is 0.
    Invalid parameters give NaN, in the gradient too.
    """

    shapes: tuple[str, ...] = ()
    _defaults: tuple[tuple[str, int], ...] = (("loc", 0), ("scale", 1))
    _is_discrete = False
    _least_dtype: type = np.float64  # formulas run in it, so that a narrower type is rounded once

    def __init__(self, name: str) -> None:
        self.name = name
        parameter = functools.partial(
            inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD
        )
        optional = [parameter(key, default=value) for key, value in self._defaults]
        self._signature = inspect.Signature([*map(parameter, self.shapes), *optional])

    def __repr__(self) -> str:
        return f"pullback.stats.{self.name}"

    def __call__(self, *args: Any, **kwargs: Any) -> Frozen:
        """This distribution with its parameters fixed."""
        self._parameters(args, kwargs)
        return Frozen(self, args, kwargs)

    def _support(self, *shapes: Tensor) -> tuple[Any, Any]:
        return -math.inf, math.inf

    def _valid(self, *shapes: Tensor) -> list[Tensor]:
        return [shape > 0 for shape in shapes]

    def _log_density(self, z: Tensor, /, *shapes: Any) -> Tensor:
        raise NotImplementedError

    def _tail(self, z: Tensor, upper: bool, /, *shapes: Any) -> Tensor:
        """The probability up to `z`, or with `upper` beyond it."""
        raise NotImplementedError

    def _log_tail(self, z: Tensor, upper: bool, /, *shapes: Any) -> Tensor:
        raise NotImplementedError

    def _quantile(self, q: Tensor, upper: bool, /, *shapes: Any) -> Tensor:
        """The `z` at which `_tail` is `q`, which lies strictly between 0 and 1."""
        raise NotImplementedError

    def _parameters(self, args: Any, kwargs: Any) -> tuple[Any, ...]:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self!r} has the parameters {self._signature}: {error}.") from None
        bound.apply_defaults()
        return bound.args

    def _operands(self, x: Any, args: Any, kwargs: Any) -> tuple[Any, ...]:
        """`x`, `loc`, `scale`, the shapes, and where the parameters are valid."""
        x, *parameters = floats(x, *self._parameters(args, kwargs))
        shapes, (loc, *rest) = parameters[: len(self.shapes)], parameters[len(self.shapes) :]
        scale = rest[0] if rest else ones((), x.dtype)
        return x, loc, scale, shapes, functools.reduce(logical_and, self._valid(*shapes), scale > 0)

    def _evaluate(self, formula: Callable[..., Tensor], x: Any, args: Any, kwargs: Any) -> Tensor:
        """`formula(z, scale, *shapes)`, and NaN where a parameter is invalid."""
        x, loc, scale, shapes, valid = self._operands(x, args, kwargs)
        dtype, wide = x.dtype, np.promote_types(widened(x.dtype), self._least_dtype)
        x, loc, scale, *shapes = (as_tensor(y, wide) for y in (x, loc, scale, *shapes))
        with np.errstate(all="ignore"):
            result = formula((x - loc) / scale, scale, *shapes)
            return as_tensor(result * where(valid, ones((), wide), np.nan), dtype)

    def _outside(self, z: Tensor, *shapes: Tensor) -> Tensor:
        low, high = self._support(*shapes)
        return (z < low) | (z > high) | isinf(z)

    def _scaled_log_density(self, z: Tensor, scale: Tensor, *shapes: Tensor) -> Tensor:
        inside = self._log_density(z, *shapes) - log(scale)
        return where(self._outside(z, *shapes), -np.inf, inside)

    def _scaled_density(self, z: Tensor, scale: Tensor, *shapes: Tensor) -> Tensor:
        return exp(self._scaled_log_density(z, scale, *shapes))

    def _ends(self, z: Tensor, low: Any, high: Any) -> tuple[Tensor, Tensor]:
        """Where the distribution function is 0, and where it is 1."""
        return z <= low, z >= high

    def _probability(self, x: Any, args: Any, kwargs: Any, *, upper: bool, log: bool) -> Tensor:
        def formula(z: Tensor, _: Tensor, *shapes: Tensor) -> Tensor:
            below, above = self._ends(z, *self._support(*shapes))
            never, surely = (above, below) if upper else (below, above)
            inside = (self._log_tail if log else self._tail)(z, upper, *shapes)
            return where(never, -np.inf if log else 0, where(surely, 0 if log else 1, inside))

        return self._evaluate(formula, x, args, kwargs)

    def _inverse(self, q: Any, args: Any, kwargs: Any, *, upper: bool) -> Tensor:
        q, loc, scale, shapes, valid = self._operands(q, args, kwargs)
        low, high = self._support(*shapes)
        valid = valid & (q >= 0) & (q <= 1)
        # In double precision, since a quantile of the standard form may be beyond a narrower type.
        level = q if self._is_discrete else as_tensor(q, np.float64)
        with np.errstate(all="ignore"):
            z = self._quantile(level, upper, *(as_tensor(x, np.float64) for x in shapes))
            z = where(q == int(upper), low - self._is_discrete, where(q == int(not upper), high, z))
            return as_tensor((z * scale + loc) * where(valid, 1.0, np.nan), q.dtype)

    @dispatched
    def ppf(self, q: Any, *args: Any, **kwargs: Any) -> Tensor:
        """The quantile: the least value at which `cdf` reaches `q`."""
        return self._inverse(q, args, kwargs, upper=False)

    @dispatched
    def isf(self, q: Any, *args: Any, **kwargs: Any) -> Tensor:
        """The inverse of `sf`: `ppf(1 - q)`, accurate in the upper tail."""
        return self._inverse(q, args, kwargs, upper=True)

    @dispatched
    def cdf(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        """The probability of a value up to `x`."""
        return self._probability(x, args, kwargs, upper=False, log=False)

    @dispatched
    def logcdf(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        """The logarithm of `cdf`."""
        return self._probability(x, args, kwargs, upper=False, log=True)

    @dispatched
    def sf(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        """`1 - cdf`, accurate in the upper tail."""
        return self._probability(x, args, kwargs, upper=True, log=False)

    @dispatched
    def logsf(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        """The logarithm of `sf`."""
        return self._probability(x, args, kwargs, upper=True, log=True)


class Continuous(Distribution):
    """Its methods take `x`, the shape parameters, `loc=0` and `scale=1`."""

    @dispatched
    def logpdf(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        """The logarithm of the density: -inf outside the support, with gradient 0."""
        return self._evaluate(self._scaled_log_density, x, args, kwargs)

    @dispatched
    def pdf(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        """The density."""
        return self._evaluate(self._scaled_density, x, args, kwargs)


class Discrete(Distribution):
    """Its methods take a count, the shape parameters and `loc=0`."""

    _defaults = (("loc", 0),)
    _is_discrete = True

    def _quantile(self, q: Tensor, upper: bool, /, *shapes: Any) -> Tensor:
        return count_quantile(self.name, q, upper, *shapes)

    def _outside(self, z: Tensor, *shapes: Tensor) -> Tensor:
        return super()._outside(z, *shapes) | (floor(z) < z)

    def _ends(self, z: Tensor, low: Any, high: Any) -> tuple[Tensor, Tensor]:
        return z < low, z >= high

    @dispatched
    def logpmf(self, k: Any, *args: Any, **kwargs: Any) -> Tensor:
        """The logarithm of the probability of `k`: -inf outside the support, with gradient 0."""
        return self._evaluate(self._scaled_log_density, k, args, kwargs)

    @dispatched
    def pmf(self, k: Any, *args: Any, **kwargs: Any) -> Tensor:
        """The probability of `k`."""
        return self._evaluate(self._scaled_density, k, args, kwargs)
