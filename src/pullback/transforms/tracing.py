"""From a function to a graph, and from a graph back to ordinary ops."""

from collections.abc import Callable, Sequence
from typing import Any

from pullback.core import tree
from pullback.core.capture import Capture
from pullback.core.ir import Equation, Graph, Var
from pullback.core.mode import mode, setting
from pullback.core.tensor import Tensor, as_tensor, constant, wrap


def trace(f: Callable[..., Any], specs: Sequence[Any]) -> tuple[Capture, tree.Structure]:
    """Captures `f` on one argument for each shape and dtype in `specs`.

    Returns the capture, whose graph gives the leaves of the result, and the result's structure.
    The graph's inputs are the arguments and then `capture.closed`.
    """
    with Capture() as capture:
        result = f(*[wrap(capture.input(spec.shape, spec.dtype)) for spec in specs])
        leaves, structure = tree.flatten(result)
        capture.graph.outputs = [capture.read(as_tensor(leaf)) for leaf in leaves]
    return capture, structure


def apply(equation: Equation, args: Sequence[Any]) -> list[Tensor]:
    """Applies the equation's primitive to other operands."""
    result = equation.primitive(*args, **equation.params)
    return result if equation.primitive.multiple else [result]


def replay(
    graph: Graph,
    args: Sequence[Any],
    step: Callable[[Equation, list[Any]], Sequence[Tensor]] = apply,
) -> list[Tensor]:
    """Runs the graph with ordinary ops, so that whatever transform is open sees them."""
    values: dict[Var, Tensor] = {var: constant(value) for var, value in graph.constants.items()}
    values.update(zip(graph.inputs, map(as_tensor, args), strict=True))
    last_user = {var: equation for equation in graph.equations for var in equation.operands}
    for var in graph.outputs:
        last_user.pop(var, None)
    grad, differentiating = mode.grad, mode.differentiating
    with setting(grad=grad, differentiating=differentiating):
        for equation in graph.equations:
            mode.grad = grad and not equation.detached
            mode.differentiating = differentiating or equation.derivative
            operands = [values[x] if type(x) is Var else x for x in equation.inputs]
            values.update(zip(equation.outputs, step(equation, operands)))
            for var in equation.operands:
                if last_user.get(var) is equation:
                    values.pop(var, None)
    return [values[var] for var in graph.outputs]
