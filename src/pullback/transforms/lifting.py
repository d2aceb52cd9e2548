"""Functions of numbers, lifted over lists and tensors; and trees as one vector."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.ir import Spec
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import broadcast_shapes
from pullback.ops.elementwise.identity import astype
from pullback.ops.shape.joining import concatenate, stack
from pullback.ops.shape.reshaping import broadcast_to, reshape_p
from pullback.ops.shape.slices import slice_p
from pullback.transforms.bodies import is_array
from pullback.transforms.boundary import Boundary, map_tensors
from pullback.transforms.control.scan import scan
from pullback.transforms.subgraphs import specs_of
from pullback.transforms.vmap import vmap


@dispatched
def map(f: Callable[[Any], Any], xs: Any) -> Any:
    """`f` of each element: a list for a list, and for an array an array of the same shape.

    Eagerly this is a Python loop, so `f` may branch on its argument. Where it is captured, as
    under `jit`, all elements of an array go through `f` at once.

    Example:
        >>> map(lambda x: x if x > 0 else 0.1 * x, np.array([-10.0, 2.0]))
        array([-1.,  2.])
    """
    return _lifted(f, xs) if is_array(xs) else [f(x) for x in xs]


@dispatched
def zip_with(f: Callable[[Any, Any], Any], xs: Any, ys: Any) -> Any:
    """`f` of each pair of elements, as `map` does for one. Arrays are broadcast together."""
    if is_array(xs) or is_array(ys):
        return _lifted(f, xs, ys)
    xs, ys = list(xs), list(ys)
    if len(xs) != len(ys):
        raise ShapeError(f"zip_with needs lists of one length, not {len(xs)} and {len(ys)}.")
    return [f(x, y) for x, y in zip(xs, ys)]


@dispatched
def reduce(f: Callable[[Any, Any], Any], xs: Any, init: Any) -> Any:
    """The left fold `f(...f(f(init, xs[0]), xs[1])..., xs[-1])`, over an array's first axis.

    Example:
        >>> reduce(lambda total, digit: 10 * total + digit, [1, 2, 3], 0)
        123
    """
    if not is_array(xs):
        return functools.reduce(f, xs, init)
    with Boundary((xs, init)) as boundary:
        xs = as_tensor(xs)
        init = tree.map_leaves(lambda x: as_tensor(x).copy() if is_array(x) else x, init)
        if mode.capture is None or len(xs) < 2:
            result = functools.reduce(f, xs.copy(), init)
        else:  # the first step may change the shape and dtype of `init`
            result, _ = scan(lambda total, x: (f(total, x), None), f(init, xs[0].copy()), xs[1:])
        result = tree.map_leaves(as_tensor, result)
    return boundary.export(result)


def _lifted(f: Callable[..., Any], *arrays: Any) -> Any:
    with Boundary(arrays) as boundary:
        tensors = [as_tensor(x) for x in arrays]
        shape = broadcast_shapes(*(x.shape for x in tensors), name="zip_with")
        flat = [reshape_p(broadcast_to(x, shape), shape=(math.prod(shape),)) for x in tensors]
        if mode.capture is not None:
            result = vmap(f)(*flat)
        elif 0 in shape:
            result = flat[0]
        else:
            result = tree.map_leaves(_stacked, *(f(*row) for row in zip(*flat)))
        result = map_tensors(lambda y: reshape_p(y, shape=shape + y.shape[1:]), result)
    return boundary.export(result)


def _stacked(*values: Any) -> Tensor:
    """Python numbers among the values widen none of the others."""
    dtype = np.result_type(*[x.dtype if hasattr(x, "dtype") else x for x in values])
    return stack([as_tensor(x, dtype) for x in values])


def ravel_tree(value: Any) -> tuple[Any, Callable[[Any], Any]]:
    """All numbers of a tree as one vector, and a function that turns such a vector back.

    Both directions are differentiable. Leaves get their own shapes and dtypes back.

    Example:
        >>> vector, unravel = ravel_tree({"w": np.ones((1, 2)), "b": 3.0})
        >>> unravel(2 * vector)
        {'w': array([[2., 2.]]), 'b': array(6.)}
    """
    leaves, structure = tree.flatten_all(value)
    with Boundary(value) as boundary:
        tensors = [as_tensor(leaf) for leaf in leaves]
        vector = concatenate([reshape_p(x, shape=(x.size,)) for x in tensors] or [np.zeros(0)])
    return boundary.export(vector), functools.partial(_unravel, structure, specs_of(tensors))


def _unravel(structure: tree.Structure, specs: Sequence[Spec], vector: Any) -> Any:
    edges = list(itertools.accumulate((math.prod(x.shape) for x in specs), initial=0))
    with Boundary(vector) as boundary:
        vector = as_tensor(vector)
        if vector.shape != (edges[-1],):
            raise ShapeError(
                f"This tree needs a vector of shape ({edges[-1]},), not {vector.shape}."
            )
        leaves = [
            astype(reshape_p(slice_p(vector, index=(range(*edge),)), shape=shape), dtype)
            for (shape, dtype), edge in zip(specs, itertools.pairwise(edges))
        ]
    return boundary.export(tree.unflatten(structure, leaves))
