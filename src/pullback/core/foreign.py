"""Other libraries' arrays, whose masks and units a tensor cannot hold.

They are told by their attributes, so that none of those libraries is imported.
"""

from typing import Any

import numpy as np

from pullback.core.errors import user_line


def is_xarray(kind: type) -> bool:
    """Whether these are xarray's arrays: a `DataArray` or a `Variable`."""
    return hasattr(kind, "dims") and hasattr(kind, "isel") and hasattr(kind, "dtype")


def bare(data: Any) -> Any:
    """What holds the numbers of `data`: itself, or the tensor or quantity that it wraps.

    Raises:
        TypeError: It has a mask or a unit that would change a result.
    """
    kind = type(data)
    if is_xarray(kind):
        return data if type(data.data) is np.ndarray else bare(data.data)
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
