"""The one place where an import points upward: from Tensor's methods to what they call.

`x.sum()` has to be a real, typed method, and yet the ops are built on Tensor. So `ops` is imported
here while it is itself still loading, and the methods look into it only when they are called.
A few of them need something higher still, which is imported on first use. So do large casts of
half-size floats, which are native code.
"""

import sys
from types import ModuleType
from typing import Any

from pullback import ops

__all__ = ["backward", "converted", "namespace", "ops", "random"]


def backward(*args: Any) -> None:
    """For `Tensor.backward`."""
    from pullback.transforms.backward import backward

    backward(*args)


def converted(array: Any, dtype: Any) -> Any:
    """For `halves.converted`."""
    from pullback.compiler.conversions import converted

    return converted(array, dtype)


def random() -> Any:
    """For the methods that draw random numbers."""
    from pullback.random import torch_api

    return torch_api


def namespace() -> ModuleType:
    """For `Tensor.__array_namespace__`."""
    return sys.modules["pullback"]
