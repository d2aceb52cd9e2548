"""`torch.nn.attention`: the choice among PyTorch's attention kernels, which changes no number."""

import contextlib
import enum
from collections.abc import Iterator
from typing import Any

from pullback.torch._spelling import absent

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    """One of PyTorch's kernels."""

    MATH, FLASH_ATTENTION, EFFICIENT_ATTENTION, CUDNN_ATTENTION, OVERRIDEABLE = range(5)


@contextlib.contextmanager
def sdpa_kernel(backends: Any, set_priority: bool = False) -> Iterator[None]:
    """A `with` block in which attention works as everywhere: by blocks when it is long."""
    yield


__getattr__ = absent(__name__)
