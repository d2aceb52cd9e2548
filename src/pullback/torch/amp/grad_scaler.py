"""Scaling a loss, so that its gradients do not underflow in half precision."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pullback import ops
from pullback.core.mode import mode, no_grad, suspended
from pullback.core.tensor import Tensor
from pullback.core.tree import tree_map
from pullback.nn.parameter import assign
from pullback.transforms.control.cond import cond


class _Progress(NamedTuple):
    """What is known of one optimizer's gradients, until its step."""

    is_unscaled: Tensor
    has_overflowed: Tensor


class GradScaler:
    """Multiplies the loss by a scale, and skips the steps whose gradients then overflow.

    All that changes is kept in tensors, so it works inside `torch.compile`.

    Args:
        device: Only for "cpu" does it do anything.
        init_scale: The first scale.
        growth_factor: Multiplies the scale after `growth_interval` steps without overflow.
        backoff_factor: Multiplies it after an overflow.
        growth_interval: See `growth_factor`.
        enabled: False makes every method pass its call on.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = enabled and device == "cpu"
        if self._enabled and not backoff_factor < 1 < growth_factor:
            raise ValueError("backoff_factor must be below 1, and growth_factor above.")
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval = growth_interval
        self._scale, self._growth_tracker = Tensor(init_scale, dtype=np.float32), Tensor(0)
        self._has_overflowed = Tensor(False)
        self._progress: dict[Any, _Progress] = {}

    def _is_on(self) -> bool:
        if mode.capture is not None:
            mode.capture.watch(self)
        return self._enabled

    def _progress_of(self, optimizer: Any) -> _Progress:
        if optimizer not in self._progress:
            with suspended():
                self._progress[optimizer] = _Progress(Tensor(False), Tensor(False))
        return self._progress[optimizer]

    def scale(self, outputs: Any) -> Any:
        """A loss, or each of several, times the scale."""
        if not self._is_on():
            return outputs
        return tree_map(
            lambda x: x * (self._scale.astype(x.dtype) if x.ndim else self._scale), outputs
        )

    def unscale_(self, optimizer: Any) -> None:
        """Divides the optimizer's gradients by the scale now, so that they can be clipped."""
        if self._enabled and mode.capture is None and self._progress_of(optimizer).is_unscaled:
            raise RuntimeError("unscale_ has been called already for this step.")
        if self._is_on():
            self._unscale(optimizer)

    @no_grad()
    def _unscale(self, optimizer: Any) -> _Progress:
        progress = self._progress_of(optimizer)
        factor = ops.where(progress.is_unscaled, 1.0, 1 / self._scale)
        overflow = progress.has_overflowed
        for param in (param for group in optimizer.param_groups for param in group["params"]):
            if param.grad is not None:
                if param.dtype == np.float16:
                    raise ValueError("Gradients of float16 cannot be unscaled. Train in float32.")
                overflow = overflow | ~ops.all(ops.isfinite(param.grad))
                assign(param.grad, param.grad * factor)
        assign(progress.is_unscaled, True)
        assign(progress.has_overflowed, overflow)
        assign(self._has_overflowed, self._has_overflowed | overflow)
        return progress

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscales the gradients if need be, and takes the optimizer's step if all are finite."""
        if not self._is_on():
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("An enabled GradScaler takes no closure.")
        progress, result = self._unscale(optimizer), None
        if mode.capture is not None:
            cond(progress.has_overflowed, lambda: None, lambda: optimizer.step(*args, **kwargs))
        elif not progress.has_overflowed:
            result = optimizer.step(*args, **kwargs)
        for flag in progress:
            assign(flag, False)
        return result

    @no_grad()
    def update(self, new_scale: Any = None) -> None:
        """Chooses the scale for the next step."""
        if not self._is_on():
            return
        if new_scale is None:
            count = ops.where(self._has_overflowed, 0, self._growth_tracker + 1)
            is_due = count == self._growth_interval
            with np.errstate(over="ignore"):
                grown = self._scale * self._growth_factor
            kept = ops.where(is_due & ops.isfinite(grown), grown, self._scale)
            new_scale = ops.where(self._has_overflowed, self._scale * self._backoff_factor, kept)
            assign(self._growth_tracker, ops.where(is_due, 0, count))
        assign(self._scale, ops.reshape(new_scale, ()))
        for flag in (
            self._has_overflowed,
            *(x for flags in self._progress.values() for x in flags),
        ):
            assign(flag, False)

    def is_enabled(self) -> bool:
        return self._is_on()

    def get_scale(self) -> float:
        return self._scale.item() if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The scale and its settings, or nothing if it is not enabled."""
        if not self._enabled:
            return {}
        settings = {name: getattr(self, f"_{name}") for name in _SETTINGS}
        return dict(scale=self.get_scale(), **settings, _growth_tracker=self._growth_tracker.item())

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continues from a `state_dict`."""
        if not self._enabled:
            return
        if missing := sorted({"scale", "_growth_tracker", *_SETTINGS} - set(state_dict)):
            raise RuntimeError(f"This state lacks {missing}. Was its scaler not enabled?")
        assign(self._scale, state_dict["scale"])
        assign(self._growth_tracker, state_dict["_growth_tracker"])
        vars(self).update({f"_{name}": state_dict[name] for name in _SETTINGS})


_SETTINGS = ("growth_factor", "backoff_factor", "growth_interval")
