"""PyTorch's indexing. Unlike in NumPy, integers act first, and never count as index arrays."""

from typing import Any

import numpy as np

from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.torch._promotion import cast
from pullback.torch._writing import changing

_ALL = slice(None)
_BASIC = frozenset({int, slice, type(None), type(...)})
_SHORT = 32  # a list that is shorter, and holds more than numbers, stands for a tuple


def _parts(index: Any) -> tuple[Any, ...]:
    if isinstance(index, tuple):
        return index
    nested = list | tuple | slice | Tensor | np.ndarray | None | type(...)
    if type(index) is list and len(index) < _SHORT and any(isinstance(x, nested) for x in index):
        return tuple(index)
    return (index,)


def _read(part: Any) -> Any:
    """One entry, with each list as a tensor, and each single integer as an int if it is known."""
    if isinstance(part, list | tuple | range | np.ndarray | bool | np.bool_):
        is_mask = isinstance(part, bool | np.bool_ | np.ndarray) and np.asarray(part).dtype == bool
        if is_mask or (isinstance(part, list) and {*map(type, part)} == {bool}):
            return np.asarray(part)  # whose count of true elements a capture may know
        part = as_tensor(part)
        part = part if part.size else cast(part, np.dtype(np.int64))
    if not isinstance(part, Tensor):
        return part
    if part.dtype == np.uint8:
        return cast(part, np.dtype(np.bool_))
    is_integer = not part.ndim and part.dtype.kind == "i"
    return part.item() if is_integer and mode.capture is None else part


def _is_array(part: Any) -> bool:
    return isinstance(part, Tensor | np.ndarray) and (part.ndim > 0 or part.dtype == np.bool_)


def _axes_taken(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return part.ndim if _is_array(part) and part.dtype == np.bool_ else 1


def located(x: Tensor, index: Any) -> tuple[Tensor, Any]:
    """`x` or a view of it, and the index that means in NumPy what this one does in PyTorch."""
    parts = _parts(index)
    if not _BASIC.issuperset(map(type, parts)):
        parts = tuple(map(_read, parts))
        if any(map(_is_array, parts)):
            return _after_integers(x, parts) if len(parts) > 1 else (x, next(iter(parts)))
    # With an ellipsis even a single element is a view.
    return x, parts if any([part is ... for part in parts]) else (*parts, ...)


def _after_integers(x: Tensor, parts: tuple[Any, ...]) -> tuple[Tensor, Any]:
    if sum(part is ... for part in parts) == 1:  # an empty one would part two index arrays
        spare = [_ALL] * (x.ndim - sum(map(_axes_taken, parts)))
        parts = tuple(each for part in parts for each in (spare if part is ... else [part]))
    first, rest = [], []
    for part in parts:
        is_integer = not (part is None or part is ... or type(part) is slice or _is_array(part))
        first += [part] if is_integer else [_ALL] * _axes_taken(part)
        rest += [] if is_integer else [part]
    return x if len(rest) == len(parts) else x[*first, ...], tuple(rest)


def getitem(x: Tensor, index: Any) -> Tensor:
    """`x[index]`."""
    x, index = located(x, index)
    return x[index]


def setitem(x: Tensor, index: Any, value: Any) -> None:
    """`x[index] = value`. The value takes the dtype of `x`."""
    if isinstance(value, Tensor) and x.dtype.kind in "biu":
        value = cast(value, x.dtype)

    def assign(target: Tensor) -> None:
        part, within = located(target, index)
        part[within] = value

    changing(x, value, assign)
