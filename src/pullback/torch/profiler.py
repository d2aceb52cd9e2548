"""`torch.profiler`: only the labels that programs leave in their code for it."""

import contextlib
from collections.abc import Iterator

from pullback.torch._spelling import absent

__all__ = ["record_function"]

__getattr__ = absent(__name__)


@contextlib.contextmanager
def record_function(name: str, args: str | None = None) -> Iterator[None]:
    """A `with` block or a decorator that changes nothing, as when no profiler runs."""
    yield
