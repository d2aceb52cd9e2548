"""`torch.fx`: only the marker that files of models leave on their functions."""

from typing import Any

from pullback.torch._spelling import absent

__all__ = ["wrap"]

__getattr__ = absent(__name__)


def wrap(fn_or_name: Any) -> Any:
    """Its argument. It matters only to PyTorch's symbolic tracer."""
    return fn_or_name
