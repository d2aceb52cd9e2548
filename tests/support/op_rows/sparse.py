"""Sparse products and solves, against the dense matrix."""

import numpy as np

import pullback as pb
from pullback.sparse.products import _block_p
from support.op_table import Row, complex_normal, normal

INDICES, INDPTR = np.array([2, 0, 1, 1, 2]), np.array([0, 2, 4, 5])
ROW = np.array([0, 0, 1, 1, 2])


def dense(data):
    matrix = np.zeros((3, 3), data.dtype)
    np.add.at(matrix, (ROW, INDICES), data)
    return matrix


def ours(data):
    return pb.sparse.csr_array((data, INDICES, INDPTR), (3, 3))


def shifted(data):
    return ours(data) + 9 * pb.sparse.eye_array(3, dtype=data.dtype)


def by_cg(data, b):
    return pb.sparse.linalg.cg(shifted(data) + shifted(data).T, b, rtol=1e-13)[0]


ROWS = [
    Row(
        "sparse.product",
        complex_normal(5),
        complex_normal(3, 2),
        function=lambda data, x: ours(data) @ x,
        expect=lambda data, x: dense(data) @ x,
    ),
    Row(  # the second of two blocks, as compiled code shares a product between threads
        "sparse.block",
        normal(5),
        normal(3, 2),
        function=lambda data, x: _block_p(
            data, x, INDICES, INDPTR, np.array(1), gives="rows", width=3, rows=2
        )[0][:1],  # the row past the matrix's end is left unwritten
        expect=lambda data, x: dense(data)[2:] @ x,
        order=0,
        skip="halves",  # which SciPy's sparse matrices do not hold
    ),
    Row(
        "sparse.solve",
        complex_normal(5),
        complex_normal(3),
        function=lambda data, b: pb.sparse.linalg.spsolve(shifted(data), b),
        expect=lambda data, b: np.linalg.solve(dense(data) + 9 * np.eye(3, dtype=b.dtype), b),
    ),
    Row(
        "sparse.cg",
        normal(5),
        normal(3),
        function=by_cg,
        skip="halves",
        expect=lambda data, b: np.linalg.solve(
            dense(data) + dense(data).T + 18 * np.eye(3, dtype=b.dtype), b
        ),
    ),
]
