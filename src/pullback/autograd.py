"""PyTorch's functional interface to gradients."""

from pullback.transforms.backward import backward, grad

__all__ = ["backward", "grad"]
