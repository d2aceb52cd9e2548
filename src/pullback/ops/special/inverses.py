"""The inverses of the incomplete gamma and beta functions.

Where `tail(shapes, x) == y`, `x` changes by `(dy - slope * dshape) / density`.
"""

from typing import Any

import numpy as np

from pullback.core.mode import suspended
from pullback.core.primitive import Rule
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.family import Elementwise, chain
from pullback.ops.elementwise.transcendental import exp, log, log1p
from pullback.ops.shape.arranging import broadcast_arrays
from pullback.ops.shape.reshaping import with_batch_axis
from pullback.ops.special.evaluation import in_double, special
from pullback.ops.special.gamma import betaln, polygamma_p
from pullback.ops.special.incomplete import _beta_density, _by_a, _by_b, _gamma_density

__all__ = ["betainccinv", "betaincinv", "gammainccinv", "gammaincinv"]


def _shift(slope: Any, density: Any) -> Tensor:
    """At an end of the support both are 0, and `x` stays where it is."""
    return -slope / where((slope == 0) & (density == 0), 1, density)


def _score(a: Any, x: Any) -> Any:
    """The derivative in `a` of the logarithm of the gamma density."""
    return np.log(x) - polygamma_p.on(0, a)


def _drift(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    with suspended():  # these are plain numbers, even if a capture is open
        return _shift(_by_a(a, x, None), _gamma_density(a, x)).numpy()


def _drift_by_a(a: Any, x: Any, out: Any) -> Any:
    return _shift(_by_a(a, x, None, orders=(1, 0)), _gamma_density(a, x)) - chain(out, _score(a, x))


# How a gamma quantile `x` moves with `a`. Every draw's gradient needs it, so it has native code.
_drift_p: Elementwise = Elementwise(
    "special.gamma_drift",
    in_double(_drift),
    (_drift_by_a, lambda a, x, out: out - chain(out / x, a - 1) - _score(a, x)),
    batch=lambda args, batched: _drift_p(*with_batch_axis(args, batched)),
    routine="gamma_drift",
)


def _gamma_partials(sign: int) -> list[Rule]:
    """For the lower tail (`sign` 1) or the upper (-1)."""
    return [
        lambda a, y, x: _drift_p(*broadcast_arrays(*_in_double(a, x))),
        lambda a, y, x: sign / _gamma_density(a, x),
    ]


def _beta_partials(sign: int) -> list[Rule]:
    def by_shape(slope: Rule) -> Rule:
        return lambda a, b, y, x: _shift(slope(*_in_double(a, b, x), y), _beta_density(a, b, x))

    return [by_shape(_by_a), by_shape(_by_b), lambda a, b, y, x: sign / _beta_density(a, b, x)]


def _in_double(*operands: Any) -> list[Tensor]:
    return [as_tensor(x, np.float64) for x in operands]


gammaincinv = special(
    "gammaincinv",
    *_gamma_partials(1),
    doc="The `x` with `gammainc(x1, x) == x2`.",
)
gammainccinv = special(
    "gammainccinv",
    *_gamma_partials(-1),
    doc="The `x` with `gammaincc(x1, x) == x2`.",
)
betaincinv = special(
    "betaincinv",
    *_beta_partials(1),
    doc="The `x` with `betainc(x1, x2, x) == x3`.",
)
betainccinv = special(
    "betainccinv",
    *_beta_partials(-1),
    doc="The `x` with `betaincc(x1, x2, x) == x3`.",
)


def tiny_beta_quantile(a: Any, b: Any, q: Tensor) -> tuple[Tensor, Tensor]:
    """Where `betaincinv` is so small that two terms of a series give it, and its logarithm there.

    SciPy's search fails at some such points.
    """
    first = (log(q) + log(a) + betaln(a, b)) / a
    return first + log1p(as_tensor(b)) < -21, first + (b - 1) / (a + 1) * exp(first)
