"""`autocast`, and the decorators that go with it."""

import contextlib
from collections.abc import Callable
from typing import Any, Self

from pullback.torch._spelling import unsupported
from pullback.torch._types import DTYPES

_DEVICES = ("cpu", "cuda", "mps", "xpu")


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` knows this kind of device."""
    return device_type in _DEVICES


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """False."""
    return False


class autocast(contextlib.ContextDecorator):
    """Changes nothing when it is for a GPU or is not enabled. On the CPU it is refused."""

    def __init__(
        self,
        device_type: str,
        dtype: Any = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not is_autocast_available(device_type):
            raise RuntimeError(f"autocast's device_type is one of {_DEVICES}, not {device_type!r}.")
        is_half = dtype in (None, DTYPES["bfloat16"], DTYPES["float16"])
        if enabled and device_type == "cpu" and is_half:
            unsupported("autocast on the CPU", "Pass enabled=False, which computes in float32.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: Any = None
) -> Any:
    """For a `Function`'s `forward`. Outside an enabled `autocast` it changes nothing."""
    return fwd or (lambda function: function)


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """For a `Function`'s `backward`. Outside an enabled `autocast` it changes nothing."""
    return bwd or (lambda function: function)
