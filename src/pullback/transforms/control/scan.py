"""`scan`: a loop over the rows of arrays, captured once however long it runs."""

from collections.abc import Callable
from typing import Any

from pullback.core import tree
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.labelled.tensors import labelled_like
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.unknown import as_int
from pullback.transforms.bodies import Bodies
from pullback.transforms.boundary import Boundary
from pullback.transforms.control.carry import trace_loop
from pullback.transforms.control.scan_rules import scan_p
from pullback.transforms.control.tables import with_tables_made
from pullback.transforms.repeated_draws import warning_of_draws
from pullback.transforms.subgraphs import split


@dispatched
def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Repeats `carry, y = f(carry, x)` for each row `x` of `xs`, and stacks the `y`.

    Args:
        f: One step. It is captured, so Python cannot branch on its tensors.
        init: The first carry: a tree whose shapes and dtypes `f` keeps. A Python number takes
            the dtype that `f` gives it.
        xs: A tree of arrays with equally many rows, or None.
        length: The number of steps. It is needed only without `xs`.
        reverse: Goes from the last row to the first. Each `y` stays in the place of its `x`.

    Returns:
        The last carry, and the stacked `y`.

    Example:
        >>> import numpy as np
        >>> scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]))
        (array(6.), array([0., 1., 3.]))
    """
    with Boundary((init, xs)) as boundary:
        leaves, structure = tree.flatten_all(xs)
        arrays = [labelled_like(x, as_tensor(x)) for x in leaves]
        length = _length(arrays, length)

        def step(carry: Any, *rows: Tensor) -> tuple[Any, Any]:
            result = f(carry, tree.unflatten(structure, rows))
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError("The body of scan must return a pair (carry, y); y may be None.")
            return result[0], result[1]

        first_row = -1 if reverse else 0
        with warning_of_draws("scan", f):
            capture, carry, y_structure = trace_loop(
                "scan", step, init, arrays, first_row=first_row
            )
        bodies, runs = Bodies("scan", capture), type(length) is int and length > 0
        (body,), consts = with_tables_made(bodies.graphs, bodies.consts, runs)
        results = scan_p(
            *consts,
            *bodies.state,
            *carry,
            *arrays,
            body=body,
            n_consts=len(consts),
            n_carry=len(bodies.state) + len(carry),
            length=length,
            reverse=bool(reverse),
        )
        carry, ys = split(bodies.finish(results), len(carry))
    final = tree.unflatten(tree.flatten_all(init)[1], carry)
    return boundary.export((final, tree.unflatten(y_structure, ys)))


def _length(arrays: list[Tensor], length: int | None) -> int:
    if any(x.ndim == 0 for x in arrays):
        raise ShapeError(
            "scan needs arrays with rows, not single numbers. A list counts as a tree of several "
            "arrays: write np.array(xs) for one."
        )
    lengths = [x.shape[0] for x in arrays] + ([] if length is None else [as_int(length)])
    if not lengths:
        raise ValueError("scan needs xs or length.")
    if lengths.count(lengths[0]) < len(lengths) or lengths[0] < 0:
        raise ShapeError(f"scan needs one length that is not negative, but it got {lengths}.")
    return lengths[0]
