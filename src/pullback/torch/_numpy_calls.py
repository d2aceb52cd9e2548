"""What NumPy's functions do with the dialect's tensors when a program calls them."""

from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.mode import mode
from pullback.core.tensor import DIALECTS, Tensor
from pullback.torch import _functions as torch

_OPERATORS = {
    np.add: torch.add, np.subtract: torch.sub, np.multiply: torch.mul, np.divide: torch.div,
    np.floor_divide: torch.floor_divide, np.remainder: torch.remainder, np.power: torch.pow,
}  # fmt: skip


def call_ufunc(x: Tensor, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    """`np.sqrt(2) * x` comes this way. A NumPy scalar counts as a Python number."""
    is_operator = ufunc in _OPERATORS and method == "__call__" and not kwargs
    if is_operator and isinstance(args[0], np.generic):
        return _OPERATORS[ufunc](*args)
    return x.__array_ufunc__(ufunc, method, *args, **kwargs)


def call_function(x: Tensor, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """`np.stack(tensors)` is an array, as in PyTorch, unless that would lose a gradient."""
    leaves, structure = tree.flatten((args, kwargs))
    tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    is_free = all(type(t) in DIALECTS and not (t.requires_grad and mode.grad) for t in tensors)
    if not (tensors and is_free) or mode.scope is not None:
        return x.__array_function__(function, types, args, kwargs)
    args, kwargs = tree.unflatten(
        structure, [t.numpy() if isinstance(t, Tensor) else t for t in leaves]
    )
    result = function(*args, **kwargs)
    return result.copy() if type(result) is np.ndarray and not result.flags.writeable else result
