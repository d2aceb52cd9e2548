"""What the matrix functions share: checks, the batching rule, and pieces of derivative rules.

Complex rules follow PyTorch: a cotangent `g` pairs with a tangent `t` as `sum(conj(g) * t).real`,
so the adjoint of a product takes conjugate transposes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.halves import is_half
from pullback.core.ir import Spec
from pullback.core.primitive import Primitive, Rule
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import broadcast_shapes
from pullback.ops.creation.filled import iota, zeros
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.operands import inexact, promoted
from pullback.ops.rules import conjugate, same_spec


class MatrixShapeError(ShapeError, np.linalg.LinAlgError):
    """A `ShapeError` where NumPy raises `LinAlgError`."""


def matrices(x: Any, name: str, *, square: bool = False) -> Tensor:
    """`x` as a stack of matrices in a dtype that LAPACK has."""
    x = inexact(x)
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        kind = "a square matrix" if square else "a matrix"
        raise MatrixShapeError(f"{name} needs {kind} or a stack of them, not shape {x.shape}.")
    return as_tensor(x, np.float32) if is_half(x.dtype) else x


def matrix_primitive(name: str, evaluate: Rule, **rules: Any) -> Primitive:
    """Defines a primitive whose operands have equal ranks, and whose leading axes broadcast."""

    def batch(args: Any, batched: Any, **params: Any) -> Any:
        return primitive(*[x if flag else x[None] for x, flag in zip(args, batched)], **params)

    primitive = Primitive(f"linalg.{name}", evaluate, **{"batch": batch, **rules})
    return primitive


def stacked(operands: Sequence[Any], *shape: int, real: bool = False) -> Spec:
    """The spec of one result of this shape for each matrix of the operands."""
    lead = broadcast_shapes(*[x.shape[:-2] for x in operands], name="A stack of matrices")
    dtype = operands[0].dtype
    return Spec((*lead, *shape), np.finfo(dtype).dtype if real else dtype)


def with_equal_ranks(*operands: Any) -> list[Tensor]:
    """Stacks of matrices in one dtype and with equally many axes, as a primitive takes them."""
    stacks = promoted(operands)
    rank = max(x.ndim for x in stacks)
    stacks = [x if x.ndim == rank else x[(None,) * (rank - x.ndim)] for x in stacks]
    stacked(stacks)  # raises if they do not broadcast
    return stacks


def adjoint(x: Any) -> Any:
    """The conjugate transpose."""
    return conjugate(x).mT


def lower_half(x: Any) -> Any:
    """The lower triangle, with half of the diagonal."""
    return (np.tril(x) + np.tril(x, -1)) / 2


def from_lower(x: Any) -> Any:
    """The Hermitian matrix that the lower triangle stands for."""
    half = lower_half(x)
    return half + adjoint(half)


def to_lower(g: Any) -> Any:
    """The adjoint of `from_lower`."""
    return lower_half(g + adjoint(g))


def on_diagonal(n: int) -> Tensor:
    return iota(n)[:, None] == iota(n)


def diagonal_matrix(values: Any) -> Tensor:
    return where(on_diagonal(values.shape[-1]), values[..., None], 0)


def total(*terms: Any) -> Any:
    """The sum of the terms that are not None."""
    present = [term for term in terms if term is not None]
    return sum(present[1:], present[0]) if present else None


def rounding_level(values: Any, spare: int = 0) -> Any:
    """How far rounding may have moved these eigenvalues or singular values.

    `spare` allows for more roundings, such as those that made the matrix.
    """
    size = values.shape[-1]
    largest = np.max(abs(values), axis=-1, keepdims=True) if size else abs(values)
    return largest * ((size + spare) * float(np.finfo(values.dtype).eps))


def inverse_gaps(values: Any) -> Any:
    """`1 / (values[j] - values[i])` at `[i, j]`, and 0 on the diagonal.

    Two values that are tied give NaN: their vectors have no derivative, and any number would be a
    wrong one. Multiply by `chain`, so that vectors that are not used do no harm.
    """
    gaps, apart = values[..., None, :] - values[..., None], ~_are_close(values)
    inverses = where(apart, 1 / where(apart, gaps, 1), np.nan)
    return where(on_diagonal(values.shape[-1]), 0, inverses)


def _are_close(values: Any) -> Any:
    """Whether rounding may account for the gap of each pair, or would spoil a quotient by it."""
    own = abs(values) * float(np.finfo(values.dtype).eps) ** (2 / 3)
    level = np.maximum(own, rounding_level(values, spare=16))
    gaps = abs(values[..., None, :] - values[..., None])
    return (gaps <= level[..., None]) | (gaps <= level[..., None, :])


def tied(values: Any, at_zero: bool = False) -> Any:
    """Which values are repeated. With `at_zero`, a value of 0 counts too."""
    found = np.any(_are_close(values) & ~on_diagonal(values.shape[-1]), axis=-1)
    return found | (abs(values) <= rounding_level(values, spare=16)) if at_zero else found


def _poisoned(change: Any, values: Any, at_zero: bool) -> Any:
    return change + where(tied(values, at_zero), np.nan, zeros((), change.dtype))


_guard_p = matrix_primitive(
    "guard_ties",
    lambda vectors, values, at_zero: vectors,
    spec=same_spec,
    vjp=lambda g, out, args, needs, at_zero: (_poisoned(g, args[1], at_zero), None),
    jvp=lambda tangents, out, args, at_zero: tangents[0],
    decompose=lambda vectors, values, at_zero: vectors,
)


def guarded(vectors: Any, values: Any, at_zero: bool = False) -> Any:
    """The vectors, for the gradient of their values: a tie makes the second derivative NaN.

    That derivative holds `(g[i] - g[j]) / (values[i] - values[j])`. At a tie with `g` 0, the
    strong zero would turn this 0 / 0 into 0, which is not its limit. With `at_zero`, a value of 0
    is a tie too.
    """
    return _guard_p.on(vectors, values[..., None, :], at_zero=at_zero)
