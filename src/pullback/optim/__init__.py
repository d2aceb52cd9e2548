"""Optimizers and learning-rate schedules, with PyTorch's names. They work inside `jit`."""

from pullback.optim.first_order import SGD, Adam, AdamW, RMSprop
from pullback.optim.optimizer import Optimizer

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop"]
