"""The vector math's error in ulp. `make ulp ARGS=POINTS` prints the table."""

import sys

import mpmath
import numpy as np

import pullback as pb


def _erf(x):
    with mpmath.workprec(90):
        exact = [mpmath.erf(float(value)) for value in x]
        return np.array([np.longdouble(float(y)) + float(y - float(y)) for y in exact])


# name: (ours, a reference that is evaluated in long double, the bound in ulp)
FUNCTIONS = {
    "exp": (pb.exp, np.exp, 1.5),
    "expm1": (pb.expm1, np.expm1, 2.5),
    "log": (pb.log, np.log, 1.5),
    "log1p": (pb.log1p, np.log1p, 2),
    "tanh": (pb.tanh, np.tanh, 3.5),
    "sigmoid": (pb.sigmoid, lambda x: 1 / (1 + np.exp(-x)), 3),
    "sin": (pb.sin, np.sin, 2),
    "cos": (pb.cos, np.cos, 2),
    "erf": (pb.special.erf, _erf, 2),
}


def sample(dtype, count):
    """Every magnitude from subnormal to the largest, and moderate ranges densely."""
    rng = np.random.default_rng(0)
    bits = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize // 5 // 8 * 8), dtype)
    dense = [rng.uniform(-size, size, count // 5) for size in (1, 8, 110, 800)]
    return np.concatenate([bits[np.isfinite(bits)], *dense], dtype=dtype)


def worst_error(name, dtype, count):
    ours, reference, _ = FUNCTIONS[name]
    x = sample(dtype, count // 50 if name == "erf" else count)
    got = pb.jit(ours)(x)
    with np.errstate(all="ignore"):
        exact = reference(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        return float(np.max(np.abs(got - exact)[finite] / np.spacing(np.abs(rounded[finite]))))


if __name__ == "__main__":
    for name in FUNCTIONS:
        errors = [worst_error(name, dtype, int(sys.argv[1])) for dtype in (np.float32, np.float64)]
        print(f"| `{name}` | {errors[0]:.2f} | {errors[1]:.2f} |")
