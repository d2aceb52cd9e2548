"""Questions about all the elements of an array at once."""

from typing import Any

import numpy as np

from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.elementwise import arithmetic
from pullback.ops.elementwise.composed import isclose
from pullback.ops.reduce import reductions
from pullback.ops.registry import public

__all__ = ["allclose", "array_equal", "array_equiv", "real_if_close"]


@public
def real_if_close(a: Any, tol: float = 100) -> Tensor:
    """The real part if all imaginary parts are below `tol` (in machine epsilons, above 1)."""
    x = as_tensor(a)
    if x.dtype.kind != "c":
        return x
    limit = tol * np.finfo(x.dtype).eps if tol > 1 else tol
    return x.real if reductions.all(arithmetic.abs(x.imag) < limit) else x


def _verdict(holds: Tensor) -> Any:
    """Whether all hold: a bool as in NumPy, or under a capture a tensor."""
    return bool(reductions.all(holds)) if mode.capture is None else reductions.all(holds)


@public
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    """Whether `isclose` holds for all elements."""
    return _verdict(isclose(a, b, rtol, atol, equal_nan))


@public
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    """Whether the shapes and all elements are equal."""
    a, b = as_tensor(a1), as_tensor(a2)
    if a.shape != b.shape:
        return False
    return _verdict((a == b) | ((a != a) & (b != b)) if equal_nan else a == b)


@public
def array_equiv(a1: Any, a2: Any) -> Any:
    """Whether the arrays broadcast to equal ones."""
    a, b = as_tensor(a1), as_tensor(a2)
    fits = all(m == n or 1 in (m, n) for m, n in zip(a.shape[::-1], b.shape[::-1]))
    return fits and _verdict(a == b)
