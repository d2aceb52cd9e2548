"""`torch.accelerator`, as it answers on a machine with none."""

from pullback.cuda import device_count, is_available
from pullback.torch._spelling import absent

__all__ = ["current_accelerator", "device_count", "is_available"]


def current_accelerator(check_available: bool = False) -> None:
    """None."""


__getattr__ = absent(__name__)
