"""`torch.cpu.amp`: the older names of `torch.amp` for the CPU."""

import functools

from pullback.torch import amp
from pullback.torch._spelling import absent
from pullback.torch._types import DTYPES

__all__ = ["GradScaler", "autocast"]

GradScaler = functools.partial(amp.GradScaler, "cpu")


def autocast(
    enabled: bool = True, dtype: object = DTYPES["bfloat16"], cache_enabled: bool = True
) -> amp.autocast:
    """`torch.autocast("cpu")`."""
    return amp.autocast("cpu", dtype, enabled, cache_enabled)


__getattr__ = absent(__name__)
