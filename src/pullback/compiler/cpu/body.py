"""A kernel without its addresses, which is what gets compiled, and the code for its body."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.compiler.cpu.builder import Function, Number, Vector
from pullback.compiler.cpu.cores import usable_cores
from pullback.compiler.cpu.elementwise import cast, emit
from pullback.compiler.cpu.halves import pair
from pullback.compiler.loop_ir import INDEX, Access, Buffer, Kernel, Product, op_cost, walk
from pullback.core.ir import Shape

# In additions. Moving data between cores costs microseconds, so small kernels stay on one.
_SHARED_COST, _TASK_COST = 160_000, 40_000
_TASKS_PER_CORE = 64
_LONG, _MAX_INLINED = 40, 8  # an op's cost, and the copies of its code

Bounds = tuple[Number, Number]


class Instruction(NamedTuple):
    op: str
    dtype: np.dtype
    args: tuple[int, ...]  # earlier instructions
    attr: Any


class Write(NamedTuple):
    access: Access
    value: int
    how: str
    offset: int | None


class Signature(NamedTuple):
    """Equal signatures share one function. In an access, the buffer is an argument's position."""

    shape: Shape
    body: tuple[Instruction, ...]
    writes: tuple[Write, ...]
    product: Product | None
    serial: bool
    threaded: bool

    def accesses(self) -> list[tuple[Access, np.dtype]]:
        """The body's loads and then its writes, each with its dtype."""
        loads = [(x.attr, x.dtype) for x in self.body if x.op == "load"]
        return loads + [(w.access, self.body[w.value].dtype) for w in self.writes]

    def cost(self) -> float:
        """The work, in additions of one element."""
        each = sum(op_cost(x.op) for x in self.body) + 2 * len(self.writes)
        for access in (x.attr for x in self.body if x.op == "load"):
            each += 4 if access.strides and abs(access.strides[-1]) > 1 else 1
        return math.prod(self.shape) * (
            each + (math.prod(self.product.depth) / 3 if self.product else 0)
        )

    def is_deep(self) -> bool:
        """Whether the body has long chains of dependent steps, as a polynomial does.

        Vectors wider than a register then pay: LLVM splits them, and so interleaves the chains.
        """
        return any(20 <= op_cost(x.op) < 100 and x.dtype.kind == "f" for x in self.body)

    def tasks(self) -> int:
        """About how many parts the threads should share."""
        most = _TASKS_PER_CORE * usable_cores()
        cost = self.cost()
        return int(min(cost // _TASK_COST, most)) if self.threaded and cost >= _SHARED_COST else 1


def signature(kernel: Kernel, threaded: bool) -> tuple[Signature, list[tuple[Buffer, int]]]:
    """The signature, and the buffer and offset to pass for each of its arguments."""
    arguments: dict[Buffer, tuple[int, int]] = {}

    def relative(access: Access) -> Access:
        if access.buffer is None:
            return access
        position, origin = arguments.setdefault(access.buffer, (len(arguments), access.offset))
        return Access(position, access.offset - origin, access.strides)

    body: dict[Instruction, int] = {}
    number = {}
    for expr in walk(kernel.roots()):
        attr = relative(expr.attr) if type(expr.attr) is Access else expr.exact_attr
        instruction = Instruction(expr.op, expr.dtype, tuple([number[x] for x in expr.args]), attr)
        number[expr] = body.setdefault(instruction, len(body))
    writes = [
        Write(relative(s.access), number[s.value], s.how, number.get(s.offset))
        for s in kernel.stores
    ]
    product = kernel.product and kernel.product._replace(
        a=relative(kernel.product.a), b=relative(kernel.product.b)
    )
    result = Signature(
        kernel.shape,
        tuple(body),
        tuple(writes),
        product,
        kernel.serial,
        threaded,
    )
    return result, [(buffer, origin) for buffer, (_, origin) in arguments.items()]


def dependencies(body: Sequence[Instruction]) -> list[int]:
    """For each instruction, a bit for each axis along which its value changes."""
    masks = []
    for op, _, args, attr in body:
        mask = -1 if op == "product" else 0
        if type(attr) is Access:
            mask = sum(1 << axis for axis, stride in enumerate(attr.strides) if stride)
        for arg in args:
            mask |= masks[arg]
        masks.append(mask)
    return masks


class Point:
    """A place in a loop nest: the indices fixed so far, and the values computed for them.

    Each instruction is emitted as soon as the axes that it depends on are fixed, which hoists it
    out of the loops further in. Along the vector axis a point is `count` lanes wide.
    """

    def __init__(self, code: Function, kernel: Signature, vector_axis: int) -> None:
        self.code, self.kernel, self.vector_axis = code, kernel, vector_axis
        self.indices: dict[int, Number] = {}
        self.values: dict[int, Vector] = {}
        self.count = code.lanes
        self._masks = dependencies(kernel.body)
        self._arguments: dict[int, str] = {}
        # Straight-line code may repeat a long op very often, as Adam does a power for each weight.
        long = Counter(x.op for x in kernel.body if not kernel.shape and op_cost(x.op) >= _LONG)
        self._outlined = {op for op, count in long.items() if count > _MAX_INLINED}
        accesses = [access for access, _ in kernel.accesses()]
        for access in accesses + ([kernel.product.a, kernel.product.b] if kernel.product else []):
            if kernel.shape:  # straight-line code fetches each when it needs it, to spare registers
                self.argument(access.buffer)
        self._compute(None)

    def argument(self, position: int) -> str:
        if position not in self._arguments:
            self._arguments[position] = self.code.argument(position)
        return self._arguments[position]

    def at(
        self, indices: dict[int, Number], count: int | None = None, product: Vector | None = None
    ) -> Point:
        """The point further in, with these axes fixed too."""
        inner = object.__new__(Point)
        inner.__dict__ = self.__dict__ | {
            "indices": self.indices | indices,
            "values": dict(self.values),
        }
        inner.count = count or self.count
        inner._compute(product)
        return inner

    def pointer(self, access: Access, dtype: np.dtype) -> str:
        """The address of the first lane. Axes that are not fixed count as 0."""
        return self.code.element(self.argument(access.buffer), dtype, self._offset(access))

    def write(self, write: Write) -> None:
        value, stride = self.values[write.value], self._stride(write.access)
        pointer = self.pointer(write.access, value.dtype)
        if write.offset is not None:
            pointer = self.code.element(pointer, value.dtype, self.values[write.offset].lane(0))
        if write.how == "add":
            value = self.code.reload(pointer, value.dtype, stride, self.count) + value
        self.code.store(pointer, value, stride, self.count)

    def _offset(self, access: Access) -> Number:
        terms = [(index, access.strides[axis]) for axis, index in self.indices.items()]
        return self.code.affine(access.offset, terms)

    def _stride(self, access: Access) -> int:
        return access.strides[self.vector_axis] if access.strides else 0

    def _compute(self, product: Vector | None) -> None:
        fixed = -1 if product else sum(1 << axis for axis in self.indices)
        for i, instruction in enumerate(self.kernel.body):
            if i not in self.values and not self._masks[i] & ~fixed:
                self.values[i] = (
                    product if product and instruction.op == "product" else self._value(instruction)
                )

    def _value(self, instruction: Instruction) -> Vector:
        op, dtype, positions, attr = instruction
        code, args = self.code, [self.values[i] for i in positions]
        if op == "load":
            pointer, stride = self.pointer(attr, dtype), self._stride(attr)
            if args and self._masks[positions[0]] >> self.vector_axis & 1:
                offsets = [
                    code.affine(i * stride, [(args[0].lane(i), 1)]) for i in range(self.count)
                ]
                return code.gather(pointer, dtype, offsets)
            pointer = code.element(pointer, dtype, args[0].lane(0)) if args else pointer
            return code.load(pointer, dtype, stride, self.count)
        if op == "const":
            return code.constant(np.frombuffer(attr, dtype)[0], dtype)
        if op == "zero":
            return code.constant(0, dtype)
        if op == "index":
            steps = code.constants([lane * self._stride(attr) for lane in range(code.lanes)], INDEX)
            return code.splat(self._offset(attr), INDEX) + steps
        if op == "cast":
            return cast(args[0], dtype)
        if op == "pair":
            return pair(*args)
        if op == "check_index":
            size = args[1] if attr[0] is None else code.constant(attr[0], INDEX)
            return self._checked(args[0], size, attr[1])
        if op in self._outlined:
            return code.outlined(op, functools.partial(emit, op), *args)
        return emit(op, *args)

    def _checked(self, index: Vector, size: Vector, wrap: bool) -> Vector:
        """Reports an index out of range to the runtime, and goes on with 0. It has one lane."""
        code = self.code
        position = (index < 0).select(index + size, index) if wrap else index
        is_bad = (position < 0) | position.compare("ge", size)
        with code.when(is_bad.lane(0)):
            status = code.argument(-1)
            for field, value in enumerate((BAD_INDEX, index.lane(0), size.lane(0))):
                code.lines.append(f"store i64 {value}, ptr {code.element(status, INDEX, field)}")
        return is_bad.select(0, position)


BAD_INDEX = 2  # a status of the runtime, followed by the index and the size


def part(code: Function, index: Number, parts: int, total: int) -> Bounds:
    """The bounds of one of several nearly equal parts of a range."""
    if parts == 1:
        return 0, total
    low, high = (code.affine(i * total, [(index, total)]) for i in (0, 1))
    return code.integer("udiv", low, parts), code.integer("udiv", high, parts)


def share(code: Function, counts: Sequence[int], tasks: int) -> tuple[int, list[Bounds]]:
    """Divides a loop nest into chunks: their number, and each loop's bounds for `%chunk`."""
    parts, chunks = [], 1
    for count in counts:
        parts.append(min(count, -(-tasks // chunks)))
        chunks *= parts[-1]
    bounds, rest = [], "%chunk"
    for count, number in zip(reversed(counts), reversed(parts)):
        mine = 0
        if number > 1:
            mine, rest = code.integer("urem", rest, number), code.integer("udiv", rest, number)
        bounds.append(part(code, mine, number, count))
    return chunks, bounds[::-1]
