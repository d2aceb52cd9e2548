"""`torch.compile`, which is `pullback.jit`, and the few names of `torch.compiler`."""

import functools
from collections.abc import Callable
from typing import Any

from pullback.core.errors import CaptureError, user_line
from pullback.core.mode import mode
from pullback.nn.module import Module
from pullback.staging.function import Compiled, CompiledObject
from pullback.torch._spelling import absent
from pullback.torch.nn._module import OptimizedModule

__all__ = ["compile", "disable", "is_compiling", "is_dynamo_compiling", "reset"]

__getattr__ = absent(__name__)


class _Lenient(CompiledObject):
    """As in PyTorch, code that cannot be captured whole still runs. Here it then runs eagerly."""

    def _call_other(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            return super()._call_other(args, kwargs)
        except CaptureError as error:
            self._warn(f"is left uncompiled. {error}")
        self._variants.clear()
        self._launch = lambda args, kwargs: self.__wrapped__(*args, **kwargs)
        return self._launch(args, kwargs)

    def _record(self, args: Any, kwargs: Any, counters: Any = None) -> Any:
        """PyTorch repeats what a call does to lists and counts, which `jit` would do only once."""
        call = super()._record(args, kwargs, counters)
        changed = [x for x in call.effects.side_effects if x.kind == "items" or x.counted_at]
        if changed and call.watcher.failure is None:
            call.effects.take_back_side_effects()
            raise CaptureError(
                f"It changes {changed[0].label}, which compiled code would not do on each call. "
                "Return the value, and keep it outside."
            )
        return call


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = None,
    mode: str | None = None,
    options: Any = None,
    disable: bool = False,
) -> Any:
    """Compiles a function, a module or a whole training step with `pullback.jit`.

    Args:
        model: What to compile. Without it, the result is a decorator.
        fullgraph: What cannot be captured raises an error. Otherwise it warns, and runs eagerly,
            as does a call that adds to a list or a count outside.
        dynamic, backend, mode, options: These tune PyTorch's compilers, and change no number.
        disable: Returns `model` as it is.
    """
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, disable=disable)
    if not callable(model):
        raise TypeError(f"compile needs a function or a module, not {type(model).__name__}.")
    if disable or isinstance(model, Compiled):
        return model
    compiled = (CompiledObject if fullgraph else _Lenient)(model)
    return OptimizedModule(compiled) if isinstance(model, Module) else compiled


def disable(
    fn: Callable[..., Any] | None = None, recursive: bool = True, *, reason: Any = None
) -> Any:
    """Marks a function that must not be compiled. Whatever calls it then runs eagerly."""
    if fn is None:
        return disable

    @functools.wraps(fn)
    def eager(*args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            raise CaptureError(f"{fn.__name__}, called at {user_line()}, must not be compiled.")
        return fn(*args, **kwargs)

    return eager


def is_compiling() -> bool:
    """Whether the code that asks is being captured by `compile`."""
    return mode.capture is not None and mode.capture.host is not None


is_dynamo_compiling = is_compiling


def reset() -> None:
    """Does nothing: each compiled function owns its variants, and none goes stale."""
