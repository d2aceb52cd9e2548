"""Functions of one tensor, element by element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops, special
from pullback.core import views
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.torch._functions.arguments import is_exact, named
from pullback.torch._promotion import cast, floating, promoted
from pullback.torch._spelling import named_result, spelling

__all__ = [
    "abs", "absolute", "acos", "acosh", "angle", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctanh", "asin", "asinh", "atan", "atanh", "bitwise_not", "ceil", "conj", "conj_physical",
    "cos", "cosh", "deg2rad", "digamma", "erf", "erfc", "erfinv", "exp", "exp2", "expm1", "fix",
    "floor", "frac", "frexp", "i0", "imag", "isfinite", "isinf", "isnan", "isneginf", "isposinf",
    "isreal", "lgamma", "log", "log1p", "log2", "log10", "logical_not", "logit", "mvlgamma",
    "nan_to_num", "neg", "negative", "polygamma", "positive", "rad2deg", "real", "reciprocal",
    "relu", "resolve_conj", "resolve_neg", "round", "rsqrt", "sgn", "sigmoid", "sign", "signbit",
    "sin", "sinc", "sinh", "sqrt", "square", "tan", "tanh", "trunc",
]  # fmt: skip


def _of_floats(name: str, op: Callable[[Any], Any]) -> Callable[..., Any]:
    """Integers become floats first."""
    return named(name, lambda input: op(floating(input)))


def _of_any(name: str, op: Callable[[Any], Any]) -> Callable[..., Any]:
    return named(name, lambda input: op(as_tensor(input)))


def _rounding(name: str, op: Callable[[Any], Any]) -> Callable[..., Any]:
    """Integers stay as they are."""
    return _of_any(name, lambda x: ops.copy(x) if is_exact(x) else op(x))


def _is_conjugated(x: Tensor) -> bool:
    steps = x._view.steps() if isinstance(x, views.View) else []
    return sum(step.lens is _CONJUGATE for step in steps) % 2 == 1


def _in_own_dtype(op: Callable[..., Any]) -> Callable[..., Any]:
    """SciPy has no half-size floats, and would widen them."""
    return lambda x: cast(op(x), x.dtype)


acos = arccos = _of_floats("acos", ops.arccos)
acosh = arccosh = _of_floats("acosh", ops.arccosh)
asin = arcsin = _of_floats("asin", ops.arcsin)
asinh = arcsinh = _of_floats("asinh", ops.arcsinh)
atan = arctan = _of_floats("atan", ops.arctan)
atanh = arctanh = _of_floats("atanh", ops.arctanh)
cos = _of_floats("cos", ops.cos)
cosh = _of_floats("cosh", ops.cosh)
sin = _of_floats("sin", ops.sin)
sinh = _of_floats("sinh", ops.sinh)
sinc = _of_floats("sinc", ops.sinc)
tan = _of_floats("tan", ops.tan)
tanh = _of_floats("tanh", ops.tanh)
exp = _of_floats("exp", ops.exp)
exp2 = _of_floats("exp2", ops.exp2)
expm1 = _of_floats("expm1", ops.expm1)
log = _of_floats("log", ops.log)
log2 = _of_floats("log2", ops.log2)
log10 = _of_floats("log10", ops.log10)
log1p = _of_floats("log1p", ops.log1p)
sqrt = _of_floats("sqrt", ops.sqrt)
rsqrt = _of_floats("rsqrt", ops.rsqrt)
reciprocal = _of_floats("reciprocal", ops.reciprocal)
sigmoid = _of_floats(
    "sigmoid", lambda x: 1 / (1 + ops.exp(-x)) if x.dtype.kind == "c" else ops.sigmoid(x)
)
deg2rad = _of_floats("deg2rad", ops.deg2rad)
rad2deg = _of_floats("rad2deg", ops.rad2deg)
erf = _of_floats("erf", _in_own_dtype(special.erf))
erfc = _of_floats("erfc", _in_own_dtype(special.erfc))
erfinv = _of_floats("erfinv", _in_own_dtype(special.erfinv))
lgamma = _of_floats(
    "lgamma", _in_own_dtype(lambda x: special.gammaln(ops.where(x == -math.inf, math.inf, x)))
)
digamma = _of_floats("digamma", _in_own_dtype(special.digamma))
i0 = _of_floats("i0", _in_own_dtype(special.i0))

abs = absolute = _of_any("abs", ops.abs)
neg = negative = _of_any("neg", ops.negative)
positive = _of_any("positive", lambda x: x)
relu = _of_any("relu", ops.relu)
sign = _of_any(
    "sign",
    lambda x: ops.copy(x) if x.dtype.kind == "b" else ops.where(ops.isnan(x), 0, ops.sign(x)),
)
sgn = _of_any("sgn", lambda x: ops.sign(x) if x.dtype.kind == "c" else sign(x))
signbit = _of_any("signbit", ops.signbit)
square = _of_any("square", lambda x: ops.square(promoted(x, 2)[0]))
bitwise_not = _of_any("bitwise_not", ops.invert)
logical_not = _of_any("logical_not", ops.logical_not)
isnan = _of_any("isnan", ops.isnan)
isinf = _of_any("isinf", ops.isinf)
isfinite = _of_any("isfinite", ops.isfinite)
isposinf = _of_any("isposinf", ops.isposinf)
isneginf = _of_any("isneginf", ops.isneginf)
isreal = _of_any("isreal", ops.isreal)
_CONJUGATE = views.Lens(lambda z, _: ops.conj(z), lambda _, new, __: ops.conj(new), lambda z, _: z)
conj = _of_any("conj", lambda x: views.view(x, _CONJUGATE, None) if x.dtype.kind == "c" else x)
conj_physical = _of_any("conj_physical", lambda x: ops.conj(x) if x.dtype.kind == "c" else x)
resolve_conj = resolve_neg = _of_any(
    "resolve_conj", lambda x: ops.copy(x) if _is_conjugated(x) else x
)
real = _of_any("real", lambda x: ops.real(x[...]) if x.dtype.kind == "c" else x)

floor = _rounding("floor", ops.floor)
ceil = _rounding("ceil", ops.ceil)
trunc = fix = _rounding("trunc", ops.trunc)
frac = _of_any("frac", lambda x: x - ops.trunc(x))


@spelling
def imag(input: Any) -> Tensor:
    """A view of the imaginary part."""
    if input.dtype.kind != "c":
        raise TypeError("imag needs a complex tensor.")
    return ops.imag(input[...])


@spelling
def angle(input: Any) -> Tensor:
    """The angle of a complex number; of a real one, 0 or pi."""
    x = floating(input)
    if x.dtype.kind == "c":
        return ops.angle(x)
    return cast(x < 0, x.dtype) * math.pi + 0 * ops.sign(x)  # NaN stays NaN


@spelling
def round(input: Any, *, decimals: int = 0) -> Tensor:
    """The nearest number with so many decimals. A half goes to the even one."""
    x = as_tensor(input)
    if is_exact(x) or decimals == 0:
        return ops.copy(x) if is_exact(x) else ops.rint(x)
    if decimals < 0:
        return ops.rint(x / 10.0**-decimals) * 10.0**-decimals
    return ops.rint(x * 10.0**decimals) / 10.0**decimals


@spelling
def nan_to_num(input: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    """A copy with numbers in place of NaN and the infinities."""
    if is_exact(input):
        return ops.copy(input)
    return ops.nan_to_num(input, nan=0.0 if nan is None else nan, posinf=posinf, neginf=neginf)


@spelling
def logit(input: Any, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first held in [eps, 1 - eps]."""
    x = floating(input)
    if eps is not None:
        x = ops.where(x < eps, eps, ops.where(x > 1 - eps, 1 - eps, x))
    return cast(special.logit(x), x.dtype)


@spelling
def polygamma(n: int, input: Any) -> Tensor:
    """Derivative `n` of `digamma`."""
    x = floating(input)
    return cast(special.polygamma(n, x), x.dtype)


@spelling
def mvlgamma(input: Any, p: int) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension `p`."""
    x = floating(input)
    terms = lgamma(x[..., None] - ops.arange(p, dtype=x.dtype) / 2)
    return ops.sum(terms, -1) + p * (p - 1) * math.log(math.pi) / 4


_Parts = named_result("frexp", "mantissa", "exponent")


@spelling
def frexp(input: Any) -> Any:
    """A mantissa in [0.5, 1) and an exponent of 2. It does not compile."""
    exponent = np.asarray(np.frexp(input.numpy())[1])
    half = exponent // 2  # one power of two could overflow
    first, second = (np.ldexp(1.0, -part).astype(input.dtype) for part in (half, exponent - half))
    return _Parts(input * first * second, constant(exponent))
