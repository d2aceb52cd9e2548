"""PyTorch's functional interface to gradients."""

from pullback.transforms.backward import backward, grad
from pullback.transforms.function import Function

__all__ = ["Function", "backward", "grad"]
