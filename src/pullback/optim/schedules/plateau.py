"""The schedule that follows a metric."""

import math
from collections.abc import Sequence
from typing import Any

from pullback.core.capture import note_made
from pullback.core.tensor import Tensor
from pullback.optim.optimizer import Optimizer
from pullback.optim.schedules.base import LRScheduler, for_each_group, require


class ReduceLROnPlateau(LRScheduler):
    """Lowers the rate when a metric has stopped improving.

    Args:
        optimizer: Whose groups' rates to set.
        mode: "min" if a lower metric is better, else "max".
        factor: What the rate is multiplied by.
        patience: How many steps without improvement are tolerated.
        threshold: The smallest change that counts as an improvement.
        threshold_mode: "rel" if that is a share of the best metric, else "abs".
        cooldown: How many steps after a reduction are not counted.
        min_lr: The lowest rate, for all groups or for each.
        eps: A smaller reduction than this is not made.
    """

    _optional = ("default_min_lr", "mode_worse")
    default_min_lr: Any = None  # for groups that are added later

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0.0,
        eps: float = 1e-8,
    ) -> None:
        require(0 <= factor < 1, f"factor must be in [0, 1), not {factor}.")
        require(mode in ("min", "max"), f"mode is 'min' or 'max', not {mode!r}.")
        require(threshold_mode in ("rel", "abs"), "threshold_mode is 'rel' or 'abs'.")
        self.optimizer, self.mode, self.factor, self.eps = optimizer, mode, factor, eps
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.patience, self.cooldown = patience, cooldown
        self.min_lrs = for_each_group(min_lr, optimizer, "min_lr")
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self._last_lr = self._rates()
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        note_made(self)

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Notes the latest metric. Inside `jit` that must be a float argument, not a tensor."""
        metric = float(metrics.item() if isinstance(metrics, Tensor) else metrics)
        sign = -1 if self.mode == "min" else 1
        margin = sign * self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if sign * metric > sign * bar:
            self.best, self.num_bad_epochs = metric, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            self._lower()
        self._last_lr = self._rates()

    @property
    def in_cooldown(self) -> bool:
        """Whether steps are not being counted, after a reduction."""
        return self.cooldown_counter > 0

    def _lower(self) -> None:
        if len(self.min_lrs) != len(self.optimizer.param_groups):
            floors = self.min_lrs if self.default_min_lr is None else self.default_min_lr
            self.min_lrs = for_each_group(floors, self.optimizer, "min_lr")
        lowered = map(max, self._scaled(self.factor), self.min_lrs)
        self._set(new if old - new > self.eps else old for old, new in zip(self._rates(), lowered))
