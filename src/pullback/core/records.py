"""Dataclasses as trees: which of their fields are children, and how one is rebuilt."""

import dataclasses
import enum
import functools
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import numpy as np

_SETTINGS = (int, bool, str, "int", "bool", "str")
_NO_NUMBERS = (str, bool, type, FunctionType, BuiltinFunctionType, np.ufunc, enum.Enum)


@dataclasses.dataclass(frozen=True)
class Record:
    """A dataclass without its children. Calling it with children makes one.

    Attributes:
        names: The fields that are children.
        settings: The other fields, each with its value's type and that value.
    """

    kind: type
    names: tuple[str, ...]
    settings: tuple[tuple[str, type, Any], ...]

    def __call__(self, *children: Any) -> Any:
        # Not by `__init__`, whose checks and conversions are not meant for a gradient.
        made = object.__new__(self.kind)
        for name, *_, value in (*zip(self.names, children), *self.settings):
            object.__setattr__(made, name, value)
        return made


class Unbuilt(NamedTuple):
    """A dataclass as a tuple, for trees that hold others as leaves."""

    record: Record
    children: tuple[Any, ...]


@functools.lru_cache(maxsize=1024)
def _fields(kind: type) -> dict[str, bool] | None:
    """For each field, whether it is declared a setting. None if the class makes no trees."""
    is_plain = kind.__new__ is object.__new__ and not hasattr(kind, "named_parameters")
    if not is_plain or kind.__module__.startswith("pullback."):
        return None
    fields = dataclasses.fields(kind)
    if not all(field.init for field in fields):
        return None
    return {x.name: x.type in _SETTINGS or bool(x.metadata.get("static")) for x in fields}


def record_of(value: Any) -> Record | None:
    """None unless it is a dataclass that holds just what it was given.

    What it had derived from its fields would not follow them, and their gradients would be wrong.
    """
    kind = type(value)
    if not hasattr(kind, "__dataclass_fields__") or (fields := _fields(kind)) is None:
        return None
    if getattr(value, "__dict__", {}).keys() - fields.keys():
        return None
    names, settings = [], []
    for name, is_declared in fields.items():
        held = getattr(value, name)
        is_number = hasattr(held, "dtype") or isinstance(held, float)
        if (is_declared and not is_number) or isinstance(held, _NO_NUMBERS):
            settings.append((name, type(held), held))
        else:
            names.append(name)
    return Record(kind, tuple(names), tuple(settings))
