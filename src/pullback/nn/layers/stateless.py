"""The base of layers that are one function with fixed settings."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from pullback.core.halves import kind_of
from pullback.core.tensor import Tensor
from pullback.nn.module import Module


class Configured(Module):
    """Keeps its settings as attributes, and passes them to its function by name."""

    _inputs = 1  # how many arrays `forward` takes

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        arrays = [x for x in args[: cls._inputs] if isinstance(x, Tensor | np.ndarray) and x.ndim]
        is_ours = cls.__module__.startswith("pullback.")  # a user's subclass may take anything
        if is_ours and len(arrays) == cls._inputs and kind_of(arrays[0].dtype) == "f":
            raise TypeError(
                f"nn.{cls.__name__} makes a layer, and takes settings, not data. Write "
                f"nn.{cls.__name__}()(...), or call the function in nn.functional."
            )
        return super().__new__(cls)

    def __init__(self, function: Callable[..., Any], **settings: Any) -> None:
        super().__init__()
        self._function, self._shown = self._own_class(function), tuple(settings)
        for name, value in settings.items():
            setattr(self, name, value)

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._shown}

    def forward(self, input: Any) -> Any:
        return self._function(input, **self._settings())

    def extra_repr(self) -> str:
        settings = self._settings().items()
        shown = [(name, x) for name, x in settings if x is not None and x is not False]
        return ", ".join(f"{name}={value!r}" for name, value in shown)
