"""Who asked for an operation on a labelled tensor: the user, Pullback, or the labels' library."""

import sys
from types import FrameType
from typing import Any

# What lies between the line that asks for an op and the op.
_PASSAGES = (
    "pullback.core.dispatch", "pullback.core.labelled.", "pullback.core.methods.",
    "pullback.core.primitive", "pullback.core.tensor", "pullback.ops.contract.products",
    "pullback.ops.elementwise.family", "pullback.ops.index.writing",
    "pullback.ops.numpy_api.protocols", "pullback.ops.numpy_api.ufuncs",
)  # fmt: skip


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def caller() -> FrameType:
    """The frame that asked for the op that is running."""
    frame = sys._getframe(1)
    while frame.f_back is not None and _module(frame).startswith(_PASSAGES):
        frame = frame.f_back
    return frame


def package(frame: FrameType) -> str:
    """The top-level package whose code a frame runs."""
    return _module(frame).partition(".")[0]


def receiver(frame: FrameType) -> Any:
    """The object through whose method the frame's library was entered, or None."""
    libraries = (package(frame), "numpy")
    while frame.f_back is not None and package(frame.f_back) in libraries:
        frame = frame.f_back
    return frame.f_locals.get("self")
