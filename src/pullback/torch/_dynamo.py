"""The hints that programs give to PyTorch's compiler. None of them changes a number."""

from types import SimpleNamespace
from typing import Any

from pullback.torch._spelling import absent
from pullback.torch.compiler import disable, is_compiling, reset

__all__ = [
    "allow_in_graph", "config", "disable", "graph_break", "is_compiling", "mark_dynamic",
    "mark_static", "maybe_mark_dynamic", "reset",
]  # fmt: skip

__getattr__ = absent(__name__)

config = SimpleNamespace()  # it takes any setting


def allow_in_graph(fn: Any) -> Any:
    """The function as it is, since any may be captured."""
    return fn


def graph_break(msg: str = "") -> None:
    """Does nothing."""


def mark_dynamic(t: Any, index: Any = None, **bounds: Any) -> None:
    """Does nothing: `compile` finds the sizes that vary."""


maybe_mark_dynamic = mark_static = mark_dynamic
