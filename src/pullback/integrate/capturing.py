"""From a user's functions to graphs that close over nothing, and running those."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import CaptureError, user_line
from pullback.core.ir import Equation, Graph, Var
from pullback.core.mode import enable_grad, mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.integrate.branches import with_branches
from pullback.transforms.bodies import Bodies
from pullback.transforms.boundary import handles
from pullback.transforms.subgraphs import split
from pullback.transforms.tracing import trace


def captured(
    name: str, functions: Sequence[Callable[..., Any]], args: Sequence[Tensor]
) -> tuple[list[Graph], list[Tensor]]:
    """A graph of `(*args, *consts)` for each function, and the consts: all that they close over."""
    with enable_grad():  # an implicit method needs the Jacobian under `no_grad` too
        bodies = Bodies(name, *(trace(with_branches(f), args, args)[0] for f in functions))
    if bodies.state:
        raise CaptureError(
            f"The function given to {name} at {user_line()} changes a tensor from outside, or "
            "draws random numbers. An adaptive solver needs the same result for the same "
            "arguments: draw before the call, and put modules in eval() mode."
        )
    graphs, consts = bodies.graphs, handles(bodies.consts)
    numbers: dict[Var, np.ndarray] = {}
    if mode.capture is None or mode.capture.host is None:  # outside `jit`
        graphs = [_without_numbers(graph, numbers) for graph in graphs]

    def reordered(graph: Graph) -> Graph:
        outside, own = split(graph.inputs, len(consts))
        return replace(graph, inputs=[*own, *outside, *numbers])

    return list(map(reordered, graphs)), consts + list(map(as_tensor, numbers.values()))


def _without_numbers(graph: Graph, numbers: dict[Var, np.ndarray]) -> Graph:
    """Moves the graph's constants to `numbers`, so that a call with others finds its program."""

    def lifted(x: Any, equation: Equation) -> Any:
        is_simple_power = equation.primitive.name == "power" and type(x) is float and x % 0.5 == 0
        if type(x) not in (float, complex) or is_simple_power:
            return x
        if {y.dtype for y in equation.operands} - {np.dtype(float), np.dtype(complex)}:
            return x  # as an array it would change the dtype
        value = np.array(x)
        numbers[var := Var((), value.dtype)] = value
        return var

    numbers.update(graph.constants)
    equations = [replace(eq, inputs=[lifted(x, eq) for x in eq.inputs]) for eq in graph.equations]
    return replace(graph, constants={}, equations=equations)


def as_reals(arrays: Sequence[Tensor]) -> Tensor:
    """One float64 vector of all their numbers. Real parts come before imaginary ones."""
    parts = [y for x in arrays for y in ([x.real, x.imag] if x.dtype.kind == "c" else [x])]
    return ops.concatenate([as_tensor(x, np.float64).reshape(-1) for x in parts])


def from_reals(vector: Tensor, likes: Sequence[Any]) -> list[Tensor]:
    """Undoes `as_reals`."""
    arrays, start = [], 0
    for like in likes:
        x = vector[start : (start := start + like.size)]
        if like.dtype.kind == "c":
            x = x + 1j * vector[start : (start := start + like.size)]
        arrays.append(as_tensor(x.reshape(like.shape), like.dtype))
    return arrays


def magnitudes(arrays: Sequence[Tensor]) -> Tensor:
    """For each entry of `as_reals`, what a change in it is measured against."""
    return ops.maximum(abs(ops.stop_gradient(as_reals(arrays))), 1.0)


def relative_size(tangents: Sequence[Tensor], primals: Sequence[Tensor]) -> Tensor:
    """The factor by which an absolute tolerance carries over to a derivative along `tangents`."""
    sizes = abs(ops.stop_gradient(as_reals(tangents))) / magnitudes(primals)
    largest = ops.max(sizes, initial=0.0)
    return ops.where(largest > 0, largest, 1.0)


def nan_unless(condition: Tensor) -> Tensor:
    """A factor that spoils a derivative. Unlike `where`, it also spoils those of higher order."""
    return ops.where(condition, 1.0, np.nan)


def as_arguments(args: Any) -> tuple[Any, ...]:
    """What a solver passes on to the user's functions."""
    try:
        return () if args is None else tuple(args)
    except TypeError:
        raise TypeError("args must be a tuple. For one argument, write args=(value,).") from None
