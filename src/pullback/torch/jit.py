"""TorchScript's markers. Scripting changes no number, so code stays Python. See `compile`."""

from typing import Any, Final

from pullback.torch._spelling import absent
from pullback.torch.nn import Module

__all__ = [
    "Final",
    "ScriptModule",
    "annotate",
    "export",
    "ignore",
    "is_scripting",
    "is_tracing",
    "script",
    "script_method",
    "unused",
]

__getattr__ = absent(__name__)


def script(obj: Any) -> Any:
    """The function, class or module as it is."""
    return obj


export = script_method = unused = script


class ScriptModule(Module):
    """An ordinary module."""


def ignore(drop: Any = False) -> Any:
    """A decorator, with or without parentheses, that leaves a function as it is."""
    return drop if callable(drop) else script


def annotate(the_type: Any, the_value: Any) -> Any:
    """The value."""
    return the_value


def is_scripting() -> bool:
    """Never."""
    return False


is_tracing = is_scripting
