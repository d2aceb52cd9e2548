"""Arrays that are not stored yet: an expression for each of a few boxes.

A view only changes the accesses inside the expressions. Joining and padding only list boxes side
by side, so the gradient of a stencil becomes shifted reads, with no padded copies and no masks.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.compiler.loop_ir import (
    Access,
    Expr,
    NeedsCopy,
    load,
    permuted,
    remap,
    reshaped,
    shifted,
)
from pullback.core.ir import Equation, Shape
from pullback.ops.shape.slices import Index, Window, sliced_shape


class Piece(NamedTuple):
    """A box, and an expression whose points count from the box's own corner."""

    start: tuple[int, ...]
    shape: Shape
    expr: Expr

    def moved(
        self, start: Sequence[int], shape: Sequence[int], move: Callable[[Access], Access]
    ) -> "Piece":
        return Piece(tuple(start), tuple(shape), remap([self.expr], move)[0])

    def within(self, start: tuple[int, ...], shape: Shape) -> Expr:
        """The expression for a smaller box."""
        if shape == self.shape:
            return self.expr
        skip = [new - old for new, old in zip(start, self.start)]
        return remap([self.expr], lambda access: shifted(access, skip, shape))[0]


class Lazy(NamedTuple):
    """An array as boxes that cover it exactly. An empty array has none."""

    shape: Shape
    dtype: np.dtype
    pieces: list[Piece]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def access(self) -> Access | None:
        """Where it lies, if it is nothing but a view of memory."""
        expr = self.pieces[0].expr if len(self.pieces) == 1 else None
        return expr.attr if expr and expr.op == "load" and not expr.args else None

    @property
    def cost(self) -> int:
        return max([piece.expr.cost for piece in self.pieces], default=0)


def whole(shape: Shape, expr: Expr) -> Lazy:
    return Lazy(shape, expr.dtype, [Piece((0,) * len(shape), shape, expr)] if all(shape) else [])


def stored(shape: Shape, access: Access) -> Lazy:
    return whole(shape, load(access))


def const(value: Any, dtype: np.dtype) -> Expr:
    with np.errstate(over="ignore"):
        return Expr("const", dtype, (), np.array(value).astype(dtype).item())


def transpose(x: Lazy, axes: Sequence[int]) -> Lazy:
    def pick(values: Sequence[int]) -> Shape:
        return tuple([values[axis] for axis in axes])

    pieces = [p.moved(pick(p.start), pick(p.shape), lambda a: permuted(a, axes)) for p in x.pieces]
    return Lazy(pick(x.shape), x.dtype, pieces)


def broadcast(x: Lazy, shape: Shape) -> Lazy:
    if x.shape == shape:
        return x
    new = (0,) * (len(shape) - len(x.shape))
    pieces = []
    for piece in x.pieces if all(shape) else []:
        sizes = zip(piece.shape, x.shape, shape[len(new) :])
        box = (*shape[: len(new)], *(own if old == full else full for own, old, full in sizes))
        pieces.append(
            piece.moved(new + piece.start, box, lambda a: a._replace(strides=new + a.strides))
        )
    return Lazy(shape, x.dtype, pieces)


def reshape(x: Lazy, shape: Shape) -> Lazy:
    """Raises `NeedsCopy` if a box or an access does not survive the reshape."""
    pieces = []
    for piece in x.pieces:
        start, box = _reshaped_box(piece, x.shape, shape)
        pieces.append(piece.moved(start, box, lambda a, p=piece, b=box: reshaped(a, p.shape, b)))
    return Lazy(shape, x.dtype, pieces)


def _reshaped_box(piece: Piece, old: Shape, new: Shape) -> tuple[Shape, Shape]:
    if piece.shape == old:
        return (0,) * len(new), new
    # Row-major order is kept, so the only candidate runs from the first element to the last.
    ends = [(i, i + size - 1) for i, size in zip(piece.start, piece.shape)]
    first, last = (
        np.unravel_index(np.ravel_multi_index(corner, old), new) for corner in zip(*ends)
    )
    start, box = tuple(map(int, first)), tuple([int(j - i) + 1 for i, j in zip(first, last)])
    if min(box) < 1 or math.prod(box) != math.prod(piece.shape):
        raise NeedsCopy
    places = [tuple(math.prod(shape[i + 1 :]) for i in range(len(shape))) for shape in (old, new)]
    moved = reshaped(Access(None, 0, places[0]), piece.shape, box)
    if moved != shifted(Access(None, 0, places[1]), (), box):
        raise NeedsCopy
    return start, box


def sliced(access: Access, index: Index) -> Access:
    """The access of `x[index]`, from that of `x`."""
    offset, strides, old = access.offset, [], iter(access.strides)
    for part in index:
        stride = 0 if part is None else next(old)
        if isinstance(part, int):
            offset += part * stride
        else:
            offset += part.start * stride if part else 0
            strides.append(part.step * stride if part and len(part) > 1 else 0)
    return Access(access.buffer, offset, tuple(strides))


def take(x: Lazy, index: Index) -> Lazy:
    """`x[index]`."""
    pieces = []
    for piece in x.pieces:
        start, local, bounds = [], [], zip(piece.start, piece.shape)
        for part in index:
            if part is None:
                start.append(0)
                local.append(None)
                continue
            low, size = next(bounds)
            skipped, inside = _clipped(
                range(part, part + 1) if isinstance(part, int) else part, low, size
            )
            if not inside:
                break
            local.append(inside[0] if isinstance(part, int) else inside)
            start += [] if isinstance(part, int) else [skipped]
        else:
            own = tuple(local)
            pieces.append(piece.moved(start, sliced_shape(own), lambda a, i=own: sliced(a, i)))
    return Lazy(sliced_shape(index), x.dtype, pieces)


def _clipped(part: range, low: int, size: int) -> tuple[int, range]:
    """How many positions come before [low, low + size), and those in it, counted from low."""
    near, far = (low, low + size) if part.step > 0 else (low + size - 1, low - 1)
    skipped = len(range(part.start, near, part.step))
    inside = part[skipped : len(range(part.start, far, part.step))]
    return skipped, range(inside.start - low, inside.stop - low, inside.step)


def windowed(access: Access, shape: Shape, window: Window) -> Access:
    """The access of sliding windows whose own shape is `shape`."""
    lead = len(access.strides) - len(window)
    moving = list(zip(access.strides[lead:], window))
    strides = (
        *access.strides[:lead],
        *(stride * step for stride, (_, step, _) in moving),
        *(stride * dilation for stride, (_, _, dilation) in moving),
    )
    return shifted(access._replace(strides=strides), (), shape)


def concatenate(parts: Sequence[Lazy], axis: int, shape: Shape) -> Lazy:
    edges = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    pieces = [
        p._replace(start=(*p.start[:axis], p.start[axis] + edge, *p.start[axis + 1 :]))
        for part, edge in zip(parts, edges)
        for p in part.pieces
    ]
    return Lazy(shape, parts[0].dtype, pieces)


def is_box(index: Index) -> bool:
    return all(type(part) is not range or part.step == 1 or len(part) <= 1 for part in index)


def overlay(x: Lazy, part: Lazy, index: Index) -> Lazy:
    """`x` with `part` at an index that selects a box."""
    if not part.pieces:
        return x
    ranges = [range(i, i + 1) if isinstance(i, int) else i for i in index if i is not None]
    low, size = [r.start for r in ranges], tuple(map(len, ranges))
    inner = reshape(part, size).pieces
    pieces = [p._replace(start=tuple([i + j for i, j in zip(p.start, low)])) for p in inner]
    for piece in x.pieces:
        pieces += _around(piece, Piece(tuple(low), size, piece.expr))
    return Lazy(x.shape, x.dtype, pieces)


def _around(piece: Piece, hole: Piece) -> list[Piece]:
    common = _overlap(piece.start, piece.shape, hole)
    if common is None:
        return [piece]
    pieces, start, shape = [], list(piece.start), list(piece.shape)
    for axis, (low, size) in enumerate(zip(*common)):
        for begin, end in ((start[axis], low), (low + size, start[axis] + shape[axis])):
            if begin < end:
                start[axis], shape[axis] = begin, end - begin
                box = (tuple(start), tuple(shape))
                pieces.append(Piece(*box, piece.within(*box)))
        start[axis], shape[axis] = low, size
    return pieces


def _overlap(start: Shape, shape: Shape, other: Piece) -> tuple[Shape, Shape] | None:
    if start == other.start and shape == other.shape:
        return start, shape
    low = tuple(map(max, start, other.start))
    ends = zip(start, shape, other.start, other.shape, low)
    sizes = tuple([min(i + n, j + m) - begin for i, n, j, m, begin in ends])
    return (low, sizes) if min(sizes) > 0 else None


def combine(operands: Sequence[Lazy], dtype: np.dtype, build: Callable[..., Expr]) -> Lazy:
    """`build(*expressions)` for each box in which every operand has one expression."""
    cells = [(piece.start, piece.shape, [piece]) for piece in operands[0].pieces]
    for operand in operands[1:]:
        cells = [
            (*box, [*members, piece])
            for start, shape, members in cells
            for piece in operand.pieces
            if (box := _overlap(start, shape, piece)) is not None
        ]
    pieces = [
        Piece(start, shape, build(*[piece.within(start, shape) for piece in members]))
        for start, shape, members in cells
    ]
    return Lazy(operands[0].shape, dtype, pieces)


def cast(x: Expr, dtype: np.dtype, source: Equation | None = None) -> Expr:
    if x.dtype == dtype:
        return x
    if x.op == "zero":
        return Expr("zero", dtype)
    return const(x.attr, dtype) if x.op == "const" else Expr("cast", dtype, (x,), None, source)


def apply(op: str, dtype: np.dtype, args: Sequence[Expr], source: Equation) -> Expr:
    """`op(*args)`, without the work that padding and masks make needless."""
    if op == "add" or op == "chain":
        for x, other in (args, args[::-1]):
            if x.op == "zero":
                return other if op == "add" else x
            if op == "chain" and x.op == "cast" and x.args[0].dtype == np.bool_:
                return Expr("where", dtype, (x.args[0], other, Expr("zero", dtype)), None, source)
            if op == "chain" and x.op == "const" and math.isfinite(x.attr):
                if x.attr in (0, 1):
                    return other if x.attr else Expr("zero", dtype)
                op = "multiply"
    if op == "subtract" and args[1].op == "zero":
        return args[0]
    if op == "where" and args[0].op == "const":
        return args[1] if args[0].attr else args[2]
    return Expr(op, dtype, tuple(args), None, source)
