"""Schedules that are one formula of the step.

Most give it twice: as a factor on the present rate, and in a closed form for `step(epoch)`. In a
constructor's step at a later `last_epoch`, the loaded rate already has that step's factor.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from pullback.optim.optimizer import Optimizer
from pullback.optim.schedules.base import LRScheduler, cosine, for_each_group, require

Factors = Callable[[int], float] | Sequence[Callable[[int], float]]


class LambdaLR(LRScheduler):
    """The first rate times `lr_lambda(step)`. A list gives one function for each group."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Factors, last_epoch: int = -1) -> None:
        self.lr_lambdas = for_each_group(lr_lambda, optimizer, "lr_lambda")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * f(self.last_epoch) for base, f in zip(self.base_lrs, self.lr_lambdas)]


class MultiplicativeLR(LRScheduler):
    """Multiplies the rate by `lr_lambda(step)`. A list gives one function for each group."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Factors, last_epoch: int = -1) -> None:
        self.lr_lambdas = for_each_group(lr_lambda, optimizer, "lr_lambda")
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"lr_lambda is a function or a list of them, not {lr_lambda!r}.")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._rates()
        return [rate * f(self.last_epoch) for rate, f in zip(self._rates(), self.lr_lambdas)]


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        require(step_size > 0, f"step_size must be positive, not {step_size}.")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return self._scaled(self.gamma if due else 1)

    def _get_closed_form_lr(self) -> list[float]:
        return self._from_base(self.gamma ** (self.last_epoch // self.step_size))


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the milestones."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _passed(self, epoch: float) -> int:
        counts = Counter(self.milestones)  # a loaded state has a list or a dict
        return sum(count for milestone, count in counts.items() if milestone <= epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma ** Counter(self.milestones)[self.last_epoch])

    def _get_closed_form_lr(self) -> list[float]:
        return self._from_base(self.gamma ** self._passed(self.last_epoch))


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(1 if self._is_initial else self.gamma)

    def _get_closed_form_lr(self) -> list[float]:
        return self._from_base(self.gamma**self.last_epoch)


class ConstantLR(LRScheduler):
    """Multiplies the rate by `factor` for the first `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require(0 <= factor <= 1, f"factor must be in [0, 1], not {factor}.")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        power = (self.last_epoch == 0) - (self.last_epoch == self.total_iters)
        if power < 0 and self.factor == 0:  # nothing is left to scale
            return list(self.base_lrs)
        return self._scaled(self.factor**power)

    def _get_closed_form_lr(self) -> list[float]:
        return self._from_base(self.factor if self.last_epoch < self.total_iters else 1)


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
        require(0 < start_factor <= 1, f"start_factor must be in (0, 1], not {start_factor}.")
        require(0 <= end_factor <= 1, f"end_factor must be in [0, 1], not {end_factor}.")
        self.start_factor, self.end_factor = start_factor, end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: float) -> float:
        done = min(step / self.total_iters, 1) if step else 0
        return self.start_factor * (1 - done) + self.end_factor * done

    def get_lr(self) -> list[float]:
        if self.last_epoch == 0:
            return self._scaled(self.start_factor)
        if self._is_initial or self.last_epoch > self.total_iters:
            return self._rates()
        return self._scaled(self._factor(self.last_epoch) / self._factor(self.last_epoch - 1))

    def _get_closed_form_lr(self) -> list[float]:
        return self._from_base(self._factor(self.last_epoch))


class PolynomialLR(LRScheduler):
    """The first rate times `(1 - step / total_iters) ** power`, and then 0."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        require(total_iters > 0, f"total_iters must be positive, not {total_iters}.")
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        left = self.total_iters - self.last_epoch
        return self._scaled(
            1 if self._is_initial or left < 0 else (left / (left + 1)) ** self.power
        )

    def _get_closed_form_lr(self) -> list[float]:
        return self._from_base(max(1 - self.last_epoch / self.total_iters, 0) ** self.power)


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine wave of `T_max` steps."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        require(T_max > 0, f"T_max must be positive, not {T_max}.")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._rates()
        now, before = (cosine((self.last_epoch - back) / self.T_max) for back in (0, 1))
        rates, floor = self._rates(), self.eta_min
        if before == 0:  # at the bottom of the wave there is nothing left to scale
            return [rate + (base - floor) * now for rate, base in zip(rates, self.base_lrs)]
        return [floor + (rate - floor) * now / before for rate in rates]

    def _get_closed_form_lr(self) -> list[float]:
        height = cosine(self.last_epoch / self.T_max)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]
