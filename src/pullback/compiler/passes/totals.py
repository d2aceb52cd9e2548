"""Handing a running total to the loop or the branch that adds to it.

The gradient of `x[i]` in an inner loop or a branch starts from zeros, and the loop around it adds
all of that to its own total on every turn. Starting from the total, it touches only `x[i]`.
"""

import functools
from collections import Counter
from dataclasses import replace

from pullback.compiler.passes.builder import GraphBuilder
from pullback.core.ir import Equation, Graph, Var
from pullback.core.primitive import PRIMITIVES
from pullback.transforms.control.sparse_writes import LONG, summands


def with_totals_passed_in(graph: Graph) -> Graph:
    """An equivalent graph, with the same inputs. It does not look inside other graphs for sums."""
    while (better := _pass_one_in(graph)) is not None:
        graph = better
    return graph


class _Sums:
    def __init__(self, graph: Graph) -> None:
        self.makers = {y: eq for eq in graph.equations for y in eq.outputs}
        self.places = {y: i for i, eq in enumerate(graph.equations) for y in eq.outputs}
        self.uses = Counter([*graph.outputs, *(x for eq in graph.equations for x in eq.operands)])

    def terms(self, var: Var) -> list[Var]:
        """What is added up to give `var`, through the sums that nothing else reads."""
        found, pending = [], summands(self.makers[var]) if var in self.makers else []
        while pending:
            x = pending.pop()
            inner = summands(self.makers[x]) if x in self.makers and self.uses[x] == 1 else []
            pending += inner
            found += [] if inner else [x]
        return sorted(found, key=lambda x: self.places.get(x, -1))

    def is_zero(self, var: Var) -> bool:
        maker = self.makers.get(var)
        return maker is not None and maker.primitive.name == "full" and maker.params["value"] == 0

    def is_dense(self, var: Var) -> bool:
        maker = self.makers.get(var)
        return maker is None or maker.primitive.name not in ("scatter_add", "embed")


def _pass_one_in(graph: Graph) -> Graph | None:
    if not any(equation.is_control for equation in graph.equations):
        return None
    sums = _Sums(graph)
    inner = {x for eq in graph.equations for x in summands(eq) if sums.uses[x] == 1}
    for equation in graph.equations:
        if not summands(equation) or (out := equation.outputs[0]) in inner or out.size < LONG:
            continue
        terms = sums.terms(out)
        total = next(filter(sums.is_dense, terms), terms[-1])
        for term in terms[terms.index(total) + 1 :]:
            control = sums.makers.get(term)
            if control is None or not control.is_control or control is sums.makers.get(total):
                continue
            if sums.uses[term] == 1 and (new := _starting_from(control, term, total, sums)):
                terms.remove(total)
                return _rebuilt(graph, {control: new}, equation, terms)
    return None


def _starting_from(control: Equation, result: Var, total: Var, sums: _Sums) -> Equation | None:
    """The loop or the branch whose `result` has `total` in it, if there is such."""
    i, params = control.outputs.index(result), control.params
    if control.primitive.name == "cond":
        branches = tuple(_plus_input(branch, i) for branch in params["branches"])
        return replace(control, inputs=[*control.inputs, total], params={"branches": branches})
    place, body = params["n_consts"] + i, params["body"]
    if i >= params.get("n_carry", len(control.outputs)) or not sums.is_zero(control.inputs[place]):
        return None
    inside, old, new = _Sums(body), body.inputs[place], body.outputs[i]
    if old not in inside.terms(new) or inside.uses[old] > 1 or inside.uses[new] > 1:
        return None
    if "test" in params and _Sums(params["test"]).uses[params["test"].inputs[place]]:
        return None
    return replace(control, inputs=[*control.inputs[:place], total, *control.inputs[place + 1 :]])


def _plus_input(branch: Graph, i: int) -> Graph:
    builder, outputs = GraphBuilder(list(branch.equations), branch.constants), list(branch.outputs)
    total, sums = Var(outputs[i].shape, outputs[i].dtype), _Sums(branch)
    builder.source = sums.makers.get(outputs[i])
    is_zero = sums.is_zero(outputs[i])
    outputs[i] = total if is_zero else builder.emit(PRIMITIVES["add"], total, outputs[i])
    return builder.graph([*branch.inputs, total], outputs).pruned()


def _rebuilt(graph: Graph, new: dict[Equation, Equation], add: Equation, terms: list[Var]) -> Graph:
    """The graph with some equations replaced, in which `add` gives the sum of the terms."""
    builder, same = GraphBuilder(constants=graph.constants, source=add), {}
    for equation in graph.equations:
        if equation is add:
            join = functools.partial(builder.emit, PRIMITIVES["add"])
            same[add.outputs[0]] = functools.reduce(join, terms)
        else:
            equation = new.get(equation, equation)
            inputs = [same.get(x, x) if type(x) is Var else x for x in equation.inputs]
            builder.add(replace(equation, inputs=inputs))
    return builder.graph(graph.inputs, [same.get(y, y) for y in graph.outputs]).pruned()
