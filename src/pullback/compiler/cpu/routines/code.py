"""The function that a routine is written into: its loops, its memory, and giving up."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from pullback.compiler.cpu.builder import BOOL, Function, Vector
from pullback.compiler.cpu.processor import Cpu
from pullback.compiler.loop_ir import INDEX

_UNROLLED = 4  # turns
_ON_STACK = 4096  # bytes of one array
_LINE = 64


class Int:
    """An index in a register. It mixes with Python's integers, and is never negative in `//`."""

    def __init__(self, code: Function, name: str) -> None:
        self.code, self.name = code, name

    def __str__(self) -> str:
        return self.name

    def _apply(self, op: str, a: Index, b: Index) -> Int:
        return Int(self.code, self.code.integer(op, str(a), str(b)))

    def __add__(self, other: Index) -> Int:
        return self if other == 0 else self._apply("add nsw", self, other)

    def __mul__(self, other: Index) -> Int:
        return self if other == 1 else self._apply("mul nsw", self, other)

    def __sub__(self, other: Index) -> Int:
        return self._apply("sub nsw", self, other)

    def __rsub__(self, other: Index) -> Int:
        return self._apply("sub nsw", other, self)

    def __floordiv__(self, other: Index) -> Int:
        return self._apply("udiv", self, other)

    def __mod__(self, other: Index) -> Int:
        return self._apply("urem", self, other)

    __radd__, __rmul__ = __add__, __mul__


Index = Int | int


def as_index(x: Vector) -> Int:
    """A 64-bit integer of one lane."""
    return Int(x.code, x.name)


@dataclass
class _Shared:
    """What the views of one function have in common."""

    names: Iterator[int] = field(default_factory=itertools.count)
    heap_bytes: int = 0
    doubts: dict[tuple[int, int], str] = field(default_factory=dict)  # by lanes and bytes of each
    tables: dict[str, np.ndarray] = field(default_factory=dict)


class Code(Function):
    """A routine. Its vectors have one lane, and those of `wide` views of it have more.

    Its first argument is the address of these words: the Python function that runs the step with
    NumPy, and then a slot and an offset for each array.
    """

    def __init__(self, cpu: Cpu) -> None:
        super().__init__(1)
        self.cpu, self._shared = cpu, _Shared()
        self._words, self._slots = self.argument(0), self.argument(-2)

    def fresh(self) -> str:
        return f"v{next(self._shared.names)}"

    def wide(self, lanes: int) -> Code:
        view = copy.copy(self)
        view.lanes = lanes
        return view

    def index(self, i: Index) -> Vector:
        return self.splat(str(i), INDEX)

    def span(self, start: Index, stop: Index) -> Iterator[Index]:
        """Like `range`, for a `for` statement whose body writes the loop's body."""
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= _UNROLLED:
            yield from range(start, stop)
            return
        first, last = str(start), str(stop)
        with self.when(self.integer("icmp slt", first, last)), self.loop(first, last) as i:
            yield Int(self, str(i))

    def turns(self, count: int) -> Iterator[Index]:
        """A loop that is not unrolled, of at least one turn."""
        with self.loop(0, count) as i:
            yield i if isinstance(i, int) else Int(self, i)

    def any(self, mask: Vector) -> str:
        """A condition: whether the mask holds in some lane."""
        bits = f"i{mask.code.lanes}"
        return self.emit(f"icmp ne {bits} {self.emit(f'bitcast {mask} to {bits}')}, 0")

    def vectors(self, count: int) -> Iterator[tuple[Index, int]]:
        """Covers `count` elements: where each vector starts, and how many lanes it uses."""
        whole, rest = divmod(count, self.lanes)
        for i in self.turns(whole) if whole else ():
            yield i * self.lanes, self.lanes
        if rest:
            yield count - rest, rest

    # Memory

    def at(self, pointer: str, dtype: np.dtype, offset: Index) -> str:
        return self.element(pointer, dtype, offset if isinstance(offset, int) else offset.name)

    def operand(self, position: int) -> str:
        """The address of one of the step's arrays."""
        slot, offset = (self._word(self._words, 2 * position + i) for i in (1, 2))
        return self.emit(f"inttoptr i64 {self._word(self._slots, slot) + offset} to ptr")

    def _word(self, pointer: str, i: Index) -> Int:
        return Int(self, self.emit(f"load i64, ptr {self.at(pointer, INDEX, i)}"))

    def memory(self, size: int) -> str:
        """Bytes that last until the routine returns. Every turn of a loop gets the same ones."""
        if size <= _ON_STACK:
            return self.stack(f"[{max(size, 1)} x i8]")
        start = self._shared.heap_bytes
        self._shared.heap_bytes += (-(-size // _LINE) | 1) * _LINE  # odd: other cache sets
        return self.emit(f"getelementptr i8, ptr %heap, i64 {start}")

    def table(self, numbers: np.ndarray) -> str:
        """The address of constants. It is put in a variable once the code has been loaded."""
        name = f"table{len(self.tables)}"
        self.tables[name] = np.ascontiguousarray(numbers)
        self.declarations.add(f"@{name} = global ptr null")
        return self.emit(f"load ptr, ptr @{name}, !invariant.load !{{}}")

    @property
    def tables(self) -> dict[str, np.ndarray]:
        """By the name of each one's variable. They must live as long as the machine code."""
        return self._shared.tables

    # Giving up

    def require(self, mask: Vector) -> None:
        """The next `check` gives up unless this holds in every lane."""
        assert mask.dtype == BOOL
        self._doubt((~mask).convert("sext", INDEX))

    def require_finite(self, x: Vector) -> None:
        if x.dtype.kind == "f":  # x - x is 0 or NaN
            self._doubt((x - x).convert("bitcast", np.dtype(f"i{x.dtype.itemsize}")))

    def _doubt(self, bits: Vector) -> None:
        key = bits.code.lanes, bits.dtype.itemsize
        if key not in self._shared.doubts:
            slot = self._shared.doubts[key] = self.stack(bits.type)
            self._entry.append(f"store {bits.type} zeroinitializer, ptr {slot}")
        slot = self._shared.doubts[key]
        before = bits.code.vector(f"load {bits.type}, ptr {slot}", bits.dtype)
        self.lines.append(f"store {before | bits}, ptr {slot}")

    def check(self) -> None:
        """Gives up if a requirement has failed. Every routine ends with this."""
        for (lanes, size), slot in self._shared.doubts.items():
            view, dtype = self.wide(lanes), np.dtype(f"i{size}")
            bits = view.vector(f"load {view.type(dtype)}, ptr {slot}", dtype)
            onward, is_failed = self.fresh(), self.any(bits.compare("ne", 0))
            self.lines += [f"br i1 {is_failed}, label %give.up, label %{onward}", f"{onward}:"]

    def module(self, name: str) -> str:
        """The finished LLVM IR. It holds no address, so that other processes can use its code."""
        self.check()
        size, release, begin = self._shared.heap_bytes, [], ["br label %begin"]
        if size:
            self.declarations |= {"declare ptr @malloc(i64)", "declare void @free(ptr)"}
            release = ["call void @free(ptr %block)"]
            begin = [
                f"%block = call ptr @malloc(i64 {size + _LINE})",
                "%address = ptrtoint ptr %block to i64",
                "%negated = sub i64 0, %address",
                f"%gap = and i64 %negated, {_LINE - 1}",
                "%heap = getelementptr i8, ptr %block, i64 %gap",
                "%refused = icmp eq ptr %block, null",
                "br i1 %refused, label %give.up, label %begin",
            ]
        give_up = [
            "%words = load ptr, ptr %args",
            "%function = load ptr, ptr %words",
            "store ptr %function, ptr %args",
            "call void @pullback_python(ptr %args, i64 0, i64 0)",
        ]
        self.declarations.add("declare void @pullback_python(ptr, i64, i64)")
        self.lines[:] = [
            *begin, "begin:", *self.lines, *release, "ret void", "give.up:", *release, *give_up,
        ]  # fmt: skip
        return "\n".join(
            [self.finish(name), *sorted(self.declarations), "attributes #0 = { nounwind }"]
        )
