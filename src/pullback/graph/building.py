"""The nodes that no array function makes: leaves, gradients and updates."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.errors import ShapeError
from pullback.core.halves import kind_of
from pullback.core.tensor import Tensor, as_tensor
from pullback.graph.known import Known, PartialShape, fits
from pullback.graph.node import Node, label, node_of_tensor
from pullback.graph.origins import Gradients, Update, Variable


def placeholder(
    dtype: DTypeLike | None = None,
    shape: Sequence[int | None] | int | None = None,
    name: str | None = None,
) -> Node:
    """A node whose value is fed to each run.

    Args:
        dtype: Feeds are cast to it. By default they keep their own.
        shape: Its sizes, with None for any size. By default any array can be fed.
        name: What formulas, drawings and errors call it.
    """
    if isinstance(dtype, list | tuple):
        raise TypeError(f"placeholder takes the dtype first. Write placeholder(shape={dtype}).")
    dtype = None if dtype is None else np.dtype(dtype)
    if dtype is not None and kind_of(dtype) not in "biufc":
        raise TypeError(f"A placeholder holds numbers, not {dtype}.")
    sizes = None
    if shape is not None:
        listed = shape if isinstance(shape, Sequence | np.ndarray) else [shape]
        sizes = tuple(None if size is None else operator.index(size) for size in listed)
        if any(size is not None and size < 0 for size in sizes):
            raise ValueError(f"A size cannot be negative: {sizes}. Write None for any size.")
    return Node("placeholder", None, (), Known(sizes, dtype), name)


def variable(value: Any, name: str | None = None) -> Node:
    """A node that keeps its value between runs, until `assign` or `assign_add` changes it.

    It owns a copy of `value`. Only a `Parameter` is not copied: the result is the node that
    stands for that parameter, so updates reach its module.
    """
    if isinstance(value, Tensor) and type(value) not in (value._ordinary, value._viewing):
        node = node_of_tensor(value)
        node.name = node.name if name is None else name
        return node
    array = _array(value)
    tensor = Tensor(array, requires_grad=kind_of(array.dtype) in "fc")
    return Node("variable", Variable(tensor, False), (), Known(array.shape, array.dtype), name)


def constant(value: Any, dtype: DTypeLike | None = None, name: str | None = None) -> Node:
    """A node that always holds a copy of this value."""
    array = _array(value, dtype)
    return Node("constant", array, (), Known(array.shape, array.dtype), name)


def _array(value: Any, dtype: DTypeLike | None = None) -> np.ndarray:
    tensor = as_tensor(value, dtype)
    if not isinstance(tensor, Tensor):
        raise TypeError("A variable or a constant is made from numbers, not from graph nodes.")
    return np.array(tensor.numpy())


def as_node(value: Any) -> Node:
    """A node as it is, a tensor as a variable, and anything else as a constant."""
    if type(value) is Node:
        return value
    tensor: Any = as_tensor(value)  # a list that holds nodes gives a node
    if type(tensor) is Node:
        return tensor
    return node_of_tensor(value) if isinstance(value, Tensor) else constant(value)


def gradients(ys: Any, xs: Any, grad_ys: Any = None) -> list[Node]:
    """For each of `xs`, a node with the gradient of the sum of all `ys`.

    Args:
        ys: A node or a list of them.
        xs: A node or a list of them: placeholders, variables, parameters or intermediate nodes.
            One that no y depends on gets zeros. Integers are differentiated as float64.
        grad_ys: The gradient with respect to each y, in its shape. None stands for ones.

    Example:
        >>> x = placeholder(name="x")
        >>> gradients(x * x, x)
        [Node(gradient(x * x, x), shape=None, dtype=None)]
    """
    outputs, sources = _nodes(ys, "ys"), _nodes(xs, "xs")
    if grad_ys is None:
        grad_ys = [None] * len(outputs)
    elif not isinstance(grad_ys, list | tuple) or _is_one_seed(grad_ys, ys):
        grad_ys = [grad_ys]
    if len(grad_ys) != len(outputs):
        raise ValueError(f"There are {len(outputs)} ys but {len(grad_ys)} grad_ys.")
    seeds = [None if seed is None else as_node(seed) for seed in grad_ys]
    for y, seed in zip(outputs, seeds):
        if seed is not None:
            check_seed(seed.shape, y.shape)
    origin = Gradients(outputs, sources, seeds)
    shared = (*outputs, *(seed for seed in seeds if seed is not None))
    return [Node("gradient", origin, (*shared, x), _gradient_of(x)) for x in sources]


def _nodes(values: Any, what: str) -> list[Node]:
    one = isinstance(values, Node | Tensor | np.ndarray) or not hasattr(values, "__iter__")
    values = [values] if one else list(values)
    for value in values:
        if not isinstance(value, Node | Tensor):
            raise TypeError(
                f"{what} must be graph nodes or parameters, not {type(value).__name__}."
            )
        if what == "xs" and isinstance(value, Tensor) and not value.is_leaf:
            raise TypeError(
                "A tensor that was computed from parameters is no node of the graph. Compute it "
                "from graph.variable(parameter) to differentiate with respect to it."
            )
    return [as_node(value) for value in values]


def _is_one_seed(grad_ys: Sequence[Any], ys: Any) -> bool:
    """Whether this list spells out the numbers of a lone y's gradient."""
    listed = any(x is None or isinstance(x, Node | Tensor | np.ndarray) for x in grad_ys)
    return isinstance(ys, Node) and not listed


def _gradient_of(x: Node) -> Known:
    is_exact = x.dtype is not None and kind_of(x.dtype) not in "fc"
    return Known(x.shape, np.dtype(np.float64) if is_exact else x.dtype)


def check_seed(seed: PartialShape, y: PartialShape) -> None:
    if not fits(seed, y):
        raise ShapeError(f"grad_ys of shape {seed} does not fit a y of shape {y}.")


def assign(ref: Any, value: Any) -> Node:
    """A node that gives the variable or parameter `ref` this value, in each run that needs it.

    Every read in that run still sees the old value. The node's own value is the new one.
    """
    return _update("assign", ref, value)


def assign_add(ref: Any, value: Any) -> Node:
    """Like `assign`, but it adds to `ref`, with broadcasting. Several in one run add up."""
    return _update("assign_add", ref, value)


def _update(op: str, ref: Any, value: Any) -> Node:
    target = as_node(ref) if isinstance(ref, Tensor) else ref
    if type(target) is not Node or type(target._origin) is not Variable:
        got = f"the {label(target)}" if type(target) is Node else f"a {type(target).__name__}"
        raise TypeError(f"{op} changes a variable or a parameter, not {got}.")
    source, update = as_node(value), Update(target._origin.tensor, op == "assign_add")
    check_update(update, source)
    return Node(op, update, (target, source), target._known)


def check_update(update: Update, value: Node | Tensor) -> None:
    """Raises unless the value, as far as it is known, can be written to the variable."""
    tensor, shape = update.tensor, value.shape
    if update.adds and shape is not None:
        shape = (1,) * (tensor.ndim - len(shape)) + shape
        shape = tuple(None if size == 1 else size for size in shape)
    if not fits(shape, tensor.shape):
        raise ShapeError(
            f"A value of shape {value.shape} cannot be written to a variable of shape "
            f"{tensor.shape}."
        )
    if value.dtype is not None and not np.can_cast(value.dtype, tensor.dtype, "same_kind"):
        raise TypeError(
            f"A value of {value.dtype} cannot be written to a variable of {tensor.dtype}. "
            "Make the variable with the wider dtype, or cast the value."
        )
