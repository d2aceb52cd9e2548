"""Tells the user's code, which `jit` looks into, from that of installed libraries."""

import os
import site
import sys
import sysconfig
from types import FrameType, FunctionType, ModuleType
from typing import Any

from pullback.staging.discovery.objects import package_of

_INSTALLED = (
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")),
    *(path + os.sep for path in (*site.getsitepackages(), site.getusersitepackages())),
    "<frozen",
)
_NEVER_THE_USERS = ("pullback", "numpy", "scipy", "builtins")


class User:
    """The author of a compiled function, whose own package may be installed like any other."""

    def __init__(self, function: Any) -> None:
        self._package = package_of(function)

    def wrote(self, thing: FunctionType | FrameType | ModuleType | type) -> bool:
        if isinstance(thing, type):
            module = sys.modules.get(thing.__module__)
            return module is None or self.wrote(module)
        if isinstance(thing, ModuleType):
            names = vars(thing)
            file = names.get("__file__") or ("<frozen" if names.get("__spec__") else "")
        elif isinstance(thing, FrameType):
            names, file = thing.f_globals, thing.f_code.co_filename
        else:
            names, file = thing.__globals__, thing.__code__.co_filename
        package = (names.get("__name__") or "").partition(".")[0]
        if package in _NEVER_THE_USERS:
            return False
        return package in (self._package, "__main__") or not file.startswith(_INSTALLED)
