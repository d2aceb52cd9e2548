"""`torch.mps`, as it answers on a machine with no Apple GPU."""

from pullback.cuda import device_count, is_available, manual_seed
from pullback.torch._spelling import absent

__all__ = ["device_count", "is_available", "manual_seed"]

__getattr__ = absent(__name__)
