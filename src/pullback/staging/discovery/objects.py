"""Looks inside Python objects, for their attributes and for the code that they pass a call to."""

import array
import functools
import inspect
import weakref
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np


def attributes_of(owner: Any) -> dict[str, Any] | None:
    own = getattr(owner, "__dict__", None)
    return own if isinstance(own, dict) else None


def classes_of(owner: Any) -> tuple[type, ...]:
    """The classes in which an attribute of this object, or of this class, is looked up."""
    return inspect.getmro(owner if isinstance(owner, type) else type(owner))


def is_array_like(value: Any) -> bool:
    """Whether NumPy can read the object's numbers without going through them one by one."""
    if isinstance(value, array.array | bytearray | memoryview):
        return True
    return hasattr(type(value), "__array__") and not isinstance(value, type)


def functions_of(member: Any) -> list[FunctionType]:
    """The functions behind a method or a property, and each decorator's around them."""
    if isinstance(member, property):
        return [*functions_of(member.fget), *functions_of(member.fset)]
    if isinstance(member, staticmethod | classmethod):
        return functions_of(member.__func__)
    if isinstance(member, functools.partialmethod | functools.singledispatchmethod):
        return functions_of(member.func)
    inner = (attributes_of(member) or {}).get("__wrapped__")
    functions = [member] if type(member) is FunctionType else []
    return functions if inner is None else functions + functions_of(inner)


def overloads_of(member: Any) -> MappingProxyType[type, Any] | None:
    """What is registered with a single-dispatch function or method."""
    if isinstance(member, functools.singledispatchmethod):
        member = member.dispatcher
    registry = vars(member).get("registry") if type(member) is FunctionType else None
    return registry if type(registry) is MappingProxyType else None


def reached_by_calling(value: Any) -> list[Any]:
    """What a bound method or a wrapper object, such as a compiled function, calls or returns."""
    if type(value) is MethodType:
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, np.vectorize):
        return [value.pyfunc]
    if isinstance(value, weakref.ref):
        return [value()]
    if inspect.isbuiltin(value):
        return [] if isinstance(value.__self__, ModuleType) else [value.__self__]
    own = attributes_of(value) or {}
    return [own["__wrapped__"]] if "__wrapped__" in own else []


def package_of(thing: Any) -> str:
    """The top-level package that defines a function or a class."""
    return (getattr(thing, "__module__", None) or "").partition(".")[0]
