"""Optimizers and learning-rate schedules, with PyTorch's names. They work inside `jit`."""

from pullback.optim import lr_scheduler, swa_utils
from pullback.optim.adam_variants import Adamax, NAdam, RAdam
from pullback.optim.adaptive import ASGD, Adadelta, Adagrad, Rprop
from pullback.optim.first_order import SGD, Adam, AdamW, RMSprop
from pullback.optim.lbfgs import LBFGS
from pullback.optim.matrices import Adafactor, Muon
from pullback.optim.optimizer import Optimizer

__all__ = [
    "ASGD", "LBFGS", "SGD", "Adadelta", "Adafactor", "Adagrad", "Adam", "AdamW", "Adamax", "Muon",
    "NAdam", "Optimizer", "RAdam", "RMSprop", "Rprop", "lr_scheduler", "swa_utils",
]  # fmt: skip
