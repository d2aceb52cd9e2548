"""How loops and branches act on padded arrays, once their own graphs are padded. See `padding`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pullback.compiler.passes.builder import GraphBuilder
from pullback.compiler.passes.loops import with_subgraphs
from pullback.compiler.passes.padding import CannotPad, Padding
from pullback.compiler.passes.padding_rules import Call
from pullback.core.ir import Equation, Graph, Var
from pullback.ops.rules import full_p
from pullback.transforms.control.cond_rules import cond_p


def _cond(call: Call, args: list[Var], parts: list[Padding]) -> list[Var]:
    extras, branches = _with_extras_first(call, parts)
    return call.again(args[0], *extras, *args[1:], branches=tuple(branches))


def _while(call: Call, args: list[Var], parts: list[Padding]) -> list[Var]:
    params, (extras, graphs) = call.equation.params, _with_extras_first(call, parts)
    new = with_subgraphs(call.equation, graphs, n_consts=len(extras) + params["n_consts"])
    return call.again(*extras, *args, **new.params)


def _scan(call: Call, args: list[Var], parts: list[Padding]) -> list[Var]:
    """Further turns are skipped, since on junk the body could raise, print or never end."""
    params, (extras, (body,)) = call.equation.params, _with_extras_first(call, parts)
    if params.get("parallel"):
        raise CannotPad
    turns = call.builder.rounding.sizes((turns_of(call.equation),), (turns_of(call.twin),))
    n_consts = len(extras) + params["n_consts"]
    if turns.varying():
        args = [*args, call.builder.mask(turns, 0)]
        body = _skippable(body, n_consts, params["n_carry"], call.equation)
    return call.again(*extras, *args, body=body, n_consts=n_consts, length=turns.padded[0])


CONTROL = {"cond": _cond, "while": _while, "scan": _scan}


def turns_of(equation: Equation) -> int:
    """How often its graphs run, as far as is known."""
    return equation.params.get("length", 1)


def _fresh(variables: Sequence[Var]) -> list[Var]:
    return [Var(x.shape, x.dtype) for x in variables]


def _with_extras_first(call: Call, parts: list[Padding]) -> tuple[list[Var], list[Graph]]:
    """The further inputs of all these graphs, and the graphs as functions of them all."""
    extras = [call.builder.extra(array) for part in parts for array in part.extras]
    graphs, start = [], 0
    for graph, own, _ in parts:
        first, count = _fresh(extras), len(graph.inputs) - len(own)
        first[start : start + len(own)] = graph.inputs[count:]
        graphs.append(replace(graph, inputs=first + graph.inputs[:count]))
        start += len(own)
    return extras, graphs


def _skippable(body: Graph, n_consts: int, n_carry: int, source: Equation) -> Graph:
    """The body with a last input. Where that is false, it hands on its carry."""
    idle, inputs = GraphBuilder(source=source), _fresh(body.inputs)
    rows = [
        idle.emit(full_p, shape=y.shape, dtype=y.dtype, value=0) for y in body.outputs[n_carry:]
    ]
    branches = idle.graph(inputs, inputs[n_consts : n_consts + n_carry] + rows), body
    inputs, outputs, is_true = _fresh(body.inputs), _fresh(body.outputs), Var((), np.dtype(bool))
    choice = Equation(cond_p, [is_true, *inputs], {"branches": branches}, outputs, source.line)
    return Graph([*inputs, is_true], {}, [choice], outputs)
