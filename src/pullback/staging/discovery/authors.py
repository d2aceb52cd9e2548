"""Whose code is watched, and what may be assumed of the code that is not."""

import builtins
import enum
import functools
import os
import site
import sys
import sysconfig
from types import FunctionType, ModuleType
from typing import Any


class Author(enum.Enum):
    USER = enum.auto()
    LIBRARY = enum.auto()  # watched too, but its caches and its iterators are its own affair
    STANDARD = enum.auto()  # like a library, unless it is Pullback that calls it
    PULLBACK = enum.auto()  # tells the capture by itself what it reads
    UNWATCHED = enum.auto()  # may read all that it is given: C, NumPy, most of the standard library
    OUTPUT = enum.auto()  # talks to people or to other threads, and holds nothing of the result


WATCHED = (Author.USER, Author.LIBRARY, Author.STANDARD)

IS_C = 1 << 8  # the flag of a class that cannot be changed
_INSTALLED = (
    *(sysconfig.get_path(name) + os.sep for name in ("purelib", "platlib")),
    *(path + os.sep for path in (*site.getsitepackages(), site.getusersitepackages())),
)
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, "<frozen")
_NUMERICAL = ("llvmlite", "ml_dtypes", "numpy", "opt_einsum", "pandas", "scipy", "xarray")
_BY_PACKAGE = {
    # The parts of the standard library that hold users' state or pass their calls on.
    **dict.fromkeys((
        "argparse", "collections", "configparser", "contextlib", "copy", "dataclasses", "enum",
        "functools", "logging", "os", "types", "weakref", "_collections_abc", "_weakrefset",
    ), Author.STANDARD),
    **dict.fromkeys((
        "asyncio", "bdb", "concurrent", "matplotlib", "multiprocessing", "pdb", "pprint", "queue",
        "rich", "socket", "subprocess", "threading", "tqdm", "traceback", "unittest", "warnings",
        "_queue", "_socket", "_thread", "_warnings",
    ), Author.OUTPUT),
}  # fmt: skip


@functools.lru_cache(maxsize=4096)
def author(module: str, file: str) -> Author:
    """Who wrote the module of this name. Without a file, it is written in C."""
    package = module.partition(".")[0]
    if package == "pullback":
        return Author.PULLBACK
    if not file or file.endswith((".so", ".pyd")) or module.startswith("namedtuple_"):
        return Author.OUTPUT if _BY_PACKAGE.get(package) is Author.OUTPUT else Author.UNWATCHED
    if package in _NUMERICAL:  # wherever they lie: a cluster puts them on PYTHONPATH
        return Author.UNWATCHED
    if package == "__main__" or not file.startswith((*_INSTALLED, *_STANDARD_LIBRARY)):
        return Author.USER
    return _BY_PACKAGE.get(
        package, Author.LIBRARY if file.startswith(_INSTALLED) else Author.UNWATCHED
    )


def author_of(thing: Any) -> Author:
    """Who wrote a function, a class or a module."""
    kind = type(thing)
    if kind is FunctionType:
        names, file = thing.__globals__, thing.__code__.co_filename
    elif issubclass(kind, ModuleType):
        names = vars(thing)
        file = "" if names.get("__spec__") else "<made at run time>"
    elif not issubclass(kind, type) or thing.__flags__ & IS_C:
        return author(package_of(thing), "")
    else:
        module = sys.modules.get(thing.__module__)
        return Author.USER if module in (None, builtins) else author_of(module)
    return author(str(names.get("__name__")), names.get("__file__") or file)


def is_watched(kind: type, method: str) -> bool:
    """Whether the class has this method from code that is watched."""
    return author_of(getattr(kind, method, None)) in WATCHED


def package_of(thing: Any) -> str:
    """The top-level package that defines a function or a class."""
    return str(getattr(thing, "__module__", None) or type(thing).__module__).partition(".")[0]
