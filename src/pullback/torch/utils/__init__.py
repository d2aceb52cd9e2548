"""`torch.utils`: loading data, and trading time for memory."""

from pullback.torch._spelling import absent
from pullback.torch.utils import checkpoint, data, hooks

__all__ = ["checkpoint", "data", "hooks"]

__getattr__ = absent(__name__)
