"""Hooks: functions that a module calls around `forward`, its gradients, saving and loading."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

from pullback import ops
from pullback.core.ir import Spec
from pullback.core.mode import mode
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.shape.reshaping import with_batch_axis

# The kinds. Pickles hold the first two.
BEFORE, AFTER = "_pre_hooks", "_hooks"
BEFORE_BACKWARD, AFTER_BACKWARD = "before backward", "after backward"
BEFORE_SAVING, AFTER_SAVING = "before saving", "after saving"
BEFORE_LOADING, AFTER_LOADING = "before loading", "after loading"

Gradients = list[Tensor | None]


class Hooks:
    """A module's hooks. Each change makes a new one: `jit` would take a tuple for any as long."""

    def __init__(self, *handles: HookHandle) -> None:
        self.handles = handles


class HookHandle:
    """Removes a hook, by `remove()` or at the end of a `with` block."""

    with_kwargs = always_call = False

    def __init__(
        self, module: Any, kind: str, hook: Callable[..., Any], prepend: bool = False, **flags: bool
    ) -> None:
        if not callable(hook):
            raise TypeError(f"A hook is a function, not a {type(hook).__name__}.")
        self._module, self._kind, self.hook = module, kind, hook
        vars(self).update(flags)
        others = handles_of(module)
        module._module_hooks = Hooks(self, *others) if prepend else Hooks(*others, self)

    def remove(self) -> None:
        others = [x for x in handles_of(self._module) if x is not self]
        self._module._module_hooks = Hooks(*others) if others else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def handles_of(module: Any) -> tuple[HookHandle, ...]:
    return module._module_hooks.handles if module._module_hooks else ()


def hooks_of(module: Any, kind: str) -> list[HookHandle]:
    return [handle for handle in handles_of(module) if handle._kind == kind]


def call_with_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`module.forward(*args, **kwargs)`, with all that its hooks do."""
    waiting, result = hooks_of(module, AFTER), None
    backward = None
    if mode.grad and (hooks_of(module, BEFORE_BACKWARD) or hooks_of(module, AFTER_BACKWARD)):
        backward = _BackwardHooks(module)

    def run(handle: HookHandle) -> Any:
        changed = handle.hook(module, args, *[kwargs][: handle.with_kwargs], result)
        return result if changed is None else changed

    try:
        for handle in hooks_of(module, BEFORE):
            if handle.with_kwargs:
                args, kwargs = handle.hook(module, args, kwargs) or (args, kwargs)
            elif (changed := handle.hook(module, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        args = args if backward is None else backward.on_inputs(args)
        result = module.forward(*args, **kwargs)
        waiting = hooks_of(module, AFTER)
        while waiting:
            result = run(waiting.pop(0))
    except Exception:
        for handle in waiting:
            if handle.always_call:
                run(handle)
        raise
    return result if backward is None else backward.on_outputs(result)


def _tap_vjp(gs: Any, out: Any, args: Any, needs: Any, listener: Any) -> Gradients:
    return listener([None if g is None else ops.copy(g) for g in gs])  # a hook may write to them


# Its operands as they are. Their gradients pass through `listener` together.
tap_p: Primitive = Primitive(
    "nn.tap",
    lambda *arrays, listener: list(arrays),
    spec=lambda *operands, listener: [Spec(x.shape, x.dtype) for x in operands],
    vjp=_tap_vjp,
    jvp=lambda tangents, out, args, listener: list(tangents),
    batch=lambda args, batched, listener: tap_p(*with_batch_axis(args, batched), listener=listener),
    decompose=lambda *tensors, listener: list(tensors),
    multiple=True,
    linear=True,
)


def tapped(values: Sequence[Any], listener: Callable[[Gradients], Sequence[Any]]) -> list[Any]:
    """The values, with `listener` on the way back of those that need a gradient.

    It gets and returns a gradient or None for each value.
    """
    places = [i for i, x in enumerate(values) if isinstance(x, Tensor) and x.requires_grad]
    count, result = len(values), list(values)

    def listen(gradients: Gradients) -> Gradients:
        known = dict(zip(places, gradients))
        new = listener([known.get(i) for i in range(count)])
        if len(new) != count:
            raise RuntimeError(f"A backward hook returned {len(new)} gradients for {count} values.")
        return [None if new[i] is None else as_tensor(new[i]) for i in places]

    if places:
        for i, x in zip(places, tap_p(*(values[i] for i in places), listener=listen)):
            result[i] = x
    return result


class _BackwardHooks:
    """The backward hooks of one call. The gradients of its results come before its inputs'."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self._before = [x.hook for x in hooks_of(module, BEFORE_BACKWARD)]
        self._after = [x.hook for x in hooks_of(module, AFTER_BACKWARD)]
        self._of_outputs: tuple[Any, ...] | None = None

    def on_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self._count = len(args)
        self._has_history = any(isinstance(x, Tensor) and x.requires_grad for x in args)
        return tuple(tapped(args, self._at_inputs))

    def on_outputs(self, result: Any) -> Any:
        if not isinstance(result, Tensor | tuple):
            raise TypeError(
                f"A module with a backward hook must return a tensor or a tuple, not a "
                f"{type(result).__name__}."
            )
        parts = tapped(result if isinstance(result, tuple) else [result], self._at_outputs)
        for x in parts:
            # A tensor's own hook makes `jit` refuse a backward pass from outside, in which ours
            # would run only once.
            if isinstance(x, Tensor) and x._node is not None:
                x._node.hooks = (as_tensor,)
        if isinstance(result, Tensor):
            return parts[0]
        return tuple(parts) if type(result) is tuple else type(result)(*parts)

    def _at_outputs(self, found: Gradients) -> Sequence[Any]:
        gradients = self._module._own_values(tuple(found))
        for hook in self._before:
            if (changed := hook(self._module, gradients)) is not None:
                gradients = tuple(changed)
        self._of_outputs = gradients
        if not self._has_history:
            self._at_inputs([None] * self._count)
        return gradients

    def _at_inputs(self, found: Gradients) -> Sequence[Any]:
        gradients = self._module._own_values(tuple(found))
        of_outputs, self._of_outputs = self._of_outputs, None
        # A derivative of a derivative may reach the inputs without passing the results.
        for hook in self._after if of_outputs is not None else ():
            if (changed := hook(self._module, gradients, of_outputs)) is not None:
                gradients = tuple(changed)
        return gradients
