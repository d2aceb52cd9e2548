"""`fori_loop`: Python's `for i in range(lower, upper)`, captured once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.dispatch import dispatched
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.unknown import as_int
from pullback.transforms.boundary import Boundary
from pullback.transforms.control.scan import scan
from pullback.transforms.control.switch import as_integer
from pullback.transforms.control.while_loop import while_loop


@dispatched
def fori_loop(lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any) -> Any:
    """Repeats `value = body_fun(i, value)` for `i` in `range(lower, upper)`, and returns the value.

    It is a `scan` if the bounds are known, and a `while_loop` if a capture computes them.

    Args:
        lower: The first `i`.
        upper: One more than the last `i`.
        body_fun: Gives the next value, with the same shapes and dtypes. It is captured, so `i` is
            a tensor of int64.
        init_val: A tree of arrays. A Python number takes the dtype that the body gives it.

    Example:
        >>> fori_loop(1, 5, lambda i, product: product * i, 1.0)
        array(24.)
    """

    def step(state: tuple[Any, Tensor]) -> tuple[Any, Tensor]:
        value, i = state
        following = i + 1  # before the body, which may write to its `i`
        return body_fun(i, value), following

    with Boundary((lower, upper, init_val)) as boundary:
        first, end = _bound(lower), _bound(upper)
        start = (init_val, as_tensor(first, np.int64))
        if isinstance(first, Tensor) or isinstance(end, Tensor):
            value, _ = while_loop(lambda state: state[1] < end, step, start)
        else:
            (value, _), _ = scan(lambda x, _: (step(x), None), start, length=max(end - first, 0))
    return boundary.export(value)


def _bound(bound: Any) -> Any:
    """A Python integer, or a tensor of its own if only the run will know it."""
    if not isinstance(bound, Tensor | np.ndarray):
        return as_int(bound)
    tensor = as_integer(bound, "A bound of fori_loop")
    return tensor.item() if mode.capture is None else tensor.copy()
