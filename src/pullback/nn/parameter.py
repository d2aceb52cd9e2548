"""The tensors that a module trains."""

from typing import Any

from pullback.core import views
from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.shapes import broadcast_to


class Parameter(Tensor):
    """A leaf tensor that a module lists among its parameters when it is an attribute.

    Args:
        data: The starting value. It is copied, without its history.
        requires_grad: False freezes it.
    """

    def __init__(self, data: Any = (), requires_grad: bool = True) -> None:
        super().__init__(as_tensor(data).detach(), requires_grad)


def assign(tensor: Tensor, value: Any) -> Tensor:
    """Gives the tensor other numbers, unseen by gradients, and returns it."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"Only a tensor can be filled in place, not a {type(tensor).__name__}.")
    with no_grad():
        new = as_tensor(value, tensor.dtype)
        if new.shape != tensor.shape:
            new = broadcast_to(new, tensor.shape)
        views.write(tensor, lambda _, source: source, new)
    return tensor
