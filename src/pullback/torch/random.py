"""The state of the default generator."""

import contextlib
from collections.abc import Iterator
from typing import Any

from pullback.torch._functions.draws import (
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)
from pullback.torch._spelling import absent

__all__ = ["fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]

__getattr__ = absent(__name__)


@contextlib.contextmanager
def fork_rng(devices: Any = None, enabled: bool = True, device_type: str = "cpu") -> Iterator[None]:
    """A `with` block after which the generator is as it was before."""
    state = default_generator.state_dict()
    try:
        yield
    finally:
        if enabled:
            default_generator.load_state_dict(state)
