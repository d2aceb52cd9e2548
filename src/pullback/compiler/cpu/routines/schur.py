"""Routines that go through the Schur form `a = z @ t @ adjoint(z)`, in which `t` is triangular.

The square root is Björck and Hammarling's (1983), and the logarithm Kenney and Laub's (1989).
"""

import numpy as np

from pullback.compiler.cpu.routines import elimination, lapack
from pullback.compiler.cpu.routines.arrays import Operand, Work, copy, items, points
from pullback.compiler.cpu.routines.code import Code
from pullback.compiler.cpu.routines.elimination import DOUBLE, loaded, work_like
from pullback.compiler.cpu.routines.lapack import Room, call_with_room
from pullback.compiler.cpu.routines.values import Complex, magnitude, real, size

_BLOCK = 64  # columns of room for LAPACK's blocked algorithms
_CLEAR = 2.0**-24  # how far from the cut an eigenvalue must be, for its branch to be eager's
_NEARLY_SINGULAR = 2.0**-44
_MOST_ROOTS = 64


def _schur(t: Work) -> Work:
    """Overwrites the matrix with `t`, and returns `z`."""
    code, n, z = t.code, t.shape[0], work_like(t)
    values, reals = work_like(t, (n,)), Work(code, (n,), DOUBLE)
    room = Room((3 + 2 * _BLOCK) * n + _BLOCK * (_BLOCK + 1), t.dtype)
    rest = (z, n, room, reals) if t.dtype.kind == "c" else (reals, z, n, room)
    call_with_room("gees", t, "V", "N", 0, n, t, n, 0, values, *rest, 0)  # each 0 is for sorting
    return z


def _product(a: Work, b: Work, flags: str) -> Work:
    """A flag "C" takes the adjoint of that factor, which is then square."""
    (m, k), n = a.shape, b.shape[1]
    out, one, zero = work_like(a, (m, n)), Work.holding(a.number(1)), Work.holding(a.number(0))
    lapack.call("gemm", a, *flags, m, n, k, one, a, m, b, k, zero, out, m)
    return out


def solve_sylvester(code: Code, a: Operand, b: Operand, q: Operand, out: Operand) -> None:
    m, n = q.shape[-2:]
    for *given, x in items(code, (a, 2), (b, 2), (q, 2), (out, 2)):
        left, right, side = map(loaded, given)
        u, v, scale = _schur(left), _schur(right), Work(code, (), DOUBLE)
        side = _product(_product(u, side, "CN"), v, "NN")
        lapack.call("trsyl", side, "N", "N", 1, m, n, left, m, right, n, side, m, scale)
        code.require(scale[()].equals(1))
        copy(_product(_product(u, side, "NN"), v, "NC"), x)


def _triangular(a: Operand) -> tuple[Work, Work]:
    """The complex Schur form of a matrix whose eigenvalues are clear of the negative axis and 0."""
    code, n, t = a.code, a.shape[0], Work(a.code, a.shape, np.complex128)
    largest = Work.holding(code.constant(0, DOUBLE))
    for point in points(code, a.shape):
        x = a[point]
        t.write_finite(point, x if isinstance(x, Complex) else Complex(x, x.like(0)))
        largest[()] = largest[()].call("maxnum", size(t[point]))
    z = _schur(t)
    for k in code.span(0, n):
        value = t[k, k]
        code.require((value.re > 0) | (value.im.call("fabs") > size(value) * _CLEAR))
        code.require(size(value) > largest[()] * _NEARLY_SINGULAR)
    code.check()
    return t, z


def _write_back(t: Work, z: Work, out: Operand) -> None:
    result = _product(_product(z, t, "NN"), z, "NC")
    for point in points(out.code, out.shape):
        out.write_finite(point, result[point] if out.dtype.kind == "c" else real(result[point]))


def _principal_root(z: Complex) -> Complex:
    larger = ((magnitude(z) + z.re.call("fabs")) * 0.5).call("sqrt")
    smaller, is_right = z.im.call("fabs") / (larger * 2), z.re > 0
    return Complex(
        is_right.select(larger, smaller), is_right.select(smaller, larger).call("copysign", z.im)
    )


def _take_root(t: Work) -> None:
    code = t.code
    for j in code.turns(t.shape[0]):
        t[j, j] = _principal_root(t[j, j])
        for step in code.span(0, j):
            k = j - 1 - step
            t[k, j] = found = t[k, j] / (t[k, k] + t[j, j])
            for i in code.span(0, k):
                t[i, j] = (-found).times_plus(t[i, k], t[i, j])


def sqrtm(code: Code, a: Operand, out: Operand) -> None:
    for matrix, result in items(code, (a, 2), (out, 2)):
        t, z = _triangular(matrix)
        _take_root(t)
        _write_back(t, z, result)


def _add_identity(t: Work, times: float) -> None:
    for k in t.code.span(0, t.shape[0]):
        t[k, k] += t.number(times)


def _is_far(t: Work, reach: float) -> str:
    """Whether the sum of magnitudes in some column of `t - identity` is above `reach`."""
    code, n = t.code, t.shape[0]
    norm = Work.holding(code.constant(0, DOUBLE))
    for j in code.turns(n):
        total = Work.holding(size(t[j, j] - t.number(1)))
        for i in code.span(0, j):
            total[()] += size(t[i, j])
        norm[()] = norm[()].call("maxnum", total[()])
    return code.any(norm[()] > reach)


def logm(code: Code, a: Operand, out: Operand) -> None:
    from pullback.ops.linalg.schur import LOG_REACH, LOG_RULE  # that family loads on first use

    count = LOG_RULE.shape[1]
    for matrix, result in items(code, (a, 2), (out, 2)):
        (t, z), scale = _triangular(matrix), Work.holding(code.constant(1, DOUBLE))
        for _ in code.turns(_MOST_ROOTS):
            with code.when(_is_far(t, LOG_REACH)):
                _take_root(t)
                scale[()] *= 2
        code.require(scale[()] < 2.0**_MOST_ROOTS)
        _add_identity(t, -1)
        total, shifted, term = (work_like(t) for _ in range(3))
        for point in points(code, t.shape):
            total[point] = t.number(0)
        table = Operand(code, (code.table(LOG_RULE),), LOG_RULE.shape, (count, 1), DOUBLE)
        for k in code.turns(count):
            for point in points(code, t.shape):
                shifted[point], term[point] = t[point] * table[0, k], t[point]
            _add_identity(shifted, 1)
            elimination.substitute(shifted, term, lower=False, unit=False)
            for point in points(code, t.shape):
                total[point] += term[point] * (table[1, k] * scale[()])
        _write_back(total, z, result)


def eigh_upper(code: Code, a: Operand, all_values: Operand, all_vectors: Operand) -> None:
    """The Schur form of a Hermitian matrix is diagonal. This reads its upper triangle."""
    n = a.shape[-1]
    room = 2 * n * n + (6 + _BLOCK) * n + 1
    for matrix, values, vectors in items(code, (a, 2), (all_values, 1), (all_vectors, 2)):
        work, found = elimination.loaded_triangle(matrix, lower=False), Work(code, (n,), DOUBLE)
        reals = [Room(room, DOUBLE)] if work.dtype.kind == "c" else []
        rooms = Room(room, work.dtype), *reals, Room(5 * n + 3, lapack.integer())
        call_with_room("syevd", work, "V", "U", n, work, n, found, *rooms)
        copy(found, values)
        copy(work, vectors)
