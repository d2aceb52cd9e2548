"""Schedules whose rate rises again."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pullback.optim.optimizer import Optimizer
from pullback.optim.schedules.base import LRScheduler, cosine, for_each_group, groups_of, require

PerGroup = float | Sequence[float]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosine annealing that restarts after `T_0` steps, each time for `T_mult` times as long.

    `step(epoch + i / batches)` moves by fractions.

    Attributes:
        T_cur: The steps since the last restart.
        T_i: The steps from that restart to the next.
    """

    _optional = ("T_cur", "T_i")

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        require(T_0 >= 1 and T_mult >= 1, f"T_0 and T_mult must be positive, not {T_0, T_mult}.")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self._resume_at(last_epoch)
        super().__init__(optimizer, last_epoch)

    def _resume_at(self, last_epoch: int) -> None:
        self._locate(last_epoch)

    def _locate(self, epoch: float) -> None:
        self.T_cur, self.T_i = epoch, self.T_0
        while self.T_cur >= self.T_i:
            self.T_cur = self.T_cur - self.T_i if self.T_mult > 1 else self.T_cur % self.T_i
            self.T_i *= self.T_mult

    def _update_lr(self, epoch: Any = None) -> None:
        if epoch is None:
            self.last_epoch += 1
            self.T_cur = self.T_cur + 1 if self.last_epoch else 0
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            require(epoch >= 0, f"epoch cannot be {epoch}.")
            self.last_epoch = math.floor(epoch)
            self._locate(epoch)
        self._follow(self.get_lr)

    def get_lr(self) -> list[float]:
        height = cosine(self.T_cur / self.T_i)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def _load(self, state: Mapping[str, Any]) -> None:
        super()._load(state)
        if "T_cur" not in state:
            self._locate(self.last_epoch)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "T_cur" not in state:
            self._locate(self.last_epoch)


def _momentum_bounds(optimizer: Optimizer, low: PerGroup, high: PerGroup) -> list[list[float]]:
    require(
        "momentum" in optimizer.defaults or "betas" in optimizer.defaults,
        f"{type(optimizer).__name__} has no momentum to cycle. Pass cycle_momentum=False.",
    )
    return [
        for_each_group(low, optimizer, "base_momentum"),
        for_each_group(high, optimizer, "max_momentum"),
    ]


def _note_bounds(optimizer: Optimizer, lows: list[float], highs: list[float]) -> None:
    for group, low, high in zip(optimizer.param_groups, lows, highs):
        group["base_momentum"], group["max_momentum"] = low, high


def _set_momentum(group: dict[str, Any], momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    else:
        group["momentum"] = momentum


class CyclicLR(LRScheduler):
    """Moves the rate up and down in straight lines, and the momentum the other way.

    Args:
        optimizer: Whose groups' rates to set.
        base_lr: The rate at the bottom of a cycle.
        max_lr: The rate at its top, before scaling.
        step_size_up: The steps of a rise.
        step_size_down: The steps of a fall; by default as many.
        mode: The height stays ("triangular"), halves with each cycle ("triangular2"), or is
            multiplied by `gamma` at each step ("exp_range").
        gamma: See `mode`.
        scale_fn: Gives the height instead, between 0 and 1.
        scale_mode: Whether that takes the number of the "cycle" or of the "iterations".
        cycle_momentum: Sets the momentum, or the first beta, too.
        base_momentum: The momentum at the top of a cycle.
        max_momentum: The momentum at its bottom.
        last_epoch: How many steps were taken before, minus one.
    """

    _optional = ("use_beta1", "_scale_fn_custom")

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        modes = ("triangular", "triangular2", "exp_range")
        require(mode in modes or scale_fn is not None, f"mode is one of {modes}, not {mode!r}.")
        require(scale_mode in ("cycle", "iterations"), "scale_mode is 'cycle' or 'iterations'.")
        require(step_size_up > 0, f"step_size_up must be positive, not {step_size_up}.")
        bottoms = for_each_group(base_lr, optimizer, "base_lr")
        self.max_lrs = for_each_group(max_lr, optimizer, "max_lr")
        self.total_size = step_size_up + (
            step_size_up if step_size_down is None else step_size_down
        )
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self.cycle_momentum = mode, gamma, cycle_momentum
        self.scale_mode = scale_mode if scale_fn else "iterations" if mode == modes[2] else "cycle"
        if scale_fn is not None:
            self.scale_fn = scale_fn  # pyright: ignore[reportAttributeAccessIssue]
        if cycle_momentum:
            bounds = _momentum_bounds(optimizer, base_momentum, max_momentum)
            self.base_momentums, self.max_momentums = bounds
            _note_bounds(optimizer, *bounds)
        for group, rate in zip(optimizer.param_groups, bottoms) if last_epoch == -1 else ():
            group["lr"] = rate
        super().__init__(optimizer, last_epoch)
        self.base_lrs = bottoms

    def scale_fn(self, x: float) -> float:
        """The height of cycle `x`, or at step `x`."""
        if self.mode == "exp_range":
            return self.gamma**x
        return 0.5 ** (x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[float]:
        done, steps = divmod(self.last_epoch, self.total_size)
        place, top = steps / self.total_size, self.step_ratio
        height = place / top if place <= top else (1 - place) / (1 - top)
        height *= self.scale_fn(int(done) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            bounds = zip(self.optimizer.param_groups, self.base_momentums, self.max_momentums)
            for group, low, high in bounds:
                _set_momentum(group, high - (high - low) * height)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs)]


class OneCycleLR(LRScheduler):
    """Raises the rate to `max_lr` and lowers it far below its start. The momentum mirrors it.

    Args:
        optimizer: Whose groups' rates to set.
        max_lr: The highest rate.
        total_steps: The length of the run, or else `epochs * steps_per_epoch`.
        epochs: See `total_steps`.
        steps_per_epoch: See `total_steps`.
        pct_start: The share of the run in which the rate rises.
        anneal_strategy: The shape of each phase: "cos" or "linear".
        cycle_momentum: Sets the momentum, or the first beta, too.
        base_momentum: The momentum at the highest rate.
        max_momentum: The momentum at the start and the end.
        div_factor: `max_lr` over the first rate.
        final_div_factor: The first rate over the last.
        three_phase: Falls back to the first rate as fast as it rose, and only then below it.
        last_epoch: How many steps were taken before, minus one.
    """

    _optional = ("use_beta1",)

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = total = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        require(total > 0, "OneCycleLR needs total_steps, or epochs and steps_per_epoch, above 0.")
        require(0 <= pct_start <= 1, f"pct_start must be in [0, 1], not {pct_start}.")
        require(anneal_strategy in ("cos", "linear"), "anneal_strategy is 'cos' or 'linear'.")
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        self._schedule_phases = _phases(pct_start * total - 1, total - 1, three_phase)
        tops = for_each_group(max_lr, optimizer, "max_lr")
        bounds = cycle_momentum and _momentum_bounds(optimizer, base_momentum, max_momentum)
        if last_epoch == -1:
            for group, top in zip(groups_of(optimizer), tops):
                first = top / div_factor
                group.update(initial_lr=first, max_lr=top, min_lr=first / final_div_factor)
            if bounds:
                _note_bounds(optimizer, *bounds)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, phases = self.last_epoch, self._schedule_phases
        require(step <= self.total_steps, f"OneCycleLR has {self.total_steps} steps, not {step}.")
        i = next(
            (i for i, phase in enumerate(phases) if step <= phase["end_step"]), len(phases) - 1
        )
        phase, start = phases[i], phases[i - 1]["end_step"] if i else 0
        done = (step - start) / (phase["end_step"] - start) if phase["end_step"] != start else 1
        left = cosine(done) if self._anneal_func_type == "cos" else 1 - done

        def between(group: dict[str, Any], what: str) -> float:
            first, last = group[phase[f"start_{what}"]], group[phase[f"end_{what}"]]
            return last + (first - last) * left

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            _set_momentum(group, between(group, "momentum"))
        return [between(group, "lr") for group in self.optimizer.param_groups]


def _phases(top: float, end: int, comes_back: bool) -> list[dict[str, Any]]:
    """For each phase its last step, and the options that it leads from and to."""
    start = ("initial_lr", "max_momentum")
    corners = [(0, *start), (top, "max_lr", "base_momentum"), (end, "min_lr", "max_momentum")]
    if comes_back:
        corners.insert(2, (2 * top, *start))
    return [
        dict(end_step=step, start_lr=lr, end_lr=to_lr, start_momentum=beta, end_momentum=to_beta)
        for (_, lr, beta), (step, to_lr, to_beta) in itertools.pairwise(corners)
    ]
