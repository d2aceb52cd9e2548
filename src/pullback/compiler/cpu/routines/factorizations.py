"""Eigenvectors, singular vectors and QR, at every size from the LAPACK functions that NumPy calls.

Each vector is fixed only up to its sign, and another algorithm would not choose as eager code does.
"""

from pullback.compiler.cpu.routines import lapack
from pullback.compiler.cpu.routines.arrays import Operand, Work, copy, items, points
from pullback.compiler.cpu.routines.code import Code, as_index
from pullback.compiler.cpu.routines.elimination import DOUBLE, loaded, loaded_triangle, work_like
from pullback.compiler.cpu.routines.lapack import Room, call_with_room
from pullback.compiler.cpu.routines.values import Complex

_BLOCK = 64  # columns of room for LAPACK's blocked algorithms


def eigh(code: Code, a: Operand, *outputs: Operand) -> None:
    """The outputs are the values, and the vectors if they are wanted."""
    n = a.shape[-1]
    for matrix, values, *vectors in items(code, (a, 2), *zip(outputs, (1, 2))):
        work, found = loaded_triangle(matrix, lower=True), Work(code, (n,), DOUBLE)
        size = 2 * n * n * len(vectors) + (6 + _BLOCK) * n + 1
        rooms = [Room(size, work.dtype)]
        if work.dtype.kind == "c":
            rooms.append(Room(size, DOUBLE))
        rooms.append(Room(5 * n + 3, lapack.integer()))
        call_with_room("syevd", work, "V" if vectors else "N", "L", n, work, n, found, *rooms)
        copy(found, values)
        for result in vectors:
            copy(work, result)


def eig(code: Code, a: Operand, all_values: Operand, all_vectors: Operand) -> None:
    n = a.shape[-1]
    for matrix, values, vectors in items(code, (a, 2), (all_values, 1), (all_vectors, 2)):
        work = loaded(matrix)
        found, right = work_like(work, (n,)), work_like(work)
        room = Room((n + 4 + 2 * _BLOCK) * n + _BLOCK * (_BLOCK + 1), work.dtype)
        first, sides = ("N", "V", n, work, n, found), (right, n, right, n)
        if work.dtype.kind == "c":
            call_with_room("geev", work, *first, *sides, room, Work(code, (2 * n,), DOUBLE))
            copy(found, values)
            copy(right, vectors)
            continue
        imaginary = work_like(found)
        call_with_room("geev", work, *first, imaginary, *sides, room)
        # Two columns hold the real and the imaginary part of a pair of conjugate vectors.
        for j in code.span(0, n):
            values.write_finite(j, Complex(found[j], imaginary[j]))
            here, is_first, is_second = code.index(j), imaginary[j] > 0, imaginary[j] < 0
            re = as_index(is_second.select(here - 1, here))
            im = as_index(is_first.select(here + 1, here))
            for i in code.span(0, n):
                part = is_first.select(right[i, im], is_second.select(-right[i, im], 0))
                vectors.write_finite((i, j), Complex(right[i, re], part))


def _singular_values(a: Work, job: str, u: Work, vh: Work) -> Work:
    code, (m, n) = a.code, a.shape
    k, most = min(m, n), max(m, n)
    values = Work(code, (k,), DOUBLE)
    size = (0 if job == "N" else 4 * k * k) + 7 * k + most + _BLOCK * (2 * k + most)
    rooms: list[Room | Work] = [Room(size, a.dtype)]
    if a.dtype.kind == "c":
        rooms.append(Work(code, (7 * k if job == "N" else k * (5 * k + 2 * most + 7),), DOUBLE))
    rooms.append(Work(code, (8 * k,), lapack.integer()))
    call_with_room("gesdd", a, job, m, n, a, m, values, u, u.shape[0], vh, vh.shape[0], *rooms)
    return values


def svd(code: Code, a: Operand, u: Operand, s: Operand, vh: Operand, full: bool) -> None:
    for matrix, left, values, right in items(code, (a, 2), (u, 2), (s, 1), (vh, 2)):
        sides = work_like(left), work_like(right)
        copy(_singular_values(loaded(matrix), "A" if full else "S", *sides), values)
        copy(sides[0], left)
        copy(sides[1], right)


def svdvals(code: Code, a: Operand, s: Operand) -> None:
    for matrix, values in items(code, (a, 2), (s, 1)):
        unused = work_like(matrix, (1, 1))
        copy(_singular_values(loaded(matrix), "N", unused, unused), values)


def qr(code: Code, a: Operand, all_q: Operand, all_r: Operand, full: bool) -> None:
    (m, n), columns = a.shape[-2:], all_q.shape[-1]
    for matrix, q, r in items(code, (a, 2), (all_q, 2), (all_r, 2)):
        work, scales = work_like(matrix, (m, max(n, columns))), work_like(matrix, (min(m, n),))
        for point in points(code, (m, n)):
            work.write_finite(point, matrix[point])
        room = Room(_BLOCK * max(n, columns), work.dtype)
        call_with_room("geqrf", work, m, n, work, m, scales, room)
        for point in points(code, r.shape):
            r[point] = work.number(0)
        for i in code.span(0, min(m, n)):
            for j in code.span(i, n):
                r.write_finite((i, j), work[i, j])
        call_with_room("orgqr", work, m, columns, min(m, n), work, m, scales, room)
        copy(work, q)
