"""Turning lazy arrays into buffers and kernels, inside nested blocks."""

import contextlib
import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from pullback.compiler.loop_ir import (
    Access,
    Block,
    Buffer,
    Expr,
    Kernel,
    NeedsCopy,
    Step,
    Store,
    accesses,
    dense_strides,
    shifted,
    walk,
)
from pullback.compiler.lowering import lazy
from pullback.compiler.lowering.lazy import Lazy
from pullback.compiler.target import Target
from pullback.core.ir import Shape

_SMALL = 1 << 12  # bytes


class Storage:
    """The program under construction."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.blocks = [Block()]  # the open ones, outermost first
        self._known: list[dict[Hashable, Access]] = [{}]  # what each open block has stored

    @property
    def depth(self) -> int:
        return len(self.blocks) - 1

    @contextlib.contextmanager
    def nested(self) -> Iterator[Block]:
        self.blocks.append(Block(self.depth + 1))
        self._known.append({})
        yield self.blocks[-1]
        self.blocks.pop()
        self._known.pop()

    def emit(self, step: Step) -> None:
        self.blocks[-1].steps.append(step)

    def allocate(self, shape: Shape, dtype: np.dtype, order: Sequence[int] | None = None) -> Access:
        return Access(
            self._buffer(math.prod(shape), dtype, self.depth), 0, dense_strides(shape, order)
        )

    def _buffer(self, size: int, dtype: np.dtype, depth: int) -> Buffer:
        return Buffer(size, dtype, depth, born=len(self.blocks[depth].steps))

    def is_old(self, buffer: Buffer) -> bool:
        """Whether it is a temporary of this block that has been held for many steps."""
        is_local = buffer.depth == self.depth and buffer.is_temporary
        return is_local and buffer.born < len(self.blocks[-1].steps) - 16

    def write(self, x: Lazy, target: Access, how: str = "set", depth: int = -1) -> None:
        """Adds the kernels that put `x` at `target`."""
        for piece in x.pieces:
            store = Store(shifted(target, piece.start, piece.shape), piece.expr, how)
            self.blocks[depth].steps.append(Kernel(piece.shape, [store]))

    def rewritable(self, x: Lazy, order: Sequence[int] | None = None) -> Access:
        """A copy of `x` that later kernels may write to."""
        access = self.allocate(x.shape, x.dtype, order)
        access.buffer.rewritten = True
        self.write(x, access)
        return access

    def access(self, x: Lazy) -> Access:
        """Where `x` lies, storing it first if need be. An axis that only repeats stays so."""
        if (access := x.access) is not None:
            return access
        shape = x.shape
        if len(x.pieces) == 1:
            used = accesses([x.pieces[0].expr])
            shape = tuple(
                [n if any(a.strides[i] for a in used) else 1 for i, n in enumerate(shape)]
            )
            x = lazy.whole(shape, x.pieces[0].expr)
        return self.store(x, dense_strides(shape, layout(x)), math.prod(shape))

    def stored(self, x: Lazy) -> Lazy:
        return lazy.stored(x.shape, self.access(x))

    def dense(self, x: Lazy) -> Access:
        """Where `x` lies in C order."""
        access, strides = x.access, dense_strides(x.shape)
        return access if access and access.strides == strides else self.store(x, strides, x.size)

    def reshape(self, x: Lazy, shape: Shape) -> Lazy:
        try:
            return lazy.reshape(x, shape)
        except NeedsCopy:
            return lazy.reshape(lazy.stored(x.shape, self.dense(x)), shape)

    def store(self, x: Lazy, strides: tuple[int, ...], size: int) -> Access:
        """Stores `x` once, outside every loop that it does not depend on."""
        exprs = walk([piece.expr for piece in x.pieces])
        number = {expr: i for i, expr in enumerate(exprs)}
        key = (
            (x.dtype, strides, *[(p.start, p.shape, number[p.expr]) for p in x.pieces]),
            *[(e.op, e.dtype, e.exact_attr, *[number[arg] for arg in e.args]) for e in exprs],
        )
        depth = self.depth if any(e.op == "check_index" for e in exprs) else depth_of(exprs)
        for known in self._known:
            if key in known:
                return known[key]
        access = self._known[depth][key] = Access(self._buffer(size, x.dtype, depth), 0, strides)
        access.buffer.steady = _is_worth_keeping(exprs, size * x.dtype.itemsize)
        self.write(x, access, depth=depth)
        return access

    def is_ready(self, buffer: Buffer) -> bool:
        """Whether a copy of it would be made only once: before this loop, or for many calls."""
        return buffer.depth < self.depth or buffer.steady


def _is_worth_keeping(exprs: Sequence[Expr], size: int) -> bool:
    """Whether these read only steady buffers, and give no more than twice as much."""
    read = {e.attr.buffer for e in exprs if e.op == "load"}
    is_steady = any(x.steady for x in read) and all(x.is_steady for x in read)
    return is_steady and size <= 2 * sum(x.size * x.dtype.itemsize for x in read) + _SMALL


def depth_of(exprs: Sequence[Expr]) -> int:
    """The outermost block in which everything that these read is there."""
    return max([e.attr.buffer.depth for e in exprs if e.op == "load"], default=0)


def layout(x: Lazy) -> list[int]:
    """An order for the axes in memory, outermost first: that of the largest thing `x` reads."""
    order = list(range(len(x.shape)))
    if len(order) < 2 or not x.pieces:
        return order
    piece = max(x.pieces, key=lambda p: (p.expr.op != "zero", math.prod(p.shape)))
    loads = [a for a in accesses([piece.expr]) if a.buffer is not None]
    if not loads:
        return order
    strides = max(loads, key=lambda access: access.covers(piece.shape)).strides
    moving = iter(sorted((i for i in order if strides[i]), key=lambda i: -abs(strides[i])))
    return [next(moving) if strides[i] else i for i in order]
