"""Other libraries' arrays, whose masks, units and sparsity a tensor cannot hold.

They are told by their attributes, so that none of those libraries is imported.
"""

import functools
import sys
from types import FrameType
from typing import Any

import numpy as np

from pullback.core.errors import user_line


def is_xarray(kind: type) -> bool:
    """Whether these are xarray's arrays: a `DataArray` or a `Variable`."""
    return hasattr(kind, "dims") and hasattr(kind, "isel") and hasattr(kind, "dtype")


@functools.lru_cache(maxsize=256)
def is_sparse(kind: type) -> bool:
    """Whether these are sparse matrices: SciPy's, or those of `pb.sparse`."""
    return hasattr(kind, "tocsr") and hasattr(kind, "nnz")


def answer_to_sparse(is_tracked: bool) -> np.ndarray | None:
    """For `__array__`: what makes a SciPy matrix leave its operator to the other operand.

    SciPy does so only for an operand that NumPy takes for one object. None means that no such
    operator is asking. Without `is_tracked` only a product is taken over, so that its result is a
    tensor under `no_grad` too.
    """
    frame: FrameType | None = sys._getframe(1).f_back
    calls, matrix = [], None
    while frame is not None and frame.f_globals.get("__name__", "").startswith("scipy.sparse._"):
        calls.append(frame.f_code.co_name)
        matrix, frame = frame.f_locals.get("self"), frame.f_back
    if not calls:
        return None
    is_product = calls[0] in ("_matmul_dispatch", "dot") and getattr(matrix, "ndim", 0) == 2
    if not (is_tracked or is_product):
        return None
    if calls == ["dot"]:  # a `coo_array` only checks that it gets no single object, and uses `@`
        return np.empty(0, object)
    is_operator = not {"__matmul__", "__mul__", "__truediv__"}.isdisjoint(calls)
    return np.empty((), object) if is_operator else None


def bare(data: Any) -> Any:
    """What holds the numbers of `data`: itself, or the tensor or quantity that it wraps.

    Raises:
        TypeError: It is sparse, or has a mask or a unit that would change a result.
    """
    kind = type(data)
    if is_xarray(kind):
        return data if type(data.data) is np.ndarray else bare(data.data)
    if is_sparse(kind):
        raise TypeError(
            f"A dense array is needed at {user_line()}, and a {kind.__name__} is never made dense "
            "unasked. Use its operators and methods and pb.sparse, or write .toarray()."
        )
    if hasattr(kind, "filled") and np.ma.is_masked(data):
        raise TypeError(
            f"A tensor has no mask, but it is given a masked array at {user_line()}. Write "
            "array.filled(value) or array.compressed()."
        )
    unit = _unit(data)
    if unit is None:
        return data
    if not _is_base_unit(unit):
        raise TypeError(
            f"A tensor has no unit, but it is given a quantity in {unit} at {user_line()}, which "
            "would not be converted. Take the numbers in the unit that you want, with "
            "q.to_value(unit) or pint's q.m_as(unit), or convert all quantities to SI base units."
        )
    return data if isinstance(data, np.ndarray) else data.magnitude


def _unit(data: Any) -> Any:
    if isinstance(data, np.ndarray):
        if hasattr(type(data), "quantity"):  # astropy's table column computes without its unit
            return None
        unit = getattr(data, "unit", None)
        return getattr(data, "units", None) if unit is None else unit
    return data.units if hasattr(type(data), "magnitude") and hasattr(data, "units") else None


def _is_base_unit(unit: Any) -> bool:
    """Whether one of it is one in base units. Arithmetic on such quantities converts nothing."""
    try:
        one = 1.0 * unit
        if hasattr(one, "decompose"):
            return bool(one.decompose().value == 1)
        return bool(one.to_base_units().magnitude == 1)
    except (ArithmeticError, AttributeError, TypeError, ValueError):  # as for degrees Celsius
        return False
