"""Matrix products. All of them are one primitive: a contraction of two arrays."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.foreign import is_sparse
from pullback.core.halves import SINGLE, converted, is_half, widened
from pullback.core.ir import Shape, Spec
from pullback.core.labelled.tensors import UNLABELLED, product_by_labels
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.unknown import Undecided
from pullback.ops.axes import broadcast_shapes
from pullback.ops.operands import promoted
from pullback.ops.registry import public
from pullback.ops.rules import bilinear_jvp, conjugate
from pullback.ops.shape.reshaping import reshape_p

__all__ = ["matmul"]

# One character for each axis of a, b and the result, as in einsum: ("mk", "kn", "mn"). Each stands
# in at least two of the three, once in each and with one size. Both operands have one dtype, or
# else one holds halves and the other, like the result, float32.
Labels = tuple[str, str, str]

# So many terms for each of so few results are added in runs. With more results BLAS does that.
_LONG, _FEW, _RUN = 1 << 18, 256, 1 << 11


def _dtype(a: Any, b: Any) -> np.dtype:
    return b.dtype if is_half(a.dtype) else a.dtype


def _contract_spec(a: Any, b: Any, labels: Labels) -> Spec:
    sizes = dict(zip(labels[0], a.shape))
    for label, size in zip(labels[1], b.shape):
        if sizes.setdefault(label, size) != size:
            raise ShapeError(f"Cannot multiply {a.shape} by {b.shape}: {sizes[label]} != {size}.")
    return Spec(tuple(sizes[label] for label in labels[2]), _dtype(a, b))


def _in_runs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b`. BLAS would add a long float32 sum term by term, and lose its last digits."""
    if a.dtype.char not in "fF":
        return a @ b
    runs, (m, k), n = a.shape[-1] // _RUN, a.shape[-2:], b.shape[-1]
    end, lead = k - k % _RUN, a.shape[:-2]
    left = a[..., :end].reshape(*lead, m, runs, _RUN).swapaxes(-2, -3)
    parts = left @ b[..., :end, :].reshape(*lead, runs, _RUN, n)
    total = parts.sum(-3, np.result_type(a.dtype, np.float64)) + a[..., end:] @ b[..., end:, :]
    return total.astype(a.dtype)


@functools.lru_cache(maxsize=1024)
def _as_matmul(labels: Labels, a_shape: Shape, b_shape: Shape) -> Callable[..., np.ndarray]:
    """A function that evaluates the contraction through `np.matmul`."""
    left, right, out = labels
    sizes = dict(zip(left + right, a_shape + b_shape))
    batch = [x for x in out if x in left and x in right]
    rows, columns = [x for x in out if x not in right], [x for x in out if x not in left]
    summed = [x for x in left if x not in out]
    lead = [sizes[x] for x in batch]
    m, k, n = (math.prod(sizes[x] for x in group) for group in (rows, summed, columns))
    a_order = [left.index(x) for x in batch + rows + summed]
    b_order = [right.index(x) for x in batch + summed + columns]
    made = batch + rows + columns
    shape, order = [sizes[x] for x in made], [made.index(x) for x in out]
    if out and columns and rows and out[-1] in rows:  # so that the result comes out in C order
        swapped = _as_matmul((right, left, out), b_shape, a_shape)
        return lambda a, b: swapped(b, a)

    is_long = k > _LONG and m * n <= _FEW

    def evaluate(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a, b = a.transpose(a_order).reshape(*lead, m, k), b.transpose(b_order).reshape(*lead, k, n)
        return (_in_runs(a, b) if is_long else a @ b).reshape(shape).transpose(order)

    return evaluate


def _contract(a: np.ndarray, b: np.ndarray, labels: Labels) -> np.ndarray:
    multiply = _as_matmul(labels, a.shape, b.shape)
    if (a.itemsize == 2 or b.itemsize == 2) and (is_half(a.dtype) or is_half(b.dtype)):
        return converted(multiply(converted(a, SINGLE), converted(b, SINGLE)), _dtype(a, b))
    return multiply(a, b)


def _contract_vjp(g: Any, out: Any, args: Any, needs: Any, labels: Labels) -> tuple[Any, Any]:
    (a, b), (left, right, result) = args, labels
    return (
        contract_p.on(g, conjugate(b), labels=(result, right, left)) if needs[0] else None,
        contract_p.on(conjugate(a), g, labels=(left, result, right)) if needs[1] else None,
    )


def _batch_contract(args: Any, batched: Any, labels: Labels) -> Tensor:
    new = chr(max(map(ord, "".join(labels) + "A")) + 1)
    flags = (*batched, True)
    return contract_p(*args, labels=tuple(new * flag + part for flag, part in zip(flags, labels)))


contract_p: Primitive = Primitive(
    "contract",
    _contract,
    spec=_contract_spec,
    vjp=_contract_vjp,
    jvp=lambda tangents, out, args, labels: bilinear_jvp(contract_p, tangents, args, labels=labels),
    batch=_batch_contract,
    lowering="contract",
    reads_memory=True,
    can_raise=False,
    additive="each",
)


@functools.lru_cache(maxsize=1024)
def _matmul_plan(a: Shape, b: Shape) -> tuple[Labels, Shape, Shape]:
    """The labels, and both shapes without the batch axes that are only broadcast."""
    if not a or not b:
        raise ShapeError(f"matmul cannot multiply {a} by {b}: write * for a scalar.")
    if a[-1] != (inner := b[-min(2, len(b))]):
        raise ShapeError(f"matmul cannot multiply {a} by {b}: {a[-1]} != {inner}.")
    batch = broadcast_shapes(a[:-2], b[:-2], name=f"matmul of {a} and {b}")
    names = "".join(chr(ord("A") + i) for i in range(len(batch)))

    def own(shape: Shape) -> tuple[str, Shape]:
        start = len(batch) - len(shape[:-2])
        kept = [i for i, size in enumerate(shape[:-2], start) if size == batch[i]]
        return "".join(names[i] for i in kept), (*(batch[i] for i in kept), *shape[-2:])

    (left, a_kept), (right, b_kept) = own(a), own(b)
    m, n = "m" * (len(a) > 1), "n" * (len(b) > 1)
    return (f"{left}{m}k", f"{right}k{n}", names + m + n), a_kept, b_kept


@public
def matmul(x1: Any, x2: Any, /) -> Tensor:
    """The matrix product, with NumPy's rules for vectors and for broadcasting batches."""
    if type(x1) is type(x2) is Tensor and x1.dtype == x2.dtype:
        a, b = x1, x2
    elif is_sparse(type(x1)) or is_sparse(type(x2)):  # a tensor's operator knows what to do
        left, right = (x if is_sparse(type(x)) else as_tensor(x) for x in (x1, x2))
        return left @ right
    elif not {type(x1), type(x2)} <= UNLABELLED and (out := product_by_labels(x1, x2)) is not None:
        return out
    else:
        a, b = as_tensor(x1), as_tensor(x2)
        if not (SINGLE in (a.dtype, b.dtype) and widened(a.dtype) == widened(b.dtype)):
            a, b = promoted((a, b))
    try:
        labels, a_shape, b_shape = _matmul_plan(a.shape, b.shape)
    except Undecided as undecided:  # an unknown size cannot be a key
        undecided.dismiss()
        labels, a_shape, b_shape = _matmul_plan.__wrapped__(a.shape, b.shape)
    a = a if a.shape == a_shape else reshape_p(a, shape=a_shape)
    b = b if b.shape == b_shape else reshape_p(b, shape=b_shape)
    return contract_p(a, b, labels=labels)
