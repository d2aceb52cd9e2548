"""The half-size floats, float16 and bfloat16. They are stored as they are and computed in float32.

bfloat16 comes from `ml_dtypes`, which is slow to import, so it is recognized by its name. NumPy
gives it the `kind` "V", as it does a record. Whoever asks whether a dtype is floating must
therefore ask `kind_of`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core import seam

SINGLE = np.dtype(np.float32)
_FLOAT16 = np.dtype(np.float16)

BLOCK = 1 << 15  # elements; native code converts an array of at least so many


def bfloat16() -> np.dtype:
    """The dtype. The first call imports it."""
    import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(dtype: np.dtype) -> bool:
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"


def is_bfloat16_number(x: Any) -> bool:
    """Whether it is a scalar of that dtype, which NumPy does not count as a `number`."""
    return isinstance(x, np.generic) and is_bfloat16(x.dtype)


def is_half(dtype: np.dtype) -> bool:
    return dtype.itemsize == 2 and (dtype == _FLOAT16 or is_bfloat16(dtype))


def kind_of(dtype: np.dtype) -> str:
    """`dtype.kind`, with "f" for bfloat16 too."""
    kind = dtype.kind
    return "f" if kind == "V" and is_bfloat16(dtype) else kind


def widened(dtype: np.dtype) -> np.dtype:
    """The dtype that arithmetic on this one is done in."""
    return SINGLE if is_half(dtype) else dtype


def promote(*operands: Any) -> np.dtype:
    """`np.result_type`. That one lets a Python number widen bfloat16 if a boolean is there too."""
    numbers = [x for x in operands if type(x) in (int, float, complex)]
    typed = [x for x in operands if type(x) not in (int, float, complex)]
    return np.result_type(np.result_type(*typed), *numbers) if typed else np.result_type(*numbers)


def in_single(evaluate: Callable[..., Any]) -> Callable[..., Any]:
    """`evaluate`, for a result in its first operand's dtype, with halves rounded only at the end.

    NumPy would round after each step, and so a sum of ones in bfloat16 would stop at 256.
    """

    def rounding_once(first: Any, *others: Any, **params: Any) -> Any:
        if getattr(first, "itemsize", 0) != 2 or not is_half(first.dtype):
            return evaluate(first, *others, **params)
        wide = [x.astype(widened(x.dtype), copy=False) for x in (first, *others)]
        return evaluate(*wide, **params).astype(first.dtype)

    return rounding_once


def is_long_sum(dtype: np.dtype, terms: Any) -> bool:
    """Whether a running total of so many terms in single precision is kept in double."""
    return dtype.char in "fF" and terms > 256


def is_crowded(dtype: np.dtype, terms: int, places: int) -> bool:
    """The same for terms that are added to some places, any of which may get them all.

    Widening takes a pass over the places, so a few thousand terms get it only if that is cheap.
    """
    return dtype.char in "fF" and terms > 4096 and (terms > 1 << 15 or terms > 8 * places)


def converted(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`array.astype(dtype)`, with vectors between halves and float32, which NumPy casts slowly."""
    old = array.dtype
    if array.size >= BLOCK and old != dtype and widened(old) == widened(dtype) == SINGLE:
        return seam.converted(array, dtype)
    return array.astype(dtype, copy=False)
