"""`autocast`, and the functions and decorators that go with it."""

import functools
from collections.abc import Callable
from typing import Any, Self

from pullback.core.errors import warn_user
from pullback.core.mode import mode, setting
from pullback.torch._types import DTYPES, numpy_dtype, torch_dtype
from pullback.torch.amp.casts import Casting, cast_all, casting_to

_DEVICES = ("cpu", "cuda", "mps", "xpu")
_HALVES = (DTYPES["bfloat16"], DTYPES["float16"])


def _present(device_type: str) -> Casting | None:
    return mode.casting if device_type == "cpu" and isinstance(mode.casting, Casting) else None


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` knows this kind of device."""
    return device_type in _DEVICES


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is in an enabled region for that device."""
    return _present(device_type) is not None


def get_autocast_dtype(device_type: str) -> Any:
    """The dtype of the present region, or else that device's default."""
    casting = _present(device_type)
    return _HALVES[device_type != "cpu"] if casting is None else torch_dtype(casting.dtype)


is_autocast_cpu_enabled = functools.partial(is_autocast_enabled, "cpu")
get_autocast_cpu_dtype = functools.partial(get_autocast_dtype, "cpu")
get_autocast_gpu_dtype = functools.partial(get_autocast_dtype, "cuda")


class autocast(setting):
    """A block or a function whose products are rounded to half precision, and whose losses are not.

    Args:
        device_type: For any but "cpu" it changes nothing.
        dtype: `bfloat16`, which is the default, or `float16`.
        enabled: False switches off a region around it.
        cache_enabled: Changes nothing: a weight is cast each time that it is used.
    """

    def __init__(
        self,
        device_type: str,
        dtype: Any = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not is_autocast_available(device_type):
            raise RuntimeError(f"autocast's device_type is one of {_DEVICES}, not {device_type!r}.")
        if device_type != "cpu":
            super().__init__()
            return
        dtype = get_autocast_dtype("cpu") if dtype is None else dtype
        if enabled and dtype not in _HALVES:
            warn_user(f"autocast to {dtype} is switched off: it takes bfloat16 or float16.")
        is_on = enabled and dtype in _HALVES
        super().__init__(casting=casting_to(numpy_dtype(dtype)) if is_on else None)

    def __enter__(self) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        super().__enter__()
        return self


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: Any = None
) -> Any:
    """For a `Function`'s `forward`. With `cast_inputs` it runs in that dtype, outside autocast."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        is_cast = cast_inputs is not None and is_autocast_enabled(device_type)
        if is_cast:
            args, kwargs = cast_all((args, kwargs), numpy_dtype(cast_inputs))
        ctx._casting = None if is_cast else mode.casting
        with setting(casting=ctx._casting):
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """For a `Function`'s `backward`, which then runs in the region that `forward` ran in."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        with setting(casting=ctx._casting if device_type == "cpu" else mode.casting):
            return bwd(ctx, *args, **kwargs)

    return backward
