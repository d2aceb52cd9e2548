"""`checkpoint`: trading time for memory in the backward pass."""

import functools
from collections.abc import Callable
from typing import Any

from pullback.core import tree
from pullback.core.dispatch import dispatched
from pullback.core.ir import Graph
from pullback.core.tensor import Tensor
from pullback.ops.shape.reshaping import reshape_p
from pullback.transforms.batching import batch_size, batched_graph, marked
from pullback.transforms.bodies import Bodies, on_arrays
from pullback.transforms.boundary import Boundary
from pullback.transforms.control.scan_rules import scan_p
from pullback.transforms.subgraphs import (
    GraphPrimitive,
    cotangent_flags,
    jvp_graph,
    present,
    select,
    specs_of,
    spread,
    tangent_flags,
    vjp_graph,
)
from pullback.transforms.tracing import interpreter, replay, trace


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """Like `f`, but the backward pass computes its intermediate values again instead of storing.

    `f` is captured, so Python cannot branch on its tensors. The recomputation uses the same
    random numbers, and writes nothing a second time.

    Example:
        >>> import numpy as np, pullback as pb
        >>> pb.grad(checkpoint(lambda x: np.sin(np.sin(x))))(0.0)
        array(1.)
    """

    @functools.wraps(f, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with Boundary((args, kwargs)) as boundary:
            of_arrays, arrays = on_arrays(f, args, kwargs)
            capture, structure = trace(of_arrays, arrays, arrays)
            bodies = Bodies("checkpoint", capture)
            operands = bodies.consts + bodies.state + arrays
            results = bodies.finish(checkpoint_p(*operands, body=bodies.graphs[0], again=False))
        return boundary.export(tree.unflatten(structure, results))

    return dispatched(wrapper)


def _vjp(g: Any, out: Any, args: Any, needs: Any, body: Graph, again: bool) -> list[Any]:
    seeded = present(g)
    wanted = [a and b for a, b in zip(needs, cotangent_flags(body, seeded))]
    if not any(wanted):
        return [None] * len(args)
    backward = vjp_graph(body, seeded, wanted)
    return spread(checkpoint_p(*args, *select(g, seeded), body=backward, again=True), wanted)


def _jvp(tangents: Any, out: Any, args: Any, body: Graph, again: bool) -> list[Any]:
    seeded = present(tangents)
    wanted = tangent_flags(body, seeded)
    graph = jvp_graph(body, seeded, wanted, is_part=True)
    forward = graph.pruned(graph.outputs[len(out) :])
    return spread(checkpoint_p(*args, *select(tangents, seeded), body=forward, again=again), wanted)


def _batch(args: Any, batched: Any, body: Graph, again: bool) -> list[Any]:
    graph, flags = batched_graph(body, batched, batch_size(args, batched))
    return marked(checkpoint_p(*args, body=graph, again=again), flags)


def _decompose(*args: Tensor, body: Graph, again: bool) -> list[Tensor]:
    if not again:
        return replay(body, args)
    # Inlined, the recomputation would be merged with the forward pass, whose values would then
    # stay in memory after all. A loop of one step keeps the two apart.
    rows = scan_p(*args, body=body, n_consts=len(args), n_carry=0, length=1, reverse=False)
    return [reshape_p(row, shape=row.shape[1:]) for row in rows]


# Runs `body`. With `again`, that repeats work of the forward pass on purpose.
checkpoint_p: GraphPrimitive = GraphPrimitive(
    "checkpoint",
    lambda *arrays, body, again: interpreter(body)(*arrays),
    spec=lambda *_, body, again: specs_of(body.outputs),
    vjp=_vjp,
    jvp=_jvp,
    batch=_batch,
    decompose=_decompose,
    flow=lambda flags, body, again: tangent_flags(body, flags),
)
checkpoint_p.with_graphs = lambda change, body, **rest: {"body": change(body, 0), **rest}
