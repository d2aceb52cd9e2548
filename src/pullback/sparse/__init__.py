"""Sparse matrices with differentiable values, their solvers, and sparse Jacobians and Hessians.

The names follow `scipy.sparse`. A matrix (`arrays`) is a tensor of values and a `pattern`.
`products` has its one primitive, `operands` lets SciPy's matrices meet tensors, and `building`
makes matrices from diagonals and blocks. `linalg` solves, and `derivatives` finds patterns.
"""

from pullback.sparse import linalg
from pullback.sparse import operands as operands
from pullback.sparse.arrays import (
    coo_array,
    coo_matrix,
    csc_array,
    csc_matrix,
    csr_array,
    csr_matrix,
    issparse,
)
from pullback.sparse.building import (
    block_array,
    block_diag,
    bmat,
    diags,
    diags_array,
    eye,
    eye_array,
    hstack,
    identity,
    kron,
    spdiags,
    tril,
    triu,
    vstack,
)
from pullback.sparse.derivatives.compression import hessian, jacobian

__all__ = [
    "block_array", "block_diag", "bmat", "coo_array", "coo_matrix", "csc_array", "csc_matrix",
    "csr_array", "csr_matrix", "diags", "diags_array", "eye", "eye_array", "hessian", "hstack",
    "identity", "issparse", "jacobian", "kron", "linalg", "spdiags", "tril", "triu", "vstack",
]  # fmt: skip
