"""The dialect's `nn.Parameter`."""

from typing import Any

from pullback import ops
from pullback.nn import parameter
from pullback.torch._sharing import share
from pullback.torch._tensor import Tensor
from pullback.torch._types import default_float


class Parameter(parameter.Parameter, Tensor):
    """A leaf tensor that a module lists among its parameters. It shares the numbers of `data`."""

    def __init__(self, data: Any = None, requires_grad: bool = True) -> None:
        super().__init__(ops.zeros(0, default_float()) if data is None else data, requires_grad)
        share(self, data)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def adopt(new: parameter.Parameter) -> Any:
    """Changes a plain parameter that a layer has just made into one of the dialect."""
    if type(new) is parameter.Parameter:
        new.__class__ = Parameter
    return new
