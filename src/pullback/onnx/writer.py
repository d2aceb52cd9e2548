"""ONNX nodes under construction, and values whose operators make them.

Runtimes have kernels for few dtypes. So a value is *carried* as bool, int64, float32 or float64,
and each op on a narrower dtype is followed by a cast to that dtype and back.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pullback.core.halves import kind_of, widened
from pullback.onnx.expressions import Expression, evaluated

BOOL, INT, SINGLE, DOUBLE = map(np.dtype, (np.bool_, np.int64, np.float32, np.float64))
_MAX_INLINE = 64  # elements; a larger constant is one of the model's initializers


def carrier(dtype: np.dtype) -> np.dtype:
    return INT if kind_of(dtype) in "iu" else widened(dtype)


class Margins(NamedTuple):
    """Says that a value is `inner`, with these amounts of `fill` before and after each axis."""

    inner: Value
    before: tuple[Any, ...]
    after: tuple[Any, ...]
    fill: Any


def _operator(op: str, dtype: np.dtype | None = None, reflected: bool = False) -> Any:
    def method(self: Value, other: Any) -> Value:
        return self.writer.op(op, *((other, self) if reflected else (self, other)), dtype=dtype)

    return method


@dataclass(frozen=True, eq=False)
class Value:
    """An array in the model.

    Attributes:
        shape: Known for the operands that a rule gets, and for what `reshape` makes.
        array: Its numbers, if it is a constant.
        base: What it is a reshape of.
        fill: The one number that all its elements are, if it comes from `full`.
    """

    writer: Writer
    name: str
    dtype: np.dtype
    shape: Any = None
    array: np.ndarray | None = None
    base: Value | None = None
    margins: Margins | None = None
    fill: Any = None

    def op(self, op: str, *others: Any, **attributes: Any) -> Value:
        return self.writer.op(op, self, *others, **attributes)

    def cast(self, dtype: np.dtype) -> Value:
        if dtype == self.dtype:
            return self
        return replace(self.op("Cast", to=dtype, dtype=dtype), shape=self.shape)

    def select(self, chosen: Any, other: Any) -> Value:
        """`chosen` where this is true, and `other` elsewhere. One of them is a value."""
        dtype = (chosen if type(chosen) is Value else other).dtype
        if dtype == BOOL:
            return (self & chosen) | (~self & other)
        chosen, other = (self.writer.operand(x, dtype) for x in (chosen, other))
        return self.op("Where", chosen, other, dtype=dtype)

    def reshape(self, shape: Sequence[Any]) -> Value:
        base, shape = self.base or self, tuple(shape)
        if shape in (self.shape, base.shape):
            return self if shape == self.shape else base
        sizes = shape
        if [type(size) for size in shape].count(Expression) == 1 and 0 not in shape:
            sizes = [-1 if type(size) is Expression else size for size in shape]
        flags = {} if -1 in sizes or all(type(n) is int and n for n in sizes) else {"allowzero": 1}
        return replace(base.op("Reshape", sizes, **flags), shape=shape, base=base)

    def transpose(self, axes: Sequence[int]) -> Value:
        if list(axes) == sorted(axes):
            return self
        shape = self.shape and tuple(self.shape[axis] for axis in axes)
        return replace(self.op("Transpose", perm=list(axes)), shape=shape)

    def expand(self, shape: Sequence[Any]) -> Value:
        shape = tuple(shape)
        return self if shape == self.shape else replace(self.op("Expand", shape), shape=shape)

    def is_nan(self) -> Value:
        return self.op("IsNaN", dtype=BOOL)

    def __neg__(self) -> Value:
        return self.op("Neg")

    def __abs__(self) -> Value:
        return self.op("Abs")

    def __invert__(self) -> Value:
        return self.op("Not")

    def __eq__(self, other: Any) -> Value:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.op("Equal", other, dtype=BOOL)

    def __ne__(self, other: Any) -> Value:  # pyright: ignore[reportIncompatibleMethodOverride]
        return ~(self == other)

    def __floordiv__(self, other: Any) -> Value:
        """Of integers. As in NumPy, a division by 0 gives 0."""
        if type(other) is int and other > 0:
            return (self - self.op("Mod", other)) / other
        divisor = self.writer.operand(other, INT)
        safe = ((divisor == 0) | (divisor == -1)).select(1, divisor)  # either could trap
        quotient = (self - self.op("Mod", safe)) / safe
        return (divisor == safe).select(quotient, self * divisor)

    def __rfloordiv__(self, other: Any) -> Value:
        return self.writer.operand(other, INT) // self

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __pow__, __rpow__ = _operator("Pow"), _operator("Pow", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __and__, __or__, __xor__ = _operator("And"), _operator("Or"), _operator("Xor")
    __lt__, __le__ = _operator("Less", BOOL), _operator("LessOrEqual", BOOL)
    __gt__, __ge__ = _operator("Greater", BOOL), _operator("GreaterOrEqual", BOOL)
    __hash__ = object.__hash__


class Node(NamedTuple):
    """One ONNX op. A node with a `message` is a check, and fails under that name."""

    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    message: str = ""


@dataclass(eq=False)
class Block:
    """The nodes of the model's graph, or of a loop's body or a branch."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    constants: dict[Any, Value] = field(default_factory=dict)


class Writer:
    """A model under construction.

    Attributes:
        axes: For each dynamic axis, its size as a scalar.
        floats: The float arguments, by name.
        initializers: The weights and the other large constants, by name.
    """

    def __init__(self, taken: Sequence[str], names: dict[int, str]) -> None:
        self.main = self.block = Block()
        self.axes: dict[str, Value] = {}
        self.floats: dict[str, Value] = {}
        self.initializers: dict[str, np.ndarray] = {}
        self._taken, self._names, self._counter = set(taken), names, itertools.count()
        self._stored: dict[int, Value] = {}
        self._sizes: dict[Any, Value] = {}

    def value(self, dtype: np.dtype, shape: Any = None, name: str = "") -> Value:
        """A value with a name that no other has."""
        while not name or name in self._taken:
            name = f"_{next(self._counter)}"
        self._taken.add(name)
        return Value(self, name, dtype, shape)

    def node(
        self, op: str, inputs: Sequence[Any], outputs: Sequence[Value], **attributes: Any
    ) -> None:
        """Adds a node. An input that is None is left out."""
        names = ["" if x is None else x.name for x in inputs]
        self.block.nodes.append(Node(op, names, [y.name for y in outputs], attributes))

    def op(self, op: str, *inputs: Any, dtype: np.dtype | None = None, **attributes: Any) -> Value:
        """Adds a node with one output. A number takes the dtype of the first value among them."""
        first = next(x.dtype for x in inputs if type(x) is Value)
        out = self.value(first if dtype is None else dtype)
        self.node(op, [self.operand(x, first) for x in inputs], [out], **attributes)
        return out

    def operand(self, x: Any, dtype: np.dtype) -> Value:
        """A value, a number, a size or a sequence of sizes, as a value."""
        if type(x) is Value:
            return x
        if isinstance(x, tuple | list):
            return self.sizes(x)
        return self.size(x).cast(dtype) if type(x) is Expression else self.constant(x, dtype)

    def constant(self, numbers: Any, dtype: np.dtype | None = None) -> Value:
        """The numbers in the dtype that they have or are given, which need not be a carrier."""
        array = np.asarray(numbers, dtype)
        if array.size > _MAX_INLINE or id(array) in self._names:
            if id(array) not in self._stored:
                value = self.value(array.dtype, array.shape, self._names.get(id(array), ""))
                self._stored[id(array)] = replace(value, array=array)
                self.initializers[value.name] = array
            return self._stored[id(array)]
        key = array.dtype, array.shape, array.tobytes()
        if key not in self.block.constants:
            value = replace(self.value(array.dtype, array.shape), array=array)
            self.node("Constant", [], [value], value=array)
            self.block.constants[key] = value
        return self.block.constants[key]

    def size(self, size: Any) -> Value:
        """A size as a scalar. The main graph computes each one once."""
        if type(size) is not Expression:
            return self.constant(size, INT)
        if size not in self._sizes:
            with self.inside(self.main):
                self._sizes[size] = replace(evaluated(size, self.axes.__getitem__), shape=())
        return self._sizes[size]

    def sizes(self, sizes: Sequence[Any]) -> Value:
        """Some sizes as a vector."""
        if Expression not in map(type, sizes := tuple(sizes)):
            return self.constant(sizes, INT)
        if sizes not in self._sizes:
            with self.inside(self.main):
                if len(sizes) == 1:
                    self._sizes[sizes] = self.size(sizes[0]).op("Unsqueeze", [0])
                else:
                    self._sizes[sizes] = self.op(
                        "Concat", *[self.sizes([n]) for n in sizes], axis=0
                    )
        return self._sizes[sizes]

    def iota(self, size: Any) -> Value:
        return replace(self.op("Range", self.size(0), size, 1), shape=(size,))

    def full(self, shape: Sequence[Any], number: Any, dtype: np.dtype) -> Value:
        return self.constant(number, dtype).expand(shape)

    def check(self, fails: Value, message: str) -> Value:
        """Zeros in the shape of `fails`. Where that is true, the run ends with the message.

        ONNX has no assertion, but it makes an index that is out of range an error.
        """
        zeros = self.constant([0], INT).op("Gather", fails.cast(INT))
        self.block.nodes[-1] = self.block.nodes[-1]._replace(message=f"{message} [{zeros.name}]")
        return zeros

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def _block(self, inputs: list[Value], make: Callable[[], Sequence[Value]]) -> Block:
        with self.inside(Block(inputs)) as block:
            block.outputs = [replace(y.op("Identity"), shape=y.shape) for y in make()]
        return block

    def branch(self, condition: Value, *branches: Callable[[], Sequence[Value]]) -> list[Value]:
        """What the first function makes if the scalar is true, and else what the second does."""
        chosen, other = (
            self._block([], functools.partial(self._or_a_dummy, make)) for make in branches
        )
        outputs = [self.value(y.dtype) for y in chosen.outputs]
        self.node("If", [condition], outputs, then_branch=chosen, else_branch=other)
        return outputs

    def _or_a_dummy(self, make: Callable[[], Sequence[Value]]) -> Sequence[Value]:
        return make() or [self.size(0)]  # a node needs an output, even one that only checks

    def loop(
        self,
        turns: Any,
        carry: Sequence[Value],
        step: Callable[[Value, list[Value]], Sequence[Value]],
        test: Callable[[Sequence[Value]], Value] | None = None,
    ) -> list[Value]:
        """Repeats `step(turn, carry)`, at most `turns` times and while `test(carry)` holds.

        The step gives the next carry and then any rows. The result is the last carry and then the
        stacks of those rows, whose shapes mean nothing if no turn was taken.
        """
        turn, goes_on = self.value(INT, ()), self.value(BOOL, ())
        inputs = [self.value(x.dtype, x.shape) for x in carry]

        def body() -> list[Value]:
            results = self._or_a_dummy(lambda: step(turn, inputs))
            return [test(results[: len(carry)]) if test else goes_on, *results]

        block = self._block([turn, goes_on, *inputs], body)
        limit = None if turns is None else self.operand(turns, INT)
        starts = test(carry) if test else self.constant(True)
        outputs = [self.value(y.dtype) for y in block.outputs[1:]]
        self.node("Loop", [limit, starts, *carry], outputs, body=block)
        return outputs
