"""Which elements of an op's result each element of an operand can reach.

A rule takes the equation, the place of an operand that depends on the input, that operand's
reach, and a way to ask for the other operands' numbers. It returns the result's reach through
that operand. Most rules run the op itself on arrays that number the elements.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import scipy.sparse

from pullback.core.ir import Equation, Shape, Var
from pullback.core.primitive import PRIMITIVES
from pullback.sparse.products import SIDES

# A CSR matrix of booleans, with a row for each element of an array and a column for each input.
Reach = Any

MOST_ENTRIES = 200_000_000

_ON_STACKS = frozenset(f"linalg.{name}" for name in (
    "cholesky", "cofactors", "det", "eig", "eigenbasis", "eigh", "eigvalsh", "expm", "inv", "qr",
    "slogdet", "solve", "solve_or_nan", "solve_triangular", "svd", "svdvals",
))  # fmt: skip


class TooDense(Exception):
    """A reach would not fit in memory."""


class Operands(Protocol):
    """The operands' numbers, or None for those that are not known."""

    def numbers(self, place: int) -> np.ndarray | None: ...

    def nonzeros(self, place: int) -> np.ndarray | None: ...


def numbering(shape: Shape) -> np.ndarray:
    return np.arange(math.prod(shape)).reshape(shape)


def picked(reach: Reach, rows: np.ndarray) -> Reach:
    """These rows, of which -1 stands for an empty one."""
    rows = rows.ravel()
    indptr = np.append(reach.indptr, reach.indptr[-1])
    if np.diff(indptr)[rows].sum(dtype=np.int64) > MOST_ENTRIES:
        raise TooDense
    shape = reach.shape[0] + 1, reach.shape[1]
    return scipy.sparse.csr_array((reach.data, reach.indices, indptr), shape)[rows]


def linked(reach: Reach, sources: np.ndarray, targets: np.ndarray, size: int) -> Reach:
    """`size` rows, each the union of the sources that are paired with it."""
    sources, targets = (x.ravel() for x in np.broadcast_arrays(sources, targets))
    pairs = np.ones(len(sources), np.bool_), (targets, sources)
    links = scipy.sparse.csr_array(pairs, (size, reach.shape[0]))
    if np.minimum(links @ np.diff(reach.indptr).astype(float), reach.shape[1]).sum() > MOST_ENTRIES:
        raise TooDense
    return links @ reach


def _kept(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def merged(reach: Reach, shape: Shape, axes: Sequence[int]) -> tuple[Reach, np.ndarray]:
    """The union along some axes, and its numbering, in which those have size 1."""
    groups = numbering(_kept(shape, axes))
    return linked(reach, numbering(shape), groups, groups.size) if axes else reach, groups


def everywhere(reach: Reach, size: int) -> Reach:
    return picked(merged(reach, (reach.shape[0],), [0])[0], np.zeros(size, np.int64))


def _passing(equation: Equation, place: int, operands: Operands) -> np.ndarray | None:
    """Where a known mask lets an operand of an elementwise op through."""
    name = equation.primitive.name
    if name == "where" and place and (condition := operands.numbers(0)) is not None:
        return np.asarray(condition, np.bool_) == (place == 1)
    is_product = name in ("chain", "multiply")
    if is_product and getattr(equation.inputs[1 - place], "dtype", None) == np.bool_:
        return operands.nonzeros(1 - place)
    return None


def _elementwise(equation: Equation, place: int, reach: Reach, operands: Operands) -> Reach:
    own, shape = equation.inputs[place].shape, equation.outputs[0].shape
    if (mask := _passing(equation, place, operands)) is not None:
        return picked(reach, np.broadcast_to(np.where(mask, numbering(own), -1), shape))
    return reach if own == shape else picked(reach, np.broadcast_to(numbering(own), shape))


def _move(equation: Equation, place: int, reach: Reach, _: Operands) -> Reach:
    """For ops that copy elements, and fill the rest with zeros."""
    numbers = [
        numbering(x.shape) + 1 if i == place else np.zeros(x.shape, np.int64)
        for i, x in enumerate(equation.inputs)
    ]
    return picked(reach, np.asarray(equation.primitive.evaluate(*numbers, **equation.params)) - 1)


def _reduction(equation: Equation, place: int, reach: Reach, _: Operands) -> Reach:
    return merged(reach, equation.inputs[0].shape, equation.params["axes"])[0]


def _overlap_add(equation: Equation, place: int, reach: Reach, _: Operands) -> Reach:
    out = equation.outputs[0]
    targets = PRIMITIVES["windows"].evaluate(numbering(out.shape), window=equation.params["window"])
    return linked(reach, numbering(targets.shape), targets, out.size)


def _along_axis(equation: Equation, place: int, reach: Reach, _: Operands) -> Reach:
    x, out = equation.inputs[place], equation.outputs[0]
    lines, numbers = merged(reach, x.shape, [equation.params["axis"] % x.ndim])
    return picked(lines, np.broadcast_to(numbers, out.shape))


def _running(equation: Equation, place: int, reach: Reach, _: Operands) -> Reach:
    """Each element reaches those after it. Doubling the distance takes few steps."""
    numbers = np.moveaxis(numbering(equation.inputs[place].shape), equation.params["axis"], 0)
    distance = 1
    while distance < len(numbers):
        reach = reach + linked(reach, numbers[:-distance], numbers[distance:], numbers.size)
        distance *= 2
    return reach


def _selection(
    equation: Equation, first: int, operands: Operands
) -> tuple[list[int], tuple[np.ndarray, ...]]:
    """The axes whose indices are not known, and the indices with 0 for those."""
    given = [operands.numbers(i) for i in range(first, len(equation.inputs))]
    zeros = np.zeros(equation.inputs[first].shape, np.int64)
    unknown = [axis for axis, index in enumerate(given) if index is None]
    # An index out of bounds makes the op raise, unless it is in a branch that is not taken.
    pairs = zip(given, equation.inputs[0].shape)
    return unknown, tuple(zeros if i is None else i.astype(np.int64) % size for i, size in pairs)


def _gather(equation: Equation, place: int, reach: Reach, operands: Operands) -> Reach:
    unknown, indices = _selection(equation, 1, operands)
    reach, numbers = merged(reach, equation.inputs[0].shape, unknown)
    return picked(reach, np.asarray(numbers[indices]))


def _scatter(equation: Equation, place: int, reach: Reach, operands: Operands) -> Reach:
    (x, updates, *_), overwrites = equation.inputs, equation.primitive.name == "scatter"
    if place == 0 and not overwrites:
        return reach
    unknown, indices = _selection(equation, 2, operands)
    groups = numbering(_kept(x.shape, unknown))
    if place == 0:
        groups[indices] = -1
        return reach if unknown else picked(reach, groups)
    reach = linked(reach, numbering(updates.shape), np.asarray(groups[indices]), groups.size)
    return picked(reach, np.broadcast_to(groups, x.shape))


def _contract(equation: Equation, place: int, reach: Reach, operands: Operands) -> Reach:
    *labels, result = equation.params["labels"]
    own, other = labels[place], labels[1 - place]
    sizes = dict(zip(labels[0] + labels[1], equation.inputs[0].shape + equation.inputs[1].shape))
    batch = [x for x in result if x in own and x in other]
    rows, columns = [x for x in result if x not in other], [x for x in result if x not in own]
    inner = [x for x in own if x not in result]

    def grouped(array: np.ndarray, names: str, *groups: list[str]) -> np.ndarray:
        order = [names.index(x) for group in groups for x in group]
        return array.transpose(order).reshape(
            [math.prod(map(sizes.__getitem__, x)) for x in groups]
        )

    out = equation.outputs[0]
    targets = grouped(numbering(out.shape), result, batch, rows, columns)
    sources = grouped(numbering(equation.inputs[place].shape), own, batch, rows, inner)
    nonzeros = operands.nonzeros(1 - place)
    if nonzeros is not None and nonzeros.sum() * sources.shape[1] <= MOST_ENTRIES // 8:
        b, k, n = np.nonzero(grouped(nonzeros, other, batch, inner, columns))
        return linked(reach, sources[b, :, k], targets[b, :, n], out.size)
    lines, order = numbering((*sources.shape[:2], 1)), np.empty(out.size, np.int64)
    order[targets] = lines
    return picked(linked(reach, sources, lines, lines.size), order)


def unlisted(equation: Equation, place: int, reach: Reach, out: Var) -> Reach:
    """For an op with no rule, each element reaches all. But the matrices of a stack do not mix."""
    if equation.primitive.name not in _ON_STACKS:
        return everywhere(reach, out.size)
    x = equation.inputs[place]
    matrices, numbers = merged(reach, x.shape, [x.ndim - 2, x.ndim - 1])
    numbers = numbers.reshape(x.shape[:-2] + (1,) * (out.ndim - x.ndim + 2))
    return picked(matrices, np.broadcast_to(numbers, out.shape))


def _sparse_product(equation: Equation, place: int, reach: Reach, operands: Operands) -> Reach:
    indices, indptr, out = operands.numbers(2), operands.numbers(3), equation.outputs[0]
    if indices is None or indptr is None:
        return everywhere(reach, out.size)
    gives, depth = equation.params["gives"], equation.inputs[1].shape[1]
    row = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    elements = {
        "entries": np.arange(len(indices))[:, None],
        "rows": row[:, None] * depth + np.arange(depth),
        "columns": indices.astype(np.int64)[:, None] * depth + np.arange(depth),
    }
    own = [side for side in SIDES if side != gives][place]
    return linked(reach, elements[own], elements[gives], out.size)


Rule = Callable[[Equation, int, Reach, Operands], Reach]

_RULES: dict[str, Rule] = {
    name: rule
    for rule, names in {
        _move: "transpose broadcast slice embed update_slice windows concatenate",
        _reduction: "sum prod max min",
        _overlap_add: "overlap_add",
        _running: "cumsum cumprod recurrence",
        _along_axis: "fft.fft fft.rfft fft.irfft",
        _gather: "gather",
        _scatter: "scatter scatter_add scatter_extreme",
        _contract: "contract",
        _sparse_product: "sparse.product",
        lambda equation, place, reach, _: reach: "reshape",
    }.items()
    for name in names.split()
}


def rule_for(equation: Equation) -> Rule | None:
    """None for an op with several results, and for one that is not known here."""
    if equation.primitive.elementwise:
        return _elementwise
    return _RULES.get(equation.primitive.name)
