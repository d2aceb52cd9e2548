"""The kinds of tensor that a module holds."""

import weakref
from typing import Any

import numpy as np

from pullback.core.errors import CaptureError, user_line
from pullback.core.mode import mode, no_grad
from pullback.core.tape import Node
from pullback.core.tensor import Tensor, as_tensor, wrap
from pullback.nn.arguments import parameter_dtype
from pullback.ops.index.writing import write
from pullback.ops.shape.reshaping import broadcast_to


class Parameter(Tensor):
    """A leaf tensor that a module lists among its parameters when it is an attribute.

    Args:
        data: The starting value. It is copied, without its history.
        requires_grad: False freezes it.
    """

    def __init__(self, data: Any = (), requires_grad: bool = True) -> None:
        super().__init__(without_history(as_tensor(data), "Parameter(t)"), requires_grad)


class Buffer(Tensor):
    """A tensor that a module lists among its buffers when it is an attribute.

    Args:
        data: The starting value. It is copied, without its history.
        persistent: Whether it is saved.
    """

    def __init__(self, data: Any = (), *, persistent: bool = True) -> None:
        super().__init__(without_history(as_tensor(data), "Buffer(t)"))
        self.persistent = persistent


class Uninitialized(Tensor):
    """A tensor with no elements yet, which a lazy layer sizes when it sees its first input."""

    _becomes: Any

    def materialize(self, shape: Any, device: Any = None, dtype: Any = None) -> None:
        """Makes this an ordinary parameter or buffer of zeros. Optimizers keep hold of it."""
        if mode.capture is not None:
            raise CaptureError(
                f"A lazy layer sees its first input at {user_line()}, inside a capture. Call the "
                "model once before compiling it."
            )
        self.data = np.zeros(shape, parameter_dtype(device, self.dtype if dtype is None else dtype))
        self.__class__ = self._becomes


class UninitializedParameter(Uninitialized, Parameter):
    """A parameter whose shape is not known yet."""

    _becomes = Parameter

    def __init__(self, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> None:
        super().__init__(np.zeros(0, parameter_dtype(device, dtype)), requires_grad)


class UninitializedBuffer(Uninitialized, Buffer):
    """A buffer whose shape is not known yet."""

    _becomes = Buffer

    def __init__(
        self,
        requires_grad: bool = False,
        device: Any = None,
        dtype: Any = None,
        persistent: bool = True,
    ) -> None:
        super().__init__(np.zeros(0, parameter_dtype(device, dtype)), persistent=persistent)
        self.requires_grad = requires_grad


def without_history(tensor: Tensor, how: str) -> Tensor:
    """A value for a module to keep. A transform's gradient does not follow it there."""
    if not tensor.is_leaf:
        tensor._warn_of_lost_gradient(how, "Call the module with pb.functional_call.")
    return tensor.detach()


def assign(tensor: Tensor, value: Any) -> Tensor:
    """Gives the tensor other numbers, unseen by gradients, and returns it."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"Only a tensor can be filled in place, not a {type(tensor).__name__}.")
    with no_grad():
        new = as_tensor(value, tensor.dtype)
        if new.shape != tensor.shape:
            new = broadcast_to(new, tensor.shape)
        write(tensor, lambda _, source: source, new)
    return tensor


class Entry(Tensor):
    """A value in a `state_dict`. It keeps its numbers while the module trains on.

    Writes to it reach the module too, since PyTorch programs load and average weights that way.
    """

    __slots__ = ("_capture", "_source")

    def __init__(self, source: Tensor) -> None:
        super().__init__(source.detach())
        self._source, self._capture = weakref.ref(source), mode.capture

    @property
    def _origin(self) -> Tensor | None:
        """The module's tensor. The handles that jit makes for arguments and results have none."""
        return self._source() if hasattr(self, "_source") else None

    def _rebind(self, value: Any, node: Node | None) -> None:
        if self._node is None and node is None:
            self._pass_on(value)
        super()._rebind(value, node)

    def _pass_on(self, value: Any) -> None:
        source = self._origin
        advice = "To change the module, call state_dict() there. Otherwise clone() the values."
        if mode.capture is not None and mode.capture is not getattr(self, "_capture", None):
            raise CaptureError(
                f"A state_dict from outside a compiled function is written to inside it, at "
                f"{user_line()}. {advice}"
            )
        if source is None:
            return
        if mode.capture is None and not np.array_equal(source._value, self._value, True):
            raise ValueError(
                f"A state_dict is written to at {user_line()}, but its module has changed since it "
                f"was taken. {advice}"
            )
        assign(source, wrap(value))

    def __reduce__(self) -> tuple[Any, ...]:
        restore, (_, *fields), state = super().__reduce__()
        return restore, (self._ordinary, *fields), state


Entry.__name__ = "Tensor"
