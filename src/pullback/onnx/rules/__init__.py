"""How each primitive is written in ONNX, by family. `table` holds the rules and walks a graph."""

from pullback.onnx.rules import (  # noqa: F401  importing a family adds its rules
    arithmetic,
    control,
    indexing,
    networks,
    reductions,
    shapes,
    transcendental,
)
from pullback.onnx.rules.table import can_write, is_real, write_graph

__all__ = ["can_write", "is_real", "write_graph"]
