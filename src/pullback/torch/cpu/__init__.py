"""`torch.cpu`: the one device."""

from typing import Any

from pullback.torch._spelling import absent
from pullback.torch.cpu import amp

__all__ = ["amp", "current_device", "device_count", "is_available", "set_device", "synchronize"]


def is_available() -> bool:
    """True."""
    return True


def device_count() -> int:
    """1."""
    return 1


def current_device() -> str:
    """The name "cpu"."""
    return "cpu"


def synchronize(device: Any = None) -> None:
    """Does nothing: every op has ended when its call returns."""


def set_device(device: Any) -> None:
    """Does nothing."""


__getattr__ = absent(__name__)
