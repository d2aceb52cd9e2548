"""`torch.optim.lr_scheduler`: Pullback's schedules, which differ only in how they resume."""

from collections.abc import Sequence

from pullback.optim import lr_scheduler as plain
from pullback.torch._spelling import absent

__all__ = [
    "ChainedScheduler", "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts",
    "CyclicLR", "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR",
    "MultiplicativeLR", "OneCycleLR", "PolynomialLR", "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip


class LRScheduler(plain.LRScheduler):
    """The base class of schedules. Loading one leaves the rates to the optimizer's own state."""

    def _resume_rates(self, rates: Sequence[float]) -> None:
        pass


_LRScheduler = LRScheduler


class CosineAnnealingWarmRestarts(plain.CosineAnnealingWarmRestarts, LRScheduler):
    """Cosine annealing with restarts. A given `last_epoch` counts within the first period."""

    def _resume_at(self, last_epoch: int) -> None:
        self.T_cur, self.T_i = last_epoch, self.T_0


class SequentialLR(plain.SequentialLR, LRScheduler):
    """One schedule after another. A given `last_epoch` only brings the milestones nearer."""

    def _resume_at(self, last_epoch: int) -> None:
        self.last_epoch = last_epoch + 1
        for part in self._schedulers:
            if part not in self._first_parts():
                part.last_epoch = -1


class ChainedScheduler(plain.ChainedScheduler, LRScheduler):
    __doc__ = plain.ChainedScheduler.__doc__


class ConstantLR(plain.ConstantLR, LRScheduler):
    __doc__ = plain.ConstantLR.__doc__


class CosineAnnealingLR(plain.CosineAnnealingLR, LRScheduler):
    __doc__ = plain.CosineAnnealingLR.__doc__


class CyclicLR(plain.CyclicLR, LRScheduler):
    __doc__ = plain.CyclicLR.__doc__


class ExponentialLR(plain.ExponentialLR, LRScheduler):
    __doc__ = plain.ExponentialLR.__doc__


class LambdaLR(plain.LambdaLR, LRScheduler):
    __doc__ = plain.LambdaLR.__doc__


class LinearLR(plain.LinearLR, LRScheduler):
    __doc__ = plain.LinearLR.__doc__


class MultiplicativeLR(plain.MultiplicativeLR, LRScheduler):
    __doc__ = plain.MultiplicativeLR.__doc__


class MultiStepLR(plain.MultiStepLR, LRScheduler):
    __doc__ = plain.MultiStepLR.__doc__


class OneCycleLR(plain.OneCycleLR, LRScheduler):
    __doc__ = plain.OneCycleLR.__doc__


class PolynomialLR(plain.PolynomialLR, LRScheduler):
    __doc__ = plain.PolynomialLR.__doc__


class ReduceLROnPlateau(plain.ReduceLROnPlateau, LRScheduler):
    __doc__ = plain.ReduceLROnPlateau.__doc__


class StepLR(plain.StepLR, LRScheduler):
    __doc__ = plain.StepLR.__doc__


__getattr__ = absent(__name__)
