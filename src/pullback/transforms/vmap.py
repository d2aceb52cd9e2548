"""`vmap`: from a function of one example to a function of a batch."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.ir import Graph, Spec
from pullback.core.tensor import Tensor
from pullback.core.unknown import as_int
from pullback.ops.axes import normalize_axis
from pullback.ops.shape.reshaping import transpose_p
from pullback.transforms.batching import run_batched, widened
from pullback.transforms.bodies import Bodies, is_array, on_arrays
from pullback.transforms.boundary import Boundary
from pullback.transforms.control.scan_rules import scan_p
from pullback.transforms.repeated_draws import warning_of_draws
from pullback.transforms.subgraphs import Flags, select, split
from pullback.transforms.tracing import trace


def vmap(
    f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """A function that gives what a loop over `f` would, with each op done once for all examples.

    Args:
        f: A function of one example. It is captured, so Python cannot branch on its tensors.
        in_axes: The axis to map over, or None for an argument that all examples share. Give one
            for all arguments, or a tuple with an entry for each, which may be a tree in turn.
            Arrays passed by keyword are mapped over axis 0.
        out_axes: Where the batch axis goes in each result, in the same form.
        axis_size: The size of the batch. It is needed only if no argument is mapped.

    Example:
        >>> vmap(lambda row, w: row @ w, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
        array([3., 4.])
    """

    @functools.wraps(f, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with Boundary((args, kwargs)) as boundary:
            opens = _mapped_dataclasses(in_axes, args)
            axes = _input_axes(in_axes, args, kwargs, opens)
            of_arrays, arrays = on_arrays(f, args, kwargs, opens)
            arrays = [x if i is None else _moved(x, i, 0) for x, i in zip(arrays, axes)]
            batched = [axis is not None for axis in axes]
            size = _common_size(select(arrays, batched), axis_size)
            specs = [Spec(x.shape[flag:], x.dtype) for x, flag in zip(arrays, batched)]
            with warning_of_draws("vmap", f):
                capture, structure = trace(of_arrays, specs, arrays)
            results, flags = _run(Bodies("vmap", capture), arrays, batched, size)
            axes = spread_axes(out_axes, structure, "out_axes")
            if any(flag and axis is None for flag, axis in zip(flags, axes)):
                raise ValueError("out_axes is None for a result that differs between examples.")
            results = widened(results, flags, [axis is not None for axis in axes], size)
            results = [x if i is None else _moved(x, 0, i) for x, i in zip(results, axes)]
        return boundary.export(tree.unflatten(structure, results))

    return dispatched(wrapper)


def _run(
    bodies: Bodies, arrays: list[Tensor], batched: Flags, size: int
) -> tuple[list[Tensor], list[bool]]:
    (graph,), count = bodies.graphs, len(bodies.state)
    final, seen = split(_states(bodies, arrays, batched, size), count)
    results, flags = run_batched(
        graph.pruned(graph.outputs[count:]),
        [*bodies.consts, *seen, *arrays],
        [*[False] * len(bodies.consts), *[True] * count, *batched],
    )
    return bodies.finish(final + results), flags


def _states(bodies: Bodies, arrays: list[Tensor], batched: Flags, size: int) -> list[Tensor]:
    """The state after the last example, then the state that each example finds.

    Only this part runs in sequence, so that each example draws its own random numbers.
    """
    if not bodies.state:
        return []
    (graph,), shared = bodies.graphs, [not flag for flag in batched]
    consts, state, own = split(graph.inputs, len(bodies.consts), len(bodies.state))
    inputs = [*consts, *select(own, shared), *state, *select(own, batched)]
    body = Graph(inputs, graph.constants, graph.equations, graph.outputs[: len(state)] + state)
    return scan_p(
        *bodies.consts,
        *select(arrays, shared),
        *bodies.state,
        *select(arrays, batched),
        body=body.pruned(effects=False),
        n_consts=len(consts) + sum(shared),
        n_carry=len(state),
        length=size,
        reverse=False,
    )


def _mapped_dataclasses(axes: Any, value: Any) -> Callable[[Any], bool]:
    """Chooses those that have an axis. The others reach the function as they are."""
    mapped: set[int] = set()

    def visit(axes: Any, value: Any) -> None:
        if isinstance(axes, int | np.integer):
            tree.flatten(value, tree.each_once(lambda x: not mapped.add(id(x))))
        elif axes is not None and (structure := tree.flatten(value, lambda x: x is value)[1]):
            mapped.add(id(value))
            top = (*structure[:2], (None,) * len(structure[2]))
            for pair in zip(*(tree.flatten_like(top, x, "in_axes") for x in (axes, value))):
                visit(*pair)

    visit(axes, value)
    return lambda x: id(x) in mapped


def _input_axes(
    in_axes: Any, args: tuple[Any, ...], kwargs: dict[str, Any], opens: tree.Choice
) -> list[int | None]:
    """The mapped axis of each array among the arguments."""
    leaves, structure = tree.flatten(args, opens)
    axes = spread_axes(in_axes, structure, "in_axes")
    for leaf, axis in zip(leaves, axes):
        if axis is not None and not (is_array(leaf) and -leaf.ndim <= axis < leaf.ndim):
            got = f"shape {leaf.shape}" if is_array(leaf) else f"a {leaf.__class__.__name__}"
            raise ShapeError(
                f"vmap cannot map over axis {axis} of {got}. Pass an array (a list counts as "
                "several arguments), or give None in in_axes for what all examples share."
            )
    named = [0 if x.ndim else None for x in tree.flatten(kwargs, opens)[0] if is_array(x)]
    return select(axes, map(is_array, leaves)) + named


def spread_axes(axes: Any, structure: tree.Structure, what: str) -> list[int | None]:
    """An axis for each leaf, from a tree of axes that may stop short of the leaves."""
    if axes is None or isinstance(axes, int | np.integer):
        if structure is None:
            return [None if axes is None else operator.index(axes)]
        return [axis for part in structure[2] for axis in spread_axes(axes, part, what)]
    if structure is None:
        raise ValueError(f"{what} has {axes!r} where an integer or None is needed.")
    kind, keys, parts = structure
    children = tree.flatten_like((kind, keys, (None,) * len(parts)), axes, what)
    return [axis for pair in zip(children, parts) for axis in spread_axes(*pair, what)]


def _common_size(mapped: list[Tensor], axis_size: int | None) -> int:
    sizes = [x.shape[0] for x in mapped] + ([] if axis_size is None else [as_int(axis_size)])
    if not sizes:
        raise ValueError("vmap needs at least one mapped array, or axis_size.")
    if sizes.count(sizes[0]) < len(sizes):
        raise ShapeError(f"vmap needs mapped axes of one size, but they have sizes {sizes}.")
    return sizes[0]


def _moved(x: Tensor, source: int, target: int) -> Tensor:
    source, target = normalize_axis(source, x.ndim), normalize_axis(target, x.ndim)
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(target, source)
    return x if source == target else transpose_p(x, axes=tuple(order))
