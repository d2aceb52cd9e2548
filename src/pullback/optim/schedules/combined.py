"""Schedules that are made of others."""

import bisect
from collections.abc import Sequence
from typing import Any

from pullback.core.capture import note_made
from pullback.optim.optimizer import Optimizer
from pullback.optim.schedules.base import LRScheduler, require
from pullback.optim.schedules.plateau import ReduceLROnPlateau


class _Combined(LRScheduler):
    _optional = ("base_lrs", "last_epoch")

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        require(len(schedulers) > 0, "At least one schedule is needed.")
        self._schedulers, self.optimizer = list(schedulers), optimizer or schedulers[0].optimizer
        for part in schedulers:
            require(part.optimizer is self.optimizer, "The schedules must share one optimizer.")
            require(not isinstance(part, ReduceLROnPlateau), "Step ReduceLROnPlateau on its own.")
        self.last_epoch, self._last_lr = 0, self._rates()
        note_made(self)

    def _update_lr(self, epoch: Any = None) -> None:
        if epoch is not None:
            raise TypeError(f"{type(self).__name__}.step takes no epoch.")
        self.last_epoch += 1
        self._step_parts()
        self._last_lr = self._rates()

    def _step_parts(self) -> None:
        raise NotImplementedError

    def _first_parts(self) -> Sequence[LRScheduler]:
        raise NotImplementedError

    def _restart(self) -> None:
        """Goes back to step 0, from the optimizer's first rates."""
        self._set(group["initial_lr"] for group in self.optimizer.param_groups)
        self._initial_step()

    def _initial_step(self) -> None:
        self.last_epoch = 0
        for part in self._first_parts():
            part.last_epoch = -1
            part._initial_step()
        self._last_lr = self._rates()


class SequentialLR(_Combined):
    """Follows one schedule after another, and moves on at each of the milestones."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        require(
            len(milestones) == len(schedulers) - 1 and list(milestones) == sorted(milestones),
            f"{len(schedulers)} schedules need {len(schedulers) - 1} rising milestones, not "
            f"{milestones}.",
        )
        super().__init__(schedulers, optimizer)
        self._milestones = list(milestones)
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self._restart()
        self._resume_at(last_epoch)

    def _resume_at(self, last_epoch: int) -> None:
        for _ in range(last_epoch + 1):
            self._update_lr()

    def _first_parts(self) -> Sequence[LRScheduler]:
        return [self._schedulers[bisect.bisect_right(self._milestones, 0)]]

    def _step_parts(self) -> None:
        part = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch not in self._milestones:
            part.step()
        elif isinstance(part, _Combined):
            part._restart()
        else:
            part._update_lr(0)


class ChainedScheduler(_Combined):
    """Applies several schedules at every step."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(schedulers, optimizer)

    def _first_parts(self) -> Sequence[LRScheduler]:
        return self._schedulers

    def _step_parts(self) -> None:
        for part in self._schedulers:
            part.step()
