"""`jacobian` and `hessian`: a few compiled products, from which the entries are picked."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from pullback import ops
from pullback.compiler.program import graph_key
from pullback.core import tree
from pullback.core.errors import CaptureError, GradientError, user_line, warn_user
from pullback.core.halves import kind_of
from pullback.core.ir import Graph, Var
from pullback.core.mode import enable_grad, mode
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.ops.index.gathers import gather_p
from pullback.sparse.derivatives import colouring
from pullback.sparse.derivatives.dependence import dependence
from pullback.sparse.pattern import index_dtype
from pullback.staging.function import jit
from pullback.transforms.batching import run_batched, widened
from pullback.transforms.bodies import Bodies
from pullback.transforms.control.scan import scan
from pullback.transforms.derivatives import grad, partially
from pullback.transforms.real_values import real_value
from pullback.transforms.subgraphs import jvp_graph, vjp_graph
from pullback.transforms.tracing import replay, trace

_MOST_AT_ONCE = 32  # products, beyond which they take turns so as to need less memory
_LARGE = 1_000_000  # entries, from which a pattern that is more than half full warns
_MOST_PLANS = 8


class _Plan:
    """The pattern of a tangent's graph, and where the products have each of its entries.

    Attributes:
        by_columns, by_rows: The colours for forward mode and for reverse mode, if it is used.
        places: Of each entry, in the forward products followed by the reverse ones.
        assumptions: A variable's place in the graph, an array, and whether that only marks
            where it may be other than 0.
    """

    def __init__(self, graph: Graph, known: dict[Var, np.ndarray]) -> None:
        pattern, numbers, nonzeros = dependence(graph, known)
        pattern = pattern.sorted_indices()
        height, width = self.shape = pattern.shape
        if pattern.nnz > max(_LARGE, height * width // 2):
            warn_user(f"A sparse derivative of shape {self.shape} has {pattern.nnz:,} entries.")
        is_long = colouring.long_rows(pattern)
        row, column = pattern.tocoo().coords
        in_reverse = is_long[row]
        self.by_columns = self.by_rows = None
        places, start = np.zeros(pattern.nnz, np.int64), 0
        if not in_reverse.all():
            self.by_columns = colouring.colours(pattern[~is_long])
            places, start = self.by_columns[column] * height + row, self.by_columns.max() + 1
        if in_reverse.any():
            self.by_rows = np.full(height, -1)
            self.by_rows[is_long] = colouring.colours(pattern[is_long].T.tocsr())
            places = np.where(
                in_reverse, start * height + self.by_rows[row] * width + column, places
            )
        self.places = places.astype(index_dtype(places.max(initial=0)))
        dtype = index_dtype(height, width, pattern.nnz)
        self.indices, self.indptr = pattern.indices.astype(dtype), pattern.indptr.astype(dtype)
        position = {var: i for i, var in enumerate(_variables(graph))}
        self.assumptions = [
            (position[var], np.array(array), found is nonzeros)
            for found in (numbers, nonzeros)
            for var, array in found.items()
        ]

    def holds(self, graph: Graph, args: list[Tensor]) -> Tensor:
        """Whether what the pattern assumes is so in this call."""
        variables, result = _variables(graph), as_tensor(True)
        assumed = graph.pruned([variables[i] for i, _, _ in self.assumptions], effects=False)
        values = replay(assumed, [*args, ops.zeros_like(args[-1])])
        for now, (_, array, marks_nonzeros) in zip(values, self.assumptions):
            then = constant(array)
            if marks_nonzeros:
                result = result & ops.all(then | (now == 0))
            else:
                result = result & ops.all((now == then) | ((now != now) & (then != then)))
        return result


def _variables(graph: Graph) -> list[Var]:
    return [*graph.inputs, *(y for equation in graph.equations for y in equation.outputs)]


def _products(linear: Graph, args: list[Tensor], colours: np.ndarray) -> Tensor:
    """The linear function of its last input at the sum of each colour's unit vectors, flattened."""
    seed, count = linear.inputs[-1], int(colours.max()) + 1
    dtype = np.min_scalar_type(-2 * count)
    marks = constant(colours.astype(dtype).reshape(seed.shape))

    def some(numbers: Tensor) -> Tensor:
        seeds = (numbers.reshape(-1, *(1,) * seed.ndim) == marks).astype(seed.dtype)
        results, flags = run_batched(linear, [*args, seeds], [*[False] * len(args), True])
        return widened(results, flags, [True], len(numbers))[0]

    turns = -(-count // _MOST_AT_ONCE)
    numbers = constant(np.arange(turns * -(-count // turns), dtype=dtype).reshape(turns, -1))
    if turns == 1:
        return some(numbers[0]).ravel()
    return scan(lambda _, own: (None, some(own)), None, numbers)[1].ravel()[
        : count * linear.outputs[0].size
    ]


class _Derivative:
    """A function that gives a sparse Jacobian. It compiles itself anew when its pattern fails."""

    def __init__(self, f: Callable[..., Any], argnums: int) -> None:
        if not callable(f):
            raise TypeError(f"A sparse derivative needs a function, not {type(f).__name__}.")
        self._function, self._argnums = f, operator.index(argnums)
        functools.update_wrapper(self, f, updated=())
        self._start()

    def _start(self) -> None:
        plans: dict[str, _Plan] = {}  # so that `jit`'s later captures of one graph agree, quickly
        function, argnums = self._function, self._argnums

        def sparse_derivative(*args: Any, **kwargs: Any) -> Any:
            of_x, (x,) = partially(function, args, kwargs, argnums)
            return _entries(of_x, _point(x), tree.flatten((args, kwargs))[0], plans)

        self._compiled = jit(sparse_derivative)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if mode.capture is not None:
            raise CaptureError(
                f"The sparse derivative at {user_line()} is a SciPy matrix, which cannot be made "
                "inside jit, vmap, scan, cond or while_loop. It compiles itself: call it outside."
            )
        holds, is_tracked, shape, *arrays = self._compiled(*args, **kwargs)
        if not holds:  # indices or masks that the function reads have changed
            self._start()
            holds, is_tracked, shape, *arrays = self._compiled(*args, **kwargs)
            if not holds:
                raise CaptureError(
                    f"The indices or masks of the function at {user_line()} differ from run to "
                    "run, so its derivative has no pattern. Compute them outside and pass them in."
                )
        if is_tracked and mode.scope is not None and mode.grad:
            raise GradientError(
                f"The sparse derivative at {user_line()} is a SciPy matrix, which would drop its "
                "own gradient. Use pb.jacobian, or detach what it is given."
            )
        if isinstance(arrays[0], Tensor):
            arrays = [np.array(x.numpy()) for x in arrays]
        matrix = copy.copy(_empty(shape))  # the constructor's checks can take longer than the rest
        matrix.data, matrix.indices, matrix.indptr = arrays
        return matrix

    def explain(self) -> Any:
        """A report on the compiled code that ran last. See `jit`."""
        return self._compiled.explain()


@functools.lru_cache(maxsize=16)
def _empty(shape: tuple[int, int]) -> Any:
    return scipy.sparse.csr_array(shape)


def _point(x: Any) -> Tensor:
    leaves = tree.flatten(x)[0]
    holds_arrays = not isinstance(x, Tensor) and any(getattr(y, "ndim", 0) for y in leaves)
    if holds_arrays or isinstance(x, dict):
        raise TypeError(f"A sparse derivative is taken in one array, not a {type(x).__name__}.")
    x = as_tensor(x)
    return x if kind_of(x.dtype) in "fc" else as_tensor(x, np.float64)


def _entries(
    f: Callable[[Tensor], Any],
    x: Tensor,
    leaves: Sequence[Any],
    plans: dict[str, _Plan],
) -> tuple[Any, ...]:
    """Whether the pattern holds and whether the matrix has history, then its shape and arrays."""
    with enable_grad():
        capture, _ = trace(lambda x: as_tensor(f(x)), [x], [x])
    bodies = Bodies("a sparse derivative", capture)
    if bodies.state:
        raise CaptureError(
            f"The function whose sparse derivative is taken at {user_line()} changes a tensor "
            "from outside, or draws random numbers. Do that outside, and pass the result in."
        )
    (graph,), args = bodies.graphs, [*bodies.consts, x]
    if "c" in (x.dtype.kind, graph.outputs[0].dtype.kind):
        raise TypeError("A sparse derivative is real. Take the real and imaginary parts apart.")
    replay(graph.pruned([]), args)  # its checks
    active = [False] * len(bodies.consts) + [True]
    forward = jvp_graph(graph, active, [True])
    forward = forward.pruned(forward.outputs[1:], effects=False)
    key = graph_key(forward, {})
    if key is None or (plan := plans.get(key)) is None:
        sources = list(capture.closed.values())
        plan = _Plan(forward, _known(forward.inputs, sources, args, leaves))
        if key is not None:
            plans[key] = plan
            for oldest in list(plans)[:-_MOST_PLANS]:
                del plans[oldest]
    parts = [ops.zeros(0, np.result_type(x.dtype, graph.outputs[0].dtype))]
    if plan.by_columns is not None:
        parts.append(_products(forward, args, plan.by_columns))
    if plan.by_rows is not None:
        parts.append(_products(vjp_graph(graph, [True], active), args, plan.by_rows))
    places = constant(plan.places).astype(np.int64)
    data = gather_p(ops.stop_gradient(ops.concatenate(parts)), places, in_range=True)
    flags = plan.holds(forward, args), any(x.requires_grad for x in args)
    return *flags, plan.shape, data, *map(constant, (plan.indices, plan.indptr))


def _known(
    inputs: list[Var], sources: list[Any], args: list[Tensor], leaves: Sequence[Any]
) -> dict[Var, np.ndarray]:
    """The numbers that a pattern may rest on: all but those of floating arguments and of floats.

    Those are expected to change from call to call, as a time or a parameter does.
    """
    assert mode.capture is not None
    varying = {mode.capture.read(x) for x in leaves if isinstance(x, Tensor)}
    known = {}
    for var, source, x in zip(inputs, sources, args):
        own = mode.capture.read(x)
        is_array = isinstance(source, Tensor | np.ndarray)
        if is_array and not (own in varying and kind_of(var.dtype) in "fc"):
            known[var] = real_value(own)
    return {var: numbers for var, numbers in known.items() if numbers is not None}


def jacobian(f: Callable[..., Any], argnums: int = 0) -> Callable[..., Any]:
    """A compiled function that gives the Jacobian of `f` as a `scipy.sparse.csr_array`.

    It finds which entries can be other than 0 from the captured graph, and costs about as many
    evaluations of `f` as a row has entries. `least_squares` and `solve_ivp` take it as `jac`.

    Args:
        f: Returns one real array. It is captured, as by `jit`.
        argnums: The argument to differentiate in, such as 1 for `f(t, y)`. It and the result are
            flattened, and give the columns and the rows.

    Example:
        >>> jacobian(lambda x: x[1:] * x[:-1])(np.array([1.0, 2.0, 3.0])).toarray()
        array([[2., 1., 0.],
               [0., 3., 2.]])
    """
    return _Derivative(f, argnums)


def hessian(f: Callable[..., Any], argnums: int = 0) -> Callable[..., Any]:
    """Like `jacobian`, for the second derivatives of a function that returns one real number.

    `scipy.optimize.minimize` takes it as `hess` for the method "trust-constr".
    """
    return _Derivative(grad(f, argnums), argnums)
