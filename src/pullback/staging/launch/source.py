"""Writes the text of a launcher. Values reach it as constants, so no user's text becomes code."""

import builtins
import contextlib
import functools
import itertools
import marshal
import operator
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from pullback.compiler.program import remembered
from pullback.core.live import undo_all
from pullback.core.mode import mode
from pullback.core.tensor import wrap
from pullback.staging.discovery import places
from pullback.staging.handles import new_handle, plain_array
from pullback.staging.launch import helpers

_LONG_TEXT = 10_000  # characters, whose bytecode is worth keeping on disk

_HELPERS = {
    **{name: value for name, value in vars(helpers).items() if not name.startswith("__")},
    "__builtins__": builtins,  # C code that a launcher calls, such as pickle's, imports through it
    "MISSING": places.MISSING,
    "array": np.array,
    "empty": np.empty,
    "dict_get": dict.get,
    "is_": operator.is_,
    "entry": places.entry,
    "Place": places.Place,
    "undo_all": undo_all,
    "mode": mode,
    "new_handle": new_handle,
    "plain_array": plain_array,
    "ndarray": np.ndarray,
    "store": places.store,
    "wrap": wrap,
}


class Source:
    """The body of `launch(args, kwargs)`, and the constants that it names."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._depth = 1
        self._namespace = dict(_HELPERS)
        self._names: dict[int, tuple[Any, str]] = {}
        self._numbers = itertools.count()
        self._misses = itertools.count(1)
        self.miss_form = "{}"

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(header + ":")
        self._depth += 1
        length = len(self._lines)
        yield
        if len(self._lines) == length:
            self.line("pass")
        self._depth -= 1

    @contextlib.contextmanager
    def recorded(self) -> Iterator[list[str]]:
        """Also lists the lines that are written inside the block, so that they can be repeated."""
        lines: list[str] = []
        start = len(self._lines)
        yield lines
        lines += [text[4 * self._depth :] for text in self._lines[start:]]

    def local(self, expression: str) -> str:
        """Evaluates the expression here, into a new variable."""
        name = f"v{next(self._numbers)}"
        self.line(f"{name} = {expression}")
        return name

    def memory(self) -> str:
        """A global that holds a weak reference between calls. At first it refers to nothing."""
        name = f"m{next(self._numbers)}"
        self._namespace[name] = type(None)
        self._lines.insert(0, f"    global {name}")
        return name

    def knows(self, value: Any) -> bool:
        return id(value) in self._names

    def bind(self, value: Any, name: str) -> None:
        """From here on, a variable stands for the value. The launcher will not keep it alive."""
        self._names[id(value)] = value, name

    def name(self, value: Any) -> str:
        """The variable that stands for the value, or else a constant."""
        if value is None or type(value) is bool:
            return repr(value)
        if not self.knows(value):
            self.bind(value, self.constant(value))
        return self._names[id(value)][1]

    def constant(self, value: Any) -> str:
        name = f"c{next(self._numbers)}"
        self._namespace[name] = value
        return name

    def miss(self, reason: str, is_expected: bool = False, is_replacement: bool = False) -> str:
        """A statement that gives up."""
        miss = helpers.Miss(reason, is_expected, next(self._misses), is_replacement)
        return "return " + self.miss_form.format(self.constant(miss))

    def miss_if(self, condition: str, reason: str, is_expected: bool = False) -> None:
        self.line(f"if {condition}: {self.miss(reason, is_expected)}")

    @property
    def text(self) -> str:
        return sys.intern("\n".join(["def launch(args, kwargs):", *self._lines]))

    def finish(self) -> Callable[..., Any]:
        # A copy, since Python adapts code to the globals that it meets.
        return FunctionType(_compiled(self.text).replace(), self._namespace)


@functools.lru_cache(maxsize=8)
def _compiled(text: str) -> CodeType:
    """Variants that differ only in their shapes have one text."""
    # The file name lies in this package, so that errors skip it to find the user's line.
    make = functools.partial(compile, text, f"{__file__}:launch", "exec")
    if len(text) < _LONG_TEXT:
        module = make()
    else:
        key = sys.version, sys.flags.optimize, make.args
        module = marshal.loads(remembered(lambda: marshal.dumps(make()), *key))
    exec(module, names := {})
    return names["launch"].__code__


def as_tuple(names: Any) -> str:
    return "(" + "".join(f"{name}, " for name in names) + ")"
