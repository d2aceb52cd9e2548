"""Learning-rate schedules, with PyTorch's names and formulas.

A schedule is ordinary Python. Inside `jit` its `step` runs again before each compiled call, and
the rate reaches the compiled code as an input, so nothing is recompiled.
"""

from pullback.optim.schedules.base import LRScheduler
from pullback.optim.schedules.combined import ChainedScheduler, SequentialLR
from pullback.optim.schedules.cyclic import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from pullback.optim.schedules.plateau import ReduceLROnPlateau
from pullback.optim.schedules.simple import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiplicativeLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)

__all__ = [
    "ChainedScheduler", "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts",
    "CyclicLR", "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR",
    "MultiplicativeLR", "OneCycleLR", "PolynomialLR", "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip

_LRScheduler = LRScheduler  # the name that older programs subclass
