"""`torch.types`: names for annotations."""

from pullback.torch import _types
from pullback.torch._spelling import absent
from pullback.torch._tensor import Tensor

__all__ = ["Device", "Number", "Tensor"]

__getattr__ = absent(__name__)

Number = int | float | bool
Device = _types.device | str | int | None
