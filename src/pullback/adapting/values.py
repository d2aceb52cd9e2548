"""Which of adapted code's values are tensors.

A new floating array becomes one, since the code may go on to assign to it. A single number that
depends on nothing stays NumPy's, so that it hashes, prints and converts as the code expects.
"""

import gc
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from pullback.core.known import follow_constants, known_numbers
from pullback.core.live import LiveFloat
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, constant
from pullback.ops.numpy_api.conversions import is_tracked

_ATOMS = frozenset({type(None), bool, int, float, complex, str, np.ndarray, np.float64, np.int64})
_MAX_DEPTH = 6


def promoted(value: Any) -> Any:
    """A tensor in place of a floating array that nothing else holds."""
    if type(value) is np.ndarray and value.dtype.kind in "fc" and value.dtype.isnative:
        follow_constants()
        # As a transpose, it refuses a write to a reshape that NumPy would have copied.
        is_transposed = value.flags.f_contiguous and not value.flags.c_contiguous
        tensor = constant(value.T).T if is_transposed else constant(value)
        tensor._is_array = True
        return tensor
    return demoted(value)


def demoted(value: Any) -> Any:
    """NumPy's scalar in place of a tensor that is just one, alone or in a tuple."""
    if type(value) is tuple:
        parts = tuple(map(demoted, value))
        return value if all(a is b for a, b in zip(parts, value)) else parts
    if type(value) is not Tensor or value.ndim or hasattr(value, "_is_array"):
        return value
    if value.requires_grad:
        return value
    numbers = value.numpy() if mode.capture is None else known_numbers(value)
    return value if numbers is None else numbers[()]


def is_tensor(value: Any) -> bool:
    return isinstance(value, Tensor)


def is_live(value: Any) -> bool:
    return type(value) is LiveFloat and value.is_open


def holds(values: Iterable[Any], test: Callable[[Any], bool] = is_tensor) -> bool:
    """Whether one of the values, or of the items of their containers, passes the test."""
    return _search(values, test, _items)


def reaches(values: Iterable[Any], test: Callable[[Any], bool] = is_tracked) -> bool:
    """Like `holds`, but it also looks at attributes, closures and the globals that code names."""
    return _search(values, test, _parts)


def _search(
    values: Iterable[Any], test: Callable[[Any], bool], parts: Callable[[Any], Iterable[Any]]
) -> bool:
    level, seen = [*values], set()
    for _ in range(_MAX_DEPTH):
        level = [x for x in level if type(x) not in _ATOMS and id(x) not in seen]
        if not level:
            break
        if any(map(test, level)):
            return True
        seen.update(map(id, level))
        level = [part for x in level for part in parts(x)]
    return False


def _items(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return dict.values(value)
    if type(value) is slice:
        return value.start, value.stop, value.step
    return value if isinstance(value, list | tuple) else ()


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, MethodType):
        return value.__self__, value.__func__
    if isinstance(value, FunctionType):
        named = [value.__globals__.get(name) for name in value.__code__.co_names]
        return [*named, *gc.get_referents(*value.__closure__ or ())]
    if isinstance(value, type | ModuleType | Tensor):
        return ()
    return [*_items(value), *getattr(value, "__dict__", {}).values()]
