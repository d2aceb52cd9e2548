"""PyTorch's switches: for recording gradients, and those that have nothing to switch here."""

from collections.abc import Callable
from typing import Any

from pullback.core.mode import setting
from pullback.torch._conversions import TENSOR_TYPES
from pullback.torch._types import CPU, check_device, set_default_dtype

__all__ = [
    "are_deterministic_algorithms_enabled", "get_default_device", "get_float32_matmul_precision",
    "get_num_interop_threads", "inference_mode", "set_default_device", "set_default_tensor_type",
    "set_float32_matmul_precision", "set_flush_denormal", "set_grad_enabled",
    "set_num_interop_threads", "use_deterministic_algorithms",
]  # fmt: skip


class set_grad_enabled(setting):
    """Switches the recording of history: at once, for a `with` block, or as a decorator."""

    def __init__(self, mode: bool) -> None:
        super().__init__(grad=bool(mode))
        super().__enter__()

    def __enter__(self) -> None:
        pass

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:  # pyright: ignore[reportIncompatibleMethodOverride]
        self.__exit__()
        return super().__call__(function)


class inference_mode(setting):
    """`no_grad`, or with `mode=False` its opposite. As a decorator it needs no parentheses."""

    def __new__(cls, mode: Any = True) -> Any:
        return cls()(mode) if callable(mode) else super().__new__(cls)

    def __init__(self, mode: Any = True) -> None:
        super().__init__(grad=not mode)


class _Switches:
    """Results always repeat and products always keep full precision, so these only remember."""

    is_deterministic = False
    precision = "highest"


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Every algorithm here is deterministic anyway."""
    _Switches.is_deterministic = bool(mode)


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was last given."""
    return _Switches.is_deterministic


def set_float32_matmul_precision(precision: str) -> None:
    """Allows less precision, which is never taken."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"The precision is 'highest', 'high' or 'medium', not {precision!r}.")
    _Switches.precision = precision


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was last given."""
    return _Switches.precision


def set_flush_denormal(mode: bool) -> bool:
    """False, which is PyTorch's answer where the switch has no effect."""
    return False


def set_num_interop_threads(count: int) -> None:
    """Allows ops to run side by side, which they never do."""


def get_num_interop_threads() -> int:
    """Ops run one after another, each on `get_num_threads()` threads."""
    return 1


def set_default_device(device: Any) -> None:
    """Takes only the CPU."""
    check_device(device)


def get_default_device() -> Any:
    """The CPU."""
    return CPU


def set_default_tensor_type(t: Any) -> None:
    """`set_default_dtype`, by a class such as `DoubleTensor`."""
    set_default_dtype((TENSOR_TYPES[t.removeprefix("torch.")] if isinstance(t, str) else t).dtype)
