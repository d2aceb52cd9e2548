"""`torch.utils`: loading data, and trading time for memory."""

from pullback.torch._spelling import absent
from pullback.torch.utils import checkpoint, data

__all__ = ["checkpoint", "data"]

__getattr__ = absent(__name__)
