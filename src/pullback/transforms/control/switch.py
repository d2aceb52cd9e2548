"""`switch`: a choice among several branches that can be captured."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from pullback.core import tree
from pullback.core.dispatch import dispatched
from pullback.core.ir import Graph
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.transforms.bodies import on_arrays
from pullback.transforms.boundary import Boundary
from pullback.transforms.control.cond import captured_choice, cond
from pullback.transforms.control.cond_rules import cond_p
from pullback.transforms.tracing import build, replay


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

    with Boundary((index, operands)) as boundary:
        chosen = as_integer(index, "The index of switch")
        if mode.capture is None:
            branch = branches[min(max(chosen.item(), 0), len(branches) - 1)]
            result = cond(True, branch, branch, *operands)
        else:
            functions = [on_arrays(branch, operands, {})[0] for branch in branches]
            _, arrays = on_arrays(branches[0], operands, {})
            chosen = chosen.copy()  # a branch may write to the index
            leaves, structure = captured_choice(
                "switch", functions, arrays, lambda graphs, args: _among(graphs, 0, chosen, *args)
            )
            result = tree.unflatten(structure, leaves)
    return boundary.export(result)


def _among(graphs: list[Graph], first: int, index: Tensor, *args: Tensor) -> list[Tensor]:
    """Chooses by halving the branches, of which the first has this number."""
    if len(graphs) == 1:
        return replay(graphs[0], args)
    half, operands = len(graphs) // 2, [index, *args]
    lower = build(functools.partial(_among, graphs[:half], first), operands)
    upper = build(functools.partial(_among, graphs[half:], first + half), operands)
    return cond_p(index < first + half, *operands, branches=(upper, lower))


def as_integer(value: Any, what: str) -> Tensor:
    tensor = as_tensor(value)
    if tensor.shape or tensor.dtype.kind not in "iu":
        raise TypeError(f"{what} is one integer, not {tensor.dtype} of shape {tensor.shape}.")
    return tensor
