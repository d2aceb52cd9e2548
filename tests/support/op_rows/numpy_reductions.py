"""Rows for reductions, products and numerical routines."""

import numpy as np
import scipy.special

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

MASK = np.array([[True, False, True], [False, True, True]])
HOLES = normal(2, 3).map(lambda x: np.where(MASK, x, np.nan))

REDUCTIONS = [
    *(
        Row(name, normal(2, 3, 2), axis=axis, keepdims=keepdims)
        for name in ("sum", "prod", "mean", "max", "min", "var")
        for axis, keepdims in ((None, False), ((0, 2), False), (1, True))
    ),
    *(Row(name, complex_normal(2, 3), 1) for name in ("sum", "prod", "mean", "std", "cumprod")),
    *(Row(name, normal(2, 3), 1, where=MASK) for name in ("sum", "prod", "mean", "var")),
    Row("max", normal(2, 3), 0, where=MASK, initial=0.0),
    Row("sum", booleans(5)),
    Row("mean", integers(0, 9, 5)),
    Row("std", normal(3, 4), 0, ddof=1),
    *(Row(name, normal(3, 4), 1) for name in ("amax", "amin")),
    Row("ptp", normal(3, 4), 1),
    Row("logsumexp", normal(3, 4), 1, expect=scipy.special.logsumexp),
    *(Row(name, booleans(3, 2), 1) for name in ("any", "all", "count_nonzero")),
    *(Row(name, normal(3, 4), axis) for name in ("argmax", "argmin") for axis in (None, 0)),
    Row("average", normal(2, 3), 0, positive(2), True),
    Row("average", normal(2, 3)),
    Row("cov", normal(2, 5), normal(5)),
    Row("cov", normal(4, 2), None, False, False, None, None, positive(4)),
    Row("cov", complex_normal(2, 4), bias=True),
    Row("corrcoef", normal(3, 5)),
    Row("median", normal(4, 3), 0),
    Row("median", normal(3, 3)),
    Row("median", HOLES, 0, order=0),
    Row("quantile", normal(2, 5), uniform(0, 1, 3), 1, keepdims=True),
    *(
        Row("quantile", normal(6), 0.33, method=method)
        for method in ("lower", "higher", "nearest", "midpoint")
    ),
    Row("percentile", normal(5), [0, 30, 100]),
    Row("nanquantile", HOLES, 0.3),
    Row("nanpercentile", HOLES, 30, 1),
    *(
        Row(f"nan{name}", HOLES, 1)
        for name in "sum prod cumsum cumprod mean var std max min argmax argmin median".split()  # noqa: SIM905
    ),
    *(Row(name, normal(5, 2), axis) for name in ("cumsum", "cumprod") for axis in (None, 0)),
    Row("cumsum", booleans(5)),
    Row("cumprod", fixed([2.0, 0.0, 3.0, 0.0, 5.0])),
    Row("cumulative_sum", normal(2, 3), axis=-1, include_initial=True),
    Row("cumulative_prod", normal(3), include_initial=True),
]  # fmt: skip

PAIRED_SHAPES = [((3,), (3,)), ((2, 3), (3,)), ((3,), (2, 3, 4)), ((1, 2, 3), (5, 3, 4))]
EINSUMS = {
    "ij,jk": [(2, 3), (3, 4)],
    "ii": [(3, 3)],
    "iij,kjk->ki": [(2, 2, 3), (4, 3, 4)],
    "iii->i": [(2, 2, 2)],
    "ij->ji": [(2, 3)],
    "i,j->ji": [(2,), (3,)],
    ",ab->b": [(), (2, 3)],
    "...ij,...j->...i": [(2, 1, 2, 3), (4, 3)],
    "ij,ij->i": [(2, 1), (2, 3)],
    "ab,bc,cd,b->da": [(2, 3), (3, 4), (4, 2), (3,)],
}

PRODUCTS = [
    *(Row(name, normal(*a), normal(*b)) for name in ("matmul", "dot") for a, b in PAIRED_SHAPES),
    Row("matmul", complex_normal(2, 3), complex_normal(3, 2)),
    Row("matmul", integers(-3, 3, 2, 3), integers(-3, 3, 3, 2)),
    Row("dot", normal(), normal(3), expect=np.multiply),  # BLAS takes 0 times NaN for 0
    *(Row("einsum", text, *(normal(*s) for s in shapes)) for text, shapes in EINSUMS.items()),
    Row("einsum", normal(2, 3), [0, 1], complex_normal(4, 3), [..., 1], [..., 0]),
    Row("tensordot", normal(2, 3, 4), normal(3, 4, 2)),
    Row("tensordot", normal(2, 3, 4), normal(4, 5, 2), ([0, 2], [2, 0])),
    Row("inner", normal(2, 3), normal(4, 3)),
    Row("outer", normal(2, 2), normal(3)),
    Row("vdot", complex_normal(2, 2), complex_normal(4)),
    Row("vecdot", complex_normal(3, 2), complex_normal(3, 1), axis=0),
    *(Row(name, normal(3), normal(3)) for name in ("vdot", "vecdot")),
    Row("vecmat", normal(3), normal(3, 2)),
    Row("matvec", normal(2, 3, 4), normal(4)),
    Row("vecmat", complex_normal(2, 3), normal(3, 4)),
    Row("kron", normal(2, 3), normal(2)),
    Row("cross", normal(2, 3), normal(3)),
    Row("cross", normal(3, 2), normal(3, 2), axis=0),
]

KNOTS = positive(4).map(np.cumsum)

NUMERICS = [
    Row("diff", normal(2, 5), 2),
    Row("diff", normal(3, 2), 1, 0, normal(), normal(2, 2)),
    Row("ediff1d", normal(2, 2), 1.0),
    Row("gradient", normal(3, 4), 0.5),
    Row("gradient", normal(2)),
    Row("gradient", normal(4, 2), KNOTS, axis=0, edge_order=2),
    Row("trapezoid", normal(4, 2), KNOTS, axis=0),
    Row("trapezoid", normal(2, 4), dx=0.1),
    Row("unwrap", uniform(-9, 9, 6)),
    Row("interp", uniform(0, 7, 8), KNOTS, normal(4)),
    Row("interp", uniform(-3, 9, 8), KNOTS, normal(4), normal(), -1.0),
    Row("interp", uniform(-9, 9, 5), KNOTS, normal(4), period=3.0),
    Row("interp", normal(3), normal(1), normal(1)),
    *(
        Row(name, normal(m), complex_normal(n), mode, order=1)
        for name in ("convolve", "correlate")
        for mode in ("full", "same", "valid")
        for m, n in ((5, 2), (4, 5))
    ),
    *(Row(name, normal(5), normal(3)) for name in ("convolve", "correlate")),
    Row("polyval", normal(4), normal(2, 2)),
    *(Row(name, normal(4), normal(2)) for name in ("polyadd", "polysub")),
    Row("polymul", normal(4), normal(2), expect=np.convolve),  # NumPy's drops leading zeros
    Row("polyfit", KNOTS, normal(4, 2), 1, w=np.float32([1, 2, 1, 3])),
    Row("gradient", fixed([1.0, np.nan, 4.0, 6.0]), order=0),
    Row("gradient", fixed([1.0, np.nan, 4.0, 6.0]), np.float32([0, 2, 4, 6]), order=0),
    Row("gradient", fixed([1.0, np.inf, 4.0, 6.0]), KNOTS, edge_order=2, order=0),
    Row("polyder", normal(4), 2),
    Row("polyint", normal(3), 2, [1, 2]),
    Row("vander", normal(3), 4),
]

ROWS = REDUCTIONS + PRODUCTS + NUMERICS
