"""Capturing the body of a loop, whose carry must keep its shapes and dtypes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.capture import Capture
from pullback.core.errors import ShapeError
from pullback.core.halves import kind_of
from pullback.core.ir import Spec, Var
from pullback.core.labelled.tensors import labelled_like
from pullback.core.live import LiveFloat
from pullback.core.primitive import PYTHON_SCALARS
from pullback.core.tensor import Tensor, as_tensor
from pullback.transforms.subgraphs import descendants, select, split
from pullback.transforms.tracing import trace


def is_python_number(x: Any) -> bool:
    """Whether `x` takes its dtype from what it meets, as a Python number does in NumPy."""
    return x.__class__ in PYTHON_SCALARS


def fitted(x: Any, dtype: np.dtype) -> Tensor:
    """`x` as a tensor: of this dtype if it is a Python number that would take it."""
    adapts = is_python_number(x) and np.result_type(dtype, x.__class__()) == dtype
    return as_tensor(x, dtype if adapts else None)


def trace_loop(
    name: str,
    step: Callable[..., tuple[Any, Any]],
    init: Any,
    xs: Sequence[Tensor] = (),
    **options: Any,
) -> tuple[Capture, list[Tensor], tree.Structure]:
    """Captures `step(carry, *rows) -> (carry, y)`, with one row of each of `xs`.

    Returns the capture, the leaves of the initial carry, and the structure of `y`. The
    options are those of `trace`.
    """
    leaves, structure = tree.flatten_all(init)
    free = [is_python_number(x) for x in leaves]
    carry = [labelled_like(x, as_tensor(x)) for x in leaves]
    dtypes, rows = [x.dtype for x in carry], [Spec(x.shape[1:], x.dtype) for x in xs]

    def flat(*args: Tensor) -> tuple[list[Tensor], Any]:
        old, row = split(args, len(leaves))
        new, y = step(tree.unflatten(structure, old), *row)
        new = tree.flatten_like(structure, new, f"The carry that the body of {name} returns")
        return [fitted(x, dtype) for x, dtype in zip(new, dtypes)], y

    tried: list[list[np.dtype]] = []
    settled = None
    while True:
        tried.append(dtypes)
        specs = [*map(Spec, (x.shape for x in carry), dtypes), *rows]
        capture, result = trace(flat, specs, [*carry, *xs], **options)
        new = capture.graph.outputs[: len(carry)]
        for i, (x, y) in enumerate(zip(carry, new)):
            if x.shape != y.shape:
                raise ShapeError(
                    f"The body of {name} must keep the shape of its carry, but leaf {i} goes from "
                    f"{x.shape} to {y.shape}. Start with an array of the final shape."
                )
        if [y.dtype for y in new] == dtypes:
            settled = capture, dtypes, result
            if len(tried) > 1:
                break
        guess = next((x for x in _guesses(capture, free) if x not in tried), None)
        if guess is None:
            break
        dtypes = guess
    if settled is None:
        i = next(i for i, y in enumerate(new) if y.dtype != dtypes[i])
        raise TypeError(
            f"The body of {name} must keep the dtype of its carry, but leaf {i} goes from "
            f"{dtypes[i]} to {new[i].dtype}. Cast the initial value, or the result."
        )
    capture, dtypes, result = settled
    assert result is not None
    return capture, [as_tensor(x, dtype) for x, dtype in zip(carry, dtypes)], result[2][1]


def _guesses(capture: Capture, free: list[bool]) -> list[list[np.dtype]]:
    """Dtypes to try for the carry, best first. Only those of Python numbers are `free`."""
    graph = capture.graph
    old, new = graph.inputs[: len(free)], graph.outputs[: len(free)]
    if not any(free):
        return []
    floats = [var for var, source in capture.closed.items() if type(source) is LiveFloat]
    numbers = {*select(old, free), *floats}
    for equation in graph.equations:
        if equation.operands and numbers.issuperset(equation.operands):
            numbers.update(equation.outputs)
    touched = descendants(graph, select(old, free))

    def met(result: Var) -> set[np.dtype]:
        """The floating dtypes that the Python numbers meet on their way to this result."""
        steps = graph.pruned([result], effects=False).equations
        operands = [x for eq in steps if not touched.isdisjoint(eq.operands) for x in eq.operands]
        others = {x for x in (*operands, result) if x not in touched and x not in numbers}
        return {x.dtype for x in others if kind_of(x.dtype) in "fc"}

    def natural(y: Var) -> np.dtype:
        dtypes = met(y) if kind_of(y.dtype) in "fc" else ()
        return np.result_type(*dtypes, 1j if y.dtype.kind == "c" else 0.0) if dtypes else y.dtype

    best = [natural(y) if flag else x.dtype for x, y, flag in zip(old, new, free)]
    if best == [x.dtype for x in old] == [y.dtype for y in new]:
        return []
    # A number that meets no array, such as a running time, must not widen the other leaves.
    narrowest = min((x for x in best if kind_of(x) == "f"), default=np.dtype(float))
    narrow = [narrowest if flag and kind_of(x) == "f" else x for x, flag in zip(best, free)]
    return [best, narrow, [y.dtype if flag else x.dtype for x, y, flag in zip(old, new, free)]]
