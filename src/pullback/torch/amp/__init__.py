"""`torch.amp`: mixed precision. What is meant for a GPU does nothing, as in PyTorch without one."""

from pullback.torch._spelling import absent
from pullback.torch.amp.autocast_mode import (
    autocast,
    custom_bwd,
    custom_fwd,
    get_autocast_cpu_dtype,
    get_autocast_dtype,
    get_autocast_gpu_dtype,
    is_autocast_available,
    is_autocast_cpu_enabled,
    is_autocast_enabled,
)
from pullback.torch.amp.grad_scaler import GradScaler

__all__ = [
    "GradScaler", "autocast", "custom_bwd", "custom_fwd", "get_autocast_cpu_dtype",
    "get_autocast_dtype", "get_autocast_gpu_dtype", "is_autocast_available",
    "is_autocast_cpu_enabled", "is_autocast_enabled",
]  # fmt: skip

__getattr__ = absent(__name__)
