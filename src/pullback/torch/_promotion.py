"""PyTorch's choice of a result's dtype. Operands are cast to it before an op sees them."""

import functools
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.halves import is_half, kind_of
from pullback.core.tensor import Tensor, as_tensor
from pullback.torch._types import default_float

BOOL, LONG = np.dtype(np.bool_), np.dtype(np.int64)
_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_NUMBERS = {bool: 0, int: 1, float: 2, complex: 3}


def is_number(x: Any) -> bool:
    """Whether it is one of Python's numbers, or stands for one under `jit`."""
    return x.__class__ in _NUMBERS


def operand(x: Any) -> Any:
    """A tensor or a Python number. NumPy's scalars count as the latter, as in PyTorch."""
    if isinstance(x, Tensor) or x.__class__ in _NUMBERS:
        return x
    return x.item() if isinstance(x, np.generic) else as_tensor(x)


def complex_of(real: np.dtype) -> np.dtype:
    return np.dtype(np.complex128 if real in (np.float64, np.complex128) else np.complex64)


def real_of(dtype: np.dtype) -> np.dtype:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


@functools.cache
def promote_types(a: np.dtype, b: np.dtype) -> np.dtype:
    """Like NumPy's, but an integer never widens a float."""
    low, high = sorted((a, b), key=lambda x: _CATEGORY[kind_of(x)])
    if a == b or (kind_of(low) in "biu" and kind_of(high) in "fc"):
        return high
    if is_half(low):
        return np.dtype(np.float32) if is_half(high) else high
    return np.promote_types(a, b)


def _beside(strong: np.dtype | None, weak: np.dtype | None) -> Any:
    """A weak operand counts only if it is of a higher category."""
    if strong is None or weak is None:
        return weak if strong is None else strong
    if _CATEGORY[kind_of(weak)] <= _CATEGORY[kind_of(strong)]:
        return strong
    return complex_of(strong) if kind_of(strong) == "f" else weak


def result_type(*operands: Any) -> np.dtype:
    """Tensors with axes count most, then those without, then Python's numbers."""
    groups: list[Any] = [None, None]
    number = -1
    for x in map(operand, operands):
        if isinstance(x, Tensor):
            value = x._value
            known = groups[not value.shape]
            groups[not value.shape] = (
                value.dtype if known is None else promote_types(known, value.dtype)
            )
        else:
            number = max(number, _NUMBERS[x.__class__])
    tensors = _beside(*groups)
    if number < 0 or (tensors is not None and number <= _CATEGORY[kind_of(tensors)]):
        return tensors
    if number < 2:
        return (BOOL, LONG)[number]
    weak = default_float() if number == 2 else complex_of(default_float())
    return _beside(groups[0], _beside(groups[1], weak))


def cast(x: Any, dtype: np.dtype | None) -> Any:
    """`x` as a tensor of that dtype; itself if it is one. None keeps the dtype."""
    x = x if isinstance(x, Tensor) else as_tensor(x)
    return x if dtype is None or x._value.dtype == dtype else ops.astype(x, dtype)


def promoted(*operands: Any, floating: bool = False, numbers: bool = True) -> list[Any]:
    """The operands in their common dtype, which with `floating` is at least the default one.

    Python's numbers stay as they are, unless `numbers` is off or there is no tensor.
    """
    if len(operands) == 2 and numbers and isinstance(first := operands[0], Tensor):
        other, dtype = operands[1], first._value.dtype  # the common cases, quickly
        if dtype.kind == "f" and (
            type(other) in (float, int)
            or (isinstance(other, Tensor) and other._value.dtype == dtype)
        ):
            return [first, other]
    given = [*map(operand, operands)]
    dtype = result_type(*given)
    if floating and kind_of(dtype) not in "fc":
        dtype = default_float()
    numbers = numbers and not all(map(is_number, given))
    return [x if numbers and is_number(x) else cast(x, dtype) for x in given]


def floating(x: Any) -> Tensor:
    """`x`, in the default dtype if it holds integers or booleans."""
    if not isinstance(x, Tensor):
        return promoted(x, floating=True)[0]
    return x if kind_of(x._value.dtype) in "fc" else cast(x, default_float())


def can_cast(source: np.dtype, target: np.dtype) -> bool:
    """Whether a result may be written into a tensor: not into a lower category."""
    return _CATEGORY[kind_of(source)] <= _CATEGORY[kind_of(target)]
