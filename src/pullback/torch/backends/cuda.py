"""`torch.backends.cuda`. Its switches choose among kernels for GPUs, and so change nothing."""

import contextlib
from types import SimpleNamespace

from pullback.cuda import is_available as is_built
from pullback.torch._spelling import absent

__all__ = [
    "enable_cudnn_sdp", "enable_flash_sdp", "enable_math_sdp", "enable_mem_efficient_sdp",
    "is_built", "matmul", "sdp_kernel",
]  # fmt: skip

matmul = SimpleNamespace(allow_tf32=False, fp32_precision="none")


def enable_flash_sdp(enabled: bool) -> None:
    """Does nothing."""


enable_cudnn_sdp = enable_math_sdp = enable_mem_efficient_sdp = enable_flash_sdp


def sdp_kernel(*args: bool, **kwargs: bool) -> contextlib.nullcontext[None]:
    """A `with` block that changes nothing."""
    return contextlib.nullcontext()


__getattr__ = absent(__name__)
