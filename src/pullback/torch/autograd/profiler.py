"""The older address of `torch.profiler`."""

from pullback.torch._spelling import absent
from pullback.torch.profiler import record_function

__all__ = ["record_function"]

__getattr__ = absent(__name__)
