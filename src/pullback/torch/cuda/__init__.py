"""`torch.cuda`, as it answers on a machine with no GPU."""

from typing import Any

from pullback.cuda import device_count, is_available, manual_seed, manual_seed_all
from pullback.torch._spelling import absent
from pullback.torch.cuda import amp

__all__ = [
    "OutOfMemoryError", "amp", "device_count", "empty_cache", "get_rng_state_all", "is_available",
    "is_bf16_supported", "is_initialized", "manual_seed", "manual_seed_all", "max_memory_allocated",
    "max_memory_reserved", "memory_allocated", "memory_reserved", "seed", "seed_all",
    "set_rng_state_all",
]  # fmt: skip


class OutOfMemoryError(RuntimeError):
    """Never raised."""


def is_initialized() -> bool:
    """False."""
    return False


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """False, since there is no GPU."""
    return False


def empty_cache() -> None:
    """Does nothing."""


def memory_allocated(device: Any = None) -> int:
    """0."""
    return 0


def get_rng_state_all() -> list[Any]:
    """The states of no generators."""
    return []


def set_rng_state_all(new_states: Any) -> None:
    """Does nothing."""


seed = seed_all = empty_cache
max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated

__getattr__ = absent(__name__)
