"""Tells from its reference count that nobody else holds an object, and so could see it change.

Python has no other way to ask. What a count includes differs between versions, so the count to
expect is measured. Where counts mean nothing, every object passes for shared.
"""

import sys
import sysconfig
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

getrefcount: Callable[[Any], int] = getattr(sys, "getrefcount", lambda _: 0)

_NEVER = -1  # equals no count


def _measure() -> int:
    # Without the GIL, counts are deferred, and another thread may take a reference at any time.
    if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        return _NEVER
    holder, items = SimpleNamespace(value=object()), [object()]
    _value, _item = holder.value, items[0]
    alone = getrefcount(holder.value)
    _alias = _value
    is_exact = getrefcount(items[0]) == alone and getrefcount(holder.value) == alone + 1
    return alone if is_exact else _NEVER


# What `getrefcount(holder.value)` or `getrefcount(items[i])` gives when only the holder and one
# assigned local variable have the value. `getrefcount(local)` would not do, nor would a parameter:
# Python 3.14 may load the one and pass the other without counting it.
UNSHARED = _measure()

ARE_COUNTED = UNSHARED != _NEVER


def is_sole_holder(holder: Any, attribute: str) -> bool:
    """Whether nothing but this attribute refers to its value."""
    _value = getattr(holder, attribute)
    return getrefcount(getattr(holder, attribute)) == UNSHARED
