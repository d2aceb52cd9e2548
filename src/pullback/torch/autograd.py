"""PyTorch's functional interface to gradients."""

from pullback.transforms.backward import grad as grad
