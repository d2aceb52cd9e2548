"""Graph to graph: leave each loop with only the work that must happen in sequence.

Derivative rules are written to be simple: they run a loop's forward pass again, and carry whatever
might be wanted. This pass merges the repeats and drops what nobody reads. Then `motion.py` moves
work out of the loops. Nothing may differentiate the result.
"""

from dataclasses import replace

from pullback.compiler.passes.builder import GraphBuilder
from pullback.compiler.passes.motion import ScanMover, hoist_invariants
from pullback.compiler.passes.repeats import without_repeats
from pullback.compiler.passes.simplify import simplify
from pullback.compiler.passes.splitting import split_products
from pullback.compiler.passes.totals import with_totals_passed_in
from pullback.core.ir import Equation, Graph, Var
from pullback.ops.rules import full_p
from pullback.ops.shape.reshaping import reshape_p
from pullback.transforms.control.sparse_writes import with_sparse_writes
from pullback.transforms.subgraphs import saturated, select, split, used_inputs


def restructure_loops(graph: Graph) -> Graph:
    """An equivalent graph, with the same inputs and outputs, whose loops do less on each turn."""
    if not any(equation.subgraphs for equation in graph.equations):
        return graph
    graph = _merged(simplify(graph))
    graph = _moved(_trimmed(graph, graph.outputs), in_loop=False)
    return _trimmed(graph, graph.outputs)


def sparsify(graph: Graph, is_inner: bool = False) -> Graph:
    """The simplified graph with sparse writes, and those inside it too."""
    graph = with_totals_passed_in(graph) if is_inner else graph
    equations = [
        with_subgraphs(eq, [sparsify(g, True) for g in eq.subgraphs]) if eq.is_control else eq
        for eq in graph.equations
    ]
    return with_sparse_writes(replace(graph, equations=equations))


def with_subgraphs(equation: Equation, graphs: list[Graph], **params: int) -> Equation:
    """The equation with these in the place of its `subgraphs`."""
    names = [name for name, value in equation.params.items() if type(value) is Graph]
    new = dict(zip(names, graphs)) if names else {"branches": tuple(graphs)}
    return replace(equation, params={**equation.params, **new, **params})


# Merging loops that compute the same carry


def _merged(graph: Graph) -> Graph:
    """The simplified graph with one equation for all that take one course on the same operands."""
    while True:
        graph, has_repeats = _merge_once(without_repeats(graph, _merged))
        if not has_repeats:
            return graph
        graph = simplify(graph)  # what follows two results that became one is repeated now too


def _merge_once(graph: Graph) -> tuple[Graph, bool]:
    equations: list[Equation] = []
    places: dict[tuple[object, ...], list[int]] = {}
    same: dict[Var, Var] = {}
    for equation in graph.equations:
        inputs = [same.get(x, x) if type(x) is Var else x for x in equation.inputs]
        equation = replace(equation, inputs=inputs)
        if not equation.is_control:
            equations.append(equation)
            continue
        numbers = [x for x in equation.params.values() if isinstance(x, int)]
        earlier = places.setdefault((equation.primitive, *numbers, *inputs), [])
        for place in [] if equation.has_effect or _is_one_step(equation) else earlier:
            if (both := _union(equations[place], equation, same)) is not None:
                equations[place] = both
                break
        else:
            earlier.append(len(equations))
            equations.append(with_subgraphs(equation, [_merged(g) for g in equation.subgraphs]))
    outputs = [same.get(y, y) for y in graph.outputs]
    return Graph(graph.inputs, graph.constants, equations, outputs), bool(same)


def _union(first: Equation, second: Equation, same: dict[Var, Var]) -> Equation | None:
    """`first` with the results of `second` too, if both follow the same course.

    It notes in `same` which results of `second` are those of `first`.
    """
    name, count = first.primitive.name, len(first.outputs)
    carried = {"scan": first.params.get("n_carry", 0), "while": count, "cond": 0}[name]
    graphs = []
    for a, b in zip(first.subgraphs, second.subgraphs):
        builder = GraphBuilder()
        outputs = builder.splice(a, a.inputs) + builder.splice(b, a.inputs)
        both = _merged(simplify(builder.graph(a.inputs, outputs)))
        mine, theirs = split(both.outputs, len(a.outputs))
        if mine[:carried] != theirs[:carried] or (name == "while" and mine != theirs):
            return None
        graphs.append(both)
    if name == "while":
        same.update(zip(second.outputs, first.outputs))
        return first
    # A result is known by what stands for it in each subgraph.
    outputs, columns = first.outputs + second.outputs, list(zip(*(g.outputs for g in graphs)))
    known = dict(zip(columns[carried:count], first.outputs[carried:]))
    same.update(zip(second.outputs[:carried], first.outputs))
    for column, y in zip(columns[count + carried :], second.outputs[carried:]):
        if column in known:
            same[y] = known[column]
    kept = [y not in same for y in outputs]
    graphs = [g.pruned(select(g.outputs, kept)) for g in graphs]
    return replace(with_subgraphs(first, graphs), outputs=select(outputs, kept))


# Dropping results that nobody reads, and operands that nothing uses


def _trimmed(graph: Graph, outputs: list[Var]) -> Graph:
    needed, kept = set(outputs), []
    for equation in reversed(graph.equations):
        if needed.isdisjoint(equation.outputs) and not equation.has_effect:
            continue
        if equation.is_control:
            equation = _trim(equation, [y in needed for y in equation.outputs])
        kept.append(equation)
        needed.update(equation.operands)
    constants = {var: value for var, value in graph.constants.items() if var in needed}
    return Graph(graph.inputs, constants, kept[::-1], outputs)


def _trim(equation: Equation, wanted: list[bool]) -> Equation:
    name, params = equation.primitive.name, equation.params
    n_consts = params.get("n_consts", 0)
    n_carry = len(wanted) if name == "while" else params.get("n_carry", 0)
    graphs: list[Graph] = []

    def carry_read(carry: list[bool]) -> list[bool]:
        flags = carry + wanted[n_carry:]
        graphs[:] = [
            _trimmed(g, g.outputs if g is params.get("test") else select(g.outputs, flags))
            for g in equation.subgraphs
        ]
        return used_inputs(graphs)[n_consts:]

    carry = saturated(wanted[:n_carry], carry_read)
    used = used_inputs(graphs)
    used[n_consts : n_consts + n_carry] = carry
    counts = {"n_consts": sum(used[:n_consts]), "n_carry": sum(carry)}
    equation = with_subgraphs(
        equation,
        [replace(g, inputs=select(g.inputs, used)) for g in graphs],
        **{key: count for key, count in counts.items() if key in params},
    )
    equation.inputs = select(equation.inputs, [True] * (name == "cond") + used)
    equation.outputs = select(equation.outputs, carry + wanted[n_carry:])
    return equation


# Moving work out of loops, innermost first


def _is_one_step(equation: Equation) -> bool:
    """Such a scan is how `checkpoint` keeps a recomputation apart from the forward pass."""
    return equation.params.get("length") == 1 and equation.params["n_carry"] == 0


def _moved(graph: Graph, in_loop: bool) -> Graph:
    builder = GraphBuilder(constants=dict(graph.constants))
    for equation in graph.equations:
        name = equation.primitive.name
        if not equation.is_control:
            builder.equations.append(equation)
            continue
        inside = name != "cond" and not _is_one_step(equation)
        is_planned = equation.params.get("parallel")  # by its author, who wants its turns whole
        graphs = [_moved(g, in_loop or inside) for g in equation.subgraphs]
        equation = with_subgraphs(equation, [_trimmed(g, g.outputs) for g in graphs])
        if name == "while":
            builder.equations.append(_hoisted_from_while(equation, builder))
        elif is_planned:
            builder.equations.append(equation)
        elif name == "scan" and equation.params["length"] == 0:
            _skip(equation, builder)
        elif name == "scan" and inside:
            params = equation.params
            body = split_products(params["body"], params["n_consts"], params["n_carry"])
            ScanMover(with_subgraphs(equation, [body]), builder).run()
        elif name == "scan" and in_loop:  # the forward pass is in another loop anyway
            _unroll(equation, builder)
        else:
            builder.equations.append(equation)
    return builder.graph(graph.inputs, graph.outputs)


def _skip(scan: Equation, builder: GraphBuilder) -> None:
    _, init, _ = split(scan.inputs, scan.params["n_consts"], scan.params["n_carry"])
    empty = [
        builder.emit(full_p, shape=y.shape, dtype=y.dtype, value=y.dtype.type(0).item())
        for y in scan.outputs[len(init) :]
    ]
    builder.define(scan.outputs, init + empty)


def _unroll(scan: Equation, builder: GraphBuilder) -> None:
    consts, xs = split(scan.inputs, scan.params["n_consts"])
    rows = [builder.emit(reshape_p, x, shape=x.shape[1:]) for x in xs]
    ys = builder.splice(scan.params["body"], consts + rows)
    builder.define(scan.outputs, [builder.emit(reshape_p, y, shape=(1, *y.shape)) for y in ys])


def _hoisted_from_while(loop: Equation, builder: GraphBuilder) -> Equation:
    consts = loop.inputs[: loop.params["n_consts"]]
    pairs = [hoist_invariants(g, consts, builder, runs=False) for g in loop.subgraphs]
    extra = [x for _, hoisted in pairs for x in hoisted]
    graphs = [replace(g, inputs=extra + g.inputs) for g, _ in pairs]
    loop = with_subgraphs(loop, graphs, n_consts=len(extra) + len(consts))
    return replace(loop, inputs=extra + loop.inputs)
