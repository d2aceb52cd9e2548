"""`cond`: a branch that can be captured."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.ir import Graph, Var
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.transforms.bodies import Bodies, on_arrays
from pullback.transforms.boundary import Boundary, handles
from pullback.transforms.control.carry import is_python_number
from pullback.transforms.control.cond_rules import cond_p
from pullback.transforms.tracing import build, replay, trace


@dispatched
def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`, also where `pred` is not yet known.

    Only the chosen branch runs. Both must return trees with the same shapes and dtypes.

    Example:
        >>> cond(True, np.sqrt, np.negative, np.array([4.0]))
        array([2.])
    """
    with Boundary((pred, operands)) as boundary:
        if_false, arrays = on_arrays(false_fun, operands, {})
        if_true, _ = on_arrays(true_fun, operands, {})
        predicate = as_predicate(pred, "cond")
        if mode.capture is None:
            leaves, structure = tree.flatten((if_true if predicate else if_false)(*arrays))
            results = handles(leaves)
        else:
            results, structure = captured_cond(predicate, if_true, if_false, arrays)
    return boundary.export(tree.unflatten(structure, results))


def as_predicate(value: Any, name: str) -> Tensor:
    predicate = as_tensor(value, np.bool_)
    if predicate.size != 1:
        raise ShapeError(
            f"{name} needs one truth value, not shape {predicate.shape}. Reduce it with any() or "
            "all(), or choose element by element with pb.where."
        )
    return predicate.reshape(()) if predicate.ndim else predicate


def captured_cond(
    predicate: Tensor,
    if_true: Callable[..., Any],
    if_false: Callable[..., Any],
    arrays: list[Tensor],
) -> tuple[list[Tensor], tree.Structure]:
    """The leaves of the chosen result, and their structure."""
    structures: list[tree.Structure] = []
    numbers: list[list[Any]] = []  # for each branch, the results that are Python numbers

    def flat(branch: Callable[..., Any], *args: Tensor) -> list[Tensor]:
        result = branch(*args)
        structures.append(tree.flatten(result)[1])
        leaves = tree.flatten_like(structures[0], result, "The second branch's result in cond")
        numbers.append([x.__class__() if is_python_number(x) else None for x in leaves])
        return [as_tensor(x) for x in leaves]

    captures = [
        trace(functools.partial(flat, f), arrays, arrays, may_not_run=True)[0]
        for f in (if_true, if_false)
    ]
    results = zip(*(capture.graph.outputs for capture in captures), *numbers)
    dtypes = [_common_dtype(i, *row) for i, row in enumerate(results)]
    bodies = Bodies("cond", *captures)
    dtypes = [x.dtype for x in bodies.state] + dtypes
    branches = tuple(_cast(graph, dtypes) for graph in reversed(bodies.graphs))
    outputs = cond_p(predicate, *bodies.consts, *bodies.state, *arrays, branches=branches)
    return bodies.finish(outputs), structures[0]


def _common_dtype(i: int, a: Var, b: Var, a_number: Any, b_number: Any) -> np.dtype:
    if a.shape != b.shape:
        raise ShapeError(f"The branches of cond give shapes {a.shape} and {b.shape} for leaf {i}.")
    if a.dtype != b.dtype and a_number is None and b_number is None:
        raise TypeError(f"The branches of cond give dtypes {a.dtype} and {b.dtype} for leaf {i}.")
    return np.result_type(*(x.dtype if n is None else n for x, n in ((a, a_number), (b, b_number))))


def _cast(graph: Graph, dtypes: list[np.dtype]) -> Graph:
    if [y.dtype for y in graph.outputs] == dtypes:
        return graph
    return build(lambda *args: list(map(as_tensor, replay(graph, args), dtypes)), graph.inputs)
