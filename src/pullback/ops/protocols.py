"""NumPy's protocols: `np.sum(tensor)` and `ndarray * tensor` call our functions."""

from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.dispatch import FUNCTIONS
from pullback.core.errors import CaptureError, GradientError, user_line
from pullback.core.mode import mode
from pullback.core.tensor import Tensor


def call_ufunc(ufunc: np.ufunc, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    ours = FUNCTIONS.get(ufunc.__name__)
    if ours is not None and method == "__call__" and not kwargs:
        return ours(*args)
    return _on_values(getattr(ufunc, method), f"{ufunc.__name__}.{method}", args, kwargs)


def call_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    ours = FUNCTIONS.get(name.removeprefix("numpy."))
    return _on_values(function, name, args, kwargs) if ours is None else ours(*args, **kwargs)


def _on_values(function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Runs a function that has no rules, if no gradient is lost by that."""

    def unwrap(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        if mode.capture is not None or (x.requires_grad and mode.grad):
            raise NotImplementedError(
                f"Pullback cannot differentiate or capture {name}. Wrap it in a pb.Function."
            )
        return x.numpy()

    args, kwargs = tree.tree_map(unwrap, (args, kwargs))
    return function(*args, **kwargs)


def conversion_error(tensor: Tensor) -> Exception:
    """The error for turning a tracked tensor into an ndarray."""
    kind = GradientError if mode.capture is None else CaptureError
    return kind(
        f"A tensor is turned into a NumPy array at {user_line()}, which would drop its gradient. "
        "Write np.stack for np.array, np.zeros(n, like=x) for an array that you assign into, or "
        "t.numpy() to drop the gradient on purpose."
    )
