"""PyTorch's code generator, of which programs use only the settings."""

from pullback.torch._inductor import config
from pullback.torch._spelling import absent

__all__ = ["config"]

__getattr__ = absent(__name__)
