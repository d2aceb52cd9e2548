"""Seeded random calls of every row in the op table, on operands that the table does not have.

The operands get other shapes (empty and ragged ones too), float32, odd layouts, and NaN and
infinity.
"""

import numpy as np

import pullback as pb
from support.op_table import all_rows, is_inexact

NARROW = {np.dtype("float64"): np.float32, np.dtype("complex128"): np.complex64}
_NEED_GRIDS = ("interp", "digitize", "gradient", "searchsorted")  # sorted, finite and distinct
_PADDED = ("convolve", "correlate", "polymul")  # a NaN in the shorter vector meets the padding


def in_any_layout(rng, x):
    """The same numbers: in F order, with a negative stride, unaligned and read-only, or plain."""
    layout = rng.integers(6)
    if layout == 0:
        return np.array(x, order="F")
    if layout == 1 and x.ndim:
        return x[::-1].copy()[::-1]
    if layout == 2:
        return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    return x


def _resized(rng, row, seed, operands):
    """The operands with another size for every axis of one size, if the reference takes them."""
    sizes = sorted({size for x in operands for size in x.shape})
    if not sizes or not all(map(is_inexact, operands)) or row.name in _NEED_GRIDS:
        return operands
    old, new = rng.choice(sizes), rng.choice([0, 1, 2, 7, 9, 17])
    shapes = [tuple(new if size == old else size for size in x.shape) for x in operands]
    count = 1 + max(int(np.prod(shape)) // max(x.size, 1) for x, shape in zip(operands, shapes))
    draws = zip(*(row.operands(f"{seed} {i}") for i in range(min(count, 100))))
    resized = [np.resize(np.stack(own), shape) for own, shape in zip(draws, shapes)]
    if row.name == "cov" and not new:  # NumPy ignores `y` if `m` has no rows
        return operands
    try:
        row.reference(*resized)
    except Exception:
        return operands
    return resized if count <= 100 else operands


def _numbers(results):
    return [np.asarray(y.numpy() if isinstance(y, pb.Tensor) else y) for y in results]


def assert_close(got, wanted, tolerance, what):
    for x, y in zip(_numbers(got), _numbers(wanted), strict=True):
        assert x.shape == y.shape, f"{what}: shape {x.shape} for {y.shape}"
        scale = np.abs(y[np.isfinite(y)].astype(complex)).max(initial=1)
        np.testing.assert_allclose(x, y, rtol=0, atol=tolerance * scale, err_msg=what)


def check(seed):
    rng = np.random.default_rng(seed)
    rows = [(stem, row) for stem, group in all_rows().items() for row in group]
    stem, row = rows[seed % len(rows)]
    operands, kind = row.operands(str(seed)), rng.choice(["plain", "resized", "single", "special"])
    # Matrix functions and densities have domains that other shapes and values would leave.
    is_free = "." not in row.name and stem not in (
        "control",
        "jit",
    )  # whose references have fixed sizes
    if kind == "resized" and is_free:
        operands = _resized(rng, row, seed, operands)
    if kind == "single" and "float32" not in row.skip:
        operands = [x.astype(NARROW.get(x.dtype, x.dtype)) for x in operands]
    if kind == "special" and is_free and all(x.dtype.kind != "c" for x in operands):
        free = operands[:1] if row.name in (*_NEED_GRIDS, *_PADDED) else operands
        # NumPy's `geomspace` divides even its last point by the sign of its first.
        free = operands[1:] if row.name in ("searchsorted", "geomspace") else free
        for x in (x for x in free if x.dtype.kind == "f"):
            x[...] = np.where(
                rng.random(x.shape) < 0.2, rng.choice([np.nan, np.inf, -np.inf, 0]), x
            )
    operands = [in_any_layout(rng, x) for x in operands]
    try:
        _check(rng, row, operands, kind)
    except Exception as error:
        error.add_note(f"{stem}, {row.name}, {kind}, {[x.shape for x in operands]}")
        raise


def _check(rng, row, operands, kind):
    tolerance = 2e-3 if kind == "single" else row.tolerance * 1e3
    try:
        wanted = row.reference(*operands)
    except (ValueError, IndexError, ZeroDivisionError, np.linalg.LinAlgError):
        return  # these operands are outside the op's domain
    eager = row.ours(*operands)
    if any(np.isinf(x).any() for x in operands):
        # NumPy's own formulas make some NaNs from infinities that have an answer, as in a quantile.
        wanted = [np.where(np.isnan(y), x, y) for x, y in zip(_numbers(eager), _numbers(wanted))]
    assert_close(eager, wanted, tolerance, "eager against NumPy")
    differentiate = kind in ("plain", "resized") and row.has_derivatives
    if row.captures and "jit" not in row.skip:

        def f(*xs):
            return [*row.ours(*xs), *(row.gradients(*xs) if differentiate else ())]

        def sums(*xs):  # these fuse with the op, and must leave out its vectors' spare lanes
            return [y.sum(-1) for y in f(*xs) if np.ndim(y) and is_inexact(y)]

        for g in (f, sums):
            assert_close(pb.jit(g)(*operands), g(*operands), tolerance, "compiled against eager")
    if differentiate:
        function, point = row.smooth_part(operands)
        outputs, pullback = pb.vjp(function, *point)
        seeds, direction = ([rng.normal(size=x.shape) for x in xs] for xs in (outputs, point))
        slope = sum(np.vdot(g, v).real for g, v in zip(_numbers(pullback(seeds)), direction))

        def difference(h):
            ends = (
                _numbers(function(*(x + s * v for x, v in zip(point, direction)))) for s in (h, -h)
            )
            return sum(np.vdot(g, a - b).real for g, a, b in zip(seeds, *ends)) / (2 * h)

        if all(np.isfinite(y).all() for y in _numbers(outputs)):
            error = min(abs(difference(h) - slope) for h in (1e-5, 1e-6, 1e-8))
            assert error < max(1e-4, row.tolerance * 10) * (1 + abs(slope)), f"differences: {error}"
