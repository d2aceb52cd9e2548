"""Functions that run before and after an optimizer's step."""

from collections.abc import Callable
from typing import Any, Self

from pullback.core.mode import mode


class StepHook:
    """Removes its hook, by `remove()` or at the end of a `with` block."""

    def __init__(self, optimizer: Any, hook: Callable[..., Any], is_before: bool) -> None:
        self.optimizer, self.hook, self.is_before = optimizer, hook, is_before
        if "_step_hooks" not in vars(optimizer):
            # As an attribute, it goes around the `step` of any subclass.
            optimizer.step = Hooked(optimizer)
        optimizer._step_hooks = (*optimizer._step_hooks, self)

    def remove(self) -> None:
        optimizer = self.optimizer
        optimizer._step_hooks = tuple(x for x in optimizer._step_hooks if x is not self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class Hooked:
    """An optimizer's `step`, with its hooks around it."""

    def __init__(self, optimizer: Any) -> None:
        self.optimizer, self.step = optimizer, optimizer.step

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        optimizer = self.optimizer
        args = (optimizer, *args)  # as PyTorch's hooks get them
        for handle in optimizer._step_hooks:
            if handle.is_before:
                args, kwargs = handle.hook(optimizer, args, kwargs) or (args, kwargs)
        result = self.step(*args[1:], **kwargs)
        for handle in optimizer._step_hooks:
            if not handle.is_before:
                handle.hook(optimizer, args, kwargs)
        if mode.capture is not None:
            mode.capture.watch(optimizer)
        return result
