"""Graph to graph: round up the sizes that vary, so that one program serves many shapes.

Another graph of the same function shows which sizes and numbers vary. It is only a hint: whatever
it says, the padded graph computes this one's results in the leading corner of its own. What lies
beyond a corner is junk, which is masked before it could reach a sum or an index. All that depends
on the true sizes (masks, positions, a mean's count) becomes a further input.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.compiler.passes.builder import GraphBuilder
from pullback.core.ir import Equation, Graph, Shape, Var
from pullback.ops.axes import inverse_permutation
from pullback.ops.elementwise.arithmetic import where_p
from pullback.ops.index.gathers import gather_p
from pullback.ops.shape.reshaping import reshape_p, transpose_p
from pullback.ops.shape.slices import embed_p, slice_p


class CannotPad(Exception):
    """An op has no rule for a size that varies, or the other graph is no guide."""


def rounded(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12 ... 48, 64, and then of four sizes in each doubling."""
    step = max((1 << (size - 1).bit_length()) // (4 if size <= 64 else 8), 1)
    return -(-size // step) * step


class Sizes(NamedTuple):
    """An array's true shape, that in the other graph, and that in the padded one."""

    true: Shape
    other: Shape
    padded: Shape

    def varying(self, axes: Iterable[int] | None = None) -> tuple[int, ...]:
        axes = range(len(self.true)) if axes is None else axes
        return tuple([axis for axis in axes if self.true[axis] != self.other[axis]])


class Rounding:
    """Gives each size that varies its padded size.

    One that is the same multiple of an input's size in both graphs stays that multiple. So the
    rows of a flattened batch are rounded as its length is, and ask for no further program.
    """

    def __init__(self, graph: Graph, other: Graph) -> None:
        shapes = [(x.shape, y.shape) for x, y in zip(graph.inputs, other.inputs)]
        self._units = sorted({(n, m) for pair in shapes for n, m in zip(*pair) if 0 < n != m})
        self._known: dict[tuple[Shape, Shape], Sizes] = {}

    def sizes(self, true: Shape, other: Shape) -> Sizes:
        if (true, other) not in self._known:
            if [*map(bool, true)] != [*map(bool, other)]:
                raise CannotPad
            self._known[true, other] = Sizes(true, other, tuple(map(self._padded, true, other)))
        return self._known[true, other]

    def of(self, x: Var, twin: Any) -> Sizes:
        if type(twin) is not Var:
            raise CannotPad
        return self.sizes(x.shape, twin.shape)

    def _padded(self, n: int, m: int) -> int:
        unit = next((a for a, b in self._units if n % a == 0 and n * b == m * a), n)
        return n if n == m else n // unit * rounded(unit)


class Padded(NamedTuple):
    """A variable of the new graph, and the sizes of the one that it stands for."""

    var: Var
    sizes: Sizes


class Padding(NamedTuple):
    """A padded graph. Its inputs are those of the true one, and then the `extras`."""

    graph: Graph
    extras: list[np.ndarray]
    waste: float  # its further `work`


def with_zeros(array: np.ndarray, shape: Shape) -> np.ndarray:
    """The array in the leading corner of zeros."""
    whole = np.zeros(shape, array.dtype)
    whole[tuple(map(slice, array.shape))] = array
    return whole


class PaddingBuilder(GraphBuilder):
    """The padded graph under construction, and the moves that the rules are made of.

    Attributes:
        extras: The further inputs, with their values for the true sizes.
        remakes: For a variable, a cheaper way to get it with zeros beyond some axes, if any.
    """

    def __init__(self, rounding: Rounding) -> None:
        super().__init__()
        self.rounding = rounding
        self.extras: dict[Var, np.ndarray] = {}
        self.remakes: dict[Var, Callable[[tuple[int, ...]], Var | None]] = {}
        self._masks: dict[tuple[int, int], Var] = {}
        self._zeroed: dict[tuple[Var, int], Var] = {}

    def extra(self, array: np.ndarray, shape: Shape | None = None) -> Var:
        var = Var(array.shape if shape is None else shape, array.dtype)
        self.extras[var] = with_zeros(array, var.shape)
        return var

    def along(self, row: Var, axis: int, rank: int) -> Var:
        """A vector, shaped to broadcast along one axis."""
        return self.emit(reshape_p, row, shape=(*row.shape, *(1,) * (rank - axis - 1)))

    def mask(self, sizes: Sizes, axis: int) -> Var:
        """True within the true size of an axis."""
        key = sizes.true[axis], sizes.other[axis]
        if key not in self._masks:
            self._masks[key] = self.extra(np.ones(key[0], np.bool_), (sizes.padded[axis],))
        return self.along(self._masks[key], axis, len(sizes.true))

    def filled(self, x: Padded, axes: Iterable[int] | None, value: Any) -> Var:
        """`x` with this value for its junk along some axes, or along all."""
        var = x.var
        for axis in x.sizes.varying(axes):
            var = self.emit(where_p, self.mask(x.sizes, axis), var, value)
        return var

    def zeroed(self, x: Padded, axes: Iterable[int] | None = None) -> Var:
        """`filled` with zeros, which is done only once."""
        var, axes = x.var, x.sizes.varying(axes)
        if axes and var in self.remakes and (remade := self.remakes[var](axes)) is not None:
            return remade
        for axis in axes:
            if (var, axis) not in self._zeroed:
                new = self._zeroed[var, axis] = self.filled(x._replace(var=var), [axis], False)
                done = [i for i in range(var.ndim) if self._zeroed.get((var, i)) is var]
                self._zeroed.update({(new, i): new for i in [*done, axis]})
            var = self._zeroed[var, axis]
        return var

    def taken(self, x: Var, axis: int, positions: Any, length: int) -> Var:
        """These positions along an axis, and then junk up to the length."""
        order = (axis, *(i for i in range(x.ndim) if i != axis))
        index = self.extra(np.asarray(positions, np.int64), (length,))
        rows = self.emit(gather_p, self.emit(transpose_p, x, axes=order), index, in_range=True)
        return self.emit(transpose_p, rows, axes=inverse_permutation(order))

    def repeating(self, x: Padded, axes: Iterable[int]) -> Var:
        """`x` with its last true position for its junk, along these axes."""
        var = x.var
        for axis in x.sizes.varying(axes):
            places = np.minimum(np.arange(var.shape[axis]), x.sizes.true[axis] - 1)
            var = self.taken(var, axis, places, len(places))
        return var

    def resized(self, x: Var, shape: Shape) -> Var:
        """`x` cut or extended at the end of each axis."""
        corner = tuple(map(range, map(min, x.shape, shape)))
        return self.emit(embed_p, self.emit(slice_p, x, index=corner), index=corner, shape=shape)


def work(equations: Sequence[Equation]) -> float:
    """About how many elements they compute. A product's terms are far cheaper than those."""
    total = 0.0
    for equation in equations:
        sizes = [x.size for x in (*equation.operands, *equation.outputs)]
        total += max(sizes, default=0) if equation.primitive.cost else 0
        total += math.sqrt(math.prod(sizes)) / 12 if equation.primitive.name == "contract" else 0
    return total


def outline(graph: Graph) -> tuple[Any, ...]:
    """What two graphs must share for one to guide the padding of the other."""
    ends = (x.ndim for x in (*graph.inputs, *graph.outputs))
    return len(graph.inputs), *ends, *[equation.primitive for equation in graph.equations]
