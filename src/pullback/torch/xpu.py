"""`torch.xpu`, as it answers on a machine with no Intel GPU."""

from pullback.cuda import device_count, is_available, manual_seed, manual_seed_all
from pullback.torch._spelling import absent

__all__ = ["device_count", "is_available", "manual_seed", "manual_seed_all"]

__getattr__ = absent(__name__)
