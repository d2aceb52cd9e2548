"""Capturing: running a function on variables, to record it as a graph."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pullback.core import writers
from pullback.core.errors import CaptureError
from pullback.core.ir import Equation, Graph, Shape, Var
from pullback.core.live import HostTape, LiveFloat
from pullback.core.mode import Scope, mode, setting
from pullback.core.tape import Node, next_order

if TYPE_CHECKING:
    from pullback.core.tensor import Tensor

MAX_EQUATIONS = 1_000_000


class Change(NamedTuple):
    """What a capture left in a tensor from outside, before that was taken back."""

    tensor: Tensor
    value: Var
    node: Node | None


@dataclass
class _Operand:
    """A NumPy array that was used as an operand, and what it held then."""

    array: Callable[[], np.ndarray | None]  # None once the array has died
    snapshot: np.ndarray
    var: Var


class Capture:
    """A graph under construction. While one is open on a thread, every op appends to it.

    Whatever the function reads from outside becomes an input of the graph, after the declared
    ones. Whatever it writes outside is noted and then taken back, so capturing changes nothing.

    Attributes:
        closed: The tensor, NumPy array or `LiveFloat` behind each input from outside.
        changes: The tensors from outside that were given a new value.
        grads: Each tensor whose `.grad` was set, with the last gradient that it was given.
        host: The tape of the enclosing `jit`, if there is one.
        watch: Called with each module and optimizer that runs, since its attributes are keys.
        arrays_read: For each NumPy operand in turn, the `id` of the array that owns its memory.
        may_not_run: It is a branch or a `while_loop`'s body, or inside one.
        made: By `id`, the optimizers, their states and the schedules that begin anew on each call.
        real_values: What `transforms.real_values` has worked out, until the capture ends.
        decide: Answers a Python `if` on a value that is not known. Without it, that raises.
    """

    def __init__(
        self, host: HostTape | None = None, watch: Callable[[Any], None] | None = None
    ) -> None:
        parent = self.parent = mode.capture
        self.host = host or (parent and parent.host)
        self.watch: Callable[[Any], None] = watch or (parent.watch if parent else lambda _: None)
        self.graph = Graph()
        self.first_order = next_order()
        self.closed: dict[Var, Any] = {}
        self.changes: list[Change] = []
        self.grads: list[tuple[Tensor, Tensor | None]] = []
        self.grads_read: dict[Tensor, Tensor | None] = {}  # as they were before the call
        self.arrays_read: list[int] = [] if parent is None else parent.arrays_read
        self.may_not_run: bool = parent is not None and parent.may_not_run
        self.made: dict[int, Any] = {}
        self.real_values: dict[Var, np.ndarray] = {}
        self.decide: Callable[[Tensor], bool] | None = None
        self._origins: dict[Var, tuple[Any, int | None]] = {}
        self._lifted: dict[int, Var] = {}
        self._operands: list[_Operand] = []
        self._latest_operand: dict[int, _Operand] = {}
        self._old_values: dict[Tensor, tuple[Any, Node | None]] = {}
        self._old_grads: dict[Tensor, Tensor | None] = {}

    def __enter__(self) -> Capture:
        self._open = setting(capture=self, scope=mode.scope or Scope())
        self._open.__enter__()
        writers.captures[self] = threading.get_ident()
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.__exit__()
        del self._open
        for tensor, (value, node) in self._old_values.items():
            self.changes.append(Change(tensor, tensor._value, tensor._node))
            tensor._value, tensor._node = value, node
        for tensor, grad in self._old_grads.items():
            self.grads.append((tensor, tensor._grad))
            tensor._grad = grad
        del writers.captures[self]
        self.made.clear()
        self.real_values.clear()
        self._origins.clear()
        self._settle_operands()
        self.graph.inputs.extend(self.closed)

    def input(self, shape: Shape, dtype: Any, source: Any = None, row: int | None = None) -> Var:
        """Declares the graph's next input. In this call it is an array or a tensor, or its row."""
        var = Var(tuple(shape), np.dtype(dtype), self.graph)
        self.graph.inputs.append(var)
        self._origins[var] = source, row
        return var

    def origin(self, var: Var) -> tuple[Any, int | None]:
        """What an input or a constant is in this call, if that is known, and which row of it."""
        if var in self._origins:
            return self._origins[var]
        if var in self.closed:
            return self.closed[var], None
        snapshots = (operand.snapshot for operand in self._operands if operand.var is var)
        return (self.graph.constants[var] if var in self.graph.constants else next(snapshots)), None

    def value_before(self, tensor: Tensor, present: Any) -> Any:
        """What a tensor held before this capture wrote to it, or else its `present` value."""
        return self._old_values[tensor][0] if tensor in self._old_values else present

    def append(self, equation: Equation) -> None:
        if len(self.graph.equations) >= MAX_EQUATIONS:
            raise CaptureError(
                f"The captured graph passes {MAX_EQUATIONS:,} operations at {equation.line}. "
                "A Python loop is captured turn by turn: write a long one with pb.scan."
            )
        self.graph.equations.append(equation)

    def constant(self, value: np.ndarray) -> Var:
        """A variable for an array that nobody will write to."""
        var = Var(value.shape, value.dtype, self.graph)
        self.graph.constants[var] = value
        return var

    def read(self, tensor: Tensor) -> Var:
        """The variable of this graph that holds the tensor's value."""
        value = tensor._value
        if type(value) is Var:
            if value.graph is self.graph:
                return value
            owner = self.parent
            while owner is not None and owner.graph is not value.graph:
                owner = owner.parent
            if owner is None:
                raise value.escaped()
        return self._lift(tensor, value.shape, value.dtype)

    def read_float(self, number: LiveFloat) -> Var:
        return self._lift(number, (), np.dtype(number.__class__))

    def read_array(self, array: np.ndarray) -> Var:
        """The variable that holds a NumPy operand, which its owner may refill at any time."""
        self.arrays_read.append(id(memory_of(array)))
        known = self._latest_operand.get(id(array))
        if known and known.array() is array and same_bits(array, known.snapshot):
            return known.var
        # A view such as `A.T` dies at once, but what it shows lives on.
        reference = weakref.ref(array) if array.base is None else lambda: array
        operand = _Operand(reference, np.array(array), Var(array.shape, array.dtype, self.graph))
        self._operands.append(operand)
        self._latest_operand[id(array)] = operand
        return operand.var

    @property
    def grads_written(self) -> list[Tensor]:
        """The tensors whose `.grad` has been set so far."""
        return list(self._old_grads)

    def before_write(self, tensor: Tensor) -> None:
        value = tensor._value
        if type(value) is not Var or value.graph is not self.graph:
            self._old_values.setdefault(tensor, (value, tensor._node))

    def before_grad_read(self, tensor: Tensor) -> None:
        if tensor not in self._old_grads:
            self.grads_read.setdefault(tensor, tensor._grad)

    def before_grad_write(self, tensor: Tensor) -> None:
        self._old_grads.setdefault(tensor, tensor._grad)

    def _lift(self, source: Any, shape: Shape, dtype: np.dtype) -> Var:
        var = self._lifted.get(id(source))
        if var is None:
            var = self._lifted[id(source)] = Var(shape, dtype, self.graph)
            self.closed[var] = source
        return var

    def _settle_operands(self) -> None:
        """Arrays that outlive the capture untouched are inputs. The rest are constants."""
        arrays = [operand.array() for operand in self._operands]
        refilled = {
            id(array)
            for array, operand in zip(arrays, self._operands)
            if array is not None and not same_bits(array, operand.snapshot)
        }
        for array, operand in zip(arrays, self._operands):
            if array is None or id(array) in refilled:
                self.graph.constants[operand.var] = operand.snapshot
            else:
                self.closed[operand.var] = array
        self._operands.clear()
        self._latest_operand.clear()


def note_made(thing: Any) -> None:
    """Says that each call of the function that is being captured, if any, starts this anew."""
    if mode.capture is not None:
        mode.capture.made[id(thing)] = thing


def maker_of(thing: Any) -> Capture | None:
    """The open capture that has made it, or None if it is from outside."""
    capture = mode.capture
    while capture is not None and id(thing) not in capture.made:
        capture = capture.parent
    return capture


def memory_of(array: np.ndarray) -> np.ndarray:
    """The array that owns what this one shows."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def same_bits(array: np.ndarray, snapshot: np.ndarray) -> bool:
    """Whether the array still holds what its snapshot does, NaN included."""
    return array.shape == snapshot.shape and np.asarray(array).tobytes() == snapshot.tobytes()
