"""Learning-rate schedules, with PyTorch's names and formulas.

A schedule is ordinary Python. Inside `jit` its `step` runs again before each compiled call, and
the rate reaches the compiled code as an input, so nothing is recompiled.
"""

import bisect
import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from pullback.core.capture import maker_of, note_made
from pullback.core.live import Undo, host_effect
from pullback.core.mode import suspended
from pullback.core.tensor import Tensor
from pullback.optim.optimizer import Optimizer

__all__ = [
    "ChainedScheduler", "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts",
    "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR", "ReduceLROnPlateau",
    "SequentialLR", "StepLR",
]  # fmt: skip

_NOT_STATE = ("optimizer", "lr_lambdas", "_schedulers")


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise ValueError(message)


def _for_each_group(value: Any, optimizer: Optimizer, name: str) -> list[Any]:
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    _require(len(values) == count, f"{name} has {len(values)} entries for {count} groups.")
    return values


class LRScheduler:
    """The base class of schedules. A subclass defines `get_lr`.

    Args:
        optimizer: Whose groups' rates to set.
        last_epoch: How many steps were taken before, minus one.
    """

    _schedulers: Sequence["LRScheduler"] = ()  # the schedules that this one is made of

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"A schedule needs an optimizer, not {type(optimizer).__name__}.")
        for group in optimizer.param_groups:
            if "initial_lr" not in group:
                _require(last_epoch == -1, "To resume at last_epoch, load the optimizer first.")
                group["initial_lr"] = group["lr"]
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        note_made(self)
        self._start()

    def get_lr(self) -> list[float]:
        """Each group's rate for step number `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr().")

    def get_last_lr(self) -> list[float]:
        """Each group's present rate."""
        return [group["lr"] for group in self.optimizer.param_groups]

    def step(self) -> None:
        """Moves to the next rate. Call it after the optimizer's step."""
        self._step()

    def _step(self, *args: Any) -> None:
        if None in map(maker_of, self._family()):
            host_effect(self._undoably, *args)
        else:
            self._advance(*args)  # each call makes it anew, so only the rates are to be set again

    def _undoably(self, undos: list[Undo], *args: Any) -> None:
        dicts = [*self.optimizer.param_groups, *map(vars, self._family())]
        before = [dict(entries) for entries in dicts]

        def undo() -> None:
            for entries, old in zip(dicts, before):
                dict.update(entries, old)

        undos.append(undo)
        with suspended():
            self._advance(*args)

    def _family(self) -> list["LRScheduler"]:
        return [self, *(member for part in self._schedulers for member in part._family())]

    def _start(self) -> None:
        self._advance()

    def _advance(self) -> None:
        self.last_epoch += 1
        self._set(self.get_lr())

    def _set(self, rates: Iterable[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates):
            group["lr"] = rate

    def _scaled(self, factor: float) -> list[float]:
        """Scaling the present rate, rather than the first, lets schedules be combined."""
        return [rate * factor for rate in self.get_last_lr()]

    def state_dict(self) -> dict[str, Any]:
        """The schedule's settings and position, and the present rates. Functions are left out."""
        state = {k: v for k, v in vars(self).items() if k not in _NOT_STATE and not callable(v)}
        if self._schedulers:
            state["_schedulers"] = [part.state_dict() for part in self._schedulers]
        return {**copy.deepcopy(state), "_last_lr": self.get_last_lr()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continues from a `state_dict`. If that does not fit, nothing is changed."""
        for schedule, state in self._matched(state_dict):
            own = {k: v for k, v in state.items() if k not in ("_schedulers", "_last_lr")}
            vars(schedule).update(copy.deepcopy(own))
        self._set(state_dict["_last_lr"])

    def _matched(self, state: Mapping[str, Any]) -> list[tuple["LRScheduler", Mapping[str, Any]]]:
        own, name = self.state_dict(), type(self).__name__
        _require(
            set(state) == set(own),
            f"This is no state of {name}: it lacks {sorted(set(own) - set(state))} and has the "
            f"unexpected {sorted(set(state) - set(own))}.",
        )
        for key, what in (("_last_lr", "groups"), ("_schedulers", "schedules")):
            saved, wanted = len(state.get(key, ())), len(own.get(key, ()))
            _require(saved == wanted, f"The saved {name} has {saved} {what}, not {wanted}.")
        parts = zip(self._schedulers, state.get("_schedulers", ()))
        return [(self, state), *(pair for part, saved in parts for pair in part._matched(saved))]


class LambdaLR(LRScheduler):
    """The first rate times `lr_lambda(step)`. A list gives one function for each group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = _for_each_group(lr_lambda, optimizer, "lr_lambda")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * f(self.last_epoch) for base, f in zip(self.base_lrs, self.lr_lambdas)]


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        _require(step_size > 0, f"step_size must be positive, not {step_size}.")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return self._scaled(self.gamma if due else 1)


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the milestones."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma ** self.milestones.count(self.last_epoch))


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _start(self) -> None:
        self.last_epoch += 1  # the rate, first or loaded, is already right

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma)


class ConstantLR(LRScheduler):
    """Multiplies the rate by `factor` for the first `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        _require(0 < factor <= 1, f"factor must be in (0, 1], not {factor}.")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        power = (self.last_epoch == 0) - (self.last_epoch == self.total_iters)
        return self._scaled(self.factor**power)


class LinearLR(LRScheduler):
    """Multiplies the rate by a factor that moves in a line over `total_iters` steps: a warm-up."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        _require(0 < start_factor <= 1, f"start_factor must be in (0, 1], not {start_factor}.")
        _require(0 <= end_factor <= 1, f"end_factor must be in [0, 1], not {end_factor}.")
        self.start_factor, self.end_factor = start_factor, end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch == 0 or self.last_epoch > self.total_iters:
            return self._scaled(1 if self.last_epoch else self.start_factor)
        now, before = (
            self.start_factor * (self.total_iters - step) + self.end_factor * step
            for step in (self.last_epoch, self.last_epoch - 1)
        )
        return self._scaled(now / before)


def _cosine(progress: float) -> float:
    """Falls from 1 to 0 as the progress goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine wave of `T_max` steps."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        _require(T_max > 0, f"T_max must be positive, not {T_max}.")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _start(self) -> None:
        self.last_epoch += 1  # the rate, first or loaded, is already right

    def get_lr(self) -> list[float]:
        now, before = (_cosine((self.last_epoch - back) / self.T_max) for back in (0, 1))
        rates, floor = self.get_last_lr(), self.eta_min
        if before == 0:  # at the bottom of the wave there is nothing left to scale
            return [rate + (base - floor) * now for rate, base in zip(rates, self.base_lrs)]
        return [floor + (rate - floor) * now / before for rate in rates]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosine annealing that restarts after `T_0` steps, each time for `T_mult` times as long."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        _require(T_0 >= 1 and T_mult >= 1, f"T_0 and T_mult must be positive, not {T_0, T_mult}.")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, period = self.last_epoch, self.T_0
        while step >= period and self.T_mult > 1:
            step, period = step - period, period * self.T_mult
        height = _cosine(step % period / period)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]


def _check_parts(schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> Optimizer:
    _require(len(schedulers) > 0, "At least one schedule is needed.")
    optimizer = optimizer or schedulers[0].optimizer
    for part in schedulers:
        _require(part.optimizer is optimizer, "The schedules must share one optimizer.")
        _require(not isinstance(part, ReduceLROnPlateau), "Step ReduceLROnPlateau on its own.")
    return optimizer


class SequentialLR(LRScheduler):
    """Follows one schedule after another, and moves on at each of the milestones."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        _require(
            len(milestones) == len(schedulers) - 1 and list(milestones) == sorted(milestones),
            f"{len(schedulers)} schedules need {len(schedulers) - 1} rising milestones, not "
            f"{milestones}.",
        )
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        super().__init__(_check_parts(schedulers, optimizer), last_epoch)

    def _start(self) -> None:
        steps, self.last_epoch = self.last_epoch + 2, -1
        for _ in range(steps):
            self._advance()

    def _advance(self) -> None:
        self.last_epoch += 1
        part = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in (0, *self._milestones):
            self._set(self.base_lrs)
            part.last_epoch = -1
            part._start()
        else:
            part._advance()


class ChainedScheduler(LRScheduler):
    """Applies several schedules at every step."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        self._schedulers, self.optimizer = list(schedulers), _check_parts(schedulers, optimizer)
        self.last_epoch = 0
        note_made(self)

    def _start(self) -> None:
        self.last_epoch = 0
        for part in self._schedulers:
            part.last_epoch = -1
            part._start()

    def _advance(self) -> None:
        self.last_epoch += 1
        for part in self._schedulers:
            part._advance()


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
        _require(0 <= factor < 1, f"factor must be in [0, 1), not {factor}.")
        _require(mode in ("min", "max"), f"mode is 'min' or 'max', not {mode!r}.")
        _require(threshold_mode in ("rel", "abs"), "threshold_mode is 'rel' or 'abs'.")
        self.optimizer, self.mode, self.factor, self.eps = optimizer, mode, factor, eps
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.patience, self.cooldown = patience, cooldown
        self.min_lrs = _for_each_group(min_lr, optimizer, "min_lr")
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        note_made(self)

    def step(self, metrics: Any) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Notes the latest metric. Inside `jit` that must be a float argument, not a tensor."""
        self._step(metrics.item() if isinstance(metrics, Tensor) else metrics)

    def _advance(self, metric: float) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        metric, sign = float(metric), -1 if self.mode == "min" else 1
        margin = sign * self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if sign * metric > sign * bar:
            self.best, self.num_bad_epochs = metric, 0
        if self.cooldown_counter > 0:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lowered = map(max, self._scaled(self.factor), self.min_lrs)
            pairs = zip(self.get_last_lr(), lowered)
            self._set(new if old - new > self.eps else old for old, new in pairs)
