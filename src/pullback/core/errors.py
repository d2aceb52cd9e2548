"""The errors that Pullback raises, and how they find the user's line."""

import os
import sys
import warnings
from typing import NamedTuple

import numpy as np

_LIBRARIES = tuple(
    path + os.sep
    for path in (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(np.__file__))
)

# Code that stands between the user's and ours: mostly libraries whose arrays may be operands.
_IN_BETWEEN = frozenset({"astropy", "copy", "pandas", "pint", "scipy", "xarray"})


class ShapeError(ValueError):
    """The operands' shapes do not fit the operation."""


class GradientError(RuntimeError):
    """A gradient cannot be computed as asked, or would be lost."""


class CaptureError(RuntimeError):
    """The code does something that a captured graph cannot repeat."""


class Line(NamedTuple):
    """A line of the user's source code."""

    file: str
    number: int

    def __str__(self) -> str:
        import linecache

        text = linecache.getline(self.file, self.number).strip()
        return f"{self.file}:{self.number}" + (f" ({text})" if text else "")


def user_line() -> Line:
    """The innermost running line that belongs to neither Pullback nor a library of arrays."""
    frame = sys._getframe(1)
    while frame.f_back is not None and (
        frame.f_code.co_filename.startswith(_LIBRARIES)
        or frame.f_globals.get("__name__", "").partition(".")[0] in _IN_BETWEEN
    ):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


def warn_user(message: str) -> None:
    """Warns from the user's line, however deep in the library this is called."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
