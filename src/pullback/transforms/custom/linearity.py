"""Whether a graph is linear in some of its inputs. Only then may it be transposed."""

from collections.abc import Iterable
from typing import Any

from pullback.core.ir import Equation, Graph, Var
from pullback.transforms.custom.call import custom_p, is_inexact
from pullback.transforms.subgraphs import (
    Flags,
    descendants,
    jvp_graph,
    saturated,
    select,
    split,
    used_inputs,
)


def nonlinearity(graph: Graph, inputs: Flags) -> str | None:
    """What keeps the outputs from being linear in the flagged inputs, in words, or None."""
    varied, zeros = descendants(graph, select(graph.inputs, inputs)), _zeros(graph)
    steps = [eq for eq in graph.equations if not (eq.detached or varied.isdisjoint(eq.outputs))]

    def is_offset(x: Any) -> bool:
        return x not in varied and x not in zeros if type(x) is Var else x != 0

    if found := _nonlinear_step(graph, inputs):
        return found
    if any(is_offset(x) for terms in (graph.outputs, *map(_terms, steps)) for x in terms):
        return "has a term without them"
    return None


def _terms(equation: Equation) -> list[Any]:
    """The operands that it adds up or chooses among."""
    name = equation.primitive.name
    return equation.inputs[name == "where" :] if name in ("add", "subtract", "where") else []


def _zeros(graph: Graph) -> set[Var]:
    """The variables that may be zero because of how they are made."""
    zeros = {var for var, value in graph.constants.items() if not value.any()}
    for equation in graph.equations:
        inputs = _terms(equation) or equation.inputs
        found = [x in zeros if type(x) is Var else x == 0 for x in inputs]
        if equation.primitive.name == "full":
            found = [equation.params["value"] == 0]
        if all(found) if _terms(equation) else any(found):
            zeros.update(equation.outputs)
    return zeros


def _nonlinear_step(graph: Graph, inputs: Flags) -> str | None:
    varied, flaws = set(select(graph.inputs, inputs)), dict[Var, str]()
    for equation in graph.pruned(effects=False).equations:
        flags = [type(x) is Var and x in varied for x in equation.inputs]
        operands, outputs = equation.operands, equation.outputs
        if equation.primitive is custom_p:  # how a root was found says nothing of the root
            operands = operands[: len(operands) - equation.params["rule"].guesses]
        flaw = next((flaws[x] for x in operands if x in flaws), None)
        if not flaw and not any(flags):
            continue
        if not flaw and equation.detached:
            flaw = "uses them under no_grad"
        elif not flaw and (parts := _bodies(equation, flags)):
            flaw = next(filter(None, (_nonlinear_step(*part) for part in parts)), None)
            reached = zip(*(_reached(*part) for part in parts if part[0] is not _test(equation)))
            outputs = outputs if flaw else select(outputs, map(any, reached))
        elif not flaw and not _is_linear(equation, flags):
            flaw = f"applies {equation.primitive.name} to them"
        varied.update(outputs)
        flaws.update(dict.fromkeys(outputs, flaw) if flaw else {})
    return next((flaws[y] for y in graph.outputs if y in flaws), None)


def _test(equation: Equation) -> Graph | None:
    return equation.params.get("test")


def _reached(graph: Graph, inputs: Iterable[bool]) -> list[bool]:
    found = descendants(graph, select(graph.inputs, inputs))
    return [y in found for y in graph.outputs]


def _bodies(equation: Equation, flags: list[bool]) -> list[tuple[Graph, Flags]]:
    """The graphs inside a loop or a branch, each with the inputs that vary on some turn."""
    name, params = equation.primitive.name, equation.params
    if name in ("cond", "checkpoint"):
        return [(graph, flags[name == "cond" :]) for graph in equation.subgraphs]
    if name not in ("scan", "while"):
        return []
    body = params["body"]
    consts, carry, xs = split(flags, params["n_consts"], params.get("n_carry", len(body.outputs)))
    carry = saturated(carry, lambda own: _reached(body, consts + own + xs))
    return [(graph, consts + carry + xs) for graph in equation.subgraphs]


def _is_linear(equation: Equation, flags: list[bool]) -> bool:
    primitive = equation.primitive
    if primitive is custom_p:
        body = equation.params["body"]
        # A solver's steps say nothing of its result, nor do those that are hidden on purpose.
        is_opaque = any(x.subgraphs or x.primitive.name == "stop_gradient" for x in body.equations)
        return equation.params["rule"].is_implicit or is_opaque or not _nonlinear_step(body, flags)
    if primitive.vjp is None or primitive.is_flat or not all(map(is_inexact, equation.outputs)):
        return False
    if primitive.linear or primitive.additive:
        return primitive.additive != "each" or sum(flags) == 1
    # An op is linear if its derivative is the same everywhere.
    operands = list(dict.fromkeys(equation.operands))
    chosen = set(select(equation.inputs, flags))
    seeded, count = [x in chosen for x in operands], len(equation.outputs)
    both = jvp_graph(Graph(operands, {}, [equation], equation.outputs), seeded, [True] * count)
    return not any(select(used_inputs([both.pruned(both.outputs[count:])]), seeded))
