"""`torch.backends.mps`, which is neither built nor available."""

from pullback.cuda import is_available
from pullback.torch._spelling import absent

__all__ = ["is_available", "is_built"]

is_built = is_available

__getattr__ = absent(__name__)
