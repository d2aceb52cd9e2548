"""The primitives, by family, and the NumPy-named functions made from them."""

from pullback.ops import dtypes, identity, indexing, protocols, torch_keywords, ufuncs

__all__ = ["dtypes", "identity", "indexing", "protocols", "torch_keywords", "ufuncs"]
