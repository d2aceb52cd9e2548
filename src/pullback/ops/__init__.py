"""The primitives, by family, and the NumPy-named functions made from them."""

from pullback.ops import indexing, protocols

__all__ = ["indexing", "protocols"]
