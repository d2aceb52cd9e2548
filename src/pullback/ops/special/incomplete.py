"""The regularized incomplete gamma and beta functions, with derivatives in every operand.

A derivative in the shape parameters is a primitive of its own, whose `orders` count the
derivatives in `a` and `b`. Its derivative in a shape is the next order, and its derivative in `x`
is that derivative of the density, so the family is closed.

To evaluate one, the smaller tail is written as a kernel times a series or continued fraction
(DLMF 8.7.1, 8.9.2 and 8.17.22) and both are run on Taylor series. They need only be right up to a
constant factor, which SciPy's value of the tail supplies.
"""

import math
from typing import Any

import numpy as np
import scipy

from pullback.core.tensor import Tensor
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.family import Elementwise, chain
from pullback.ops.elementwise.identity import asarray
from pullback.ops.elementwise.transcendental import exp
from pullback.ops.special.evaluation import in_double, special
from pullback.ops.special.gamma import betaln, gammaln, polygamma_p
from pullback.ops.special.jets import Jet, Orders, continued_fraction, series, variables
from pullback.ops.special.logistic import xlog1py, xlogy

__all__ = ["betainc", "betaincc", "gammainc", "gammaincc"]


def _minus_gammaln(a: Jet) -> Jet:
    """`-gammaln(a)`, without its value."""
    polygamma = polygamma_p if isinstance(a.value, Tensor) else polygamma_p.evaluate
    return a.compose(lambda n: -polygamma(n - 1, a.value) / math.factorial(n))


def _gamma_kernel(a: Jet, x: Any) -> Jet:
    """`x**a / gamma(a + 1)`, relative to its value. Unlike `gamma(a)` it has no pole at 0."""
    return (a.change() * np.log(x) + _minus_gammaln(a + 1)).relative_exp()


def _beta_kernel(a: Jet, b: Jet, x: Any) -> Jet:
    """`x**a * (1 - x)**b / (a * b * beta(a, b))`, relative to its value."""
    powers = a.change() * np.log(x) + b.change() * np.log1p(-x)
    gammas = _minus_gammaln(a + 1) + _minus_gammaln(b + 1) + _minus_gammaln(a + b + 1) * -1
    return (powers + gammas).relative_exp() * (a + b).reciprocal()


def _relative_derivative(jet: Jet) -> Any:
    return jet.derivative() / jet.value


def _lower_gamma(a: Jet, x: np.ndarray) -> Jet:
    def advance(n: int, term: Jet, a: Jet, x: np.ndarray) -> tuple[Any, ...]:
        return term * (a + n).reciprocal() * x, (a, x)

    return series(advance, Jet({(0, 0): np.ones_like(x)}, a.orders), a, x)


def _upper_gamma(a: Jet, x: np.ndarray) -> Jet:
    gap = a * -1 + (x + 1)
    return a * continued_fraction(lambda n, a, gap: ((a + -n) * n, gap + 2 * n), gap, a, gap)


def _lower_beta(a: Jet, b: Jet, x: np.ndarray) -> Jet:
    def parts(n: int, a: Jet, b: Jet, x: np.ndarray) -> tuple[Jet, Jet]:
        m = n // 2
        if n % 2 == 0:
            return (b + -m) * (m * x), a + n
        return ((a + b + m) * (a + m) if m else a + b) * -x, a + n

    return b * continued_fraction(parts, Jet({(0, 0): np.ones_like(x)}, a.orders), a, b, x)


def _at(jet: Jet, chosen: np.ndarray) -> Jet:
    return jet.map(lambda c: np.broadcast_to(c, chosen.shape)[chosen])


def _gammainc_shape(a: np.ndarray, x: np.ndarray, orders: Orders) -> np.ndarray:
    kernel = _gamma_kernel(variables(a, 0, orders)[0], x)
    a, x = np.broadcast_arrays(a, x)
    valid = (a > 0) & (a < np.inf) & (x >= 0)
    out, inside = np.where(valid, 0.0, np.nan), valid & (x > 0) & (x < np.inf)
    for rows, expansion, tail, sign in (
        (inside & (x < a + 1), _lower_gamma, scipy.special.gammainc, 1),
        (inside & (x >= a + 1), _upper_gamma, scipy.special.gammaincc, -1),
    ):
        jet = _at(kernel, rows) * expansion(variables(a[rows], 0, orders)[0], x[rows])
        out[rows] = sign * tail(a[rows], x[rows]) * _relative_derivative(jet)
    return out


def _betainc_shape(a: np.ndarray, b: np.ndarray, x: np.ndarray, orders: Orders) -> np.ndarray:
    kernel = _beta_kernel(*variables(a, b, orders), x)
    a, b, x = np.broadcast_arrays(a, b, x)
    valid = (a > 0) & (b > 0) & (a + b < np.inf) & (x >= 0) & (x <= 1)
    out, inside = np.where(valid, 0.0, np.nan), valid & (x > 0) & (x < 1)
    low = x < (a + 1) / (a + b + 2)
    for rows, expansion, tail, sign in (
        (inside & low, _lower_beta, scipy.special.betainc, 1),
        (inside & ~low, lambda a, b, x: _lower_beta(b, a, 1 - x), scipy.special.betaincc, -1),
    ):
        jet = _at(kernel, rows) * expansion(*variables(a[rows], b[rows], orders), x[rows])
        out[rows] = sign * tail(a[rows], b[rows], x[rows]) * _relative_derivative(jet)
    return out


def _gamma_density(a: Any, x: Any, orders: Orders = (0, 0)) -> Any:
    a, x = asarray(a, np.float64), asarray(x, np.float64)  # its large terms cancel
    density = where(x == np.inf, 0, exp(xlogy(a - 1, x) - x - gammaln(a)))
    if not any(orders):
        return density
    shape = variables(a, 0, orders)[0]
    return chain(density, _relative_derivative(_gamma_kernel(shape, x) * shape))


def _beta_density(a: Any, b: Any, x: Any, orders: Orders = (0, 0)) -> Any:
    a, b, x = (asarray(operand, np.float64) for operand in (a, b, x))
    density = exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b))
    if not any(orders):
        return density
    first, second = variables(a, b, orders)
    return chain(density, _relative_derivative(_beta_kernel(first, second, x) * first * second))


def _by_a(*args: Any, orders: Orders = (0, 0)) -> Any:
    """The next derivative in `a`, from the operands and the output of either function."""
    primitive = _gammainc_shape_p if len(args) == 3 else _betainc_shape_p
    return primitive.on(*args[:-1], orders=(orders[0] + 1, orders[1]))


def _by_b(a: Any, b: Any, x: Any, out: Any, orders: Orders = (0, 0)) -> Any:
    return _betainc_shape_p.on(a, b, x, orders=(orders[0], orders[1] + 1))


_gammainc_shape_p: Elementwise = Elementwise(
    "special.gammainc_shape",
    in_double(_gammainc_shape),
    (_by_a, lambda a, x, out, orders: _gamma_density(a, x, orders)),
)
_betainc_shape_p: Elementwise = Elementwise(
    "special.betainc_shape",
    in_double(_betainc_shape),
    (_by_a, _by_b, lambda a, b, x, out, orders: _beta_density(a, b, x, orders)),
)

gammainc = special(
    "gammainc",
    _by_a,
    lambda a, x, out: _gamma_density(a, x),
    doc="The regularized lower incomplete gamma function of shape `x1`, up to `x2`.",
)
gammaincc = special(
    "gammaincc",
    lambda *args: -_by_a(*args),
    lambda a, x, out: -_gamma_density(a, x),
    doc="`1 - gammainc(x1, x2)`, accurate in the upper tail.",
)
betainc = special(
    "betainc",
    _by_a,
    _by_b,
    lambda a, b, x, out: _beta_density(a, b, x),
    doc="The regularized incomplete beta function of shapes `x1` and `x2`, up to `x3`.",
)
betaincc = special(
    "betaincc",
    lambda *args: -_by_a(*args),
    lambda *args: -_by_b(*args),
    lambda a, b, x, out: -_beta_density(a, b, x),
    doc="`1 - betainc(x1, x2, x3)`, accurate in the upper tail.",
)
