"""Looking ahead for the arrays that will be written to, so that this can happen where they lie."""

from pullback.core.ir import Equation, Graph, Var
from pullback.transforms.control.sparse_writes import REARRANGEMENTS, WRITES, is_small_part


def early_reads(graph: Graph) -> set[Var]:
    """The small parts of such arrays. Left lazy, they would read the old value too late."""
    bases: dict[Var, Var] = {}
    written, reads = set(), []
    for equation in graph.equations:
        name, operands = equation.primitive.name, [bases.get(x, x) for x in equation.operands]
        if name in WRITES:
            written.add(operands[0])
        elif equation.is_control:
            written.update(operands[equation.params.get("n_consts", 0) :])
        elif name in ("gather", "slice") and is_small_part(equation.outputs[0], operands[0]):
            reads.append((equation.outputs[0], operands[0]))
        elif name in (*REARRANGEMENTS, "slice"):
            bases[equation.outputs[0]] = operands[0]
    return {part for part, base in reads if base in written}


def passed_through(cond: Equation) -> dict[int, int]:
    """For each result that every branch makes by writing to one operand, that operand's place."""
    found: dict[int, int] = {}
    for i, sources in enumerate(zip(*map(_origins, cond.subgraphs))):
        if len(set(sources)) == 1 and sources[0] is not None and sources[0] not in found.values():
            found[i] = sources[0]
    return found


def _origins(graph: Graph) -> list[int | None]:
    """For each output, the input that it is, but for a few elements."""
    origin: dict[Var, int | None] = {x: i for i, x in enumerate(graph.inputs)}
    for equation in graph.equations:
        name, inputs = equation.primitive.name, equation.inputs
        if name in (*WRITES, "transpose"):
            origin[equation.outputs[0]] = origin.get(inputs[0])
        elif name == "cond":
            for i, place in passed_through(equation).items():
                origin[equation.outputs[i]] = origin.get(inputs[1 + place])
        elif equation.is_control:
            count = equation.params.get("n_carry")
            carry = inputs[equation.params["n_consts"] :][:count]
            origin.update(zip(equation.outputs, map(origin.get, carry)))
    return [
        i if (i := origin.get(y)) is not None and graph.inputs[i].shape == y.shape else None
        for y in graph.outputs
    ]
