"""Averages of a model's weights over its training, with PyTorch's names."""

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.halves import kind_of, widened
from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor
from pullback.nn.layers.normalization import _BatchNorm
from pullback.nn.members import watch
from pullback.nn.module import Module
from pullback.nn.parameter import assign
from pullback.optim.optimizer import Optimizer
from pullback.optim.schedules.base import LRScheduler, cosine, for_each_group, require

__all__ = [
    "SWALR", "AveragedModel", "get_ema_avg_fn", "get_ema_multi_avg_fn", "get_swa_avg_fn",
    "get_swa_multi_avg_fn", "update_bn",
]  # fmt: skip

Average = Callable[[Tensor, Tensor, Tensor], Tensor]
MultiAverage = Callable[[list[Tensor], list[Tensor], Tensor], None]


def _toward(mean: Tensor, new: Tensor, share: Any) -> Tensor:
    dtype = widened(mean.dtype) if kind_of(mean.dtype) in "fc" else np.dtype(np.float64)
    mean, new = ops.astype(mean, dtype), ops.astype(new, dtype)
    return (new - mean) * ops.asarray(share, dtype=dtype) + mean


def _plain_mean(mean: Tensor, new: Tensor, count: Any) -> Tensor:
    return _toward(mean, new, 1 / (ops.asarray(count, dtype=np.float64) + 1))


def _fading_mean(decay: float, mean: Tensor, new: Tensor, count: Any) -> Tensor:
    return _toward(mean, new, 1 - decay)


def _each(average: Average, means: list[Tensor], news: list[Tensor], count: Tensor) -> None:
    with no_grad():
        for mean, new in zip(means, news, strict=True):
            assign(mean, average(mean, new, count))


def get_swa_avg_fn() -> Average:
    """An `avg_fn` that gives all updates the same weight."""
    return _plain_mean


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """An `avg_fn` that keeps the share `decay` of the average at each update."""
    require(0 <= decay <= 1, f"decay must be in [0, 1], not {decay}.")
    return functools.partial(_fading_mean, decay)


def get_swa_multi_avg_fn() -> MultiAverage:
    """`get_swa_avg_fn` as a `multi_avg_fn`."""
    return functools.partial(_each, get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> MultiAverage:
    """`get_ema_avg_fn` as a `multi_avg_fn`."""
    return functools.partial(_each, get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of a model, as `module`, whose parameters are the average of those it was shown.

    Args:
        model: What to copy.
        device: "cpu" or None.
        avg_fn: `avg_fn(average, new, count)` gives one tensor's next average. By default all
            updates have the same weight.
        multi_avg_fn: The same for lists of tensors, of which it changes the first in place.
        use_buffers: Averages the buffers too. Otherwise they are copied.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: Average | None = None,
        multi_avg_fn: MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        require(None in (avg_fn, multi_avg_fn), "Pass avg_fn or multi_avg_fn, not both.")
        self.module = copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", Tensor(0))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Takes the model's present parameters into the average. It works inside `jit`."""
        watch(self)
        pairs = [*zip(self.module.parameters(), model.parameters(), strict=True)]
        buffers = [*zip(self.module.buffers(), model.buffers(), strict=True)]
        pairs += buffers if self.use_buffers else []
        means, news = [x.copy() for x, _ in pairs], [x.copy() for _, x in pairs]
        # The first update is a copy. Its average is unused, and must not divide by a count of 0.
        is_first, count = self.n_averaged == 0, self.n_averaged.clamp(min=1)
        average = self.multi_avg_fn or functools.partial(_each, self.avg_fn or _plain_mean)
        average(means, news, count)
        for (own, new), mean in zip(pairs, means):
            assign(own, ops.where(is_first, new, mean))
        for own, new in () if self.use_buffers else buffers:
            assign(own, new)
        assign(self.n_averaged, self.n_averaged + 1)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Computes batch norm's running statistics afresh, as plain means over the loader's batches.

    Of a batch that is a list or a tuple, the model gets the first item.
    """
    momenta: dict[Any, Any] = {x: x.momentum for x in model.modules() if isinstance(x, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    model.to(device).train()
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        for batch in loader:
            model(batch[0] if isinstance(batch, list | tuple) else batch)
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Moves the rate to `swa_lr` over `anneal_epochs` steps, along a "cos" or "linear" path."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        require(anneal_strategy in ("cos", "linear"), "anneal_strategy is 'cos' or 'linear'.")
        require(anneal_epochs >= 0, f"anneal_epochs cannot be {anneal_epochs}.")
        for rate, group in zip(for_each_group(swa_lr, optimizer, "swa_lr"), optimizer.param_groups):
            group["swa_lr"] = rate
        self.anneal_epochs, self._anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _left(self, step: int) -> float:
        """The share of the way that remains."""
        done = min(max(step, 0) / self.anneal_epochs, 1) if self.anneal_epochs else 1
        return cosine(done) if self._anneal_strategy == "cos" else 1 - done

    def get_lr(self) -> list[float]:
        now, before = (self._left(self._step_count - back) for back in (1, 2))
        goals = [group["swa_lr"] for group in self.optimizer.param_groups]
        factor = now / before if before else 0
        return [goal + (rate - goal) * factor for rate, goal in zip(self._rates(), goals)]
