"""A routine's arrays: the step's own, which have any strides, and those that it works in."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.elementwise import cast
from pullback.compiler.cpu.routines.code import Code, Index, Int
from pullback.compiler.cpu.routines.values import Value, each, joined, parts
from pullback.core.ir import Shape

Point = Index | tuple[Index, ...]


def part_dtype(dtype: np.dtype) -> np.dtype:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def _offset(point: Point, strides: Sequence[int]) -> Index:
    point = point if isinstance(point, tuple) else (point,)
    return sum(i * stride for i, stride in zip(point, strides, strict=True) if stride)


@dataclass(frozen=True)
class Operand:
    """An input or output of the step, or a part of one. Each lane has its own pointer."""

    code: Code
    pointers: tuple[str, ...]
    shape: Shape
    strides: tuple[int, ...]
    dtype: np.dtype

    def along(self, axis: int) -> Operand:
        """With this axis last."""
        shape, strides = ((*x[:axis], *x[axis + 1 :], x[axis]) for x in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def lane(self, lane: int) -> Operand:
        return replace(self, code=self.code.wide(1), pointers=(self.pointers[lane],))

    def count(self, rank: int) -> int:
        """How many arrays of this rank it is a stack of."""
        return math.prod(self.shape[: len(self.shape) - rank])

    def _places(self, point: Point) -> list[list[str]]:
        """For the real part, and any imaginary part, the address in each lane."""
        code, offset, dtype = self.code, _offset(point, self.strides), part_dtype(self.dtype)
        firsts = [code.at(pointer, self.dtype, offset) for pointer in self.pointers]
        count = self.dtype.itemsize // dtype.itemsize
        return [[code.at(first, dtype, part) for first in firsts] for part in range(count)]

    def __getitem__(self, point: Point) -> Value:
        scalar, dtype = self.code.wide(1), part_dtype(self.dtype)
        return joined(
            [
                self.code.gathered([scalar.load(at, dtype, 1, 1).name for at in places], dtype)
                for places in self._places(point)
            ]
        )

    def __setitem__(self, point: Point, value: Value) -> None:
        scalar, dtype = self.code.wide(1), part_dtype(self.dtype)
        for places, part in zip(self._places(point), parts(value), strict=True):
            part = converted(part, dtype)
            for lane, at in enumerate(places):
                scalar.store(at, Vector(scalar, part.lane(lane), dtype), 1, 1)

    def write_finite(self, point: Point, value: Value) -> None:
        """Writes a result, which is required to be finite."""
        self[point] = value
        for part in parts(value):
            self.code.require_finite(part)


def converted(x: Vector, dtype: np.dtype) -> Vector:
    return x if x.dtype == dtype else cast(x, dtype)


def items(code: Code, *stacks: tuple[Operand, int]) -> Iterator[list[Operand]]:
    """Loops over stacks of arrays, each of its given rank, with one array in each lane.

    The leading axes broadcast. Lanes beyond the end repeat the last array.
    """
    lead = np.broadcast_shapes(*(x.shape[: len(x.shape) - rank] for x, rank in stacks))
    count, axes = math.prod(lead), len(lead)
    for group in code.turns(-(-count // code.lanes)):
        first = group * code.lanes
        points = [_unraveled(code, first + lane, lead) for lane in range(code.lanes)]
        yield [
            Operand(
                code,
                tuple(
                    code.at(x.pointers[0], x.dtype, _offset(p, x.strides[:axes])) for p in points
                ),
                x.shape[axes:],
                x.strides[axes:],
                x.dtype,
            )
            for x, _ in stacks
        ]


def _unraveled(code: Code, position: Index, shape: Shape) -> tuple[Index, ...]:
    last = math.prod(shape) - 1
    if isinstance(position, int):
        position = min(position, last)
    elif (last + 1) % code.lanes:
        position = Int(code, code.smaller(position.name, last))
    point: list[Index] = []
    for size in reversed(shape[1:]):
        point.append(position % size)
        position //= size
    return (position, *reversed(point)) if shape else ()


class Work:
    """An array to work in, of one value for each lane. With one lane it is laid out for LAPACK.

    LLVM keeps a small one in registers if every index into it is a Python integer.
    """

    def __init__(self, code: Code, shape: Shape, dtype: np.typing.DTypeLike) -> None:
        self.code, self.shape, self.dtype = code, shape, np.dtype(dtype)
        self.pointer = code.memory(math.prod(shape) * code.lanes * self.dtype.itemsize)
        self._strides = [math.prod(shape[:axis]) * code.lanes for axis in range(len(shape))]

    @classmethod
    def holding(cls, value: Value) -> Work:
        """A variable, which is read and written at the point `()`."""
        first, *others = parts(value)
        assert isinstance(first.code, Code)
        variable = cls(first.code, (), np.result_type(first.dtype, 1j) if others else first.dtype)
        variable[()] = value
        return variable

    def number(self, value: float) -> Value:
        dtype = part_dtype(self.dtype)
        numbers = (value, 0) if self.dtype.kind == "c" else (value,)
        return joined([self.code.constant(x, dtype) for x in numbers])

    def index(self, point: Point, lane: int = 0) -> Int:
        """An element of int64, as an index into other arrays."""
        return Int(self.code, self[point].lane(lane))

    def swap(self, first: Point, second: Point, mask: Vector) -> None:
        """Exchanges two elements in the lanes where the mask holds."""
        x, y = self[first], self[second]
        self[first], self[second] = each(mask.select, y, x), each(mask.select, x, y)

    def address(self, point: Point) -> str:
        return self.code.at(self.pointer, self.dtype, _offset(point, self._strides))

    def _places(self, point: Point) -> list[str]:
        first, dtype = self.address(point), part_dtype(self.dtype)
        count = self.dtype.itemsize // dtype.itemsize
        return [self.code.at(first, dtype, part * self.code.lanes) for part in range(count)]

    def __getitem__(self, point: Point) -> Value:
        code, dtype = self.code, part_dtype(self.dtype)
        return joined([code.load(at, dtype, 1, code.lanes) for at in self._places(point)])

    def __setitem__(self, point: Point, value: Value) -> None:
        for at, part in zip(self._places(point), parts(value), strict=True):
            part = converted(part, part_dtype(self.dtype))
            self.code.lines.append(f"store {part}, ptr {at}, align {part.dtype.itemsize}")

    def write_finite(self, point: Point, value: Value) -> None:
        self[point] = value
        for part in parts(value):
            self.code.require_finite(part)


def points(code: Code, shape: Shape) -> Iterator[tuple[Index, ...]]:
    """Loops over every point of a shape."""
    if not shape:
        yield ()
        return
    for i in code.span(0, shape[0]):
        for rest in points(code, shape[1:]):
            yield i, *rest


def copy(source: Operand | Work, target: Operand | Work) -> None:
    """Fills the target with what the source has at the same points, which must be finite."""
    for point in points(target.code, target.shape):
        target.write_finite(point, source[point])
