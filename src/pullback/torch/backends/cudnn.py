"""`torch.backends.cudnn`. Without a GPU its switches change nothing."""

import contextlib
from typing import Any

from pullback.cuda import is_available
from pullback.torch._spelling import absent

__all__ = [
    "allow_tf32",
    "benchmark",
    "deterministic",
    "enabled",
    "flags",
    "is_available",
    "version",
]

enabled = allow_tf32 = True
benchmark = deterministic = False


def version() -> None:
    """None."""


def flags(*args: Any, **kwargs: Any) -> contextlib.nullcontext[None]:
    """A `with` block that changes nothing."""
    return contextlib.nullcontext()


__getattr__ = absent(__name__)
