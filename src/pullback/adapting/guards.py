"""Where Python itself would let a tensor change what adapted code computes, without a word."""

import operator
import traceback
from collections.abc import Mapping
from collections.abc import Set as AbstractSet
from typing import Any, NoReturn

import numpy as np

from pullback.core.errors import CaptureError, GradientError, user_line
from pullback.core.tensor import Tensor
from pullback.ops.numpy_api.conversions import is_tracked


def _is_refusal(error: Any) -> bool:
    """Whether the original code, which has arrays, would not have met this error."""
    if isinstance(error, AttributeError):
        return isinstance(error.obj, Tensor) and hasattr(np.ndarray, error.name or "")
    if type(error) is NotImplementedError:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        return str(frame.f_globals.get("__name__")).startswith("pullback.")
    return isinstance(error, GradientError | CaptureError)


def handled(kinds: Any, error: Any) -> Any:
    """What `except kinds:` catches. A fallback for bad numbers is not meant for our refusals."""
    if not _is_refusal(error):
        return kinds
    named = kinds if type(kinds) is tuple else (kinds,)
    return tuple(x for x in named if x in (GradientError, CaptureError))


def caught(error: Any) -> Any:
    """The same for a bare `except:`."""
    if _is_refusal(error):
        raise error
    return error


def as_key(key: Any, container: Any) -> Any:
    """The number in a tensor's place, if a dict or a set has it. A tensor hashes by identity."""
    if not isinstance(key, Tensor) or key.ndim or not isinstance(container, Mapping | AbstractSet):
        return key
    if not any(isinstance(x, int | float | complex | np.number) for x in container):
        return key
    return number if (number := key.item()) in container else key


def scaled(matrix: Any, name: str, factor: Tensor) -> Any:
    """`A *= t` for SciPy's matrix, which would give a new one and leave its other names the old."""
    if is_tracked(factor):
        raise GradientError(
            f"SciPy's matrix at {user_line()} cannot be scaled in place by a differentiated value. "
            "Write A = A * t, or start from pb.sparse.csr_array(A)."
        )
    return getattr(operator, name)(matrix, factor.item())


class Flags:
    """An array's `flags`, for a tensor. Code asks for its layout before it calls native code."""

    writeable = True

    def __getattr__(self, name: str) -> NoReturn:
        raise GradientError(
            f"The code called at {user_line()} needs an array's memory, so Pullback cannot follow "
            "it. Write it with functions that Pullback has, or wrap it in a pb.Function."
        )
