"""Optimizers and learning-rate schedules, with PyTorch's names. They work inside `jit`."""

from pullback.optim import lr_scheduler
from pullback.optim.first_order import SGD, Adam, AdamW, RMSprop
from pullback.optim.lbfgs import LBFGS
from pullback.optim.optimizer import Optimizer

__all__ = ["LBFGS", "SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
