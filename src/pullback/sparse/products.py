"""Products of a sparse matrix and dense arrays.

With entry p in row i and column j, the number `sum(entries[p] * rows[i, k] * columns[j, k])` is
linear in each of three arrays. One primitive gives its derivative in any of them from the other
two, so it is its own derivative rule: "rows" is `A @ x`, "columns" is `A.T @ y`, and "entries" is
`y @ x.T` at the stored places. It takes compressed rows. Coordinates need only existing ops.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import scipy.sparse

from pullback import ops
from pullback.core.ir import Spec
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor
from pullback.ops.creation.filled import iota
from pullback.ops.index.gathers import check_index_p, gather_p, scatter_add_p
from pullback.ops.rules import conjugate
from pullback.transforms.batching import run_batched
from pullback.transforms.control.scan_rules import scan_p
from pullback.transforms.tracing import build

Side = Literal["entries", "rows", "columns"]
SIDES: tuple[Side, ...] = ("entries", "rows", "columns")

_LEAST_WORK = 20_000  # multiplications that are worth a thread's while
_MOST_BLOCKS = 16
_FAULT = Spec((), np.dtype(np.int64))


def summed_at(values: Any, size: int, places: Any) -> Tensor:
    """`size` rows, each the sum of the values whose place it is."""
    return scatter_add_p(ops.zeros((size, *values.shape[1:]), values.dtype), values, places)


def rows_of(indptr: Tensor, count: int) -> Tensor:
    """The row of each of `count` entries. Row pointers that do not fit lead to an `IndexError`."""
    ends = ops.cumsum(check_index_p(indptr[1:] - indptr[:-1], size=count + 1, wrap=False))
    rows = ops.cumsum(summed_at(ops.ones(ends.shape, np.int64), count + 1, ends))[:count]
    return check_index_p(rows, size=ends.size, wrap=False)


def by_coordinates(a: Any, b: Any, places: Sequence[Any], gives: Side, size: int) -> Tensor:
    """The product that `gives` an array of `size` rows, from the two others in their order."""
    row, column = places
    if gives == "entries":
        return ops.sum(gather_p(a, row) * gather_p(b, column), axis=1)
    source, target = (column, row) if gives == "rows" else (row, column)
    return summed_at(a[:, None] * gather_p(b, source), size, target)


def _spec(a: Any, b: Any, indices: Any, indptr: Any, gives: Side, width: int) -> Spec:
    height = indptr.shape[0] - 1 if gives == "rows" else width
    return Spec(indices.shape if gives == "entries" else (height, b.shape[1]), b.dtype)


def _evaluate(a: Any, b: Any, indices: Any, indptr: Any, gives: Side, width: int) -> np.ndarray:
    out, fault = _block_p.evaluate(
        a, b, indices, indptr, 0, gives=gives, width=width, rows=len(indptr) - 1
    )
    check_index_p.evaluate(fault, size=width, wrap=False)
    return out


def _vjp(g: Any, out: Any, args: Any, needs: Any, gives: Side, width: int) -> list[Any]:
    given = [side for side in SIDES if side != gives]
    gradients = []
    for side, other, partner, needed in zip(given, given[::-1], args[1::-1], needs):
        pair = (g, conjugate(partner))[:: 1 if SIDES.index(gives) < SIDES.index(other) else -1]
        gradients.append(
            product_p.on(*pair, *args[2:], gives=side, width=width) if needed else None
        )
    return gradients


def _jvp(tangents: Any, out: Any, args: Any, **params: Any) -> Any:
    pairs = [(tangents[0], args[1]), (args[0], tangents[1])]
    terms = [
        product_p.on(a, b, *args[2:], **params) for a, b in pairs if a is not None and b is not None
    ]
    return sum(terms[1:], terms[0])


def _composed(a: Any, b: Any, indices: Any, indptr: Any, gives: Side, width: int) -> Tensor:
    """The primitive in ordinary ops."""
    size = _spec(a, b, indices, indptr, gives, width).shape[0]
    column = check_index_p(indices, size=width, wrap=False)
    return by_coordinates(a, b, (rows_of(indptr, indices.size), column), gives, size)


def _batch(args: Any, batched: Any, gives: Side, width: int) -> Tensor:
    a, b, *pattern = args
    if gives != "entries" and list(batched) == [False, True, False, False] and b.size:
        count, height, depth = b.shape  # the examples become further columns
        columns = ops.moveaxis(b, 0, 1).reshape(height, count * depth)
        out = product_p(a, columns, *pattern, gives=gives, width=width)
        return ops.moveaxis(out.reshape(len(out), count, depth), 1, 0)
    specs = [Spec(x.shape[flag:], x.dtype) for x, flag in zip(args, batched)]
    graph = build(lambda *xs: _composed(*xs, gives=gives, width=width), specs)
    return run_batched(graph, args, batched)[0][0]


def _count_blocks(entries: int, depth: int, gives: Side, width: int) -> int:
    """How many threads can share the product. It is a power of two, as their number often is."""
    most = min(entries * depth // _LEAST_WORK, _MOST_BLOCKS)
    if gives == "columns":  # each block then has a whole result of its own, to clear and add up
        most = min(most, max(entries // (4 * width), 2) if entries >= 2 * width else 1)
    return 1 if gives == "entries" else 1 << max(most.bit_length() - 1, 0)


def _in_blocks(*args: Tensor, gives: Side, width: int) -> Tensor:
    _, b, indices, indptr = args
    height = indptr.size - 1
    count = _count_blocks(indices.size, b.shape[1], gives, width) if b.dtype.char in "fd" else 1
    params = {"gives": gives, "width": width, "rows": -(-height // count)}
    if count == 1:
        out, faults = _block_p(*args, ops.zeros((), np.int64), **params)
    else:
        body = build(lambda *xs: _block_p(*xs, **params), [*args, _FAULT])
        counts = {"n_consts": len(args), "n_carry": 0, "length": count}
        out, faults = scan_p(*args, iota(count), body=body, reverse=False, parallel=True, **counts)
        out = ops.sum(out, axis=0) if gives == "columns" else out.reshape(-1, b.shape[1])[:height]
    # The test always holds, unless it raises. The result uses it so that it is not dropped.
    is_checked = ops.all(check_index_p(faults, size=width, wrap=False) >= 0)
    return ops.where(is_checked, out, out.dtype.type(0).item())


# Its operands are two arrays of one dtype, `indices` and `indptr`. None of them is empty.
product_p: Primitive = Primitive(
    "sparse.product",
    _evaluate,
    spec=_spec,
    vjp=_vjp,
    jvp=_jvp,
    batch=_batch,
    decompose=_in_blocks,
)


def _block_spec(
    a: Any, b: Any, indices: Any, indptr: Any, number: Any, gives: Side, width: int, rows: int
) -> list[Spec]:
    whole = _spec(a, b, indices, indptr, gives, width)
    return [Spec((rows, b.shape[1]), b.dtype) if gives == "rows" else whole, _FAULT]


def _block(
    a: Any, b: Any, indices: Any, indptr: Any, number: Any, gives: Side, width: int, rows: int
) -> list[Any]:
    """SciPy's products check no index."""
    counts, low, high = np.diff(indptr), indices.min(), indices.max()
    fault = low if low < 0 else high if high >= width else 0
    if indptr[0] != 0 or indptr[-1] != len(indices) or counts.min() < 0:
        fault = -1
    if fault:
        spec = _block_spec(a, b, indices, indptr, number, gives, width, rows)[0]
        return [np.zeros(*spec), np.int64(fault)]
    if gives == "entries":
        out = np.einsum("pk,pk->p", np.repeat(a, counts, axis=0), b.take(indices, axis=0))
        return [out, np.int64(0)]
    own = slice(number * rows, (number + 1) * rows)
    matrix: Any = scipy.sparse.csr_array((a, indices, indptr), (len(counts), width))
    matrix = matrix if rows >= len(counts) else matrix[own]
    out = matrix @ b if gives == "rows" else matrix.T @ b[own]
    if gives == "rows" and len(out) < rows:
        out = np.pad(out, ((0, rows - len(out)), (0, 0)))
    return [out, np.int64(0)]


# The part of a product that comes from the `number`th block of so many `rows`, and a fault: a
# column that is out of bounds, -1 for wrong row pointers, or else 0. "entries" has just one block.
_block_p = Primitive(
    "sparse.block", _block, spec=_block_spec, multiple=True, routine="sparse_block", can_raise=False
)
