"""The errors that Pullback raises, and how they find the user's line."""

import os
import sys
from typing import NamedTuple

import numpy as np

_LIBRARIES = tuple(
    path + os.sep
    for path in (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(np.__file__))
)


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
    """The innermost running line that belongs to neither Pullback nor NumPy."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)
