"""The base of layers that are one function with fixed settings."""

from collections.abc import Callable
from typing import Any

from pullback.nn.module import Module


class Configured(Module):
    """Keeps its settings as attributes, and passes them to its function by name."""

    def __init__(self, function: Callable[..., Any], **settings: Any) -> None:
        super().__init__()
        self._function, self._shown = function, tuple(settings)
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
