"""Which values of a loop's forward pass to store for its backward pass, and which to recompute."""

from pullback.core.ir import Equation, Graph, Var
from pullback.transforms.subgraphs import descendants

# Primitives that cost about as much as reading their result from memory.
CHEAP = frozenset({
    "abs", "add", "broadcast", "cast", "chain", "concatenate", "conjugate", "copy", "divide",
    "embed", "equal", "full", "greater", "greater_equal", "iota", "less", "less_equal",
    "logical_and", "logical_not", "logical_or", "maximum", "minimum", "multiply", "negative",
    "not_equal", "overwrite", "positive", "real_sign", "relu", "reshape", "slice", "square",
    "squared_length", "stop_gradient", "subtract", "transpose", "update_slice", "where", "windows",
})  # fmt: skip

_SMALL = 16  # elements: about one vector register


def _is_worth_keeping(equation: Equation) -> bool:
    name, largest = equation.primitive.name, max((x.size for x in equation.operands), default=0)
    if name == "slice":  # rather than all of a large array for a small part of it
        return largest > 8 * max(equation.outputs[0].size, _SMALL)
    if name == "power":
        return type(equation.inputs[1]) is Var or equation.inputs[1] not in (2, 3)
    if name == "sum":
        return largest > _SMALL
    return name not in CHEAP


def residuals(
    graph: Graph, carry: list[Var], xs: list[Var], cotangents: list[Var], results: list[Var]
) -> list[Var]:
    """The variables to store at each step, so that `results` follow cheaply from them.

    The graph is one step, forward and backward. Its consts and `xs` are there to be read again.
    """
    backward, varying = descendants(graph, cotangents), descendants(graph, carry + xs)
    needed, kept = set(results), []
    for equation in reversed(graph.equations):
        used = [var for var in equation.outputs if var in needed]
        if not used:
            continue
        if used[0] in varying and used[0] not in backward and _is_worth_keeping(equation):
            kept += used
        else:
            needed.update(equation.operands)
    return [var for var in carry if var in needed] + kept[::-1]
