"""`switch`: a choice among several branches that can be captured."""

from collections.abc import Callable, Sequence
from typing import Any

from pullback.core.dispatch import dispatched
from pullback.core.tensor import Tensor, as_tensor
from pullback.transforms.boundary import Boundary
from pullback.transforms.control.cond import cond


@dispatched
def switch(index: Any, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
    """`branches[index](*operands)`, also where `index` is not yet known.

    Only the chosen branch runs. All must return trees with the same shapes and dtypes. As in JAX,
    an index below 0 chooses the first branch, and one past the end the last.

    Example:
        >>> import numpy as np
        >>> switch(1, [np.sqrt, np.square, np.negative], np.array([3.0]))
        array([9.])
    """
    branches = list(branches)
    if not branches:
        raise ValueError("switch needs at least one branch.")

    def among(first: int, end: int) -> Callable[..., Any]:
        """Chooses among these branches by halving them."""
        if end - first == 1:
            return branches[first]
        middle = (first + end) // 2
        return lambda *args: cond(chosen < middle, among(first, middle), among(middle, end), *args)

    with Boundary((index, operands)) as boundary:
        chosen = as_integer(index, "The index of switch")
        if len(branches) == 1:
            branches *= 2  # so that its operands and results are treated as any branch's
        result = among(0, len(branches))(*operands)
    return boundary.export(result)


def as_integer(value: Any, what: str) -> Tensor:
    tensor = as_tensor(value)
    if tensor.shape or tensor.dtype.kind not in "iu":
        raise TypeError(f"{what} is one integer, not {tensor.dtype} of shape {tensor.shape}.")
    return tensor
