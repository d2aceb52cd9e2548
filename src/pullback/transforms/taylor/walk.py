"""`jet`: a walk over the tape, from oldest to newest, that carries power series."""

import functools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.errors import GradientError, ShapeError
from pullback.core.ir import Graph
from pullback.core.mode import mode, setting
from pullback.core.primitive import PYTHON_SCALARS
from pullback.core.tape import MultiNode, Node, Pick
from pullback.core.tensor import Tensor, as_tensor, wrap
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.lengths import is_length
from pullback.ops.reduce.reductions import any_p
from pullback.ops.rules import or_zeros
from pullback.ops.shape.reshaping import broadcast_to
from pullback.transforms.boundary import Boundary
from pullback.transforms.derivatives import Linearization
from pullback.transforms.taylor.series import Formulas, Series, Term, Terms, scaled


def jet(
    fun: Callable[..., Any],
    primals: Sequence[Any],
    series: Sequence[Sequence[Any]],
    factorial_scaled: bool = True,
) -> tuple[Any, Any]:
    """The value of `fun(*x(t))` at t = 0, and its first derivatives in t.

    Args:
        fun: A function of arrays, or of trees of them.
        primals: Each argument at t = 0.
        series: For each argument, its first, second and further derivatives in t, equally many
            for all. A term that is None or the number 0 costs nothing.
        factorial_scaled: If False, the terms that are given and returned are the coefficients of
            the powers of t, which are the derivatives over factorials.

    Returns:
        The value, and a tree like it with a list of derivatives in the place of each array.

    Example:
        >>> value, terms = jet(lambda x: x**3, (2.0,), ((1.0, 0.0, 0.0),))
        >>> [float(term) for term in terms]
        [12.0, 12.0, 6.0]
    """
    order = _order(primals, series)
    factors = [float(math.factorial(k)) if factorial_scaled else 1 for k in range(1, order + 1)]
    with Boundary((primals, series)) as boundary:
        run = Linearization(fun, primals)
        rows = [_row(run, [own[k] for own in series]) for k in range(order)]
        tracked = run.is_tracked or any(x is not None and x._node for row in rows for x in row)
        with setting(grad=mode.capture is not None or (tracked and mode.grad)):
            seeds = [[scaled(x, 1 / n) for x, n in zip(own, factors)] for own in zip(*rows)]
            found = [
                [or_zeros(scaled(x, n), y) for x, n in zip(own or [None] * order, factors)]
                for own, y in zip(push_series(run, seeds, order), run.outputs)
            ]
        terms = [[run.released(x, tracked) for x in own] for own in found]
    return boundary.export((run.value, tree.unflatten(run.output_structure, terms)))


def _order(primals: Any, series: Any) -> int:
    are_sequences = isinstance(primals, tuple | list) and isinstance(series, tuple | list)
    if not are_sequences or not all(
        isinstance(own, tuple | list) or getattr(own, "ndim", 0) for own in series
    ):
        raise TypeError(
            "jet takes a tuple of primals, and a tuple with a list of terms for each: "
            "jet(f, (x,), ([x1, x2, x3],))."
        )
    lengths = [len(own) for own in series]
    if len(lengths) != len(primals) or len(set(lengths)) != 1:
        raise ValueError(
            f"jet needs equally many terms for each of its {len(primals)} primals, not {lengths}."
        )
    return lengths[0]


def _row(run: Linearization, terms: list[Any]) -> Terms:
    """One order's term for each leaf of the arguments."""
    assert run.input_structure is not None
    leaves = []
    for structure, term in zip(run.input_structure[2], terms):
        zeros = tree.unflatten(structure, iter(int, None))
        leaves += tree.flatten_like(structure, zeros if _is_zero(term) else term, "A term")
    return [_term(term, x) for term, x in zip(leaves, run.inputs)]


def _is_zero(term: Any) -> bool:
    return term is None or (type(term) in PYTHON_SCALARS and term == 0)


def _term(given: Any, primal: Tensor) -> Term:
    if _is_zero(given):
        return None
    term = as_tensor(given)
    if term.shape not in (primal.shape, ()):
        raise ShapeError(f"A term of shape {term.shape} does not fit a primal of {primal.shape}.")
    if term.dtype.kind == "c" and primal.dtype.kind != "c":
        raise TypeError(f"A complex term does not fit a primal of {primal.dtype}.")
    return None if _holds_zeros(term) else broadcast_to(as_tensor(term, primal.dtype), primal.shape)


def _holds_zeros(term: Tensor) -> bool:
    """Whether it is zero on every call and has no derivative, as `zeros_like(x)` is."""
    if mode.capture is None:
        return term._node is None and not term.numpy().any()
    var, graph = mode.capture.read(term), mode.capture.graph
    makers = (eq for eq in reversed(graph.equations) if any(y is var for y in eq.outputs))
    maker = next(makers, None)
    is_filled = maker is not None and maker.primitive.name == "full" and maker.params["value"] == 0
    return is_filled and term._node is None


def push_series(run: Linearization, seeds: Sequence[Terms], order: int) -> list[Terms | None]:
    """The coefficients of each output, or None if it is constant, from those of the inputs."""
    known: dict[Node | None, Any] = dict(zip(run.sources, seeds))
    last_user = {parent: node for node in run.nodes for parent in node.parents}
    roots, graphs = {y._node for y in run.outputs}, dict[Hashable, Graph]()
    with np.errstate(all="ignore"), setting(differentiating=True):
        for node in run.nodes:
            incoming = [known.get(parent) for parent in node.parents]
            if node.args is None:
                raise GradientError(
                    f"The values that {node.primitive} saved were freed by a backward pass inside "
                    "the function given to jet. Pass retain_graph=True to it."
                )
            if all(terms is None for terms in incoming):
                continue
            if node.primitive is None:
                known[node] = incoming[0][node.index] if type(node) is Pick else incoming[0]  # pyright: ignore[reportOptionalSubscript]
            else:
                known[node] = _through(node, incoming, order, graphs)
                if order > 1 and is_length(node) and known[node]:
                    known[node][0] = _first_of_length(node, incoming, known[node][0])
            for parent in node.parents:
                if last_user[parent] is node and parent not in roots:
                    known.pop(parent, None)
    return [known.get(y._node) for y in run.outputs]


def _first_of_length(node: Node, incoming: list[Any], first: Term) -> Term:
    """A length that leaves 0 has no series, and a slope of 0 would hide a kernel's curvature."""
    is_zero = wrap(node.out) == 0
    moves = [term != 0 for terms in incoming for term in terms or () if term is not None]
    if not moves or (mode.capture is None and not is_zero.any()):
        return first
    is_moving = functools.reduce(operator.or_, moves)
    is_moving = any_p(is_moving, **node.params) if "axes" in node.params else is_moving
    return where(is_zero & is_moving, math.nan, or_zeros(first, wrap(node.out)))


def _through(node: Node, incoming: list[Any], order: int, graphs: dict[Hashable, Graph]) -> Any:
    assert node.primitive is not None and node.args is not None
    formulas, made = Formulas(node.primitive, graphs), {}
    inputs = [
        formulas.number(x)
        if type(x) in PYTHON_SCALARS
        else made.setdefault((id(x), parent), Series(wrap(x, parent), terms))
        for x, parent, terms in zip(node.args, node.parents, incoming)
    ]
    if isinstance(node, MultiNode):
        values = [wrap(y, node.pick(i)) for i, y in enumerate(node.out)]
    else:
        values = [wrap(node.out, node)]
    step = formulas.step(node.primitive, inputs, node.params, values)
    if any(y.varies for y in step.results):
        step.row(order)
    found = [[*map(y.term, range(1, order + 1))] if y.varies else None for y in step.results]
    formulas.release()
    return found if isinstance(node, MultiNode) else found[0]
