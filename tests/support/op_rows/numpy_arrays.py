"""Rows for making, arranging, indexing and writing arrays."""

import numpy as np

import pullback as pb
from support.op_table import Row, booleans, complex_normal, fixed, integers, normal, positive

MASK = np.array([[True, False, True], [False, False, True]])


def written(change):
    """A row's `call` for a function that changes its first array in place."""

    def call(xp, x, *args):
        x = xp.copy(x)
        change(xp, x, *args)
        return x

    return call


def assigned(index):
    return written(lambda xp, x, value: x.__setitem__(index, value))


def picked(index):
    return lambda xp, x: x[index]


CREATION = [
    Row("zeros", (2, 3)),
    Row("ones", 3, np.int8),
    Row("full", (2, 3), normal(3)),
    Row("full_like", normal(2, 3), normal()),
    Row("zeros_like", normal(2)),
    Row("ones_like", normal(2), shape=(3,)),
    Row("array", normal(2), normal(), call=lambda xp, a, b: xp.array([[a[0], 1], [b, a[1]]]),
        skip="float32"),
    Row("asarray", normal(2)),
    Row("arange", 5),
    Row("arange", 1, 2, 0.25),
    Row("linspace", normal(2), normal(), 4, axis=1),
    Row("linspace", 0, 1, 4, False, True),
    Row("logspace", normal(), normal(), 3, base=2),
    Row("geomspace", positive(), positive(2), 4),
    Row("eye", 3, 4, 1),
    Row("identity", 2, np.float32),
    Row("tri", 3, k=-1),
    Row("tril_indices", 3),
    Row("triu_indices", 3, 1),
    Row("diag_indices", 3),
    Row("indices", (2, 3)),
    Row("meshgrid", normal(2), normal(3), normal(4)),
    Row("ix_", integers(0, 3, 2), integers(0, 3, 3)),
]  # fmt: skip

ARRANGING = [
    Row("reshape", normal(2, 3), (3, -1)),
    Row("reshape", normal(2, 3), (3, 2), "F"),
    Row("ravel", normal(2, 3)),
    Row("expand_dims", normal(2, 3), (0, 2)),
    Row("squeeze", normal(1, 3, 1), 0),
    Row("transpose", normal(2, 3, 4), (1, 2, 0)),
    Row("swapaxes", normal(2, 3, 4), 0, -1),
    Row("moveaxis", normal(2, 3, 4), 0, -1),
    Row("rollaxis", normal(2, 3, 4), 0, 2),
    Row("matrix_transpose", normal(2, 3, 4)),
    Row("broadcast_to", normal(3, 1), (2, 3, 4)),
    Row("broadcast_arrays", normal(3, 1), normal(2)),
    *(Row(name, normal(2, 3)) for name in ("flip", "fliplr", "flipud", "rot90")),
    Row("rot90", normal(2, 3, 2), 3, (2, 1)),
    Row("roll", normal(2, 3), 4),
    Row("roll", normal(3, 4), (1, -1), (0, 1)),
    Row("roll", normal(3, 4), integers(-5, 5), 1),
    Row("tile", normal(2, 3), (2, 1, 2)),
    Row("tile", normal(2, 3), 2),
    Row("repeat", normal(2, 3), 2, 0),
    Row("repeat", normal(3), [2, 0, 1]),
    Row("resize", normal(2, 2), (3, 3)),
    Row("split", normal(4, 2), 2),
    Row("split", normal(2, 5), [1, 4], 1),
    Row("array_split", normal(5), 3),
    *(Row(name, normal(2, 2, 2), 2) for name in ("hsplit", "vsplit", "dsplit")),
    Row("unstack", normal(2, 3), axis=1),
    *(Row(f"atleast_{n}d", normal(), normal(2), normal(2, 3)) for n in (1, 2, 3)),
    *(
        Row(name, normal(3), normal(3), call=lambda xp, a, b, f=name: getattr(xp, f)([a, b, a]))
        for name in ("concatenate", "stack", "hstack", "vstack", "dstack", "column_stack")
    ),
    Row("append", normal(2, 2), normal(3)),
    Row("block", normal(2, 2), normal(2, 1), normal(3),
        call=lambda xp, a, b, c: xp.block([[a, b], [c]])),
    Row("r_", normal(2), call=lambda xp, x: xp.r_[1, x, 0.5]),
    Row("c_", normal(3), call=lambda xp, x: xp.c_[x, 0:1:3j, 0:3], skip="float32"),
    Row("apply_along_axis", normal(2, 3, 2),
        call=lambda xp, x: xp.apply_along_axis(lambda v: xp.outer(v, v[:2]), 1, x)),
    Row("pad", normal(2, 3), ((1, 2), (0, 1))),
    Row("pad", normal(2, 3), 1, constant_values=((1, 2), (3, 4))),
    *(
        Row("pad", normal(2, 3), ((3, 1), (1, 4)), mode)
        for mode in ("edge", "reflect", "symmetric", "wrap", "linear_ramp", "mean")
    ),
    Row("pad", normal(5), (1, 2), "maximum", stat_length=2),
    Row("sliding_window_view", normal(4, 5), (2, 3),
        expect=np.lib.stride_tricks.sliding_window_view),
]  # fmt: skip

INDICES = [
    1, (-1, 2), np.s_[::-1, 1:], np.s_[..., None, 0], np.s_[[0, 0, 1]], np.s_[:, [2, 0, 2]], MASK,
    np.s_[[[0], [1]], :, [1, 0, 1]], np.s_[1, :, [0, 0]], np.s_[:, 1, [0, 1]],
]  # fmt: skip

SELECTING = [
    *(Row("getitem", normal(2, 3, 2), call=picked(index)) for index in INDICES),
    *(Row("setitem", normal(2, 3, 2), normal(), call=assigned(index)) for index in INDICES),
    Row("setitem", normal(3, 2), normal(3, 2), call=assigned([0, 2, 0])),
    Row("getitem", normal(4, 2), integers(-4, 4, 3), call=lambda xp, x, i: x[i]),
    Row("getitem", normal(6), call=lambda xp, x: x[x > 0], captures=False),
    Row("setitem", normal(6), call=written(lambda xp, x: x.__setitem__(x > 0, 0))),
    Row("real", complex_normal(3), normal(3),
        call=written(lambda xp, z, v: (z.real.__imul__(v), z.imag.__setitem__(0, v[1])))),
    Row("add.at", normal(3), integers(0, 3, 5), normal(5),
        call=written(lambda xp, x, i, v: np.add.at(x, i, v))),
    Row("multiply.at", normal(3), normal(4),
        call=written(lambda xp, x, v: np.multiply.at(x, [0, 2, 0, 0], v))),
    Row("multiply.at", normal(3), integers(0, 3, 5), normal(5),
        call=written(lambda xp, x, i, v: np.multiply.at(x, i, v))),
    Row("maximum.at", normal(3), integers(-3, 3, 5), normal(5),
        call=written(lambda xp, x, i, v: np.maximum.at(x, i, v))),
    Row("topk", normal(2, 5), function=lambda x: pb.topk(x, 3)[0],
        expect=lambda x: np.sort(x)[:, [-1, -2, -3]]),
    Row("take", normal(2, 4), integers(-4, 4, 2, 2), 1),
    Row("take", normal(2, 2), integers(-9, 9, 5), mode="wrap"),
    Row("take", normal(2, 2), integers(-9, 9, 5), mode="clip"),
    Row("take_along_axis", normal(2, 4, 2), integers(0, 4, 2, 3, 1), 1),
    Row("put_along_axis", normal(2, 4), integers(0, 4, 2, 1), normal(2, 1),
        call=written(lambda xp, x, i, v: xp.put_along_axis(x, i, v, 1))),
    Row("put", normal(2, 3), normal(2), call=written(lambda xp, x, v: xp.put(x, [0, 4, 5], v))),
    Row("putmask", normal(2, 3), normal(4), call=written(lambda xp, x, v: xp.putmask(x, MASK, v))),
    Row("copyto", normal(2, 3), normal(3),
        call=written(lambda xp, x, v: xp.copyto(x, v, where=MASK))),
    Row("fill_diagonal", normal(3, 4), normal(3),
        call=written(lambda xp, x, v: xp.fill_diagonal(x, v))),
    Row("compress", [True, False, True], normal(2, 3), 1),
    Row("extract", MASK, normal(2, 3)),
    Row("delete", normal(2, 4), [0, 2], 1),
    Row("insert", normal(3, 2), 1, normal(3), 1),
    Row("insert", normal(4), [3, 0, 3], normal(3)),
    Row("select", normal(6), call=lambda xp, x: xp.select([x < -0.5, x < 0.5], [x * x, 2], x)),
    Row("piecewise", normal(6),
        call=lambda xp, x: xp.piecewise(x, [x < 0, x > 1], [lambda v: v * v, xp.sqrt, 3])),
    Row("choose", integers(0, 3, 4), normal(3, 4)),
    *(Row("diagonal", normal(3, 2, 4), offset, 2, 0) for offset in (-2, 0, 1, 5)),
    *(Row("diag", normal(*shape), k) for shape in ((3,), (3, 4)) for k in (-1, 0, 2)),
    Row("diagflat", normal(2, 2), 1),
    Row("trace", normal(3, 3, 2), 1),
    Row("tril", normal(2, 3, 4), 1),
    Row("triu", normal(3, 3), 1),
    Row("triu", booleans(3, 3)),
]  # fmt: skip

SORTING = [
    Row("sort", normal(4, 3), 0),
    Row("sort", normal(2, 3), None),
    Row("argsort", integers(0, 3, 2, 6), stable=True),
    Row("argsort", fixed([1, 2, 1, 2]), descending=True,
        expect=lambda x, **_: np.array([1, 3, 0, 2])),
    Row("partition", normal(5), call=lambda xp, x: xp.partition(x, 2)[2]),
    Row("argpartition", normal(5), call=lambda xp, x: x < x[xp.argpartition(x, 2)[2]]),
    Row("searchsorted", normal(5).map(np.sort), normal(2, 2), "right"),
    Row("digitize", normal(5), normal(3).map(np.sort)),
    Row("digitize", integers(0, 4, 6), fixed([3, 1, 0]), right=True),
    Row("isin", integers(0, 5, 2, 3), integers(0, 5, 3)),
    Row("unravel_index", integers(0, 24, 5), (2, 3, 4)),
    *(Row(name, booleans(2, 3), captures=False) for name in ("nonzero", "flatnonzero", "argwhere")),
    Row("bincount", [0, 2, 2], normal(3), 5),
    Row("bincount", integers(0, 4, 6), normal(6), 4),
    Row("bincount", integers(0, 4, 6), captures=False),
    Row("unique", normal(2, 2), captures=False),
    Row("unique", integers(0, 2, 5, 2), True, True, True, 0, captures=False),
    *(
        Row(f"unique_{name}", integers(0, 3, 2, 3), captures=False)
        for name in ("all", "counts", "inverse")
    ),
    Row("unique_values", integers(0, 3, 6), expect=np.unique, captures=False),
]  # fmt: skip

ROWS = CREATION + ARRANGING + SELECTING + SORTING
