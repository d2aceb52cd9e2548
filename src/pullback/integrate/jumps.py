"""Refusing a derivative where the function jumps at a place that moves.

The derivative of `where(t < p, 1, 0)` in `p` is 0 at every point, but that of its integral is 1.
A solver's derivative equations cannot see such a term. So where a function compares or rounds a
differentiated value, the rules look whether the outcome changes, and whether the function jumps
there. `where(y > 0, y, 0)` does not.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import GradientError
from pullback.core.ir import Equation, Graph
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.integrate.capturing import as_reals
from pullback.ops.rules import same_spec
from pullback.transforms.batching import Shared
from pullback.transforms.control.cond_rules import any_example
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.subgraphs import Flags, select, tangent_flags
from pullback.transforms.tracing import apply, build, replay

_HALVINGS = 40


def _switches(graph: Graph, flags: Flags) -> dict[Equation, bool]:
    """What changes in steps as the flagged inputs move, and whether it is a remainder."""
    every = [*graph.inputs, *(y for equation in graph.equations for y in equation.outputs)]
    moving, found = set(select(every, tangent_flags(replace(graph, outputs=every), flags))), {}
    for equation in graph.equations:
        name = equation.primitive.name
        is_exempt = equation.detached or name == "stop_gradient" or equation.primitive.multiple
        if not is_exempt and not moving.isdisjoint(equation.operands):
            wraps = name in ("remainder", "fmod")
            found |= {equation: wraps} if wraps or equation.outputs[0] not in moving else {}
    return found


def depends_on(graph: Graph, flags: Flags) -> bool:
    """Whether the integral of the graph's result may change with the flagged inputs."""
    return tangent_flags(graph, flags)[0] or bool(_switches(graph, flags))


def with_switches(graph: Graph, flags: Flags) -> Graph | None:
    """The graph with its switches as one more result, or None if it has none."""
    switches = _switches(graph, flags)

    def both(*args: Tensor) -> list[Tensor]:
        found = []

        def step(equation: Equation, operands: list[Any]) -> list[Tensor]:
            (y, *_) = results = apply(equation, operands)
            if (wraps := switches.get(equation)) is not None:
                found.append(ops.round((operands[0] - y) / operands[1]) if wraps else y)
            return results

        return [*replay(graph, args, step), as_reals(found)]

    return build(both, graph.inputs) if switches else None


def jumps_between(probe: Callable[[Tensor], Any], start: Any, end: Any, scale: Any) -> Tensor:
    """Whether a function jumps where its switches first change. `probe` gives it and them.

    As an interval closes in on that place, a continuous function's change over it dwindles.
    """

    def change(left: Any, right: Any) -> Tensor:
        a, b = left[1], right[1]
        beyond_rounding = ops.maximum(abs(b - a) - 1e-6 * abs(a), 0.0)
        return ops.where(ops.any(left[2] != right[2]), ops.max(beyond_rounding / scale), 0.0)

    def halve(carry: Any) -> Any:
        left, right, count = carry
        middle = ((x := (left[0] + right[0]) / 2), *probe(x))
        is_before = ops.all(middle[2] == left[2])
        left = tuple(ops.where(is_before, new, old) for new, old in zip(middle, left))
        right = tuple(ops.where(is_before, old, new) for new, old in zip(middle, right))
        return left, right, count + 1

    ends = [(x, *probe(x)) for x in map(as_tensor, (start, end))]
    small = 0.01 * change(*ends)
    *_, count = while_loop(
        lambda carry: (change(*carry[:2]) > small) & (carry[2] < _HALVINGS),
        halve,
        (*ends, as_tensor(0)),
    )
    return count == _HALVINGS


def _refuse(jumps: Any, remedy: str) -> Any:
    if np.any(jumps):
        raise GradientError(
            "The function that is integrated jumps at a place that moves with what is "
            "differentiated, and the derivative would leave that out. For a second derivative, a "
            f"kink is such a jump. {remedy} To leave it out, compare pb.stop_gradient(x)."
        )
    return jumps


# Raises if its operand is true, and otherwise gives it.
refuse_jump_p: Primitive = Primitive(
    "refuse_jump",
    _refuse,
    spec=same_spec,
    batch=lambda args, _, remedy: Shared(refuse_jump_p(any_example(args[0]), remedy=remedy)),
    has_effect=True,
    lowering="check",
)
