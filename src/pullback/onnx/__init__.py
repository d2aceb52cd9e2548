"""Exporting a function, a module or a gradient as an ONNX model.

`exporting` runs the stages in order. `capturing` records the call, with `symbols` in place of the
dynamic sizes, once for each of the `cases` that the code tells apart. `preparing` leaves only the
ops that have `rules`, with `expressions` for sizes and loops for `matrices`, and `comparing` finds
the cases that one graph serves. The rules make nodes through a `writer`, and `files` alone imports
the `onnx` package.
"""

from pullback.onnx.errors import ExportError
from pullback.onnx.exporting import export

__all__ = ["ExportError", "export"]
