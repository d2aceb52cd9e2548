"""The primitives, by family, and the NumPy-named functions made from them."""

from pullback.ops import dtypes, indexing, protocols, ufuncs

__all__ = ["dtypes", "indexing", "protocols", "ufuncs"]
