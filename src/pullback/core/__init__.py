"""Tensors, primitives, the tape, and the graph that a capture records."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pullback.core import views as views
