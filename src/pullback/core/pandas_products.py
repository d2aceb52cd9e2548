"""Lets `frame @ tensor` keep the tensor's gradient.

pandas leaves an operator to an operand of a higher `__pandas_priority__`, but not `@`, which makes
an ndarray of any operand. No protocol avoids that, so `dot` is wrapped. The wrapper acts only for a
tensor that could not have become an ndarray.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

_waiting = ["DataFrame", "Series"]


def wrap_if_loaded() -> None:
    """Call it before a tensor can have a history or be captured. It never imports pandas."""
    while _waiting and (kind := getattr(sys.modules.get("pandas"), _waiting[-1], None)):
        _waiting.pop()
        kind.dot = _deferring(kind.dot)


def _deferring(dot: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(dot)
    def wrapper(self: Any, other: Any) -> Any:
        is_ours = type(other).__module__.startswith("pullback.")
        if is_ours and getattr(other, "__pandas_priority__", None):
            return other.__rmatmul__(self)
        return dot(self, other)

    return wrapper
