"""Running a graph on a batch of examples at once, by each primitive's batching rule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pullback.core.ir import Equation, Graph, Spec, Var
from pullback.core.primitive import PRIMITIVES
from pullback.core.tensor import Tensor
from pullback.ops.shape.reshaping import broadcast_p
from pullback.transforms.masking import results_if_apart
from pullback.transforms.subgraphs import Flags, either, select, split
from pullback.transforms.tracing import apply, build, decomposed, replay


class Shared(NamedTuple):
    """What a batching rule returns in place of a result that is the same for every example."""

    value: Tensor


def batch_size(args: Sequence[Any], batched: Flags) -> int:
    return select(args, batched)[0].shape[0]


def marked(results: Sequence[Tensor], batched: Flags) -> list[Tensor | Shared]:
    """The results of a batching rule, of which only the flagged ones have a batch axis."""
    return [x if flag else Shared(x) for x, flag in zip(results, batched)]


def widened(values: Sequence[Tensor], batched: Flags, wanted: Flags, size: int) -> list[Tensor]:
    """The values, repeated along a new batch axis where one is wanted and missing."""
    return [
        broadcast_p(x, shape=(size, *x.shape)) if want and not flag else x
        for x, flag, want in zip(values, batched, wanted)
    ]


def run_batched(
    graph: Graph, args: Sequence[Any], batched: Flags
) -> tuple[list[Tensor], list[bool]]:
    """The outputs and which of them are batched, when the flagged arguments are, on axis 0."""
    with_batch = set(select(graph.inputs, batched))

    def step(equation: Equation, operands: list[Any]) -> list[Tensor]:
        flags = [type(x) is Var and x in with_batch for x in equation.inputs]
        if not any(flags):
            return apply(equation, operands)
        results = _apply_batched(equation, operands, flags)
        with_batch.update(select(equation.outputs, (type(x) is not Shared for x in results)))
        return [x.value if isinstance(x, Shared) else x for x in results]

    results = replay(graph, args, step)
    return results, [var in with_batch for var in graph.outputs]


def batched_graph(
    graph: Graph, batched: Flags, size: int, at_least: Flags = ()
) -> tuple[Graph, list[bool]]:
    """The graph for a batch, and which outputs have one: those that must, and `at_least`."""
    flags: list[bool] = []

    def run(*args: Tensor) -> list[Tensor]:
        results, found = run_batched(graph, args, batched)
        flags.extend(either(found, [*at_least, *[False] * len(found)]))
        return widened(results, found, flags, size)

    specs = [Spec((size,) * flag + x.shape, x.dtype) for x, flag in zip(graph.inputs, batched)]
    return build(run, specs), flags


def batched_loop_body(
    body: Graph, batched: Flags, size: int, n_consts: int, n_carry: int
) -> tuple[Graph, list[bool]]:
    """Like `batched_graph`. A carry that gains a batch axis on some turn has it from the start."""
    consts, carry, xs = split(batched, n_consts, n_carry)
    while True:
        graph, flags = batched_graph(body, consts + carry + xs, size, carry)
        if flags[:n_carry] == carry:
            return graph, flags
        carry = flags[:n_carry]


def _apply_batched(equation: Equation, args: list[Any], batched: Flags) -> list[Tensor | Shared]:
    primitive = equation.primitive
    if (differing := results_if_apart(equation, batched)) and batch_size(args, batched) > 0:
        results = _one_by_one(equation, args, batched)
        return [x if flag else Shared(x[0].copy()) for x, flag in zip(results, differing)]
    if primitive.batch is not None:
        result = primitive.batch(args, batched, **equation.params)
        return result if primitive.multiple else [result]
    is_var = [type(x) is Var for x in equation.inputs]
    args, batched = select(args, is_var), select(batched, is_var)
    if primitive.decompose is not None:
        return marked(*run_batched(decomposed(equation), args, batched))
    return [*_one_by_one(equation, args, batched)]


def _one_by_one(equation: Equation, args: list[Any], batched: Flags) -> list[Tensor]:
    """A loop over the examples. `scan` is found by name: its own rules need this module."""
    operands = dict(zip(equation.operands, zip(args, batched)))
    inputs = sorted(operands, key=lambda var: operands[var][1])
    return PRIMITIVES["scan"](
        *[operands[var][0] for var in inputs],
        body=Graph(inputs, {}, [replace(equation)], list(equation.outputs)),
        n_consts=sum(not flag for _, flag in operands.values()),
        n_carry=0,
        length=batch_size(args, batched),
        reverse=False,
    )
