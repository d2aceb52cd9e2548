"""Capturing one call as a pure graph, in which all that it reads from outside is a constant."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pullback.core import tree
from pullback.core.capture import Capture
from pullback.core.draws import Draws
from pullback.core.ir import Graph, Var
from pullback.core.mode import suspended
from pullback.core.tensor import Tensor, as_tensor, in_dialect_of, wrap
from pullback.onnx.arguments import Arguments, Input
from pullback.onnx.errors import ExportError
from pullback.random.generator import _State
from pullback.staging.rehearsal import rehearsal
from pullback.transforms.boundary import is_numeric

_PURE = "An ONNX model keeps nothing between its runs."


class Captured(NamedTuple):
    """A call's graph, whose inputs are the array arguments, and the structure of its result."""

    graph: Graph
    structure: tree.Structure


class Call:
    """A function and its example arguments.

    Attributes:
        names: By `id`, the names of the arrays that are modules' parameters and buffers.
    """

    def __init__(self, f: Callable[..., Any], arguments: Arguments) -> None:
        self.f, self.arguments = f, arguments
        self.names: dict[int, str] = {}
        self._arrays: dict[int, tuple[Any, np.ndarray]] = {}  # so that all cases share each weight

    def capture(self, size: Callable[[str], Any], number: Callable[[Input], Any]) -> Captured:
        """The graph, with these stand-ins for the dynamic sizes and the float arguments."""
        leaves, draws = list(self.arguments.leaves), Draws(random._inst, np.random.mtrand._rand)  # pyright: ignore[reportAttributeAccessIssue]
        with suspended(), rehearsal() as capture:
            attributes = _watch_attributes(capture)
            for place, given in self.arguments.inputs.items():
                leaves[place] = number(given) if given.is_float else _input(capture, given, size)
            result = self.f(*tree.unflatten(self.arguments.structure, leaves))
            outputs, structure = tree.flatten_all(result)
            graph = capture.graph
            graph.outputs = [capture.read(_output(y)) for y in outputs]
            _refuse_rebinding(capture, attributes)
        if draws.were_made():
            draws.take_back()
            raise ExportError(
                "The function draws from NumPy's or Python's global generator, and the model would "
                "repeat that one draw. Pass the random numbers in as an argument."
            )
        _refuse_writes(capture)
        for var, source in capture.closed.items():
            graph.inputs.remove(var)
            graph.constants[var] = self._array(source)
        for holder, _ in attributes.values():
            self._name_arrays(holder)
        return Captured(graph, structure)

    def _array(self, source: Any) -> np.ndarray:
        if id(source) not in self._arrays:
            with suspended():
                numbers = source.numpy() if isinstance(source, Tensor) else source
            self._arrays[id(source)] = source, np.asarray(getattr(numbers, "value", numbers))
        return self._arrays[id(source)][1]

    def _name_arrays(self, module: Any) -> None:
        if hasattr(module, "named_buffers"):
            for name, tensor in (*module.named_parameters(), *module.named_buffers()):
                if id(tensor) in self._arrays:
                    self.names.setdefault(id(self._array(tensor)), name)


def _input(capture: Capture, given: Input, size: Callable[[str], Any]) -> Tensor:
    tensor = in_dialect_of(given.example, wrap(capture.input(given.shape(size), given.dtype)))
    tensor.requires_grad = getattr(given.example, "requires_grad", False)
    return tensor


def _output(leaf: Any) -> Tensor:
    if not is_numeric(leaf):
        raise ExportError(
            f"The function returns a {type(leaf).__name__}, but a model's results are arrays. "
            "Return those alone, or in tuples, lists and dicts."
        )
    return as_tensor(leaf)


def _watch_attributes(capture: Capture) -> dict[int, tuple[Any, dict[str, Any]]]:
    """Gathers the modules and optimizers that run, outermost first, with their attributes."""
    found, watch = {}, capture.watch

    def note(thing: Any) -> None:
        watch(thing)
        if id(thing) not in found:
            found[id(thing)] = thing, dict(vars(thing))

    capture.watch = note
    return found


def _refuse_rebinding(capture: Capture, attributes: dict[int, tuple[Any, dict[str, Any]]]) -> None:
    """An attribute whose old tensor is read, and that then gets a new one, is state."""
    read = set(map(id, capture.closed.values()))
    for thing, before in attributes.values():
        for name, old in before.items():
            if vars(thing).get(name) is not old and not read.isdisjoint(
                map(id, tree.flatten(old)[0])
            ):
                raise ExportError(
                    f"The call reads {type(thing).__name__}.{name} and then replaces it. {_PURE} "
                    "Pass the state in as an argument, and return the new one."
                )


def _refuse_writes(capture: Capture) -> None:
    for tensor, value, _ in capture.changes:
        if isinstance(tensor, _State):
            raise ExportError(
                f"The function draws random numbers at {_first_line(capture, value)}, and the "
                "model would repeat that one draw. Call .eval() on a module with dropout, or pass "
                "the random numbers in as an argument."
            )
    for tensor, value, _ in capture.changes:
        if value is not tensor._value and capture.closed.get(value) is not tensor:
            raise ExportError(
                f"The function writes to a tensor from outside at {_first_line(capture, value)}. "
                f"{_PURE} Call .eval() on a module with batch norm, or pass the state in as an "
                "argument and return the new one."
            )
    assert capture.host is not None
    for step in capture.host.steps:
        if step.kind == "effect":
            raise ExportError(f"The function changes a hyperparameter at {step.line}. {_PURE}")
    for tensor, gradient in capture.grads:
        old = tensor._grad
        if old is not None and gradient is not None and id(old) in map(id, capture.closed.values()):
            raise ExportError(
                f"The function adds to a .grad from outside at "
                f"{_first_line(capture, gradient._value)}. {_PURE} Call zero_grad() first, or "
                "return pb.autograd.grad(loss, parameters)."
            )


def _first_line(capture: Capture, value: Var) -> Any:
    """Where the value was made, or else the graph's first op."""
    lines = (x.line for x in capture.graph.equations)
    return getattr(value, "line", None) or next(lines, "its start")
