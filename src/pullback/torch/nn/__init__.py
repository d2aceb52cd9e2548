"""`torch.nn`: subclasses of Pullback's layers, whose tensors have PyTorch's methods."""

from typing import TYPE_CHECKING

from pullback.torch._spelling import absent as _absent
from pullback.torch.nn import (
    attention,
    common_types,
    functional,
    init,
    modules,
    parallel,
    parameter,
    utils,
)
from pullback.torch.nn.parameter import (
    Buffer,
    Parameter,
    UninitializedBuffer,
    UninitializedParameter,
)

if TYPE_CHECKING:
    from pullback.nn import *  # pyright: ignore[reportAssignmentType]

globals().update(modules.LAYERS)

__all__ = [
    "Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "attention",
    "common_types", "functional", "init", "modules", "parallel", "parameter", "utils",
]  # fmt: skip
__all__ += modules.LAYERS  # pyright: ignore[reportUnsupportedDunderAll]

__getattr__ = _absent(__name__)
