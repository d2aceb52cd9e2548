"""Rows for the elementwise functions."""

import numpy as np

import pullback as pb
from support.op_table import (
    Row,
    booleans,
    complex_normal,
    fixed,
    integers,
    normal,
    positive,
    uniform,
)

SPECIAL = fixed([np.nan, np.inf, -np.inf, -0.0, 1.5])

ANYWHERE = "abs arcsinh arctan conj cos cosh exp exp2 expm1 negative positive sign sin sinh square"
ANYWHERE += " tanh real imag angle sinc copy"
REAL_ONLY = "cbrt ceil deg2rad fabs floor rad2deg rint trunc modf round"
POSITIVE = "log log10 log1p log2 reciprocal sqrt"
WITHIN_ONE = "arccos arcsin arctanh tan"
PAIRS = "add subtract multiply divide"
REAL_PAIRS = "arctan2 copysign floor_divide fmax fmin fmod hypot logaddexp logaddexp2 maximum"
REAL_PAIRS += " minimum nextafter remainder divmod"
COMPARISONS = "equal not_equal less less_equal greater greater_equal isclose"
BITS = "bitwise_and bitwise_or bitwise_xor left_shift right_shift gcd lcm"
TESTS = "isnan isinf isfinite signbit isposinf isneginf isreal iscomplex logical_not"

ROWS = [
    *(Row(name, normal(2, 3)) for name in f"{ANYWHERE} {REAL_ONLY}".split()),
    *(Row(name, positive(2, 3)) for name in POSITIVE.split()),
    *(Row(name, uniform(-0.8, 0.8, 2, 3)) for name in WITHIN_ONE.split()),
    *(Row(name, complex_normal(3)) for name in f"{ANYWHERE} {POSITIVE} {WITHIN_ONE}".split()),
    Row("arccosh", uniform(1.5, 3, 4)),
    Row("arccosh", complex_normal(4)),
    *(Row(name, normal(2, 1), positive(3)) for name in f"{PAIRS} {REAL_PAIRS}".split()),
    *(Row(name, complex_normal(2, 1), complex_normal(3)) for name in f"{PAIRS} power".split()),
    Row("multiply", complex_normal(3), normal(3)),
    Row("multiply", normal(3), 2j),
    Row("divide", 2, positive(3)),
    Row("divide", integers(1, 9, 3), integers(1, 9, 3)),
    Row("floor_divide", integers(-9, 9, 6), integers(1, 4, 6)),
    Row("remainder", integers(-9, 9, 6), integers(-4, -1, 6)),
    Row("power", positive(2, 1), normal(3)),
    Row("power", normal(3), 3),
    Row("power", 2.0, normal(3)),
    Row("float_power", positive(3), normal(3), skip="float32"),
    Row("heaviside", fixed([-1, 0, 2]), normal(3), skip="float32"),
    Row("ldexp", normal(4), integers(-5, 5, 4)),
    Row("round", normal(5), 1),
    Row("round", integers(-99, 99, 5), -1),
    Row("relu", normal(5), expect=lambda x: np.maximum(x, 0)),
    Row("sigmoid", normal(5), expect=lambda x: 1 / (1 + np.exp(-x))),
    Row("squared_length", complex_normal(3), call=lambda xp, z: xp.abs(z) ** 2),
    Row("squared_length", normal(2, 1), normal(3), call=lambda xp, x, y: xp.hypot(x, y) ** 2),
    Row("clip", normal(2, 4), -0.5, 0.5),
    Row("clip", normal(2, 4), uniform(-1, 0, 4), uniform(0, 1, 2, 1)),
    Row("clip", integers(-5, 5, 4), max=2),
    Row("where", booleans(2, 3), normal(3), normal(2, 1)),
    Row("where", booleans(3), normal(3), 0),
    *(Row(name, integers(0, 3, 2, 3), integers(0, 3, 3)) for name in COMPARISONS.split()),
    *(Row(name, integers(0, 9, 4), integers(0, 5, 4)) for name in BITS.split()),
    *(Row(f"logical_{name}", booleans(6), booleans(6)) for name in ("and", "or", "xor")),
    Row("invert", integers(-9, 9, 4)),
    *(Row(name, SPECIAL, order=0) for name in TESTS.split()),
    *(Row(name, SPECIAL, normal(5), order=0) for name in ("fmax", "fmin")),
    Row("isclose", SPECIAL, SPECIAL, equal_nan=True, order=0),
    Row("allclose", fixed([1, 2]), fixed([1, 2])),
    Row("array_equal", integers(0, 2, 2), integers(0, 2, 2)),
    Row("array_equiv", fixed([[1], [1]]), fixed([1])),
    Row("hypot", SPECIAL, fixed([[0.0], [np.nan], [1e200]]), order=0, skip="float32"),
    Row("hypot", integers(-9, 9, 3), 2),
    Row("nan_to_num", SPECIAL, nan=1.0, posinf=2.0, neginf=3.0),
    Row("nan_to_num", complex_normal(3)),
    Row("real_if_close", complex_normal(3), captures=False),
    Row("astype", normal(3), np.complex128, skip="float32"),
    Row("astype", uniform(-9, 9, 3), np.int64),
    Row("stop_gradient", normal(3), expect=lambda x: x, order=0),
    Row("add", normal(3), normal(3), booleans(3), call=lambda xp, a, b, mask: xp.add(
        a, b, out=xp.ones_like(a), where=mask)),
    *(Row(f"{name}.reduce", positive(3, 2)) for name in ("add", "maximum", "divide", "hypot")),
    *(Row(f"{name}.accumulate", normal(5, 2)) for name in ("multiply", "logaddexp", "subtract")),
    Row("add.reduceat", normal(5), [0, 3, 1]),
    Row("subtract.outer", normal(2), normal(3)),
]  # fmt: skip


def overwritten(x, y):
    x = x * 1
    x.data[...] = y
    return x


ROWS.append(Row("data", normal(3), normal(3), function=overwritten, expect=lambda x, y: y, order=0))
ROWS.append(
    Row("from_dlpack", function=lambda: pb.from_dlpack(np.ones(2)), expect=lambda: np.ones(2))
)
