"""Writing LLVM IR as text, with vectors that Python's operators work on."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pullback.compiler.cpu.disk import key_of
from pullback.core.halves import is_half

BOOL = np.dtype(np.bool_)
Number = int | str  # an i64: a constant, or the name of a register


_FLOATS = {"f": "float", "d": "double"}
_ARITHMETIC = {"add": "or", "mul": "and", "sub": "xor"}  # what they mean for booleans


def element_type(dtype: np.dtype, in_memory: bool = False) -> str:
    """Dtypes that native code only moves, such as halves and complex ones, travel as integers."""
    if dtype.char == "?" and not in_memory:
        return "i1"
    return (dtype.isnative and _FLOATS.get(dtype.char)) or f"i{8 * dtype.itemsize}"


class Vector:
    """A vector in a register. Python numbers beside it take its dtype. Constants have `number`."""

    __slots__ = ("code", "dtype", "name", "number", "type")

    def __init__(self, code: Function, name: str, dtype: np.dtype, number: Any = None) -> None:
        self.code, self.name, self.dtype, self.number = code, name, dtype, number
        self.type = code.type(dtype)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, other: Any) -> Vector:
        return other if isinstance(other, Vector) else self.code.constant(other, self.dtype)

    def binary(self, op: str, other: Any) -> Vector:
        return self.code.vector(f"{op} {self}, {self.like(other).name}", self.dtype)

    def _arithmetic(self, op: str, other: Any) -> Vector:
        kind = self.dtype.kind
        return self.binary(
            "f" + op if kind == "f" else _ARITHMETIC[op] if kind == "b" else op, other
        )

    def compare(self, relation: str, other: Any) -> Vector:
        """Like Python, only "ne" holds for NaN."""
        if self.dtype.kind == "f":
            op = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        else:
            sign = "" if relation in ("eq", "ne") else "s" if self.dtype.kind == "i" else "u"
            op = f"icmp {sign}{relation}"
        return self.code.vector(f"{op} {self}, {self.like(other).name}", BOOL)

    def __add__(self, other: Any) -> Vector:
        return self._arithmetic("add", other)

    def __sub__(self, other: Any) -> Vector:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Any) -> Vector:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Any) -> Vector:
        return self.binary("fdiv", other)

    def __neg__(self) -> Vector:
        return (
            self.code.vector(f"fneg {self}", self.dtype)
            if self.dtype.kind == "f"
            else self.like(0) - self
        )

    def __and__(self, other: Any) -> Vector:
        return self.binary("and", other)

    def __or__(self, other: Any) -> Vector:
        return self.binary("or", other)

    def __xor__(self, other: Any) -> Vector:
        return self.binary("xor", other)

    def __invert__(self) -> Vector:
        return self ^ -1

    def __lshift__(self, other: Any) -> Vector:
        return self.binary("shl", other)

    def __rshift__(self, other: Any) -> Vector:
        return self.binary("ashr" if self.dtype.kind == "i" else "lshr", other)

    def __lt__(self, other: Any) -> Vector:
        return self.compare("lt", other)

    def __gt__(self, other: Any) -> Vector:
        return self.compare("gt", other)

    def equals(self, other: Any) -> Vector:
        return self.compare("eq", other)

    def is_nan(self) -> Vector:
        return self.compare("ne", self)

    def anywhere(self) -> str:
        """Whether this mask holds in any lane, as a condition."""
        kind = f"i{self.code.lanes}"
        return self.code.emit(f"icmp ne {kind} {self.code.emit(f'bitcast {self} to {kind}')}, 0")

    def select(self, yes: Any, no: Any) -> Vector:
        model = yes if isinstance(yes, Vector) else no
        return self.code.vector(f"select {self}, {model.like(yes)}, {model.like(no)}", model.dtype)

    def call(self, intrinsic: str, *others: Any) -> Vector:
        """An LLVM intrinsic whose operands and result all have this type."""
        name = f"llvm.{intrinsic}.{self.code.mangled(self.dtype)}"
        args = [str(self), *(str(self.like(other)) for other in others)]
        return Vector(
            self.code, self.code.call(self.type, name, [self.type] * len(args), args), self.dtype
        )

    def times_plus(self, factor: Any, addend: Any) -> Vector:
        """`self * factor + addend`, in one rounding where the processor can."""
        return self.call("fmuladd", factor, addend)

    def convert(self, op: str, dtype: np.dtype) -> Vector:
        return self.code.vector(f"{op} {self} to {self.code.type(dtype)}", dtype)

    def shuffle(self, other: Vector, lanes: Sequence[int]) -> Vector:
        return self.code.vector(f"shufflevector {self}, {other}, {lane_list(lanes)}", self.dtype)

    def lane(self, index: int) -> str:
        if self.code.lanes == 1:
            return self.name
        return self.code.emit(f"extractelement {self}, i32 {index}")


def lane_list(lanes: Sequence[int]) -> str:
    return f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"


class Variable:
    """A vector that a loop updates."""

    def __init__(self, initial: Vector) -> None:
        self._model = initial
        self._slot = initial.code.stack(initial.type)
        self.set(initial)

    def get(self) -> Vector:
        return self._model.code.vector(
            f"load {self._model.type}, ptr {self._slot}", self._model.dtype
        )

    def set(self, value: Vector) -> None:
        value.code.lines.append(f"store {value}, ptr {self._slot}")


class Function:
    """One kernel: `void (ptr %args, i64 %chunk, i64 %thread)`, with all vectors `lanes` wide."""

    def __init__(self, lanes: int, has_f16c: bool = False) -> None:
        self.lanes, self.has_f16c = lanes, has_f16c
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self._entry: list[str] = []
        self._outlines: dict[Any, tuple[str, np.dtype]] = {}
        self._count = 0

    def finish(self, name: str) -> str:
        return self._text(f"void @{name}(ptr %args, i64 %chunk, i64 %thread)", "void")

    def _text(self, header: str, result: str) -> str:
        lines = [f"define {header} #0 {{", *self._entry, *self.lines, f"ret {result}", "}"]
        return "\n".join(lines)

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def emit(self, instruction: str) -> str:
        name = f"%{self.fresh()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def call(self, result: str, name: str, types: Sequence[str], args: Sequence[str]) -> str:
        self.declarations.add(f"declare {result} @{name}({', '.join(types)})")
        return self.emit(f"call {result} @{name}({', '.join(args)})")

    def outlined(self, name: str, formula: Callable[..., Vector], *operands: Vector) -> Vector:
        """`formula(*operands)`, as a call of a function that is written once for all its uses."""
        key = name, *[(x.dtype, x.name if x.number is not None else None) for x in operands]
        given = [x for x in operands if x.number is None]
        if key not in self._outlines:
            inner = Function(self.lanes, self.has_f16c)
            args = [
                Vector(inner, f"%a{i}" if x.number is None else x.name, x.dtype, x.number)
                for i, x in enumerate(operands)
            ]
            result, symbol = formula(*args), f"@outlined.{key_of(key)[:16]}"
            listed = ", ".join(str(x) for x in args if x.number is None)
            text = inner._text(f"internal {result.type} {symbol}({listed})", str(result))
            self.declarations |= {text, *inner.declarations}
            self._outlines[key] = symbol, result.dtype
        symbol, dtype = self._outlines[key]
        return self.vector(f"call {self.type(dtype)} {symbol}({', '.join(map(str, given))})", dtype)

    def stack(self, kind: str) -> str:
        name = f"%{self.fresh()}"
        self._entry.append(f"{name} = alloca {kind}, align 64")
        return name

    def argument(self, index: int) -> str:
        return self.emit(f"load ptr, ptr {self.emit(f'getelementptr ptr, ptr %args, i64 {index}')}")

    def type(self, dtype: np.dtype) -> str:
        """A vector of one lane is a plain scalar, which LLVM compiles sooner."""
        return element_type(dtype) if self.lanes == 1 else f"<{self.lanes} x {element_type(dtype)}>"

    def mangled(self, dtype: np.dtype) -> str:
        element = f"{'f' if dtype.char in 'fd' else 'i'}{8 * dtype.itemsize}"
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    # Integers and control flow

    def integer(self, op: str, a: Number, b: Number) -> str:
        return self.emit(f"{op} i64 {a}, {b}")

    def affine(self, offset: Number, terms: Sequence[tuple[Number, int]]) -> Number:
        """`offset + sum(index * stride)`, with the constants folded."""
        known, total = 0, None
        for index, stride in [(offset, 1), *terms]:
            if isinstance(index, int):
                known += index * stride
            elif stride:
                term = index if stride == 1 else self.integer("mul nsw", index, stride)
                total = term if total is None else self.integer("add nsw", total, term)
        return known if total is None else self.integer("add nsw", total, known) if known else total

    def smaller(self, a: Number, b: Number) -> str:
        return self.emit(f"select i1 {self.integer('icmp slt', a, b)}, i64 {a}, i64 {b}")

    def element(self, base: str, dtype: np.dtype, offset: Number) -> str:
        if offset == 0:
            return base
        return self.emit(
            f"getelementptr inbounds {element_type(dtype, True)}, ptr {base}, i64 {offset}"
        )

    @contextlib.contextmanager
    def loop(self, start: Number, stop: Number) -> Iterator[Number]:
        """Counts from `start` up to `stop`, which must be greater."""
        if isinstance(start, int) and stop == start + 1:
            yield start
            return
        entry, body, latch, done, index, following = (self.fresh() for _ in range(6))
        self.lines += [f"br label %{entry}", f"{entry}:", f"br label %{body}", f"{body}:"]
        self.lines.append(f"%{index} = phi i64 [{start}, %{entry}], [%{following}, %{latch}]")
        yield f"%{index}"
        self.lines += [f"br label %{latch}", f"{latch}:", f"%{following} = add nsw i64 %{index}, 1"]
        again = self.integer("icmp ne", f"%{following}", stop)
        self.lines += [f"br i1 {again}, label %{body}, label %{done}", f"{done}:"]

    @contextlib.contextmanager
    def outer_loop(self, start: Number, stop: Number) -> Iterator[Number]:
        """A `loop` whose turns are long. Its index is hidden behind an empty piece of assembly.

        Or else LLVM would spend half its time to save a few multiplications on each turn.
        """
        with self.loop(start, stop) as i:
            yield (
                i if type(i) is int else self.emit(f'call i64 asm "", "=r,0"(i64 {i}) memory(none)')
            )

    @contextlib.contextmanager
    def when(self, condition: str | bool) -> Iterator[None]:
        if condition is True:
            yield
            return
        then, done = self.fresh(), self.fresh()
        self.lines += [f"br i1 {condition}, label %{then}, label %{done}", f"{then}:"]
        yield
        self.lines += [f"br label %{done}", f"{done}:"]

    @contextlib.contextmanager
    def right_after(self, x: Vector) -> Iterator[None]:
        """Places code that has no branch or effect where `x` is made: outside the loops since."""
        start = len(self.lines)
        yield
        definition = f"{x.name} = "
        for i in reversed(range(start)):
            if self.lines[i].startswith(definition) and " = phi " not in self.lines[i]:
                self.lines[i + 1 :] = self.lines[start:] + self.lines[i + 1 : start]
                break

    # Vectors

    def vector(self, instruction: str, dtype: np.dtype) -> Vector:
        return Vector(self, self.emit(instruction), dtype)

    def constant(self, value: Any, dtype: np.dtype) -> Vector:
        literal = _literal(value, dtype)
        name = literal.split()[1] if self.lanes == 1 else f"splat ({literal})"
        return Vector(self, name, dtype, value)

    def constants(self, values: Sequence[Any], dtype: np.dtype) -> Vector:
        if self.lanes == 1:
            return self.constant(values[0], dtype)
        return Vector(self, f"<{', '.join(_literal(value, dtype) for value in values)}>", dtype)

    def first(self, count: int) -> Vector:
        """A mask of the first lanes."""
        return self.constants([lane < count for lane in range(self.lanes)], BOOL)

    def gathered(self, scalars: Sequence[Number], dtype: np.dtype) -> Vector:
        """A vector of these scalars, and then zeros."""
        if self.lanes == 1:
            return Vector(self, str(scalars[0]), dtype)
        result = Vector(self, "zeroinitializer", dtype)
        for lane, scalar in enumerate(scalars):
            result = self.vector(
                f"insertelement {result}, {element_type(dtype)} {scalar}, i32 {lane}", dtype
            )
        return result

    def splat(self, scalar: Number, dtype: np.dtype) -> Vector:
        result = self.gathered([scalar], dtype)
        return result if self.lanes == 1 else result.shuffle(result, [0] * self.lanes)

    def load(self, pointer: str, dtype: np.dtype, stride: int, count: int) -> Vector:
        """`count` elements, `stride` apart. It touches nothing outside the first and the last."""
        if dtype == BOOL:
            return self.load(pointer, np.dtype(np.uint8), stride, count).compare("ne", 0)
        kind, lanes = self.type(dtype), self.lanes
        if stride == 0 or lanes == 1:
            return self.splat(self._scalar(pointer, dtype), dtype)
        if stride == 1 and count == lanes:
            return self.vector(f"load {kind}, ptr {pointer}, align 1", dtype)
        if stride == 1 and count > 1:
            name, mask = f"llvm.masked.load.{self.mangled(dtype)}.p0", self.first(count)
            args = [f"ptr align 1 {pointer}", str(mask), f"{kind} zeroinitializer"]
            return Vector(self, self.call(kind, name, ["ptr", mask.type, kind], args), dtype)
        if stride == -1 and count == lanes:
            forward = self.load(self.element(pointer, dtype, 1 - lanes), dtype, 1, lanes)
            return forward.shuffle(forward, range(lanes - 1, -1, -1))
        if stride == 2 and count == lanes:
            low, high = (
                self.load(self.element(pointer, dtype, i), dtype, 1, lanes) for i in (0, lanes - 1)
            )
            return low.shuffle(high, [2 * i + (2 * i >= lanes) for i in range(lanes)])
        return self.gather(pointer, dtype, [lane * stride for lane in range(count)])

    def reload(self, pointer: str, dtype: np.dtype, stride: int, count: int) -> Vector:
        """Loads in the pieces that `store` writes. A masked load would wait for a recent store."""
        if stride != 1 or not 1 < count < self.lanes or dtype == BOOL:
            return self.load(pointer, dtype, stride, count)
        kind = f"<{count} x {element_type(dtype)}>"
        part = self.emit(f"load {kind}, ptr {pointer}, align 1")
        lanes = lane_list([min(lane, count) for lane in range(self.lanes)])
        return self.vector(f"shufflevector {kind} {part}, {kind} zeroinitializer, {lanes}", dtype)

    def prefetch(self, pointer: str) -> None:
        """Asks for a line to be brought to the second cache. Any address will do."""
        self.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.lines.append(f"call void @llvm.prefetch.p0(ptr {pointer}, i32 0, i32 2, i32 1)")

    def gather(self, pointer: str, dtype: np.dtype, offsets: Sequence[Number]) -> Vector:
        if dtype == BOOL:
            return self.gather(pointer, np.dtype(np.uint8), offsets).compare("ne", 0)
        return self.gathered(
            [self._scalar(self.element(pointer, dtype, i), dtype) for i in offsets], dtype
        )

    def _scalar(self, pointer: str, dtype: np.dtype) -> str:
        return self.emit(f"load {element_type(dtype)}, ptr {pointer}, align 1")

    def store(self, pointer: str, value: Vector, stride: int, count: int) -> None:
        if value.dtype == BOOL:
            value = value.convert("zext", np.dtype(np.uint8))
        element = element_type(value.dtype)
        if stride != 1 or count == 1:
            for lane in range(count):
                target = self.element(pointer, value.dtype, lane * stride)
                self.lines.append(f"store {element} {value.lane(lane)}, ptr {target}, align 1")
            return
        name = value.name if count == self.lanes else value.shuffle(value, range(count)).name
        self.lines.append(f"store <{count} x {element}> {name}, ptr {pointer}, align 1")


def _literal(value: Any, dtype: np.dtype) -> str:
    kind = element_type(dtype)
    if dtype.char in "fd":
        return f"{kind} 0x{struct.pack('>d', dtype.type(value)).hex()}"
    if dtype.kind == "c" or is_half(dtype):
        value = int.from_bytes(dtype.type(value).tobytes(), "little")
    if dtype == BOOL:
        return f"i1 {'true' if value else 'false'}"
    half = 1 << (8 * dtype.itemsize - 1)
    return f"{kind} {(int(value) + half) % (2 * half) - half}"
