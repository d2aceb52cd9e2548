"""The vector math's error in ulp. `make ulp ARGS=POINTS` prints the table."""

import functools
import sys
from collections.abc import Callable
from typing import NamedTuple

import mpmath
import numpy as np

import pullback as pb
from support.native import compiled_natively


def sample(dtype, count, seed=0):
    """Every magnitude from subnormal to the largest, and moderate ranges densely."""
    rng = np.random.default_rng(seed)
    bits = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize // 5 // 8 * 8), dtype)
    dense = [rng.uniform(-size, size, count // 5) for size in (1, 8, 110, 800)]
    return np.concatenate([np.where(np.isfinite(bits), bits, 0), *dense], dtype=dtype)


def _any(dtype, count):
    return [sample(dtype, count)]


def _moderate(dtype, count):
    """mpmath cannot reach the tails of the error function."""
    return [sample(dtype, count).clip(-1e30, 1e30)]


def _positive(dtype, count):
    return [abs(sample(dtype, count)) + np.finfo(dtype).smallest_subnormal]


def _two(dtype, count):
    return [sample(dtype, count), np.random.default_rng(2).permutation(sample(dtype, count, 1))]


def _powers(dtype, count):
    """Any two numbers, and those whose powers cover the range of the dtype."""
    (x, y), reach = _two(dtype, count), np.log(np.finfo(dtype).max) * 1.1
    fitting = np.random.default_rng(3).uniform(-reach, reach, len(x)) / np.log(abs(x))
    return [np.concatenate(parts, dtype=dtype) for parts in ((x, abs(x), x), (y, fitting, y // 1))]


def _shapes(dtype, count):
    return [abs(x).clip(1e-30, 1e15) for x in _two(dtype, count)]


def _by_mpmath(function):
    def reference(*operands):
        with mpmath.workprec(200):
            exact = [
                function(*map(mpmath.mpf, row)) for row in np.array(operands, float).T.tolist()
            ]
            parts = np.array([(float(y), float(y - float(y))) for y in exact], np.longdouble)
        return np.where(np.isfinite(parts[:, 0]), parts.sum(axis=1), parts[:, 0])

    return reference


class Row(NamedTuple):
    ours: Callable
    reference: Callable  # evaluated in long double
    bound: float  # in ulp
    operands: Callable = _any
    thinning: int = 1  # a slow reference takes only this share of the points
    floor: float = 0  # an ulp is that of a result of at least this size


def _special(name, function, bound, operands, **options):
    ours = getattr(pb.special, name) if isinstance(name, str) else name
    return Row(ours, _by_mpmath(function), bound, operands, 250, **options)


def _log_ndtr(x):
    return mpmath.log1p(-mpmath.ncdf(-x)) if x > 0 else mpmath.log(mpmath.ncdf(x))


def _polygamma(n):
    ours, exact = functools.partial(pb.special.polygamma, n), functools.partial(mpmath.psi, n)
    return _special(ours, exact, 6 + 2 * n, _positive)._replace(thinning=1000)


_BOUNDS = {
    "exp": 1.5, "expm1": 2.5, "exp2": 1, "log": 1.5, "log1p": 2, "log2": 1, "log10": 1, "cbrt": 1,
    "sin": 2, "cos": 2, "tan": 4, "arcsin": 3, "arccos": 3, "arctan": 3, "sinh": 3.5, "cosh": 3.5,
    "tanh": 3.5, "arcsinh": 3, "arccosh": 3, "arctanh": 3,
}  # fmt: skip
FUNCTIONS = {
    **{name: Row(getattr(pb, name), getattr(np, name), bound) for name, bound in _BOUNDS.items()},
    "arctan2": Row(pb.arctan2, np.arctan2, 3, _two),
    "power": Row(pb.power, np.power, 1.5, _powers, 3),
    "sigmoid": Row(pb.sigmoid, lambda x: 1 / (1 + np.exp(-x)), 3),
    "erf": Row(pb.special.erf, _by_mpmath(mpmath.erf), 2, thinning=50),
    "erfc": _special("erfc", mpmath.erfc, 6, _moderate),
    "erfcx": _special("erfcx", lambda x: mpmath.erfc(x) * mpmath.exp(x * x), 6, _moderate),
    "ndtr": _special("ndtr", mpmath.ncdf, 7, _moderate),
    "log_ndtr": _special("log_ndtr", _log_ndtr, 7, _moderate),
    "gammaln": _special("gammaln", mpmath.loggamma, 8, _positive),
    "digamma": _special("digamma", mpmath.digamma, 4, _positive),
    "polygamma(1, x)": _polygamma(1),
    "polygamma(4, x)": _polygamma(4),
    "betaln": _special("betaln", lambda a, b: mpmath.log(mpmath.beta(a, b)), 64, _shapes, floor=1),
}


@np.errstate(all="ignore")
def worst_error(name, dtype, count):
    row = FUNCTIONS[name]
    operands = row.operands(dtype, count // row.thinning)
    got = compiled_natively(row.ours, *operands)
    exact = row.reference(*[x.astype(np.longdouble) for x in operands])
    rounded = exact.astype(dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    ulp = np.spacing(np.abs(rounded[finite]).clip(row.floor))
    return float(np.max(np.abs(got - exact)[finite] / ulp))


if __name__ == "__main__":
    for name in FUNCTIONS:
        errors = [worst_error(name, dtype, int(sys.argv[1])) for dtype in (np.float32, np.float64)]
        print(f"| `{name}` | {errors[0]:.2f} | {errors[1]:.2f} |", flush=True)
