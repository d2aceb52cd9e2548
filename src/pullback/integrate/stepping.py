"""One adaptive step, by any method. States are float64 vectors."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from pullback import ops
from pullback.core.tensor import Tensor, as_tensor

EPS = float(np.finfo(float).eps)
TINY = 1e-150  # its square is still a normal number

_MOST_GROWTH, _MOST_SHRINKING = 10.0, 0.2


class Field(NamedTuple):
    """An equation `y' = rate(t, y[:size])`, and how well to solve it.

    Attributes:
        jacobian: `(t, y[:size])` gives one block of a block diagonal that is near the Jacobian.
        size: The entries after these are plain integrals, which `rate` does not read.
        is_dense: The solution is wanted between the ends of a step too.
        direction: 1.0 or -1.0.
    """

    rate: Callable[[Tensor, Tensor], Tensor]
    jacobian: Callable[[Tensor, Tensor], Tensor]
    size: int
    is_dense: bool
    direction: Tensor
    rtol: Tensor
    atol: Tensor
    max_step: Tensor

    def scale(self, old: Tensor, new: Tensor) -> Tensor:
        """The error that each entry may have. It is NaN where the step has overflowed."""
        return self.atol + self.rtol * ops.maximum(abs(old), abs(new)) + (new - new)

    def mean_square(self, x: Tensor) -> Tensor:
        """Over the last axis. However many integrals there are, they do not dilute the state."""
        if x.shape[-1] == self.size:
            return mean_square(x)
        return ops.maximum(mean_square(x[..., : self.size]), mean_square(x[..., self.size :]))


def mean_square(x: Tensor) -> Tensor:
    return ops.sum(x * x, axis=-1) * (1 / x.shape[-1])


class Piece(NamedTuple):
    """The solution over one step: `y + sum(terms[k] * fraction ** (k + 1))`."""

    t: Tensor
    h: Tensor
    y: Tensor
    terms: Tensor

    def at(self, fraction: Any) -> Tensor:
        total = self.terms[-1]
        for k in reversed(range(len(self.terms) - 1)):
            total = self.terms[k] + fraction * total
        return self.y + fraction * total


class Trial(NamedTuple):
    """What a method makes of one step.

    Attributes:
        error: The squared error, in units of the tolerance. The step holds if it is under 1.
        factor: What to multiply the step size by, before limits.
        memory: What the method wants to know in its next trial.
    """

    y: Tensor
    terms: Tensor
    error: Tensor
    factor: Tensor
    memory: Any


class Method(Protocol):
    """A way to take a step.

    Attributes:
        order: That of its error estimate.
        degree: That of its `Piece`.
    """

    order: int
    degree: int

    def start(self, field: Field, t: Tensor, y: Tensor) -> Any:
        """The memory for a first trial."""

    def resume(self, field: Field, t: Tensor, y: Tensor, memory: Any, jumped: Tensor) -> Any:
        """The memory for going on after a stop, at which `y` may have `jumped`."""

    def trial(self, field: Field, t: Tensor, y: Tensor, h: Tensor, memory: Any) -> Trial: ...

    def work(self, field: Field, trials: Tensor, memory: Any) -> tuple[Any, Any]:
        """How often `rate` and `jacobian` have been evaluated."""
        ...


class Walk(NamedTuple):
    """Where a solve stands.

    Attributes:
        size: The length of the next step to try. It is NaN once no step is short enough.
        held: Whether the last trial was accepted.
    """

    t: Tensor
    y: Tensor
    size: Tensor
    memory: Any
    held: Tensor
    steps: Tensor
    trials: Tensor

    @classmethod
    def starting(cls, t: Tensor, y: Tensor, size: Tensor, memory: Any, trials: Any = 0) -> "Walk":
        return cls(t, y, size, memory, as_tensor(True), as_tensor(0), as_tensor(trials))

    def goes_on(self, field: Field, end: Tensor, most_trials: Tensor) -> Tensor:
        return (
            (field.direction * (end - self.t) > 0) & (self.size > 0) & (self.trials < most_trials)
        )


def attempt(method: Method, field: Field, walk: Walk, end: Tensor) -> tuple[Walk, Piece]:
    """Tries one step toward `end`. The piece means something only if the step has held."""
    t, least = walk.t, 10 * EPS * abs(walk.t) + TINY
    target = t + field.direction * ops.maximum(ops.minimum(walk.size, field.max_step), least)
    is_last = field.direction * (target - end) >= 0
    target = ops.where(is_last, end, target)
    trial = method.trial(field, t, walk.y, h := target - t, walk.memory)

    held = trial.error < 1
    factor = ops.where(trial.factor > _MOST_SHRINKING, trial.factor, _MOST_SHRINKING)  # NaN too
    size = abs(h) * ops.minimum(factor, ops.where(held & walk.held, _MOST_GROWTH, 1.0))
    size = ops.where(held & is_last, ops.maximum(size, walk.size), size)
    size = ops.where(held | ((size >= least) & (size < np.inf)), size, np.nan)
    t_next, y_next = ops.where(held, target, t), ops.where(held, trial.y, walk.y)
    following = Walk(t_next, y_next, size, trial.memory, held, walk.steps + held, walk.trials + 1)
    return following, Piece(t, h, walk.y, trial.terms)


def growth(error: Tensor, order: int) -> Tensor:
    """The factor on the step size that would bring a squared error to 1."""
    return ops.exp(ops.log(error) * (-0.5 / (order + 1)))


def first_step(field: Field, t: Tensor, y: Tensor, end: Tensor, order: int) -> Tensor:
    """A size to start with, from the slope and a difference for the curvature.

    See Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations I, section II.4.
    """
    scale, span, slope = field.scale(y, y), abs(end - t), field.rate(t, y)

    def norm(x: Tensor) -> Tensor:
        return ops.sqrt(mean_square(ops.clip(x / scale, -1 / TINY, 1 / TINY)))

    value, speed = norm(y), norm(slope)
    probe = ops.minimum(
        ops.where((value < 1e-5) | (speed < 1e-5), 1e-6, 0.01 * value / speed), span
    )
    h = field.direction * probe
    change = ops.fmax(speed, norm(field.rate(t + h, y + h * slope) - slope) / probe)
    at_rest = ops.maximum(1e-6, probe * 1e-3)
    size = ops.where(change <= 1e-15, at_rest, (0.01 / change) ** (1 / (order + 1)))
    return ops.maximum(ops.minimum(ops.minimum(100 * probe, size), span), TINY)
