"""`cond`: a branch that can be captured."""

import functools
import itertools
from collections.abc import Callable, Sequence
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
            leaves, structure = tree.flatten_all((if_true if predicate else if_false)(*arrays))
            results = handles(leaves)
        else:
            results, structure = captured_choice(
                "cond",
                [if_true, if_false],
                arrays,
                lambda graphs, args: cond_p(predicate, *args, branches=(graphs[1], graphs[0])),
            )
    return boundary.export(tree.unflatten(structure, results))


def as_predicate(value: Any, name: str) -> Tensor:
    predicate = as_tensor(value, np.bool_)
    if predicate.size != 1:
        raise ShapeError(
            f"{name} needs one truth value, not shape {predicate.shape}. Reduce it with any() or "
            "all(), or choose element by element with pb.where."
        )
    return predicate.reshape(()) if predicate.ndim else predicate


def captured_choice(
    name: str,
    branches: Sequence[Callable[..., Any]],
    arrays: list[Tensor],
    choose: Callable[[list[Graph], list[Tensor]], list[Tensor]],
) -> tuple[list[Tensor], tree.Structure]:
    """The leaves of the chosen result, and their structure.

    `choose` gets a graph for each branch, all with the same inputs and outputs, and their operands.
    """
    structures: list[tree.Structure] = []
    numbers: list[list[Any]] = []  # for each branch, the results that are Python numbers

    def flat(branch: Callable[..., Any], *args: Tensor) -> list[Tensor]:
        result = branch(*args)
        structures.append(tree.flatten_all(result)[1])
        which = "The second" if len(structures) == 2 else "A later"
        leaves = tree.flatten_like(structures[0], result, f"{which} branch's result in {name}")
        numbers.append([x.__class__() if is_python_number(x) else None for x in leaves])
        return [as_tensor(x) for x in leaves]

    captures = [
        trace(functools.partial(flat, f), arrays, arrays, may_not_run=True)[0] for f in branches
    ]
    results = zip(zip(*(capture.graph.outputs for capture in captures)), zip(*numbers))
    dtypes = [_common_dtype(name, i, *leaf) for i, leaf in enumerate(results)]
    bodies = Bodies(name, *captures)
    dtypes = [x.dtype for x in bodies.state] + dtypes
    graphs = [_cast(graph, dtypes) for graph in bodies.graphs]
    return bodies.finish(choose(graphs, [*bodies.consts, *bodies.state, *arrays])), structures[0]


def _common_dtype(name: str, i: int, results: Sequence[Var], numbers: Sequence[Any]) -> np.dtype:
    for a, b in itertools.pairwise(x.shape for x in results):
        if a != b:
            raise ShapeError(f"The branches of {name} give shapes {a} and {b} for leaf {i}.")
    dtypes = [x.dtype for x, number in zip(results, numbers) if number is None]
    for a, b in itertools.pairwise(dtypes):
        if a != b:
            raise TypeError(f"The branches of {name} give dtypes {a} and {b} for leaf {i}.")
    return np.result_type(*dtypes[:1], *(x for x in numbers if x is not None))


def _cast(graph: Graph, dtypes: list[np.dtype]) -> Graph:
    if [y.dtype for y in graph.outputs] == dtypes:
        return graph
    return build(lambda *args: list(map(as_tensor, replay(graph, args), dtypes)), graph.inputs)
