"""Refusing a derivative where the function jumps at a place that moves.

The derivative of `where(t < p, 1, 0)` in `p` is 0 at every point, but that of its integral is 1.
A solver's derivative equations cannot see such a term. So where a function compares or rounds a
differentiated value, the rules look whether the outcome changes, and whether the function jumps
there. `where(y > 0, y, 0)` does not.
"""

from collections.abc import Callable, Sequence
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
from pullback.transforms.control.cond import cond
from pullback.transforms.control.cond_rules import any_example
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.subgraphs import Flags, select, tangent_flags
from pullback.transforms.tracing import apply, build, replay

_HALVINGS = 40
_NESTS, _REMAINDERS = ("cond", "checkpoint"), ("remainder", "fmod")


def _switches(graph: Graph, flags: Flags) -> dict[Equation, list[bool]]:
    """The equations that change in steps as the flagged inputs move, and which operands move."""
    every = [*graph.inputs, *(y for equation in graph.equations for y in equation.outputs)]
    moving, found = set(select(every, tangent_flags(replace(graph, outputs=every), flags))), {}
    for equation in graph.equations:
        name, moves = equation.primitive.name, [x in moving for x in equation.operands]
        if equation.detached or name == "stop_gradient" or not any(moves):
            continue
        if name in _NESTS:
            is_switch = any(_switches(g, moves[name == "cond" :]) for g in equation.subgraphs)
        else:
            is_flat = not equation.primitive.multiple and equation.outputs[0] not in moving
            is_switch = is_flat or name in _REMAINDERS
        found |= {equation: moves} if is_switch else {}
    return found


def depends_on(graph: Graph, flags: Flags) -> bool:
    """Whether the integral of the graph's result may change with the flagged inputs."""
    return tangent_flags(graph, flags)[0] or bool(_switches(graph, flags))


def with_switches(graph: Graph, flags: Flags) -> Graph | None:
    """The graph with its switches' outcomes as one more result, or None if it has none."""
    if not _switches(graph, flags):
        return None
    return build(lambda *args: _watched(graph, flags, args), graph.inputs).pruned()


def _watched(graph: Graph, flags: Flags, args: Sequence[Tensor]) -> list[Tensor]:
    switches, outcomes = _switches(graph, flags), [ops.zeros(1)]

    def step(equation: Equation, operands: list[Any]) -> list[Tensor]:
        results, name = apply(equation, operands), equation.primitive.name
        if (moves := switches.get(equation)) is None:
            return results
        if name == "cond":
            (no, yes), rest = equation.subgraphs, (moves[1:], operands[1:])
            outcome = cond(operands[0], lambda: _digest(yes, *rest), lambda: _digest(no, *rest))
        elif name in _NESTS:
            outcome = _digest(equation.subgraphs[0], moves, operands)
        elif name in _REMAINDERS:
            outcome = ops.round((operands[0] - results[0]) / operands[1])
        else:
            outcome = results[0]
        outcomes.append(outcome)
        return results

    return [*replay(graph, args, step), as_reals(outcomes)]


def _digest(graph: Graph, flags: Flags, args: Sequence[Tensor]) -> Tensor:
    """One number that changes with a nested graph's outcomes, however many there are."""
    outcomes = _watched(graph, flags, args)[-1]
    return ops.sum(outcomes * np.sqrt(np.arange(len(outcomes)) + np.pi))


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
