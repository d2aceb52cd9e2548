"""`torch.special`: special functions. Some have a gradient here that have none in PyTorch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops
from pullback import special as scipy_special
from pullback.core.tensor import Tensor, as_tensor
from pullback.torch._functions import (
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    i0,
    log1p,
    log_softmax,
    logit,
    logsumexp,
    polygamma,
    round,
    sinc,
    softmax,
    xlogy,
)
from pullback.torch._functions import igamma as gammainc
from pullback.torch._functions import igammac as gammaincc
from pullback.torch._functions import lgamma as gammaln
from pullback.torch._functions import mvlgamma as multigammaln
from pullback.torch._functions import sigmoid as expit
from pullback.torch._functions.arguments import named
from pullback.torch._promotion import cast, floating, promoted
from pullback.torch._spelling import absent, spelling
from pullback.transforms.control.while_loop import while_loop

__all__ = [
    "airy_ai", "bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "chebyshev_polynomial_t",
    "chebyshev_polynomial_u", "chebyshev_polynomial_v", "chebyshev_polynomial_w", "digamma", "entr",
    "erf", "erfc", "erfcx", "erfinv", "exp2", "expit", "expm1", "gammainc", "gammaincc", "gammaln",
    "hermite_polynomial_h", "hermite_polynomial_he", "i0", "i0e", "i1", "i1e",
    "laguerre_polynomial_l", "legendre_polynomial_p", "log1p", "log_ndtr", "log_softmax", "logit",
    "logsumexp", "modified_bessel_i0", "modified_bessel_i1", "modified_bessel_k0",
    "modified_bessel_k1", "multigammaln", "ndtr", "ndtri", "polygamma", "psi", "round",
    "scaled_modified_bessel_k0", "scaled_modified_bessel_k1", "shifted_chebyshev_polynomial_t",
    "shifted_chebyshev_polynomial_u", "shifted_chebyshev_polynomial_v",
    "shifted_chebyshev_polynomial_w", "sinc", "softmax", "spherical_bessel_j0", "xlog1py", "xlogy",
    "zeta",
]  # fmt: skip

__getattr__ = absent(__name__)

_DIRECT_TERMS = 12  # of zeta's sum, before the formula for its tail
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # 2 to 16
_AIRY_AT_ZERO, _AIRY_SLOPE = 3 ** (-2 / 3) / math.gamma(2 / 3), -(3 ** (-1 / 3)) / math.gamma(1 / 3)


def _unary(name: str, op: Callable[[Tensor], Tensor]) -> Callable[..., Any]:
    def function(input: Any) -> Tensor:
        return cast(op(x := floating(input)), x.dtype)

    return named(name, function)


def _airy_ai(x: Tensor) -> Tensor:
    """By Bessel functions of order 1/3, and near 0 by the series, where those are singular."""
    x = cast(x, np.dtype(np.float64))
    is_near = abs(x) < 0.01
    size = ops.where(is_near, 1, abs(x))
    z = 2 / 3 * size**1.5
    right = ops.sqrt(size / 3) / math.pi * scipy_special.kv(1 / 3, z)
    left = ops.sqrt(size) / 3 * (scipy_special.jv(1 / 3, z) + scipy_special.jv(-1 / 3, z))
    cube = x**3
    near = _AIRY_AT_ZERO * (1 + cube / 6 * (1 + cube / 30)) + _AIRY_SLOPE * x * (1 + cube / 12)
    return ops.where(is_near, near, ops.where(x > 0, right, left))


def _spherical_j0(x: Tensor) -> Tensor:
    return ops.where(ops.isinf(x), 0, ops.sinc(cast(x, np.dtype(np.float64)) / math.pi))


psi = digamma
airy_ai = _unary("airy_ai", _airy_ai)
bessel_j0 = _unary("bessel_j0", scipy_special.j0)
bessel_j1 = _unary("bessel_j1", scipy_special.j1)
bessel_y0 = _unary("bessel_y0", scipy_special.y0)
bessel_y1 = _unary("bessel_y1", scipy_special.y1)
entr = _unary("entr", scipy_special.entr)
erfcx = _unary("erfcx", scipy_special.erfcx)
i0e = _unary("i0e", scipy_special.i0e)
i1 = _unary("i1", scipy_special.i1)
i1e = _unary("i1e", scipy_special.i1e)
log_ndtr = _unary("log_ndtr", scipy_special.log_ndtr)
modified_bessel_i0 = _unary("modified_bessel_i0", scipy_special.i0)
modified_bessel_i1 = _unary("modified_bessel_i1", scipy_special.i1)
modified_bessel_k0 = _unary("modified_bessel_k0", scipy_special.k0)
modified_bessel_k1 = _unary("modified_bessel_k1", scipy_special.k1)
ndtr = _unary("ndtr", scipy_special.ndtr)
ndtri = _unary("ndtri", scipy_special.ndtri)
scaled_modified_bessel_k0 = _unary("scaled_modified_bessel_k0", scipy_special.k0e)
scaled_modified_bessel_k1 = _unary("scaled_modified_bessel_k1", scipy_special.k1e)
spherical_bessel_j0 = _unary("spherical_bessel_j0", _spherical_j0)


@spelling
def xlog1py(input: Any, other: Any) -> Tensor:
    """`input * log1p(other)`, which is 0 where `input` is."""
    x, y = promoted(input, other, floating=True, numbers=False)
    return cast(scipy_special.xlog1py(x, y), x.dtype)


@spelling
def zeta(input: Any, other: Any) -> Tensor:
    """Hurwitz's zeta function: the sum of `(k + other) ** -input` over k = 0, 1, ..."""
    given = promoted(input, other, floating=True, numbers=False)
    s, q = (cast(x, np.dtype(np.float64)) for x in given)
    # Euler and Maclaurin's formula gives the tail.
    start = ops.where(q > 0, q, 1)
    edge = start + _DIRECT_TERMS
    total = ops.sum((start[..., None] + ops.arange(_DIRECT_TERMS)) ** -s[..., None], -1)
    tail, rising = edge / (s - 1) + 0.5, s / edge
    for k, number in enumerate(_BERNOULLI, 1):
        tail = tail + number / math.factorial(2 * k) * rising
        rising = rising * (s + 2 * k - 1) * (s + 2 * k) / (edge * edge)
    # Below 0 there is a value only for a whole exponent, where it is a derivative of digamma.
    is_whole = (s == ops.floor(s)) & (s > 1)
    order = ops.where(is_whole, ops.stop_gradient(s), 2)
    below = (-1) ** order * scipy_special.polygamma(order - 1, q) / scipy_special.gamma(order)
    below = ops.where(q == ops.floor(q), np.inf, ops.where(is_whole, below, np.nan))
    result = ops.where(q > 0, total + tail * edge**-s, below)
    return cast(ops.where(s > 1, result, ops.where(s == 1, np.inf, np.nan)), given[0].dtype)


def _polynomials(
    name: str, first: Callable[[Tensor], Tensor], following: Callable[..., Tensor]
) -> Callable[..., Any]:
    """A family from p1 and from `following(x, k, p[k], p[k - 1])`, which is p[k + 1]. p0 is 1."""

    def function(x: Any, n: Any) -> Tensor:
        points, degrees = promoted(x, n, floating=True, numbers=False)
        degrees = ops.trunc(ops.stop_gradient(degrees))
        degrees = ops.where(ops.isfinite(degrees), degrees, -1)
        wide = cast(points, np.dtype(np.float64))
        highest = ops.max(degrees, initial=0)

        def step(state: Any) -> Any:
            k, last, before, chosen = state
            return (
                k + 1,
                following(wide, k, last, before),
                last,
                ops.where(degrees == k, last, chosen),
            )

        constant = ops.where(degrees == 0, ops.ones_like(wide), 0)
        start = as_tensor(1.0), first(wide), ops.ones_like(wide), constant
        return cast(while_loop(lambda state: state[0] <= highest, step, start)[-1], points.dtype)

    return named(name, function)


def _chebyshev(kind: str, slope: int, offset: int) -> list[Callable[..., Any]]:
    """The family whose p1 is `slope * x + offset`, on [-1, 1] and shifted to [0, 1]."""

    def family(prefix: str, place: Callable[[Tensor], Tensor]) -> Callable[..., Any]:
        return _polynomials(
            f"{prefix}chebyshev_polynomial_{kind}",
            lambda x: slope * place(x) + offset,
            lambda x, k, last, before: 2 * place(x) * last - before,
        )

    return [family("", lambda x: x), family("shifted_", lambda x: 2 * x - 1)]


chebyshev_polynomial_t, shifted_chebyshev_polynomial_t = _chebyshev("t", 1, 0)
chebyshev_polynomial_u, shifted_chebyshev_polynomial_u = _chebyshev("u", 2, 0)
chebyshev_polynomial_v, shifted_chebyshev_polynomial_v = _chebyshev("v", 2, -1)
chebyshev_polynomial_w, shifted_chebyshev_polynomial_w = _chebyshev("w", 2, 1)
hermite_polynomial_h = _polynomials(
    "hermite_polynomial_h", lambda x: 2 * x, lambda x, k, last, before: 2 * (x * last - k * before)
)
hermite_polynomial_he = _polynomials(
    "hermite_polynomial_he", lambda x: x, lambda x, k, last, before: x * last - k * before
)
laguerre_polynomial_l = _polynomials(
    "laguerre_polynomial_l",
    lambda x: 1 - x,
    lambda x, k, last, before: ((2 * k + 1 - x) * last - k * before) / (k + 1),
)
legendre_polynomial_p = _polynomials(
    "legendre_polynomial_p",
    lambda x: x,
    lambda x, k, last, before: ((2 * k + 1) * x * last - k * before) / (k + 1),
)
