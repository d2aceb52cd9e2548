"""The places in a graph where its result can change in a step, and their outcomes.

A switch compares or rounds a value that moves, or has a branch cut. Its outcome is a number that
stays the same between two steps. What cannot be looked into, such as a `Function` or another
solver, may hide switches.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.ir import Equation, Graph
from pullback.core.tensor import Tensor, as_tensor
from pullback.integrate.capturing import as_reals
from pullback.transforms.control.cond import cond
from pullback.transforms.control.loop_bodies import loop_tangent_flags
from pullback.transforms.control.scan import scan
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.custom.written import Written
from pullback.transforms.subgraphs import Flags, select, split, tangent_flags
from pullback.transforms.tracing import apply, build, replay

_FUNCTIONS = ("function", "function_backward", "torch_function")


def _quotient(result: Tensor, x: Any, y: Any) -> Tensor:
    return ops.round((x - result) / y)


def _half_plane(result: Tensor, z: Any, *_: Any) -> Tensor:
    return ops.signbit(ops.imag(z))


# The outcomes of ops that have a derivative, from their result and operands. `x / abs(x)` jumps.
_OF_REALS: dict[str, Callable[..., Tensor]] = {
    "remainder": _quotient,
    "fmod": _quotient,
    "abs": lambda _, x: ops.signbit(x),
    "copysign": lambda result, *_: ops.signbit(result),
    "arctan2": lambda result, *_: ops.signbit(result),
}
_OF_COMPLEX: dict[str, Callable[..., Tensor]] = {"log": _half_plane, "sqrt": _half_plane}


def _outcome_rule(equation: Equation) -> Callable[..., Tensor] | None:
    is_complex = any(x.dtype.kind == "c" for x in equation.operands)
    return (_OF_COMPLEX if is_complex else _OF_REALS).get(equation.primitive.name)


def _nested(equation: Equation, moves: Flags) -> list[tuple[Graph, Flags]]:
    """The graphs inside that can be looked into, each with the inputs that move."""
    name, params = equation.primitive.name, equation.params
    if name in ("scan", "while"):
        body = params["body"]
        n_carry = params.get("n_carry", len(body.outputs))
        moves = loop_tangent_flags(body, moves, params["n_consts"], n_carry)
    elif name == "cond":
        moves = moves[1:]
    elif name not in ("checkpoint", "custom") or _is_implicit(equation):
        return []
    return [(graph, moves) for graph in equation.subgraphs]


def _is_implicit(equation: Equation) -> bool:
    """Whether it gives the derivative of a solution, which its body has not computed."""
    return equation.primitive.name == "custom" and not isinstance(equation.params["rule"], Written)


def _moved(graph: Graph, flags: Flags) -> list[tuple[Equation, list[bool], bool]]:
    """The equations with an operand that moves, which operands do, and whether a result does."""
    every = [*graph.inputs, *(y for equation in graph.equations for y in equation.outputs)]
    moving = set(select(every, tangent_flags(replace(graph, outputs=every), flags)))
    return [
        (equation, [x in moving for x in equation.inputs], not moving.isdisjoint(equation.outputs))
        for equation in graph.equations
        if not (equation.detached or equation.primitive.name == "stop_gradient")
        and not moving.isdisjoint(equation.operands)
    ]


def _switches(graph: Graph, flags: Flags) -> dict[Equation, list[bool]]:
    """The equations that change in steps as the flagged inputs move, and which operands move."""
    return {
        equation: moves
        for equation, moves, has_slope in _moved(graph, flags)
        if (
            any(_switches(*inner) for inner in _nested(equation, moves))
            if equation.primitive.multiple
            else not has_slope or equation.primitive.is_flat or _outcome_rule(equation)
        )
    }


def hides_switches(graph: Graph, flags: Flags) -> bool:
    """Whether the flagged inputs reach an op that may jump with no outcome to show for it."""

    def hides(equation: Equation, moves: Flags) -> bool:
        if equation.primitive.name in _FUNCTIONS or _is_implicit(equation):
            return True
        if nested := _nested(equation, moves):
            return any(hides_switches(*inner) for inner in nested)
        return any(_may_jump(inner, [True] * len(inner.inputs)) for inner in equation.subgraphs)

    return any(hides(equation, moves) for equation, moves, _ in _moved(graph, flags))


def _may_jump(graph: Graph, flags: Flags) -> bool:
    return bool(_switches(graph, flags)) or hides_switches(graph, flags)


def depends_on(graph: Graph, flags: Flags) -> bool:
    """Whether the integral of the graph's result may change with the flagged inputs."""
    return tangent_flags(graph, flags)[0] or _may_jump(graph, flags)


def with_switches(graph: Graph, flags: Flags) -> Graph | None:
    """The graph with its switches' outcomes as one more result, or None if it can have none.

    If it may hide some, a further result has the outcomes of all that it shows, moving or not.
    """
    if not _may_jump(graph, flags):
        return None

    def watched(*args: Tensor) -> list[Tensor]:
        shown = _watched(graph, [True] * len(flags), args)[-1:] if is_hiding else []
        return _watched(graph, flags, args) + shown

    is_hiding = hides_switches(graph, flags)
    return build(watched, graph.inputs).pruned()


def _watched(graph: Graph, flags: Flags, args: Sequence[Tensor]) -> list[Tensor]:
    switches, outcomes = _switches(graph, flags), [ops.zeros(1)]

    def step(equation: Equation, operands: list[Any]) -> list[Tensor]:
        results = apply(equation, operands)
        if (moves := switches.get(equation)) is None:
            return results
        if equation.primitive.multiple:
            outcomes.append(_inside(equation, moves, operands))
        else:
            rule = _outcome_rule(equation)
            outcomes.append(rule(results[0], *operands) if rule else results[0])
        return results

    return [*replay(graph, args, step), ops.nan_to_num(as_reals(outcomes), posinf=0, neginf=0)]


def _digested(graph: Graph, flags: Flags, args: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
    """A nested graph's results, and one number that changes with any of its outcomes."""
    *results, outcomes = _watched(graph, flags, args)
    return results, ops.sum(outcomes * np.sqrt(np.arange(len(outcomes)) + np.pi))


def _inside(equation: Equation, moves: Flags, operands: list[Tensor]) -> Tensor:
    """One number for all the outcomes in a branch, a call or a loop."""
    name, params, nested = equation.primitive.name, equation.params, _nested(equation, moves)
    if name == "cond":
        (no, _), (yes, flags), args = *nested, operands[1:]
        return cond(
            operands[0],
            lambda: _digested(yes, flags, args)[1],
            lambda: _digested(no, flags, args)[1],
        )
    if name not in ("scan", "while"):
        return _digested(*nested[0], operands)[1]
    body, flags = params["body"], nested[0][1]
    consts, start, xs = split(
        operands, params["n_consts"], params.get("n_carry", len(body.outputs))
    )

    def turn(state: Any, rows: Sequence[Tensor] = ()) -> Any:
        carry, count, total = state
        results, digest = _digested(body, flags, [*consts, *carry, *rows])
        return results[: len(carry)], count + 1, total + (digest + 1) * ops.log(count + np.e)

    state = start, as_tensor(0.0), as_tensor(0.0)
    if name == "while":  # the total also tells how many turns there were
        return while_loop(lambda x: replay(params["test"], consts + x[0])[0], turn, state)[2]
    steps: dict[str, Any] = {"length": params["length"], "reverse": params["reverse"]}
    return scan(lambda state, rows: (turn(state, rows), None), state, xs, **steps)[0][2]
