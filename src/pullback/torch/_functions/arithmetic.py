"""Functions of several tensors, element by element, with PyTorch's promotion."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops, special
from pullback.core.halves import is_half
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.reduce.refusals import refuse
from pullback.torch._functions.arguments import is_exact, named, scaled
from pullback.torch._promotion import cast, floating, is_number, operand, promoted, result_type
from pullback.torch._spelling import spelling

__all__ = [
    "add", "addcdiv", "addcmul", "allclose", "arctan2", "atan2", "bitwise_and",
    "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "clamp", "clamp_max",
    "clamp_min", "clip", "copysign", "div", "divide", "eq", "equal", "float_power", "floor_divide",
    "fmax", "fmin", "fmod", "gcd", "ge", "greater", "greater_equal", "gt", "heaviside", "hypot",
    "igamma", "igammac", "isclose", "lcm", "ldexp", "le", "lerp", "less", "less_equal", "logaddexp",
    "logaddexp2", "logical_and", "logical_or", "logical_xor", "lt", "maximum", "minimum", "mul",
    "multiply", "ne", "nextafter", "not_equal", "pow", "remainder", "rsub", "sub", "subtract",
    "true_divide", "where", "xlogy",
]  # fmt: skip

_SINGLE = np.dtype(np.float32)


def _binary(name: str, op: Callable[[Any, Any], Any], **promotion: bool) -> Callable[..., Any]:
    return named(name, lambda input, other: op(*_wrapped(*promoted(input, other, **promotion))))


def _wrapped(x: Any, y: Any) -> tuple[Any, Any]:
    """An integer that does not fit the other operand's dtype wraps round, as in a cast."""
    if type(x) is int and type(y) is not int:
        return _wrapped(y, x)[::-1]
    if type(y) is int and not 0 <= y < 128 and isinstance(x, Tensor) and x.dtype.kind in "iu":
        return x, np.asarray(y).astype(x.dtype).item()
    return x, y


def _scaling(name: str, op: Callable[[Any, Any], Any], **promotion: bool) -> Callable[..., Any]:
    """A single factor or divisor is not first rounded to half size, where it might overflow."""

    def function(input: Any, other: Any) -> Tensor:
        x, y = _wrapped(*promoted(input, other, **promotion))
        if isinstance(x, Tensor) and is_half(x._value.dtype) and not getattr(other, "ndim", 0):
            return cast(op(cast(x, _SINGLE), cast(other, _SINGLE)), x.dtype)
        if is_number(x) and is_half(y.dtype):
            return cast(op(x, cast(y, _SINGLE)), y.dtype)
        return op(x, y)

    return named(name, function)


def _dividing(op: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Integers have no result for a divisor of zero."""

    def checked(x: Any, y: Any) -> Tensor:
        if is_exact(result := op(x, y)) and result.size and (not is_number(y) or y == 0):
            refuse(y == 0, "An integer is divided by zero.", RuntimeError)
        return result

    return checked


def _of_floats(name: str, op: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def in_own_dtype(x: Tensor, y: Tensor) -> Tensor:
        return cast(op(x, y), x.dtype)

    return _binary(name, in_own_dtype, floating=True, numbers=False)


def _logical(name: str, op: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return named(name, lambda input, other: op(input, other))


mul = multiply = _scaling("mul", ops.multiply)
true_divide = _scaling("true_divide", ops.divide, floating=True)
floor_divide = _binary("floor_divide", _dividing(ops.floor_divide))
remainder = _binary("remainder", _dividing(ops.remainder))
fmod = _binary("fmod", _dividing(ops.fmod))
maximum = _binary("maximum", ops.maximum)
minimum = _binary("minimum", ops.minimum)
fmax = _binary("fmax", lambda x, y: ops.where((x >= y) | ops.isnan(y), x, y), numbers=False)
fmin = _binary("fmin", lambda x, y: ops.where((x <= y) | ops.isnan(y), x, y), numbers=False)
gcd = _binary("gcd", ops.gcd)
lcm = _binary("lcm", ops.lcm)
eq = _binary("eq", ops.equal)
ne = not_equal = _binary("ne", ops.not_equal)
lt = less = _binary("lt", ops.less)
le = less_equal = _binary("le", ops.less_equal)
gt = greater = _binary("gt", ops.greater)
ge = greater_equal = _binary("ge", ops.greater_equal)
bitwise_and = _binary("bitwise_and", ops.bitwise_and)
bitwise_or = _binary("bitwise_or", ops.bitwise_or)
bitwise_xor = _binary("bitwise_xor", ops.bitwise_xor)
bitwise_left_shift = _binary("bitwise_left_shift", ops.left_shift)
bitwise_right_shift = _binary("bitwise_right_shift", ops.right_shift)
logical_and = _logical("logical_and", ops.logical_and)
logical_or = _logical("logical_or", ops.logical_or)
logical_xor = _logical("logical_xor", ops.logical_xor)
atan2 = arctan2 = _of_floats("atan2", ops.arctan2)
hypot = _of_floats("hypot", ops.hypot)
copysign = _of_floats("copysign", ops.copysign)
nextafter = _of_floats("nextafter", ops.nextafter)
logaddexp = _of_floats("logaddexp", ops.logaddexp)
logaddexp2 = _of_floats("logaddexp2", ops.logaddexp2)
xlogy = _of_floats("xlogy", lambda x, y: special.xlogy(x, ops.where((x == 0) & (y <= 0), 1, y)))
igamma = _of_floats("igamma", special.gammainc)
igammac = _of_floats("igammac", special.gammaincc)


def _with_factor_first(count: int, keyword: str) -> Callable[..., Any]:
    """Also takes the older order of arguments, as in `p.add_(-lr, g)`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def either(*args: Any, **kwargs: Any) -> Any:
            if len(args) == count + 1:
                return function(args[0], *args[2:], **{keyword: args[1]}, **kwargs)
            return function(*args, **kwargs)

        return either

    return decorate


def _times(other: Any, alpha: Any, x: Any) -> Any:
    """`alpha * other`, which stays boolean for booleans."""
    if type(alpha) is int and alpha == 1:
        return other
    is_boolean = result_type(x, other) == np.bool_
    return other & bool(alpha) if is_boolean else other * operand(alpha)


@spelling
@_with_factor_first(2, "alpha")
def add(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    """`input + alpha * other`."""
    x, y = _wrapped(*promoted(input, other))
    return ops.add(x, _times(y, alpha, x))


@spelling
@_with_factor_first(2, "alpha")
def sub(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    """`input - alpha * other`."""
    x, y = _wrapped(*promoted(input, other))
    return ops.subtract(x, _times(y, alpha, x))


subtract = sub


@spelling
def rsub(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    """`other - alpha * input`."""
    return sub(other, input, alpha=alpha)


@spelling
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """The quotient: as it is, or rounded by "trunc" or "floor"."""
    if rounding_mode not in (None, "trunc", "floor"):
        raise ValueError(f"rounding_mode is None, 'trunc' or 'floor', not {rounding_mode!r}.")
    if rounding_mode != "trunc":
        return floor_divide(input, other) if rounding_mode else true_divide(input, other)
    x, y = _wrapped(*promoted(input, other))
    if result_type(x, y).kind in "iu":
        return ops.floor_divide(x - fmod(x, y), y)
    return ops.trunc(ops.divide(x, y))


divide = div


@spelling
def pow(input: Any, exponent: Any) -> Tensor:
    """The power. That of an integer to a negative tensor is rounded toward zero."""
    x, y = promoted(input, exponent)
    if not is_number(y) and y.requires_grad:  # PyTorch gives 0 ** y the slope 0 at y = 0
        y = ops.where(ops.logical_and(x == 0, y == 0), 0, y)
    if is_number(y) or not is_exact(y):
        return ops.power(x, y)
    if y.dtype == np.bool_:
        return x | ~y
    whole = ops.power(x, ops.where(y < 0, y % 2, y))
    return ops.where((y < 0) & (abs(x) != 1), 0, whole)


@spelling
def float_power(input: Any, exponent: Any) -> Tensor:
    """The power, in double precision."""
    dtype = np.dtype(np.complex128 if result_type(input, exponent).kind == "c" else np.float64)
    return pow(cast(input, dtype), cast(exponent, dtype))


@spelling
def ldexp(input: Any, other: Any) -> Tensor:
    """`input * 2 ** other`."""
    x, y = promoted(input, other, floating=True, numbers=False)
    return x * ops.exp2(y)


@spelling
def heaviside(input: Any, values: Any) -> Tensor:
    """0 below zero, 1 above it, and `values` at it."""
    x, y = promoted(input, values, numbers=False)
    return ops.where(x == 0, y, cast(x > 0, x.dtype))


@spelling
@_with_factor_first(3, "value")
def addcmul(input: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    x, a, b = promoted(input, tensor1, tensor2)
    return x + scaled(a, cast(value, x.dtype) if is_exact(x) else operand(value)) * b


@spelling
@_with_factor_first(3, "value")
def addcdiv(input: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    x, a, b = promoted(input, tensor1, tensor2, floating=True)
    return x + scaled(a, operand(value)) / b


@spelling
def lerp(input: Any, end: Any, weight: Any) -> Tensor:
    """`input + weight * (end - input)`, which is exact at both ends."""
    x, end, weight = promoted(input, end, weight)
    is_near = abs(weight) < 0.5
    if type(weight) is float:
        return ops.lerp(x, end, weight) if is_near else ops.lerp(end, x, 1 - weight)
    weight = cast(weight, result_type(x, end))
    is_near = abs(weight) < 0.5
    return ops.where(is_near, x, end) + ops.where(is_near, weight, weight - 1) * (end - x)


@spelling
def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """`input` held within the bounds. Where they cross, it is `max`."""
    if min is None and max is None:
        raise ValueError("clamp needs min, max or both.")
    x, *bounds = promoted(as_tensor(input), *(x for x in (min, max) if x is not None))
    x = x if min is None else _bounded(x, bounds[0], ops.greater_equal, ops.less)
    return x if max is None else _bounded(x, bounds[-1], ops.less_equal, ops.greater)


def _bounded(x: Tensor, bound: Any, is_within: Any, is_beyond: Any) -> Tensor:
    """On the bound, the gradient goes to `x`. If either is NaN, it goes to neither."""
    if not is_exact(x):
        bound_or_nan = ops.where(is_beyond(x, bound), bound, ops.full((), np.nan, x.dtype))
        return ops.where(is_within(x, bound), x, bound_or_nan)
    return ops.where(is_within(x, bound), x, bound)


clip = clamp


@spelling
def clamp_min(input: Any, min: Any) -> Tensor:
    """`clamp` from below."""
    return clamp(input, min)


@spelling
def clamp_max(input: Any, max: Any) -> Tensor:
    """`clamp` from above."""
    return clamp(input, None, max)


@spelling
def where(condition: Any, input: Any = None, other: Any = None) -> Any:
    """`input` where the condition holds and `other` elsewhere; alone, where it holds."""
    if input is None and other is None:
        return ops.nonzero(ops.atleast_1d(condition))
    return ops.where(condition, *promoted(input, other))


@spelling
def isclose(
    input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether each element is within `atol + rtol * abs(other)` of the other's."""
    x, y = promoted(floating(input), floating(other))
    return ops.isclose(x, y, rtol, atol, equal_nan)


@spelling
def allclose(input: Any, other: Any, *args: Any, **tolerances: Any) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(ops.all(isclose(input, other, *args, **tolerances)))


@spelling
def equal(input: Any, other: Any) -> bool:
    """Whether the shapes and all the elements are the same."""
    return input.shape == other.shape and bool(ops.all(eq(input, other)))
