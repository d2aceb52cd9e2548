"""Whole Jacobians and Hessians: one run of the function, and a batch of walks over its tape."""

import functools
from collections.abc import Callable
from typing import Any, Literal

from pullback.core import tree
from pullback.core.mode import mode, setting
from pullback.core.tensor import Tensor
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.identity import astype
from pullback.ops.shape.reshaping import reshape_p
from pullback.transforms.boundary import Boundary
from pullback.transforms.derivatives import ArgNums, Linearization, partially
from pullback.transforms.vmap import vmap

Direction = Literal["forward", "reverse", "either"]


def jacobian(
    f: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that returns the derivative of each result of `f` by each argument.

    It uses forward mode where the arguments have fewer elements than the results, and otherwise
    reverse mode. The answer is a tree like the results. Each leaf of it is a tree like the
    argument, whose arrays have the shape `(*result.shape, *argument.shape)`.

    Args:
        f: A function of real arguments.
        argnums: The argument to differentiate with respect to, or a tuple of them.
        has_aux: `f` returns `(value, aux)`, and the new function `(jacobian, aux)`.

    Example:
        >>> import numpy as np
        >>> jacobian(lambda x: x * x[0])(np.array([2.0, 3.0])).tolist()
        [[4.0, 0.0], [3.0, 2.0]]
    """
    return _jacobian(f, argnums, has_aux, "either")


def jacfwd(
    f: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """`jacobian`, always in forward mode."""
    return _jacobian(f, argnums, has_aux, "forward")


def jacrev(
    f: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """`jacobian`, always in reverse mode."""
    return _jacobian(f, argnums, has_aux, "reverse")


def hessian(
    f: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that returns the second derivatives of `f`. The arguments are `jacobian`'s."""
    return jacfwd(jacobian(f, argnums, has_aux), argnums, has_aux)


def _jacobian(
    f: Callable[..., Any], argnums: ArgNums, has_aux: bool, direction: Direction
) -> Callable[..., Any]:
    @functools.wraps(f, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with Boundary((args, kwargs)) as boundary:
            run = Linearization(*partially(f, args, kwargs, argnums), has_aux)
            rows = [tree.unflatten(run.input_structure, row) for row in _blocks(run, direction)]
            rows = [row[0] for row in rows] if isinstance(argnums, int) else rows
            result = tree.unflatten(run.output_structure, rows)
        return boundary.export((result, run.aux) if has_aux else result)

    return wrapper


def _blocks(run: Linearization, direction: Direction) -> list[list[Tensor]]:
    """For each output, its derivative by each input."""
    complex_result = any(y.dtype.kind == "c" for y in run.outputs)
    if any(x.dtype.kind == "c" for x in run.inputs) or (complex_result and direction == "reverse"):
        raise TypeError(
            "A Jacobian needs real arguments, and in reverse mode real results. Split complex "
            "numbers into their real and imaginary parts, or use pb.jvp or pb.vjp."
        )
    forward = direction == "forward" or complex_result
    forward = forward or (direction == "either" and _forward_is_better(run))
    with setting(grad=mode.grad and (run.is_tracked or mode.capture is not None)):
        if forward:
            push = functools.partial(run.push, is_final=True)
            columns = [_sweep(push, run.inputs, i, -1) for i in range(len(run.inputs))]
            rows = [[column[j] for column in columns] for j in range(len(run.outputs))]
        else:
            rows = [_sweep(run.pull, run.outputs, j, 0) for j in range(len(run.outputs))]
    return [
        [run.released(_shaped(block, y, x)) for block, x in zip(row, run.inputs)]
        for row, y in zip(rows, run.outputs)
    ]


def _forward_is_better(run: Linearization) -> bool:
    names = {node.primitive.name for node in run.nodes if node.primitive is not None}
    if "function" in names:  # it is sure to work in reverse mode only
        return False
    return sum(x.size for x in run.inputs) < sum(y.size for y in run.outputs)


def _sweep(walk: Callable[..., Any], ends: list[Tensor], which: int, axis: int) -> list[Tensor]:
    """The walk's results for each unit seed in one of its ends, stacked on `axis`."""
    end = ends[which]
    positions = iota(end.size)
    units = astype(reshape_p(positions, shape=(end.size, 1)) == positions, end.dtype)
    return vmap(
        lambda unit: walk([unit if i == which else None for i in range(len(ends))]), out_axes=axis
    )(reshape_p(units, shape=(end.size, *end.shape)))


def _shaped(block: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """The block in its final shape, and in a dtype that does not depend on the mode."""
    block = block if y.dtype.kind == "c" else astype(block, x.dtype, copy=False)
    return reshape_p(block, shape=(*y.shape, *x.shape))
