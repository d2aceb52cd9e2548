"""From a function to a graph, and from a graph back to ordinary ops."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.capture import Capture
from pullback.core.ir import Equation, Graph, Spec, Var
from pullback.core.labelled.tensors import labelled_like
from pullback.core.mode import mode, setting, suspended
from pullback.core.tape import alias
from pullback.core.tensor import Tensor, as_tensor, constant, wrap
from pullback.transforms.walks import credit


def trace(
    f: Callable[..., Any],
    specs: Sequence[Any],
    sources: Sequence[Tensor] = (),
    *,
    first_row: int = 0,
    may_not_run: bool = False,
) -> tuple[Capture, tree.Structure]:
    """Captures `f` on one argument for each shape and dtype in `specs`.

    Returns the capture, whose graph gives the leaves of the result, and the result's structure.
    The graph's inputs are the arguments and then `capture.closed`. Given the `sources` that the
    arguments stand for, each requires a gradient if its source does. A source with one axis more
    gives its rows in turn, starting with `first_row`.
    """
    parents = [x._node for x in sources] or [None] * len(specs)
    rows = [first_row if x.ndim > len(spec.shape) else None for x, spec in zip(sources, specs)]
    with Capture() as capture:
        capture.may_not_run |= may_not_run
        inputs = [
            capture.input(spec.shape, spec.dtype, source, row)
            for spec, source, row in zip_longest(specs, sources, rows)
        ]
        args = [wrap(var, parent and alias(parent)) for var, parent in zip(inputs, parents)]
        result = f(*(map(labelled_like, sources, args) if sources else args))
        leaves, structure = tree.flatten_all(result)
        capture.graph.outputs = [capture.read(as_tensor(leaf)) for leaf in leaves]
    return capture, structure


def build(f: Callable[..., Any], specs: Sequence[Any]) -> Graph:
    """The graph of one of the library's own functions, whose only variables are its arguments."""
    specs = [Spec(x.shape, x.dtype) for x in specs]  # a view can be read only in its own capture
    with suspended(grad=True):
        capture, _ = trace(f, specs)
        graph = capture.graph
        graph.constants.update({var: as_tensor(x).numpy() for var, x in capture.closed.items()})
    del graph.inputs[len(specs) :]
    return graph


def decomposed(equation: Equation) -> Graph:
    """The equation in simpler ops, as a graph of its `operands`."""
    decompose = equation.primitive.decompose
    assert decompose is not None

    def simpler(*operands: Tensor) -> Any:
        given = iter(operands)
        args = [next(given) if type(x) is Var else x for x in equation.inputs]
        return decompose(*args, **equation.params)

    return build(simpler, equation.operands)


def apply(equation: Equation, args: Sequence[Any]) -> list[Tensor]:
    """Applies the equation's primitive to other operands."""
    result = equation.primitive(*args, **equation.params)
    return result if equation.primitive.multiple else [result]


def replay(
    graph: Graph,
    args: Sequence[Any],
    step: Callable[[Equation, list[Any]], Sequence[Tensor]] = apply,
) -> list[Tensor]:
    """Runs the graph with ordinary ops, so that whatever transform is open sees them.

    Like compiled code, it gives no floating-point warnings: the `np.errstate` blocks that the
    function and the derivative rules were recorded in have ended by now.
    """
    values: dict[Var, Tensor] = {var: constant(value) for var, value in graph.constants.items()}
    values.update(zip(graph.inputs, map(as_tensor, args), strict=True))
    recorded = [] if mode.capture is None else mode.capture.graph.equations
    grad, differentiating = mode.grad, mode.differentiating
    with np.errstate(all="ignore"), setting(grad=grad, differentiating=differentiating):
        for equation, expired in zip(graph.equations, last_uses(graph)):
            mode.grad = grad and not equation.detached
            mode.differentiating = differentiating or equation.derivative
            operands = [values[x] if type(x) is Var else x for x in equation.inputs]
            start = len(recorded)
            values.update(zip(equation.outputs, step(equation, operands)))
            credit(recorded[start:], equation.line)
            for var in expired:
                del values[var]
    return [values[var] for var in graph.outputs]


def interpreter(graph: Graph) -> Callable[..., list[np.ndarray]]:
    """A function that runs the graph on plain arrays, with NumPy and without warnings."""
    steps = [
        (eq.primitive.evaluate, eq.inputs, eq.params, eq.outputs, eq.primitive.multiple, expired)
        for eq, expired in zip(graph.equations, last_uses(graph))
    ]

    @np.errstate(all="ignore")
    def run(*arrays: Any) -> list[np.ndarray]:
        values = dict(graph.constants)
        values.update(zip(graph.inputs, arrays))
        for evaluate, inputs, params, outputs, multiple, expired in steps:
            result = evaluate(*[values[x] if type(x) is Var else x for x in inputs], **params)
            if multiple:
                values.update(zip(outputs, map(np.asarray, result)))
            else:
                values[outputs[0]] = np.asarray(result)
            for var in expired:
                del values[var]
        return [values[var] for var in graph.outputs]

    return run


def last_uses(graph: Graph) -> list[set[Var]]:
    """For each equation, the variables that nothing needs after it."""
    live, expired = set(graph.outputs), []
    for equation in reversed(graph.equations):
        expired.append({*equation.operands, *equation.outputs} - live)
        live.update(equation.operands)
    return expired[::-1]
