"""The eigenvalues of small real symmetric matrices, several at a time, by Jacobi's rotations.

The vectors have other signs than LAPACK's, so they serve only where signs cancel.
"""

import itertools

from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.routines import factorizations
from pullback.compiler.cpu.routines.arrays import Operand, Work, copy, items
from pullback.compiler.cpu.routines.code import Code, Index
from pullback.compiler.cpu.routines.elimination import DOUBLE, identity, in_lanes, loaded_triangle
from pullback.compiler.cpu.routines.values import Value
from pullback.compiler.loop_ir import INDEX

_SMALL, _SMALL_IN_LANES = 3, 8
_SWEEPS = 12  # convergence is quadratic, and takes about five
# These are relative to the largest element.
_NEGLIGIBLE = 2.0**-64
_TIED = 2.0**-24  # the vectors of closer values depend on the algorithm


def eigenbasis(code: Code, a: Operand, *outputs: Operand, any_basis: bool = False) -> None:
    """The outputs are the values, and the vectors if they are wanted.

    Unless `any_basis` will do, the vectors of a tie are left to eager code.
    """
    n = a.shape[-1]
    wide = in_lanes(code, a, n)
    if a.dtype.kind == "c" or n > (_SMALL if wide.lanes == 1 else _SMALL_IN_LANES):
        factorizations.eigh(code, a, *outputs)
        return
    for matrix, values, *wanted in items(wide, (a, 2), *zip(outputs, (1, 2))):
        work = loaded_triangle(matrix, lower=True)
        scale, vectors = _normalize(work), identity(work) if wanted else None
        for _ in code.span(0, _SWEEPS):
            with code.when(wide.any(~_is_diagonal(work))):
                for q in code.span(1, n):
                    for p in code.span(0, q):
                        _rotate(work, vectors, p, q)
        code.require(_is_diagonal(work))
        _sort(work, vectors)
        for k in code.span(0, n):
            values.write_finite(k, work[k, k] * scale)
        if vectors is not None:
            for k in () if any_basis else code.span(1, n):
                code.require(work[k, k] - work[k - 1, k - 1] > _TIED)
            copy(vectors, wanted[0])


def _normalize(a: Work) -> Vector:
    """Fills in the upper triangle, and divides by a power of two so that no square overflows."""
    code, n = a.code, a.shape[0]
    lower = list(itertools.combinations_with_replacement(range(n), 2))
    largest = code.constant(2.0**-1000, DOUBLE)
    for j, i in lower:
        largest = largest.call("maxnum", a[i, j].call("fabs"))
    scale = (largest.convert("bitcast", INDEX) & 0x7FF << 52).convert("bitcast", DOUBLE)
    for j, i in lower:
        a[i, j] = a[j, i] = a[i, j] / scale
    return scale


def _is_diagonal(a: Work) -> Vector:
    pairs = itertools.combinations(range(a.shape[0]), 2)
    total: Value = sum((a[pair].call("fabs") for pair in pairs), a.number(0))
    return total.compare("lt", _NEGLIGIBLE)


def _rotate(a: Work, vectors: Work | None, p: Index, q: Index) -> None:
    """Turns rows and columns `p` and `q` by the smaller angle that makes `a[p, q]` zero."""
    first, second, off = a[p, p], a[q, q], a[p, q]
    half = (second - first) * 0.5
    root = half.times_plus(half, off * off).call("sqrt").call("copysign", half)
    tan = (off.call("fabs") > _NEGLIGIBLE**2).select(off / (half + root), 0)
    cos = a.number(1) / tan.times_plus(tan, 1).call("sqrt")
    sin = tan * cos
    for k in a.code.span(0, a.shape[0]):
        for matrix in (a,) if vectors is None else (a, vectors):
            x, y = matrix[k, p], matrix[k, q]
            matrix[k, p], matrix[k, q] = x * cos - y * sin, x * sin + y * cos
    for k in a.code.span(0, a.shape[0]):
        a[p, k], a[q, k] = a[k, p], a[k, q]
    a[p, p], a[q, q] = first - tan * off, second + tan * off
    a[p, q] = a[q, p] = a.number(0)


def _sort(a: Work, vectors: Work | None) -> None:
    code, n = a.code, a.shape[0]
    for p in code.span(0, n):
        for q in code.span(p + 1, n):
            is_wrong = a[p, p] > a[q, q]
            a.swap((p, p), (q, q), is_wrong)
            if vectors is not None:
                for k in code.span(0, n):
                    vectors.swap((k, p), (k, q), is_wrong)
