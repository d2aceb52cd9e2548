"""Solvers for sparse systems, which differentiate implicitly. The names follow SciPy's."""

from pullback.sparse.linalg.direct import factorized, splu, spsolve
from pullback.sparse.linalg.iterative import LinearOperator, cg

__all__ = ["LinearOperator", "cg", "factorized", "splu", "spsolve"]
