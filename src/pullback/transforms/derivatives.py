"""JAX's way to ask for derivatives: `grad`, `value_and_grad`, `vjp` and `jvp`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from pullback.core import tree
from pullback.core.errors import GradientError, ShapeError
from pullback.core.halves import kind_of
from pullback.core.ir import Graph
from pullback.core.labelled.tensors import labelled_like
from pullback.core.mode import enable_grad, mode
from pullback.core.tape import Node, alias, next_order
from pullback.core.tensor import Tensor, as_tensor, in_dialect_of, value_of, wrap
from pullback.ops.creation.filled import ones_like, zeros_like
from pullback.ops.elementwise.identity import as_array, stop_gradient
from pullback.transforms.boundary import Boundary, handles, is_numeric, map_tensors
from pullback.transforms.hidden_lengths import returned_lengths
from pullback.transforms.walks import downstream, history, pull_back, push_forward

ArgNums = int | Sequence[int]


class Linearization:
    """One run of `f(*primals)` on the tape, ready to be walked in either direction.

    The run starts from fresh nodes, so that a derivative taken inside or around it cannot be
    confused with this one.
    """

    def __init__(
        self, f: Callable[..., Any], primals: Sequence[Any], has_aux: bool = False
    ) -> None:
        leaves, self.input_structure = tree.flatten_all(tuple(primals))
        start = next_order()
        with enable_grad():
            self.inputs = [_differentiable(leaf) for leaf in leaves]
            self.sources = [alias(x._node) for x in self.inputs]
            result = f(
                *tree.unflatten(
                    self.input_structure, map(_argument, leaves, self.inputs, self.sources)
                )
            )
            if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError("With has_aux=True the function must return a pair (value, aux).")
            result, aux = result if has_aux else (result, None)
            leaves, self.output_structure = tree.flatten_all(result)
            self.outputs = handles(leaves)
        extras = [x._node for x in tree.flatten(aux, tree.each_once())[0] if isinstance(x, Tensor)]
        roots = [y._node for y in self.outputs]
        run = history([*roots, *extras], start)
        self.nodes = downstream(run, [*self.sources, *(node for node in run if node.args is None)])
        # Only if something older requires a gradient can anybody ask for the results' own.
        linked = [*roots, *extras, *(parent for node in run for parent in node.parents)]
        self.is_tracked = any(node and (node.order < start or node.is_leaf) for node in linked)
        self.value = tree.unflatten(self.output_structure, map(self.released, self.outputs))
        self.aux = map_tensors(self.released, aux)
        self._lengths: list[Node | None] = []

    def as_part(self, graph: Graph) -> Self:
        """Says that the run replayed this graph, which is only a part of the user's function."""
        self._lengths = [y._node for y, flag in zip(self.outputs, returned_lengths(graph)) if flag]
        return self

    def pull(self, cotangents: Sequence[Any], free: bool = False) -> list[Tensor]:
        """The cotangent of each input, from those of the outputs. None stands for zero."""
        given = [(y, g) for y, g in zip(self.outputs, cotangents) if g is not None and y._node]
        seeds = [(y._node, _like(g, y, "cotangent")) for y, g in given]
        tracked = self._tracks([seed for _, seed in seeds])
        create_graph = mode.capture is not None or (tracked and mode.grad)
        free = free and not self.is_tracked
        found = pull_back(
            self.nodes,
            seeds,
            set(self.sources),
            create_graph=create_graph,
            free=free,
            lengths=self._lengths,
        )
        return self._collect(found, self.sources, self.inputs, tracked)

    def push(self, tangents: Sequence[Any], is_final: bool = False) -> list[Tensor]:
        """The tangent of each output, from those of the inputs. None stands for zero."""
        given = zip(self.sources, self.inputs, tangents)
        seeds = [(node, _like(t, x, "tangent")) for node, x, t in given if t is not None]
        tracked = self._tracks([seed for _, seed in seeds])
        create_graph = mode.capture is not None or (tracked and mode.grad)
        roots = [y._node for y in self.outputs]
        found = push_forward(
            self.nodes,
            seeds,
            set(roots),
            create_graph=create_graph,
            is_final=is_final,
            lengths=self._lengths,
        )
        return self._collect(found, roots, self.outputs, tracked)

    def _tracks(self, seeds: list[Tensor]) -> bool:
        return self.is_tracked or any(seed._node is not None for seed in seeds)

    def _collect(
        self,
        found: dict[Any, Tensor],
        nodes: Sequence[Node | None],
        likes: list[Tensor],
        tracked: bool,
    ) -> list[Tensor]:
        return [
            in_dialect_of(like, self.released(found[node], tracked))
            if node in found
            else in_dialect_of(like, zeros_like(like))
            for node, like in zip(nodes, likes)
        ]

    def released(self, result: Tensor, tracked: bool = False) -> Tensor:
        """A handle on a result, with its history only if somebody can ask for that."""
        if not mode.grad:
            return stop_gradient(result)
        node = result._node if tracked or self.is_tracked else None
        return in_dialect_of(result, wrap(value_of(result), node))


def _differentiable(leaf: Any) -> Tensor:
    if not is_numeric(leaf):
        raise TypeError(
            f"Cannot differentiate with respect to a {type(leaf).__name__}. Pass numbers and "
            "arrays, alone or in lists, tuples, dicts and dataclasses, whose derived values must "
            "be properties. For a module, see pb.functional_call."
        )
    x = as_tensor(leaf)
    return handles([x if kind_of(x.dtype) in "fc" else as_tensor(x, np.float64)])[0]


def _argument(given: Any, x: Tensor, source: Node) -> Tensor:
    argument = labelled_like(given, wrap(x._value, source))
    return (
        as_array(argument) if type(given) is np.ndarray or hasattr(given, "_is_array") else argument
    )


def _like(seed: Any, primal: Tensor, what: str) -> Tensor:
    if primal.dtype.kind != "c" and (seed := as_tensor(seed)).dtype.kind == "c":
        raise TypeError(f"A complex {what} does not fit a value of {primal.dtype}.")
    seed = as_tensor(seed, primal.dtype)
    if seed.shape != primal.shape:
        raise ShapeError(
            f"A {what} of shape {seed.shape} does not fit a value of shape {primal.shape}."
        )
    return seed


def partially(
    f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], argnums: ArgNums
) -> tuple[Callable[..., Any], list[Any]]:
    """`f` as a function of the arguments at `argnums` alone, and those arguments."""
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= i < len(args) for i in positions):
        raise TypeError(f"argnums={argnums}, but the call has {len(args)} positional arguments.")
    positions = [i % len(args) for i in positions]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice.")

    def of_chosen(*chosen: Any) -> Any:
        replaced = dict(zip(positions, chosen))
        return f(*(replaced.get(i, arg) for i, arg in enumerate(args)), **kwargs)

    return of_chosen, [args[i] for i in positions]


def value_and_grad(
    f: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that returns the value of `f` and its gradient. See `grad`.

    With `has_aux` it returns `((value, aux), gradient)`.
    """

    @functools.wraps(f, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        with Boundary((args, kwargs)) as boundary:
            run = Linearization(*partially(f, args, kwargs, argnums), has_aux)
            y = run.value
            if not isinstance(y, Tensor) or y.size != 1 or y.dtype.kind == "c":
                got = f"{y.dtype} of shape {y.shape}" if isinstance(y, Tensor) else type(y).__name__
                raise GradientError(
                    f"grad needs a function that returns one real number, not {got}. Sum the "
                    "result, use pb.jacobian, or pass has_aux=True for a pair (value, aux)."
                )
            gradients = tree.unflatten(run.input_structure, run.pull([ones_like(y)], free=True))
        gradient = gradients[0] if isinstance(argnums, int) else gradients
        return boundary.export(((y, run.aux) if has_aux else y, gradient))

    return wrapper


def grad(f: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that returns the gradient of `f`.

    Args:
        f: Returns one real number.
        argnums: The argument to differentiate with respect to, or a tuple of them. Each may be
            a number, an array, or nested lists, tuples and dicts of them.
        has_aux: `f` returns `(value, aux)`, and the new function `(gradient, aux)`.

    Example:
        >>> float(grad(grad(lambda x: x**3))(2.0))
        12.0
    """
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return wrapper


def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """The value of `f(*primals)` and its pullback, followed by `aux` with `has_aux`.

    The pullback takes a cotangent like the value, and returns a tuple with one for each primal.
    """
    with Boundary(primals) as boundary:
        run = Linearization(f, primals, has_aux)

    def pullback(cotangent: Any) -> Any:
        with Boundary(cotangent) as call:
            seeds = tree.flatten_like(run.output_structure, cotangent, "The cotangent")
            result = tree.unflatten(run.input_structure, run.pull(seeds))
        return result if gives_tensors else call.export(result)

    gives_tensors = boundary.returns_tensors
    value, aux = boundary.export((run.value, run.aux))
    return (value, pullback, aux) if has_aux else (value, pullback)


def jvp(
    f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """The value of `f(*primals)` and its derivative along `tangents`, then `aux` with `has_aux`."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes a tuple of primals and a tuple of tangents: jvp(f, (x,), (v,)).")
    with Boundary((primals, tangents)) as boundary:
        run = Linearization(f, primals, has_aux)
        seeds = tree.flatten_like(run.input_structure, tangents, "The tangent")
        tangent = tree.unflatten(run.output_structure, run.push(seeds, is_final=True))
    return boundary.export((run.value, tangent, run.aux) if has_aux else (run.value, tangent))
