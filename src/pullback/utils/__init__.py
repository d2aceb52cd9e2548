"""PyTorch's address for `pullback.data`: `utils.data`."""

from pullback.utils import data

__all__ = ["data"]
