"""The loop IR: kernels over strided buffers, and the steps that arrange them.

A kernel says what to store for each point of a box, and leaves its vectors and threads to a back
end. The IR has no instruction of any machine, but a program in it is fitted to one: the stages ask
the `Target` for a product's tile and packing, the blocks of a long sum, and the rows of a tile.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pullback.core.ir import Equation, Shape
from pullback.core.primitive import PRIMITIVES

INDEX = np.dtype(np.int64)

# Each reduction, and the elementwise op that joins two of its terms.
COMBINERS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


@dataclass(eq=False, slots=True)
class Buffer:
    """A flat run of elements. It is a temporary unless a field below says otherwise."""

    size: int
    dtype: np.dtype
    depth: int = 0  # how many loops and branches enclose the steps that write it
    argument: int | None = None  # its place among the arrays that a call passes
    constant: np.ndarray | None = None
    alias: Buffer | None = None  # it lives in this buffer, from `start` on
    start: int = 0
    step: int = 0  # and moves on by this many elements on each turn of its loop
    born: int = 0  # how many steps its block had when it was made
    rewritten: bool = False  # its elements are written more than once, so writers keep their order
    steady: bool = False  # it is a weight that seldom changes, or follows from such weights alone

    @property
    def is_steady(self) -> bool:
        return self.steady or self.constant is not None

    @property
    def is_temporary(self) -> bool:
        return self.argument is None and self.constant is None and self.alias is None

    @property
    def root(self) -> Buffer:
        return self if self.alias is None else self.alias.root


class Access(NamedTuple):
    """The element `offset + sum(strides * point)` of a buffer; with no buffer, that number."""

    buffer: Any
    offset: int
    strides: tuple[int, ...]

    def covers(self, shape: Shape) -> int:
        """How many points of a box it tells apart."""
        return math.prod(size for size, stride in zip(shape, self.strides) if stride)


_LEAVES = frozenset({"load", "const", "zero", "index", "product"})


def op_cost(op: str) -> int:
    """In additions."""
    return 0 if op in _LEAVES else 2 if op == "pair" else PRIMITIVES[op].cost


class Expr:
    """One number at each point of a box.

    The leaves are "load" and "index" (`attr` is an `Access`; a load may have one argument, which
    is added to its offset), "const" (`attr` is a Python number), "zero" (padding, which adds
    nothing) and "product" (see `Product`). A "pair" is the bits of two bfloat16 in a float32, the
    first in its lower half. Any other op is the name of an elementwise primitive.
    """

    __slots__ = ("args", "attr", "cost", "dtype", "op", "source")

    def __init__(
        self,
        op: str,
        dtype: np.dtype,
        args: tuple[Expr, ...] = (),
        attr: Any = None,
        source: Equation | None = None,
    ) -> None:
        self.op, self.dtype, self.args, self.attr, self.source = op, dtype, args, attr, source
        # An upper bound, since what is shared may count twice. A gather is worth storing.
        self.cost: int = 25 if op == "load" and args else op_cost(op)
        for arg in set(args):
            self.cost += arg.cost

    @property
    def exact_attr(self) -> Any:
        """`attr` as a key: for a constant its bits, since Python equates 0.0 and -0.0."""
        return np.array(self.attr, self.dtype).tobytes() if self.op == "const" else self.attr


def load(access: Access) -> Expr:
    return Expr("load", access.buffer.dtype, (), access)


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Every expression below the roots, once, and after its arguments."""
    order: dict[Expr, None] = {}
    for root in roots:
        pending = [root]
        while pending:
            for arg in pending[-1].args:
                if arg not in order:
                    if arg.args:
                        pending.append(arg)
                        break
                    order[arg] = None
            else:
                order[pending.pop()] = None
    return list(order)


def substitute(roots: Sequence[Expr], leaf: Callable[[Expr], Expr]) -> list[Expr]:
    """The roots with `leaf(e)` in place of each load and index `e`."""
    new: dict[Expr, Expr] = {}
    for expr in walk(roots):
        result = expr
        if expr.args:
            args = tuple([new[arg] for arg in expr.args])
            if args != expr.args:
                result = Expr(expr.op, expr.dtype, args, expr.attr, expr.source)
        new[expr] = leaf(result) if type(expr.attr) is Access else result
    return [new[root] for root in roots]


def remap(roots: Sequence[Expr], move: Callable[[Access], Access]) -> list[Expr]:
    """The roots with every access moved: this is how a view is applied."""
    return substitute(roots, lambda e: Expr(e.op, e.dtype, e.args, move(e.attr), e.source))


def accesses(roots: Iterable[Expr]) -> list[Access]:
    return [expr.attr for expr in walk(roots) if type(expr.attr) is Access]


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> tuple[int, ...]:
    """Strides without gaps, with the axes in this order from outermost to innermost."""
    strides, size = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = size if shape[axis] != 1 else 0
        size *= shape[axis]
    return tuple(strides)


class NeedsCopy(Exception):
    """No strides can express this reshape."""


def reshaped(access: Access, old: Shape, new: Shape) -> Access:
    """The same elements, in row-major order, as points of another shape."""
    runs: list[list[int]] = []  # [size, stride] of each stretch with one stride, innermost first
    for size, stride in zip(reversed(old), reversed(access.strides)):
        if runs and size != 1 and stride == runs[-1][0] * runs[-1][1]:
            runs[-1][0] *= size
        elif size != 1:
            runs.append([size, stride])
    strides, run = [], 0
    for size in reversed(new):
        if size == 1:
            strides.append(0)
            continue
        left, stride = runs[run]
        if left % size:
            raise NeedsCopy
        strides.append(stride)
        runs[run] = [left // size, stride * size]
        run += left == size
    return Access(access.buffer, access.offset, tuple(strides[::-1]))


def permuted(access: Access, order: Sequence[int]) -> Access:
    return Access(access.buffer, access.offset, tuple([access.strides[axis] for axis in order]))


def shifted(access: Access, start: Sequence[int], shape: Shape) -> Access:
    """The access for a box of this shape that begins at `start`."""
    offset = access.offset + sum([i * stride for i, stride in zip(start, access.strides)])
    strides = [stride if size != 1 else 0 for size, stride in zip(shape, access.strides)]
    return Access(access.buffer, offset, tuple(strides))


class Store(NamedTuple):
    """Writes a value at each point.

    `how` is "set", "add" (to what is there), or a reduction ("sum", "prod", "max", "min") over
    the axes whose stride is 0. `offset` is added to the access's own.
    """

    access: Access
    value: Expr
    how: str = "set"
    offset: Expr | None = None

    @property
    def reduces(self) -> bool:
        return self.how not in ("set", "add")


class Product(NamedTuple):
    """`sum(a * b)` over extra axes, computed in register tiles.

    The strides of `a` and `b` cover the kernel's axes and then `depth`. Only `a` moves along axis
    `m`, and only `b`, with stride 1, along axis `n`. A tile has `rows` by `columns` points, and the
    next one lies `a_panel` or `b_panel` elements on, so either operand may be packed. With
    `pairs`, each element is a "pair", and the products of both its numbers are added.
    """

    a: Access
    b: Access
    depth: Shape
    m: int
    n: int
    rows: int
    columns: int
    a_panel: int
    b_panel: int
    pairs: bool = False


@dataclass(eq=False, slots=True)
class Kernel:
    """A box of points, and what to store for each."""

    shape: Shape
    stores: list[Store]
    product: Product | None = None
    serial: bool = False  # a point reads what an earlier one wrote
    sources: tuple[Equation, ...] = ()  # besides those of its expressions

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def roots(self) -> list[Expr]:
        return [x for store in self.stores for x in (store.value, store.offset) if x is not None]

    def with_roots(self, roots: Iterable[Expr]) -> list[Store]:
        new = iter(roots)
        return [Store(s.access, next(new), s.how, s.offset and next(new)) for s in self.stores]

    def remapped(self, shape: Shape, move: Callable[[Access], Access]) -> Kernel:
        """The same work over another box. Not for products."""
        stores = self.with_roots(remap(self.roots(), move))
        return replace(
            self, shape=shape, stores=[s._replace(access=move(s.access)) for s in stores]
        )

    def reduced_axes(self) -> tuple[int, ...] | None:
        for store in self.stores:
            if store.reduces:
                return tuple(i for i, stride in enumerate(store.access.strides) if not stride)
        return None

    def reads(self) -> set[Buffer]:
        found = {access.buffer for access in accesses(self.roots())} - {None}
        found.update(store.access.buffer for store in self.stores if store.how == "add")
        return found | {self.product.a.buffer, self.product.b.buffer} if self.product else found

    def writes(self) -> set[Buffer]:
        return {store.access.buffer for store in self.stores}

    def can_raise(self) -> bool:
        return any(expr.op == "check_index" for expr in walk(self.roots()))


@dataclass(eq=False)
class HostCall:
    """Runs an equation's NumPy evaluation. Each input is an access or a Python scalar."""

    equation: Equation
    inputs: list[Any]
    outputs: list[Access]

    def reads(self) -> set[Buffer]:
        return {x.buffer for x in self.inputs if type(x) is Access}

    def writes(self) -> set[Buffer]:
        return {access.buffer for access in self.outputs}

    def can_raise(self) -> bool:
        return True


@dataclass(eq=False)
class Effect:
    """A step that does more than compute, with `size` elements in a row.

    A "push" puts them on the call's stack, which grows as needed, and a "pop" takes them off.
    A "check" raises its equation's error if the one element is true.
    """

    kind: str
    source: Equation
    access: Access
    size: int

    def reads(self) -> set[Buffer]:
        return set() if self.kind == "pop" else {self.access.buffer}

    def writes(self) -> set[Buffer]:
        return {self.access.buffer} if self.kind == "pop" else set()

    def can_raise(self) -> bool:
        return self.kind != "pop"


@dataclass(eq=False)
class Block:
    """Steps in order. Then, for each pair in `commits`, the first is copied to the second."""

    depth: int = 0
    steps: list[Step] = field(default_factory=list)
    commits: list[tuple[Buffer, Buffer]] = field(default_factory=list)


@dataclass(eq=False)
class Control:
    """Runs blocks.

    A "repeat" runs its block `count` times, moving each of `windows` on after a turn. A "parallel"
    may run those turns at once. A "while" runs its first block, and then its second as long as
    `test` holds after the first. A "branch" runs its second block if `test` holds, else its first.
    """

    kind: str
    blocks: list[Block]
    source: Equation
    depth: int
    count: int = 0
    windows: list[Buffer] = field(default_factory=list)
    test: Access | None = None

    def _outside(self, buffers: set[Buffer]) -> set[Buffer]:
        seen = {b.alias if b in self.windows else b for b in buffers}
        return {b for b in seen if b is not None and b.depth <= self.depth}

    def reads(self) -> set[Buffer]:
        found = {b for block in self.blocks for step in block.steps for b in step.reads()}
        found.update(new for block in self.blocks for new, _ in block.commits)
        return self._outside(found | {self.test.buffer} if self.test else found)

    def writes(self) -> set[Buffer]:
        found = {b for block in self.blocks for step in block.steps for b in step.writes()}
        return self._outside(found | {old for block in self.blocks for _, old in block.commits})

    def can_raise(self) -> bool:
        """A sequential loop can, since it stops for Ctrl-C."""
        steps_of = leaf_steps if self.kind == "parallel" else lambda block: block.steps
        inside = (step.can_raise() for block in self.blocks for step in steps_of(block))
        return self.kind in ("repeat", "while") or any(inside)


Step = Kernel | HostCall | Effect | Control


def leaf_steps(block: Block) -> Iterator[Kernel | HostCall | Effect]:
    for step in block.steps:
        if isinstance(step, Control):
            for inner in step.blocks:
                yield from leaf_steps(inner)
        else:
            yield step


def block_size(total: int, most: int) -> int:
    """A size of at most `most` that divides `total`, or else one that leaves little over."""
    fewest = -(-total // most)
    return next(
        (total // n for n in range(fewest, 2 * fewest + 1) if total % n == 0), total // fewest
    )


class Preparation(NamedTuple):
    """A block's first steps, which need to run only when one of some arguments has changed.

    The block takes further arguments: a flag that asks for those steps, and what they leave.

    Attributes:
        steps: How many they are.
        sources: The positions of the arguments that they read.
        kept: The size in bytes of each array that they leave.
    """

    steps: int = 0
    sources: tuple[int, ...] = ()
    kept: tuple[int, ...] = ()


@dataclass
class MemoryPlan:
    """The byte offset of each temporary: in the arena, or in a thread's own scratch space."""

    arena: dict[Buffer, int] = field(default_factory=dict)
    scratch: dict[Buffer, int] = field(default_factory=dict)
    arena_bytes: int = 0
    scratch_bytes: int = 0
