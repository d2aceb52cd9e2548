"""Writing in place, as PyTorch does: `x.add_(y)`, `x[i] = y` and `out=` all end here."""

from collections.abc import Callable
from typing import Any

from pullback import ops
from pullback.core.mode import mode, no_grad
from pullback.core.tensor import Tensor, value_of, wrap
from pullback.core.views import View, descend, hand_over_views
from pullback.ops.index.writing import DETACHED, write
from pullback.torch._promotion import can_cast, cast
from pullback.torch._types import ShapeError, torch_dtype


def store(target: Tensor, new: Tensor) -> Any:
    """Writes the result of an op into `target`, and returns that."""
    if new.shape != target.shape:
        raise ShapeError(
            f"A result of shape {new.shape} cannot be written into shape {target.shape}."
        )
    if new.dtype != target.dtype and not can_cast(new.dtype, target.dtype):
        raise RuntimeError(
            f"A result of {torch_dtype(new.dtype)} cannot be written into a tensor of "
            f"{torch_dtype(target.dtype)}."
        )
    new = cast(new, target.dtype)
    changing(target, new, lambda x: write(x, lambda _, source: source, new))
    return target


def changing(target: Tensor, source: Any, change: Callable[[Tensor], None]) -> None:
    """Calls `change(target)`, which writes `source` into it.

    A write through `x.detach()` gives `x` only the numbers. The history stays with the view.
    """
    if isinstance(target, View) and mode.grad and (target._node or getattr(source, "_node", None)):
        _keep_history(target, change)
    change(target)


def _keep_history(target: Tensor, change: Callable[[Tensor], None]) -> None:
    steps = target._view.steps()
    cuts = [i for i, step in enumerate(steps) if step.lens is DETACHED]
    if not cuts or (own := steps[cuts[-1]].argument) is None:
        return
    wholes, new = descend(target._view, tracked=True), ops.copy(target)
    change(new)
    for i in range(len(steps) - 1, cuts[-1], -1):
        new = steps[i].lens.put(wrap(value_of(wholes[i]), wholes[i]._node), new, steps[i].argument)
    own[:] = [new]


def store_out(out: Any, result: Any) -> Any:
    """Writes a result, or each of several, into what was given as `out=`."""
    if isinstance(result, tuple | list):
        parts = [store_out(*pair) for pair in zip(out, result, strict=True)]
        return type(result)(*parts) if hasattr(result, "_fields") else type(result)(parts)
    if result._node is not None:
        raise RuntimeError("A function with out= has no gradient, but an argument requires one.")
    if out.shape != result.shape:
        hand_over_views(out)
        with no_grad():
            ops.replace_data(out, ops.zeros(result.shape, out.dtype))
    return store(out, result)
